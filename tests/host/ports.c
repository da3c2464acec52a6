/* A NIC whose device follows an interface of the host. */
#include "topics.h"

#include <sched.h>
#include <stdio.h>

static void enter_own_network(void)
{
    uid_t uid = geteuid();

    assert_ok(unshare(CLONE_NEWUSER | CLONE_NEWNET));

    FILE *map = fopen("/proc/self/uid_map", "we");
    assert_non_null(map);
    assert_true(fprintf(map, "0 %u 1", uid) > 0);
    assert_ok(fclose(map));
}

static bool opens_as_down(const struct via_device_options *devices)
{
    struct via_nic_info info;
    struct via_nic *nic;

    assert_ok(via_nic_open(&(struct via_nic_options){.devices = devices, .host_only = 1}, &nic));
    assert_ok(via_nic_query(nic, &info));
    assert_ok(via_nic_close(nic));
    return info.is_down;
}

static void a_nic_is_down_from_the_start_if_no_device_has_a_link(struct side *side)
{
    const struct via_device_options devices[] = {
        {.name = "up", .address = "127.0.0.1"}, {.name = "down", .address = "unplugged"}, {0}};

    (void)side;
    enter_own_network();
    // NOLINTNEXTLINE(cert-env33-c): a constant command
    assert_ok(system("ip link add unplugged type veth peer name other && ip address add 192.0.2.1/24 dev unplugged"));
    assert_false(opens_as_down(devices));
    assert_true(opens_as_down(devices + 1));
}

/* ThreadSanitizer has a thread of its own, and unshare() allows none. */
const struct test port_tests[] = {
    TEST(a_nic_is_down_from_the_start_if_no_device_has_a_link, ALONE | BARE | NOT_UNDER_TSAN),
    {0},
};
