/* Fuzzes the handshake: any transport parameters in any order from a peer that has the key, and anything from a
 * stranger. */
#include "rogue.h"

static struct wire_parameters take_parameters(const struct rogue *rogue, struct input *input)
{
    struct wire_parameters parameters = rogue_introduction(rogue);

    parameters.version_min = (uint8_t)take_about(input, parameters.version_min);
    parameters.version_max = (uint8_t)take_about(input, parameters.version_max);
    parameters.flags = (uint16_t)take_about(input, take_below(input, 2 * WIRE_INQUIRY));
    parameters.slot = (uint16_t)take_about(input, parameters.slot);
    parameters.session = (uint32_t)take_about(input, parameters.session);
    parameters.identity = take_about(input, take_below(input, 2) ? UINT64_MAX : 1);
    parameters.current = (uint32_t)take_about(input, take_below(input, 2));
    parameters.listener.port = (uint16_t)take_about(input, PEER_PORT);
    return parameters;
}

static void move(struct rogue *rogue, struct input *input)
{
    network_address(0, take_below(input, HOST_ADDRESSES), rogue->path.remote_ip);
    rogue->path.remote_port =
        take_below(input, 2) ? VICTIM_PORT : (uint16_t)(WORLD_BASE_PORT + rogue->victim.node->config.slot);
    rogue->path.socket_id = (uint16_t)take_below(input, 2);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    enum { CALL, WELCOME, SIGNAL, REPEAT, REFLECT, DAMAGE, RUBBISH, MOVE, ACT, WAIT, COMPLAIN, STEPS, KEPT = 4 };
    static struct rogue rogue;
    static struct datagram kept[KEPT], other;
    struct input input = {bytes, length};

    rogue_open(&rogue, take_below(&input, 2));
    for (int i = 0; i < KEPT; i++)
        kept[i].length = 0;
    while (input.length) {
        unsigned choice = take_below(&input, STEPS * KEPT), step = choice % STEPS;
        struct datagram *datagram = &kept[choice / STEPS];
        uint64_t welcomes = rogue.welcomes;

        if (step == CALL || step == WELCOME) {
            struct wire_parameters parameters = take_parameters(&rogue, &input);
            if (step == CALL)
                rogue_call(&rogue, &parameters, take_about(&input, 0) % 2000, datagram);
            else
                rogue_welcome(&rogue, &parameters, datagram);
        } else if (step == SIGNAL) {
            rogue_signal(&rogue, (uint8_t)(take(&input, 1) & (WIRE_PING | WIRE_URGENT | WIRE_CLOSE)), datagram);
        } else if (step == REPEAT) {
            rogue_send(&rogue, datagram);
        } else if (step == REFLECT) {
            memcpy(other.bytes, choice / STEPS % 2 ? rogue.hello : rogue.welcome, other.length = ROGUE_HANDSHAKE_BYTES);
            rogue_send_in_vain(&rogue, &other);
        } else if (step == DAMAGE || step == RUBBISH) {
            other = *datagram;
            if (step == DAMAGE)
                datagram_damage(&other, &input);
            else
                take_bytes(&input, other.bytes, other.length = take_size(&input, 256));
            if (other.bytes[0] != WIRE_PLAINTEXT || !rogue.victim.node->config.unprotected)
                rogue_send_in_vain(&rogue, &other);
        } else if (step == COMPLAIN) {
            rogue_complain(&rogue, &input);
        } else if (step == MOVE) {
            move(&rogue, &input);
        } else {
            (step == ACT ? victim_act : victim_wait)(&rogue.victim, &input);
            victim_settle(&rogue.victim);
            rogue_listen(&rogue);
        }
        REQUIRE(rogue.welcomes <= welcomes + 1);
    }
    rogue_close(&rogue);
    return 0;
}
