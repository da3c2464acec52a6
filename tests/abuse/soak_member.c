/* A process of the soak: it keeps a few lines busy, serves whoever calls, and now and then forks a guest. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "soak.h"

enum { LINES = 3, TURNS_PER_FORK = 1500, GUEST_TURNS_MAX = 100, BEAT_US = 200000 };

static void open_nic(struct member *member)
{
    struct side *side = &member->side;

    assert_ok(via_nic_open(&(struct via_nic_options){.peer_timeout_ms = 1000 * PEER_TIMEOUT_SECONDS}, &side->nic));
    assert_ok(via_domain_create(side->nic, &side->domain));
    side->cq = new_cq(side, (struct via_cq_options){.depth = 1 << 14});
}

static void take_completions(struct side *side)
{
    struct via_completion completion;
    int count = random_below(&side->random, 2) ? via_cq_wait(side->cq, &completion, 1, 1)
                                               : via_cq_poll(side->cq, &completion, 1);

    /* One at a time, since a line that closes takes its completions along. */
    for (; count == 1; count = via_cq_poll(side->cq, &completion, 1))
        line_complete(&completion);
    if (count != -ETIMEDOUT && count != -EINTR)
        assert_ok(count);
}

static void take_turn(struct member *member, struct line *lines[LINES])
{
    bool rests = member->roll->rest;

    alarm(HANG_SECONDS);
    for (unsigned i = 0; i < LINES; i++) {
        if (!lines[i] && !rests) {
            lines[i] = line_dial(member, (unsigned)random_below(&member->side.random, MEMBERS));
        } else if (lines[i] && (rests || !line_tend(lines[i]))) {
            line_close(lines[i]);
            lines[i] = NULL;
        }
    }
    take_completions(&member->side);
}

/* A forked child finds its parent's NIC refused, calls others through its own, and leaves in one of three ways. */
static _Noreturn void visit(struct member *parent)
{
    struct member guest = {.roll = parent->roll, .side.random = ~parent->side.random};
    struct line *lines[LINES] = {0};

    name_thread("a guest");
    assert_fails(via_cq_poll(parent->side.cq, &(struct via_completion){0}, 1), -ENODEV);
    open_nic(&guest);
    for (uint64_t turns = random_below(&guest.side.random, GUEST_TURNS_MAX); turns; turns--)
        take_turn(&guest, lines);

    uint64_t way = random_below(&guest.side.random, 3);
    if (way == 0)
        raise(SIGKILL);
    if (way == 1)
        assert_ok(via_nic_close(guest.side.nic));
    exit(0);
}

/* Returns the guest that there is now, or 0. */
static pid_t tend_guest(struct member *member, pid_t guest)
{
    int status = 0;

    if (guest && waitpid(guest, &status, WNOHANG) != guest)
        return guest;
    if (status && status != SIGKILL)
        fail_at(HERE, "a guest ended with wait status %#x", status);
    if (member->roll->rest || random_below(&member->side.random, TURNS_PER_FORK))
        return 0;
    member->roll->forks++;
    guest = fork_child();
    if (!guest)
        visit(member);
    return guest;
}

static void read_gauges(atomic_long gauges[GAUGES])
{
    malloc_trim(0);

    struct mallinfo2 heap = mallinfo2();
    char pages[64];
    FILE *file = fopen("/proc/self/statm", "re");

    assert_non_null(file);
    assert_non_null(fgets(pages, sizeof pages, file));
    fclose(file);
    gauges[GAUGE_DESCRIPTORS] = count_descriptors("");
    gauges[GAUGE_SHARED_MAPPINGS] = count_mappings("memfd:");
    gauges[GAUGE_THREADS] = count_threads();
    gauges[GAUGE_HEAP_KIB] = (long)((heap.uordblks + heap.hblkhd) / KIB);
    gauges[GAUGE_RESIDENT_KIB] = strtol(strchr(pages, ' '), NULL, 10) * (getpagesize() / 1024);
}

static uint64_t cpu_us(int who)
{
    struct rusage usage;

    getrusage(who, &usage);
    return (uint64_t)((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
                      usage.ru_stime.tv_usec);
}

/* All members wake on the same beat, so that even a gentle soak has them at work together. */
static void keep_pace(const struct roll *roll, uint64_t born_us)
{
    uint64_t now_us = now_ns() / 1000, allowed_us = (now_us - born_us) * roll->cpu_percent / 100 / MEMBERS;

    if (cpu_us(RUSAGE_SELF) + cpu_us(RUSAGE_CHILDREN) > allowed_us + BEAT_US / 10)
        usleep((useconds_t)(BEAT_US - now_us % BEAT_US));
}

static struct via_listener *listen_at(struct via_nic *nic, unsigned seat)
{
    struct via_listener_options options = {.port = (uint16_t)(FIRST_PORT + seat)};
    struct via_listener *listener = NULL;
    int error;

    /* The last occupant may have been killed in the middle of a fork, and its child not yet. */
    while ((error = via_listener_create(nic, &options, &listener)) == -EADDRINUSE)
        usleep(1000);
    assert_ok(error);
    return listener;
}

void member_live(struct roll *roll, unsigned seat, unsigned life, uint64_t seed)
{
    struct member member = {.roll = roll, .side.random = seed};
    struct line *lines[LINES] = {0};
    uint64_t born_us = now_ns() / 1000;

    name_thread("a member");
    note("seat %u", seat);
    alarm(HANG_SECONDS);
    open_nic(&member);

    struct via_listener *listener = listen_at(member.side.nic, seat);
    roll->seats[seat].ready = life + 1;
    for (pid_t guest = 0;; guest = tend_guest(&member, guest)) {
        unsigned rest = roll->rest;
        struct via_greeting greeting;
        struct via_call *call;

        while (!via_listener_wait(listener, 0, &call, &greeting))
            line_accept(&member, call, &greeting);
        take_turn(&member, lines);
        if (rest && !guest && !member.served && via_nic_peers(member.side.nic, NULL, 0) <= ELDERS) {
            read_gauges(roll->seats[seat].gauges);
            roll->seats[seat].rested = rest;
            usleep(10000);
        }
        keep_pace(roll, born_us);
    }
}
