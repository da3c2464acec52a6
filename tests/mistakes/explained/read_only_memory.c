/* Registers read-only memory for writing.
 * Expect 1: ibv_reg_mr.*read-only */
#include "pair.h"

int main(int argc, char **argv)
{
    static const char text[] = "constant";

    open_sides(argc, argv);
    return !ibv_reg_mr(pd, (void *)text, sizeof text, fixed ? IBV_ACCESS_REMOTE_READ : ALL_RIGHTS);
}
