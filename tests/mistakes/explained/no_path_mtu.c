/* Leaves an attribute out of the move to RTR.
 * Expect 1: RTR.*IBV_QP_PATH_MTU */
#include "pair.h"

int main(int argc, char **argv)
{
    open_sides(argc, argv);
    return !!move_to_rtr(&client, fixed ? RTR_MASK : RTR_MASK & ~IBV_QP_PATH_MTU);
}
