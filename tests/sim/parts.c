/* The link's data structures, each against a naive twin. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "link/net/aead.h"
#include "link/net/lane.h"
#include "link/net/mtu.h"
#include "link/net/wire.h"
#include "pair.h"

static void ranges_agree_with_an_array_of_flags(void **state)
{
    enum { NUMBERS = 200 };
    struct chance chance = {1};
    struct ranges set = {0};
    bool member[NUMBERS + 1] = {false};

    (void)state;
    for (int round = 0; round < 20000; round++) {
        struct range range = {.start = chance_below(&chance, NUMBERS)};
        range.end = least(NUMBERS, range.start + chance_scale(&chance, 40) - 1);
        bool adding = chance_of(&chance, 0.5);
        struct range found;
        struct range expected = {range.start, 0};

        while (expected.start < range.end && !member[expected.start])
            expected.start++;
        for (expected.end = expected.start; expected.end < range.end && member[expected.end];)
            expected.end++;
        assert_int_equal(ranges_overlap(&set, range), expected.start < range.end);
        if (ranges_find(&set, range, &found))
            assert_memory_equal(&found, &expected, sizeof found);

        assert_true((adding ? ranges_add : ranges_remove)(&set, range));
        memset(member + range.start, adding, range.end - range.start);
        uint32_t runs = 0;
        for (int i = 0; i < NUMBERS; i++)
            runs += member[i] && !member[i + 1];
        assert_int_equal(set.count, runs);
    }
    ranges_free(&set);
}

static void ranges_refuse_to_grow_without_bound(void **state)
{
    struct ranges set = {0};

    (void)state;
    for (uint64_t i = 0; i < RANGES_MAX; i++)
        assert_true(ranges_add(&set, (struct range){4 * i, 4 * i + 3}));
    assert_false(ranges_add(&set, (struct range){1 << 20, 1 << 21}));
    assert_false(ranges_remove(&set, (struct range){1, 2}));
    assert_true(ranges_add(&set, (struct range){3, 4}));
    assert_int_equal(set.count, RANGES_MAX - 1);
    ranges_free(&set);
}

static void a_lane_reassembles_packets_and_gives_its_memory_back(void **state)
{
    struct chance chance = {1};
    struct budget budget = {0};
    struct send_buffer out;
    struct receive_buffer in;
    uint8_t bytes[9000];
    uint8_t written = 0;
    uint8_t read = 0;
    size_t lengths[256] = {0};
    const void *packet;

    (void)state;
    send_buffer_init(&out, &budget, LINK_PACKET_WHOLE);
    receive_buffer_init(&in, &budget);
    for (int round = 0; round < 20000 || out.acked < out.written; round++) {
        size_t room = chance_scale(&chance, LINK_PACKET_MAX);
        size_t wanted = room;
        void *place = round < 20000 && (uint8_t)(written + 1) != read ? send_buffer_reserve(&out, &room) : NULL;
        if (place) {
            assert_in_range(room, LINK_PACKET_MIN, LINK_PACKET_MAX);
            memset(place, written, lengths[written] = least(wanted, room));
            send_buffer_commit(&out, lengths[written++]);
        }

        struct range next = send_buffer_next(&out);
        next.end = least(next.end, next.start + chance_scale(&chance, sizeof bytes));
        if (next.start < next.end) {
            send_buffer_take(&out, next);
            send_buffer_read(&out, next, bytes);
            if (chance_of(&chance, 0.8))
                assert_true(receive_buffer_store(&in, next, bytes));
        }
        if (chance_of(&chance, 0.02))
            send_buffer_mark_lost(&out, (struct range){in.received, in.received + chance_scale(&chance, 1 << 20)});
        for (int length; (length = receive_buffer_peek(&in, &packet)); read++) {
            assert_int_equal(length, lengths[read]);
            assert_int_equal((uintptr_t)packet % 8, 0);
            assert_true(*(const uint8_t *)packet == read &&
                        !memcmp(packet, (const uint8_t *)packet + 1, (size_t)length - 1));
            receive_buffer_consume(&in, (size_t)length);
        }
        send_buffer_acknowledge(&out, in.received, in.received + receive_buffer_window(&in));
        if (chance_of(&chance, 0.01)) {
            send_buffer_trim(&out);
            receive_buffer_trim(&in);
        }
    }
    assert_int_equal(read, written);
    for (int i = 0; i < 2; i++) {
        send_buffer_trim(&out);
        receive_buffer_trim(&in);
    }
    assert_true(!out.ring && !in.memory && !budget.bytes && !budget.holders);
}

static void copy_out(struct send_buffer *box, const void *owner, uint8_t *memory, size_t length)
{
    send_buffer_copy_out(box, owner);
    memset(memory, 0, length);
}

static void an_outbox_reads_references_only_until_they_are_recalled(void **state)
{
    enum { OWNERS = 100, STREAM_BYTES = 16 << 20, PIECE_MAX = 50000 };
    static uint8_t memory[OWNERS][LINK_PACKET_MAX], twin[STREAM_BYTES], bytes[PIECE_MAX];
    struct chance chance = {1};
    struct budget budget = {0};
    struct send_buffer box;
    unsigned referred = 0, copied = 0;

    (void)state;
    send_buffer_init(&box, &budget, LINK_PACKET_WHOLE);
    for (unsigned round = 0; box.written + 2 * LINK_PACKET_MAX < STREAM_BYTES; round++) {
        size_t room = LINK_PACKET_MAX;
        uint8_t *packet = send_buffer_reserve(&box, &room);
        uint8_t *source = memory[round % OWNERS];
        size_t start = chance_below(&chance, 32);
        size_t length = least(room - start, LINK_ZERO_COPY_MIN + chance_scale(&chance, LINK_PACKET_MAX));

        copy_out(&box, source, source, LINK_PACKET_MAX);
        for (size_t i = 0; i < length; i++)
            source[i] = (uint8_t)(1 + (round + i) % 251);
        memcpy(twin + box.written + LANE_PREFIX_BYTES + start, source, length);
        if (length >= LINK_ZERO_COPY_MIN &&
            send_buffer_zero_copy(&box, packet + start, &(struct link_zero_copy){source, length, NULL, source})) {
            referred++;
        } else {
            memcpy(packet + start, source, length);
            copied += length >= LINK_ZERO_COPY_MIN;
        }
        memset(packet, 0, start);
        memcpy(twin + box.written, &(uint64_t){htole64(start + length)}, LANE_PREFIX_BYTES);
        send_buffer_commit(&box, start + length);
        send_buffer_take(&box, (struct range){box.sent, box.written});

        if (chance_of(&chance, 0.005))
            copy_out(&box, NULL, *memory, sizeof memory);
        if (chance_of(&chance, 0.02)) {
            send_buffer_acknowledge(&box, excess(box.written, chance_scale(&chance, 1 << 20)), STREAM_BYTES);
            send_buffer_trim(&box);
            send_buffer_trim(&box);
        }
        for (int i = 0; i < 4; i++) {
            uint64_t from = box.acked + chance_below(&chance, box.written - box.acked);
            struct range range = {from, least(box.written, from + chance_scale(&chance, PIECE_MAX))};
            send_buffer_read(&box, range, bytes);
            assert_true(!memcmp(bytes, twin + from, range.end - from));
        }
    }
    assert_true(referred && copied);
    send_buffer_free(&box);
}

static void an_inbox_refuses_bad_lengths_and_far_offsets(void **state)
{
    static const uint64_t bad_lengths[] = {0, LINK_PACKET_MAX + 1, UINT64_MAX};
    struct budget budget = {0};
    struct receive_buffer in;
    const void *packet;

    (void)state;
    for (size_t i = 0; i < sizeof bad_lengths / sizeof *bad_lengths; i++) {
        const uint8_t *prefix = (const uint8_t *)&bad_lengths[i];
        receive_buffer_init(&in, &budget);
        assert_false(receive_buffer_store(&in, (struct range){LANE_BUDGET_BYTES, LANE_BUDGET_BYTES + 8}, prefix));
        assert_true(receive_buffer_store(&in, (struct range){0, 8}, prefix));
        assert_int_equal(receive_buffer_peek(&in, &packet), -1);
        receive_buffer_free(&in);
    }
}

static void inboxes_can_hold_what_they_offer_and_leave_room_for_others(void **state)
{
    enum { INBOXES = 40 };
    static const uint8_t bytes[8];
    struct budget budget = {0};
    struct receive_buffer boxes[INBOXES];

    (void)state;
    for (int i = 0; i < INBOXES; i++) {
        receive_buffer_init(&boxes[i], &budget);
        uint64_t window = receive_buffer_window(&boxes[i]);
        assert_true(window >= (i < 12 ? 4 * LANE_WINDOW_MIN : LANE_WINDOW_MIN));
        assert_false(receive_buffer_store(&boxes[i], (struct range){window, window + 8}, bytes));
        assert_true(receive_buffer_store(&boxes[i], (struct range){window - 8, window}, bytes));
        assert_true(boxes[i].capacity <= LANE_BUDGET_BYTES / 4 && budget.bytes <= LANE_BUDGET_BYTES);
    }
    for (int i = 0; i < INBOXES; i++)
        receive_buffer_free(&boxes[i]);
}

static void headers_survive_the_wire_and_truncation_is_noticed(void **state)
{
    struct wire_ack report = {{1, 2}, {3, 4}, 5, 6, 7, .range_count = WIRE_ACK_RANGES_MAX};
    struct wire_header header = {WIRE_ENCRYPTED, WIRE_DATA | WIRE_ACK, 0x01020304, 1ULL << 40, {{8, 11}, {64, 65}}};
    struct wire_ack report_read;
    struct wire_header header_read;
    uint8_t datagram[MTU_SMALL];

    (void)state;
    for (uint64_t i = 0; i < WIRE_ACK_RANGES_MAX; i++)
        report.numbers[i] = (struct range){1000 - 40 * i, 1001 - 39 * i};
    size_t length = wire_put_header(datagram, &header, &report);
    assert_int_equal(length, WIRE_HEADER_BYTES + wire_ack_bytes(UINT32_MAX) + 2 * WIRE_OFFSET_BYTES);
    assert_true(length + AEAD_TAG_BYTES <= MTU_SMALL);
    assert_memory_equal(datagram, "\3\7\3\0\4\3\2\1\0\0\0\0\0\1\0\0", WIRE_HEADER_BYTES);
    for (size_t shorter = 0; shorter < length + 4; shorter++)
        assert_int_equal(wire_get_header(datagram, shorter, &header_read, &report_read), 0);
    assert_int_equal(wire_get_header(datagram, length + 4, &header_read, &report_read), length);
    assert_true(header_read.session == header.session && header_read.number == header.number);
    assert_memory_equal(header_read.data, header.data, sizeof header.data);
    assert_memory_equal(&report_read, &report, sizeof report);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_agree_with_an_array_of_flags),
        cmocka_unit_test(ranges_refuse_to_grow_without_bound),
        cmocka_unit_test(a_lane_reassembles_packets_and_gives_its_memory_back),
        cmocka_unit_test(an_outbox_reads_references_only_until_they_are_recalled),
        cmocka_unit_test(an_inbox_refuses_bad_lengths_and_far_offsets),
        cmocka_unit_test(inboxes_can_hold_what_they_offer_and_leave_room_for_others),
        cmocka_unit_test(headers_survive_the_wire_and_truncation_is_noticed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
