/* The NIC: its addresses, limits, objects and counters. */
#include "topics.h"

#include <pthread.h>
#include <sys/resource.h>

static struct via_nic_info info_of(struct via_nic *nic)
{
    struct via_nic_info info;
    assert_ok(via_nic_query(nic, &info));
    return info;
}

static void assert_address(const struct via_address *address, const char *expected)
{
    char text[VIA_ADDRESS_TEXT_MAX];
    assert_ptr_equal(via_address_format(address, text), text);
    assert_string_equal(text, expected);
}

static void addresses_as_text(struct side *side)
{
    static const char *const texts[] = {"::1", "2001:db8::7", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff", "192.0.2.1"};
    struct via_address address;
    (void)side;
    for (size_t i = 0; i < COUNT(texts); i++) {
        assert_ok(via_address_parse(texts[i], &address));
        assert_address(&address, texts[i]);
    }
    assert_memory_equal(address.bytes, "\0\0\0\0\0\0\0\0\0\0\xff\xff\xc0\0\2\1", 16);
    assert_ok(via_address_parse("localhost", &address));
    assert_int_equal(address.bytes[15], 1);
    assert_true(via_address_parse("", &address) < 0);
}

static void lists_its_addresses(struct side *side)
{
    struct via_nic_info info = info_of(side->nic);
    assert_in_range(info.address_count, 2, VIA_NIC_ADDRESSES_MAX);
    assert_memory_equal(info.addresses[0].address.bytes, "\xfe\x80", 2);
    assert_memory_equal(&info.addresses[1].address, &info.address, sizeof info.address);
    assert_string_equal(info.addresses[0].interface, info.addresses[1].interface);
}

static void assert_opens_on_loopback(const char *choice)
{
    struct via_nic *nic = NULL;
    assert_ok(via_nic_open(&(struct via_nic_options){.address = choice}, &nic));
    struct via_nic_info info = info_of(nic);
    assert_address(&info.address, "127.0.0.1");
    assert_string_equal(info.addresses[1].interface, "lo");
    assert_int_equal(info.addresses[1].interface_index, 1);
    assert_ok(via_nic_close(nic));
}

static void address_can_be_chosen(struct side *side)
{
    setenv("VIADUCT_ADDRESS", FOREIGN_ADDRESS, 1);
    assert_fails(via_nic_open(NULL, &side->nic), -EADDRNOTAVAIL);
    assert_contains(via_last_error(), FOREIGN_ADDRESS);
    assert_opens_on_loopback("127.0.0.1");
    assert_opens_on_loopback("lo");
    setenv("VIADUCT_ADDRESS", "lo", 1);
    assert_opens_on_loopback(NULL);
}

static void nics_are_independent(struct side *side)
{
    struct side other = *side;
    int threads = count_threads();
    side_open_nic(&other);
    if (!info_of(other.nic).network.fabric) /* a provider may have threads of its own */
        assert_int_equal(count_threads(), threads + 1);
    assert_int_equal(info_of(other.nic).host_id, info_of(side->nic).host_id);
    assert_fails(via_qp_create(side->domain, &(struct via_qp_options){.send_cq = other.cq}, &other.qp), -EINVAL);
    assert_works(&other, connect_qp(&other, new_qp(&other, (struct via_qp_options){0})));
    side_close(&other);
    assert_soon(count_threads() == threads);
    assert_works(side, side->qp);
}

static void objects_in_use_stay(struct side *side)
{
    struct via_notifier *notifier = NULL;
    struct via_srq *srq = NULL;
    assert_ok(via_domain_create(side->nic, &side->domain));
    struct buffer buffer = new_buffer(side, 8);
    assert_fails(via_domain_destroy(side->domain), -EBUSY);
    assert_ok(via_region_deregister(buffer.region));
    struct via_qp *qp = new_qp(side, (struct via_qp_options){0});
    assert_fails(via_domain_destroy(side->domain), -EBUSY);
    assert_ok(via_qp_destroy(qp));

    assert_ok(via_notifier_create(side->nic, &notifier));
    assert_ok(via_srq_create(side->domain, NULL, &srq));
    struct via_cq *send_cq = new_cq(side, (struct via_cq_options){0});
    struct via_cq *receive_cq = new_cq(side, (struct via_cq_options){.notifier = notifier});
    qp = new_qp(side, (struct via_qp_options){.send_cq = send_cq, .receive_cq = receive_cq, .srq = srq});
    assert_fails(via_cq_destroy(send_cq), -EBUSY);
    assert_fails(via_cq_destroy(receive_cq), -EBUSY);
    assert_fails(via_srq_destroy(srq), -EBUSY);
    assert_ok(via_qp_destroy(qp));
    assert_fails(via_notifier_destroy(notifier), -EBUSY);
    assert_fails(via_domain_destroy(side->domain), -EBUSY);

    assert_ok(via_cq_destroy(send_cq));
    assert_ok(via_cq_destroy(receive_cq));
    assert_ok(via_notifier_destroy(notifier));
    assert_ok(via_srq_destroy(srq));
    assert_ok(via_domain_destroy(side->domain));
}

static void sizes_are_refused_just_past_their_limits(struct side *side)
{
    struct via_limits limits = info_of(side->nic).limits;
    assert_int_equal(limits.message_bytes, 2048 * MIB);
    for (uint32_t over = 0; over <= 1; over++) {
        const int expected = over ? -EINVAL : 0;
        uint32_t depth = limits.queue_depth + over, pieces = limits.pieces + over;
        struct via_qp_options qps[] = {{.send_depth = depth},
                                       {.receive_depth = depth},
                                       {.send_pieces = pieces},
                                       {.receive_pieces = pieces},
                                       {.inline_bytes = limits.inline_bytes + over}};
        const struct via_srq_options srqs[] = {{.depth = depth}, {.pieces = pieces}};
        const struct via_cq_options cq = {.depth = limits.cq_depth + over};
        for (size_t i = 0; i < COUNT(qps); i++) {
            qps[i].send_cq = side->cq;
            assert_returns(via_qp_create(side->domain, &qps[i], &(struct via_qp *){0}), expected);
        }
        for (size_t i = 0; i < COUNT(srqs); i++)
            assert_returns(via_srq_create(side->domain, &srqs[i], &(struct via_srq *){0}), expected);
        assert_returns(via_cq_create(side->nic, &cq, &(struct via_cq *){0}), expected);
        assert_returns(via_cq_resize(side->cq, cq.depth), expected);
    }
}

enum kind { QPS, DOMAINS, CQS, SRQS, REGIONS };

static int make_one(struct side *side, enum kind kind)
{
    const struct via_qp_options small = {.send_cq = side->cq, .send_depth = 1, .receive_depth = 1};
    switch (kind) {
    case DOMAINS:
        return via_domain_create(side->nic, &(struct via_domain *){0});
    case CQS:
        return via_cq_create(side->nic, &(struct via_cq_options){.depth = 1}, &(struct via_cq *){0});
    case SRQS:
        return via_srq_create(side->domain, &(struct via_srq_options){.depth = 1}, &(struct via_srq *){0});
    case QPS:
        return via_qp_create(side->domain, &small, &(struct via_qp *){0});
    default:
        return via_region_register(side->domain, side, 1, 0, &(struct via_region *){0});
    }
}

static void make_until_refused(struct side *side, enum kind first, enum kind last)
{
    side_open_nic(side);
    struct via_limits limits = info_of(side->nic).limits;
    /* The harness has made a domain and two completion queues. */
    const uint32_t room[] = {limits.qps, limits.domains - 1, limits.cqs - 2, limits.srqs, limits.regions};
    for (enum kind kind = first; kind <= last; kind++) {
        note("kind %d", kind);
        for (uint32_t i = 0; i < room[kind]; i++)
            assert_ok(make_one(side, kind));
        assert_fails(make_one(side, kind), -ENOMEM);
    }
    side_close(side);
}

static void queue_pairs_reach_their_limit(struct side *side)
{
    make_until_refused(side, QPS, QPS);
}

static void other_objects_reach_their_limits(struct side *side)
{
    make_until_refused(side, DOMAINS, REGIONS);
}

/* Opening fails at each of its steps in turn. The harness then looks for leaks. */
static void opens_or_fails_cleanly_when_descriptors_run_out(struct side *side)
{
    struct rlimit usual;
    int error = -1;
    assert_ok(getrlimit(RLIMIT_NOFILE, &usual));
    for (rlim_t limit = 3; error && limit < 100; limit++) {
        assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, usual.rlim_max}));
        error = via_nic_open(NULL, &side->nic);
        if (error)
            assert_returns(error, -EMFILE);
    }
    assert_ok(setrlimit(RLIMIT_NOFILE, &usual));
    assert_ok(error);
    assert_ok(via_nic_close(side->nic));
}

static void *fail_otherwise(void *nic)
{
    assert_fails(via_alloc(nic, 0, &(void *){0}), -EINVAL);
    return NULL;
}

static void each_thread_has_its_own_last_error(struct side *side)
{
    pthread_t thread;
    assert_fails(via_cq_destroy(side->cq), -EBUSY);
    char *reason = strdup(via_last_error());
    assert_ok(pthread_create(&thread, NULL, fail_otherwise, side->nic));
    assert_ok(pthread_join(thread, NULL));
    assert_works(side, side->qp);
    assert_string_equal(via_last_error(), reason);
    free(reason);
}

static void counters_add_up(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 100000);
    const uint64_t requests = 4, bytes = 100000 + 2000 + 30 + 8;
    if (side->requester) {
        post(side->qp, &buffer, .op = VIA_OP_WRITE, .flags = VIA_UNSIGNALLED, .length = 100000);
        perform(side, &buffer, .op = VIA_OP_SEND, .length = 30);
        perform(side, &buffer, .op = VIA_OP_READ, .length = 2000);
        perform(side, &buffer, .op = VIA_OP_FETCH_ADD);
    } else {
        post_receive(side->qp, &buffer, 0, 0, 30);
    }
    meet(side);
    struct via_qp_counters qp = query(side->qp).counters;
    struct via_peer_counters peer = only_peer(side).counters, theirs = peer;
    swap(side, &theirs, sizeof theirs);
    assert_int_equal(qp.requests_posted, side->requester * requests);
    assert_int_equal(qp.requests_completed, side->requester * requests);
    assert_int_equal(qp.request_bytes, side->requester * bytes);
    assert_int_equal(qp.requests_served + theirs.direct_accesses, side->target * requests);
    assert_int_equal(qp.served_bytes + theirs.direct_bytes, side->target * bytes);
    assert_int_equal(qp.failures, 0);
    assert_true(peer.packets_sent > 0 && peer.packets_received > 0);
    assert_true(peer.bytes_sent + peer.bytes_received + peer.direct_bytes + theirs.direct_bytes > bytes);
}

static void peers_are_listed_while_in_use(struct side *side)
{
    assert_soon(via_nic_peers(side->nic, NULL, 0) == 1); /* both sides call, and the calls then merge */

    struct via_peer_info peer = only_peer(side);
    assert_returns(via_nic_peers(side->nic, NULL, 0), 1);
    assert_address(&peer.address, side->peer_host);
    assert_int_equal(peer.slot, query(side->qp).attr.remote_number >> 14);
    assert_int_equal(peer.qps, 1);
    assert_int_equal(peer.error, 0);
    assert_true(peer.pid == 0 || peer.pid == side->peer_pid);
    assert_works(side, side->qp);
    if (side->target) {
        side_close(side);
        side_open_nic(side);
    } else {
        assert_soon(only_peer(side).error < 0);
        assert_ok(via_qp_destroy(side->qp));
        assert_soon(via_nic_peers(side->nic, NULL, 0) == 0);
    }
}

const struct test nic_tests[] = {
    TEST(addresses_as_text, ALONE | BARE),
    TEST(lists_its_addresses, ALONE),
    TEST(address_can_be_chosen, ALONE | BARE),
    TEST(nics_are_independent, ALONE),
    TEST(objects_in_use_stay, ALONE),
    TEST(sizes_are_refused_just_past_their_limits, ALONE),
    TEST(queue_pairs_reach_their_limit, ALONE | BARE),
    TEST(other_objects_reach_their_limits, ALONE | BARE | HEAVY),
    TEST(opens_or_fails_cleanly_when_descriptors_run_out, ALONE | BARE),
    TEST(each_thread_has_its_own_last_error, ALONE),
    TEST(counters_add_up, EACH_MEMORY),
    TEST(peers_are_listed_while_in_use, NOT_OVER_ROCE),
    {0},
};
