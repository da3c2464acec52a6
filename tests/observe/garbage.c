/* Capture sees a peer's packets before the transport has checked them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "transport/native/peer.h"
#include "viaduct/capture.h"

#include <cmocka.h>

static unsigned seed = 1;

static uint32_t below(uint32_t limit)
{
    return (uint32_t)rand_r(&seed) % limit;
}

static uint32_t any_length(void)
{
    static const uint32_t lengths[] = {0, 1, 8, 8, 16, 1024, 4095, 4096, 4097, 9000, UINT32_MAX};
    return lengths[below(sizeof lengths / sizeof *lengths)];
}

/* Near enough to the truth to get far. Returns its length. */
static size_t make_packet(uint8_t *packet, size_t room)
{
    static const uint8_t ops[] = {0, 1, 2, 2, 3, 4, 5, 6, FRAME_WHOLE_SEND, FRAME_DATA, FRAME_DATA, FRAME_NAK};
    struct packet_header header = {(uint8_t)below(9), {0}, !below(20), below(30) ? 1 : VIA_GROUP_NUMBER, 1, below(4)};
    size_t at = sizeof header;

    memcpy(packet, &header, sizeof header);
    while (below(4) && at + 64 < room) {
        struct frame frame = {ops[below(sizeof ops)], (uint8_t)below(256), (uint16_t)any_length(), below(4)};
        memcpy(packet + at, &frame, sizeof frame);
        at += sizeof frame;
        if (frame.op < VIA_OP_BIND) {
            memcpy(packet + at, &(struct extent){.length = any_length()}, sizeof(struct extent));
            at += sizeof(struct extent);
        }
        if (frame.op != VIA_OP_READ)
            at = payload_start(at, frame.length) + padded(frame.length);
    }
    at = at < room ? at : room;
    return below(8) ? at : 8 * (size_t)below((uint32_t)at / 8);
}

static void any_packet_is_harmless(void **state)
{
    static uint8_t made[LINK_PACKET_MAX];
    char path[] = "/tmp/viaduct-garbage-XXXXXX";
    int fd = mkstemp(path);
    struct via_nic *nic;
    struct stat file;

    (void)state;
    assert_int_equal(via_capture_start(path), 0);
    assert_int_equal(via_nic_open(NULL, &nic), 0);
    unlink(path);

    struct peer peer = {.nic = nic, .link = nic->link};
    for (int i = 0; i < 20000; i++) {
        size_t length = make_packet(made, sizeof made);
        void *packet = memcpy(malloc(length + !length), made, length); /* so that a sanitizer knows where it ends */
        taps_run(nic, &(struct tap_event){below(2) ? TAP_SEND : TAP_ARRIVAL, .peer = &peer, .lane = LANE_REQUEST,
                                          .bytes = packet, .length = length});
        free(packet);
    }
    assert_int_equal(via_nic_close(nic), 0);
    assert_int_equal(fstat(fd, &file), 0);
    assert_in_range(file.st_size, 1 << 20, 100 << 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_packet_is_harmless)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
