/* A capture says all that happened, once, in packets that follow RoCE's rules. */
#include "topics.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { MTU = 4096, PSN_MASK = 0xffffff, REQUESTS = 300, BATCH = 20, LONGEST = 70000 };

void enter_scratch(struct side *side)
{
    char name[] = "/tmp/viaduct-observe-XXXXXX";
    if (side->requester)
        assert_non_null(mkdtemp(name));
    if (!side->target)
        tell(side, name, sizeof name);
    else if (!side->requester)
        hear(side, name, sizeof name);
    assert_ok(chdir(name));
}

void leave_scratch(struct side *side)
{
    char name[PATH_MAX];
    meet(side);
    assert_ok(via_capture_start(NULL));
    if (!side->requester)
        return;
    unlink(CAPTURE);
    assert_ok(rmdir(getcwd(name, sizeof name)));
}

static uint64_t big_endian(const uint8_t *bytes, size_t length)
{
    uint64_t value = 0;
    while (length--)
        value = value << 8 | *bytes++;
    return value;
}

static uint32_t word(const uint8_t *bytes)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static void check_icrc(const uint8_t *ip, size_t udp, size_t length)
{
    uint8_t masked[8 + MTU + 128];
    uint8_t *copy = memcpy((uint8_t *)memset(masked, 0xff, 8) + 8, ip, length);
    if (udp == 20) {
        copy[1] = copy[8] = copy[10] = copy[11] = 0xff;
    } else {
        copy[0] |= 0x0f;
        copy[1] = copy[2] = copy[3] = copy[7] = 0xff;
    }
    copy[udp + 6] = copy[udp + 7] = copy[udp + 8 + 4] = 0xff;

    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < 8 + length - 4; i++) {
        crc ^= masked[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (0xedb88320 & -(crc & 1));
    }
    assert_int_equal(word(ip + length - 4), (uint32_t)~crc);
}

static struct packet parse(const uint8_t *ethernet, size_t length)
{
    const uint8_t *ip = ethernet + 14;
    size_t udp = *ip >> 4 == 4 ? 20 : 40;
    const uint8_t *base = ip + udp + 8;
    assert_in_range(length, 14 + udp + 24, MTU + 128);
    assert_int_equal(big_endian(ip + udp + 4, 2), length - 14 - udp);
    assert_int_equal((length - 14) % 4, 0);
    check_icrc(ip, udp, length - 14);
    return (struct packet){base[0], (uint32_t)big_endian(base + 5, 3), (uint32_t)big_endian(base + 9, 3), base + 12,
                           length - 14 - udp - 24 - (base[1] >> 4 & 3)};
}

size_t read_capture(void (*see)(const struct packet *packet, void *context), void *context)
{
    struct stat status;
    int fd = open(CAPTURE, O_RDONLY);
    assert_ok(fstat(fd, &status));
    assert_int_equal(status.st_mode & 0777, 0600);

    size_t size = (size_t)status.st_size, count = 0;
    uint8_t *file = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    assert_true(file != MAP_FAILED);
    for (size_t at = 0, length; at < size; at += length) {
        length = word(file + at + 4);
        assert_in_range(length, 12, size - at);
        assert_int_equal(word(file + at + length - 4), length);
        assert_int_equal(word(file + at) == 0x0a0d0d0a, !at);
        if (word(file + at) != 6)
            continue;
        struct packet packet = parse(file + at + 28, word(file + at + 20));
        if (see)
            see(&packet, context);
        count++;
    }
    munmap(file, size);
    close(fd);
    return count;
}

/* ---- A random mix, replayed from its capture ---- */

/* Follows one queue pair's requests as its peer's card would, and the responses as its own would. */
struct replay {
    uint32_t requester, responder;
    struct work works[REQUESTS];
    uint32_t psns[REQUESTS + 1]; /* of each one's first packet */
    uint32_t next_psn, refused_psn;
    bool was_refused;
    size_t answered[REQUESTS]; /* bytes */
    size_t finished, refusals;
    uint8_t source[LONGEST], target[LONGEST];
};

static uint32_t packets_of(const struct work *work)
{
    return work->length ? (uint32_t)((work->length + MTU - 1) / MTU) : 1;
}

static size_t request_at(const struct replay *replay, uint32_t psn, uint32_t *index)
{
    for (size_t i = 0; i < REQUESTS; i++)
        if ((*index = (psn - replay->psns[i]) & PSN_MASK) < packets_of(&replay->works[i]))
            return i;
    fail_at(HERE, "PSN %u belongs to no request", psn);
}

static void check_payload(const struct packet *packet, size_t headers, const uint8_t *message, size_t length,
                          size_t index)
{
    size_t left = length - index * MTU;
    assert_int_equal(packet->length - headers, left < MTU ? left : MTU);
    assert_memory_equal(packet->rest + headers, message + index * MTU, packet->length - headers);
}

static void replay_request(struct replay *replay, const struct packet *packet)
{
    uint32_t index;
    const struct work *work = &replay->works[request_at(replay, packet->psn, &index)];
    bool is_last = index + 1 == packets_of(work), has_target = work->op != VIA_OP_SEND && !index;

    if (replay->was_refused && packet->psn == replay->refused_psn)
        replay->was_refused = false;
    else
        assert_int_equal(packet->psn, replay->next_psn);
    replay->next_psn = (packet->psn + (work->op == VIA_OP_READ ? packets_of(work) : 1)) & PSN_MASK;
    if (has_target)
        assert_int_equal(big_endian(packet->rest + 12, 4), work->length);
    if (work->op == VIA_OP_READ) {
        assert_int_equal(packet->opcode, 0x0c);
        return;
    }
    assert_int_equal(packet->opcode, (work->op == VIA_OP_SEND ? 0 : 6) + (index ? 1 + is_last : 4 * is_last));
    check_payload(packet, has_target ? 16 : 0, replay->source, work->length, index);
}

static void replay_response(struct replay *replay, const struct packet *packet)
{
    uint32_t index;
    size_t which = request_at(replay, packet->psn, &index);
    const struct work *work = &replay->works[which];
    bool is_last = index + 1 == packets_of(work);

    assert_true(which >= replay->finished);
    for (; replay->finished < which; replay->finished++)
        assert_int_not_equal(replay->works[replay->finished].op, VIA_OP_READ);
    if (packet->opcode == 0x11 && packet->rest[0] >> 5) {
        assert_int_equal(packet->rest[0] >> 5, 1);
        assert_true(work->op == VIA_OP_SEND && !index && !replay->was_refused);
        replay->was_refused = true;
        replay->refused_psn = packet->psn;
        replay->refusals++;
        return;
    }
    if (work->op == VIA_OP_READ) {
        assert_int_equal(packet->opcode, index ? 0x0e + is_last : 0x0d + 3 * is_last);
        assert_int_equal(replay->answered[which]++, index);
        check_payload(packet, index && !is_last ? 0 : 4, replay->target, work->length, index);
    } else {
        assert_true(packet->opcode == 0x11 && is_last);
    }
    if (is_last)
        assert_int_equal(big_endian(packet->rest + 1, 3), ++replay->finished);
}

static void replay_packet(const struct packet *packet, void *context)
{
    struct replay *replay = context;
    if (packet->target_qp == replay->responder) {
        replay_request(replay, packet);
    } else {
        assert_int_equal(packet->target_qp, replay->requester);
        replay_response(replay, packet);
    }
}

static struct replay *plan(struct side *side)
{
    static const size_t limits[] = {1, 64, 64, 2000, 9000, LONGEST};
    struct replay *replay = calloc(1, sizeof *replay);
    struct via_qp_info info = query(side->qp);

    replay->requester = info.number;
    replay->responder = info.attr.remote_number;
    replay->psns[0] = replay->next_psn = info.attr.send_sequence;
    fill(replay->source, LONGEST, 1);
    fill(replay->target, LONGEST, 2);
    for (size_t i = 0; i < REQUESTS; i++) {
        enum via_op op = (enum via_op)random_below(&side->random, 3);
        size_t length = random_below(&side->random, limits[random_below(&side->random, COUNT(limits))]);
        replay->works[i] = (struct work){.id = i,
                                         .op = op,
                                         .length = i % 7 ? length : length / MTU * MTU,
                                         .at = op == VIA_OP_READ ? LONGEST : 0,
                                         .remote_at = op == VIA_OP_READ ? 0 : LONGEST};
        replay->psns[i + 1] = (replay->psns[i] + packets_of(&replay->works[i])) & PSN_MASK;
    }
    return replay;
}

/* The target posts its receives only once the requester has been refused. */
static void run_batch(struct side *side, const struct buffer *buffer, const struct work *works)
{
    size_t sends = 0;
    for (size_t i = 0; i < BATCH; i++)
        sends += works[i].op == VIA_OP_SEND;
    if (side->requester) {
        uint64_t retries = query(side->qp).counters.rnr_retries;
        for (size_t i = 0; i < BATCH; i++)
            assert_returns(post_work(side->qp, buffer, works[i]), 1);
        assert_soon(!sends || query(side->qp).counters.rnr_retries > retries);
    }
    meet(side);
    for (size_t i = 0; side->target && i < sends; i++)
        post_receive(side->qp, buffer, 0, LONGEST, LONGEST);
    for (size_t i = 0; i < (side->requester ? BATCH : sends); i++)
        assert_int_equal(next_completion(side, side->cq).status, VIA_STATUS_SUCCESS);
}

static void replay_mix(struct side *side, bool captures)
{
    enter_scratch(side);
    if (captures)
        assert_ok(via_capture_start(CAPTURE));
    side_open(side);

    struct buffer buffer = shared_buffer(side, 2 * (size_t)LONGEST);
    struct replay *replay = plan(side);
    fill(buffer.bytes, LONGEST, side->requester ? 1 : 2);
    meet(side);
    for (size_t first = 0; first < REQUESTS; first += BATCH)
        run_batch(side, &buffer, &replay->works[first]);
    meet(side);
    side_close(side);
    meet(side);
    if (side->requester) {
        read_capture(replay_packet, replay);
        assert_int_equal(replay->finished, REQUESTS);
        assert_true(replay->refusals);
    }
    free(replay);
    leave_scratch(side);
}

static void both_ends_capture(struct side *side)
{
    replay_mix(side, true);
}

static void requester_captures(struct side *side)
{
    replay_mix(side, side->requester);
}

static void target_captures(struct side *side)
{
    replay_mix(side, side->target);
}

/* ---- Others ---- */

static void count_opcode(const struct packet *packet, void *context)
{
    ((size_t *)context)[packet->opcode]++;
}

/* Only a NIC that does not capture lets acknowledgements ride on its requests. */
static void conversation_has_every_acknowledgement(struct side *side)
{
    enum { ROUNDS = 200 };
    size_t counts[256] = {0};
    enter_scratch(side);
    if (side->requester)
        assert_ok(via_capture_start(CAPTURE));
    side_open(side);
    side->manner = MANNER_POLLING;

    struct buffer buffer = new_buffer(side, 8);
    for (int i = 0; i < ROUNDS; i++)
        post_receive(side->qp, &buffer, 0, 0, 8);
    meet(side);
    for (int i = 0; i < ROUNDS; i++) {
        if (side->target)
            expect(side, .op = VIA_OP_RECEIVE);
        post(side->qp, &buffer, .flags = VIA_UNSIGNALLED);
        if (side->requester)
            expect(side, .op = VIA_OP_RECEIVE);
    }
    assert_soon(query(side->qp).counters.requests_completed == ROUNDS);
    meet(side);
    side_close(side);
    meet(side);
    read_capture(count_opcode, counts);
    assert_int_equal(counts[0x04], 2 * ROUNDS);
    assert_in_range(counts[0x11], 2, 2 * ROUNDS);
    leave_scratch(side);
}

static void datagram_to_a_group_appears_once(struct side *side)
{
    struct destination group = {.number = VIA_GROUP_NUMBER, .qkey = QKEY};
    enter_scratch(side);
    assert_ok(via_capture_start(CAPTURE));
    side_open(side);
    assert_ok(via_address_parse("ff0e::4f62", &group.address));
    memcpy(group.address.bytes + 8, side->requester ? &(pid_t){getpid()} : &side->peer_pid, sizeof(pid_t));

    struct via_qp *qp = new_datagram_qp(side, (struct via_qp_options){0});
    struct buffer buffer = new_buffer(side, DATAGRAM_SLOT);
    assert_ok(via_qp_join(qp, &group.address));
    post_receive(qp, &buffer, 0, 0, DATAGRAM_SLOT);
    meet(side);
    if (side->requester)
        post_to(qp, group, &buffer, .flags = VIA_UNSIGNALLED);
    expect_datagram(side, &buffer, 0, 0, 0, 0);
    meet(side);
    assert_int_equal(read_capture(NULL, NULL), 1);
    side_close(side);
    leave_scratch(side);
}

const struct test packet_tests[] = {
    TEST(both_ends_capture, BARE | PROCESSES),
    TEST(requester_captures, BARE | PROCESSES),
    TEST(target_captures, BARE | PROCESSES),
    TEST(conversation_has_every_acknowledgement, BARE | PROCESSES),
    TEST(datagram_to_a_group_appears_once, BARE | PROCESSES),
    {0},
};
