/* A program whose status shows that it ran. */
int main(void)
{
    return 7;
}
