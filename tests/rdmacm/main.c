#include "fixture.h"

int main(void)
{
    return test_addresses() + test_connections() + test_datagrams() + test_lifetimes() != 0;
}
