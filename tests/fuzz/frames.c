/* Fuzzes the transport's frame parser, through a mock link. Memory that the peer may not write must stay as it was,
 * and nothing may complete twice. */
#include "mock.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    enum { ACT = LANES, WAIT, ROOM, STEPS };
    static uint8_t packet[LINK_PACKET_MAX];
    struct input input = {bytes, length};
    struct victim victim;

    victim_create(&victim);
    node_open(victim.node);
    mock_install(victim.node->nic);
    victim_start(&victim);
    while (input.length) {
        unsigned step = take_below(&input, STEPS);
        if (step == ACT) {
            victim_act(&victim, &input);
        } else if (step == WAIT) {
            victim_wait(&victim, &input);
        } else if (step == ROOM) {
            mock_choose_room(&input);
        } else if (mock_is_ready(step)) {
            mock_arrive(step, packet, packet_make(&victim, &input, step, packet));
        }
        victim_settle(&victim);
        victim_recover(&victim);
    }
    victim_destroy(&victim);
    return 0;
}
