#include "fixture.h"

int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    else
        cmocka_set_skip_filter("apart_*");
    return test_space() + test_playout() + test_media() + test_delivery() + test_buffers() + test_room() +
               test_peers() + test_life() + test_rogues() !=
           0;
}
