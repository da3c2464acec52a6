/* Exits without releasing anything.
 * Expect 0: warning: leak .*2 queue pairs, 2 completion queues, 2 regions.*open_side */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);
    if (!fixed)
        pd = NULL; /* so that nothing closes the device */
    return 0;
}
