/* test_walk [STEPS]: each thread takes at least that many, and goes on until every kind of step has succeeded. The seed
 * fixes each thread's choices, but not how the threads interleave. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>

#include "walk.h"

enum { THREADS = 4, PLACES = 16, HELD_MAX = 16, STEP_KINDS_MAX = 64, DEFAULT_STEPS = 20000, HANG_SECONDS = 60 };

struct ibv_context *context;

static struct place_of_object {
    pthread_rwlock_t lock;
    void *object;
} places[KINDS][PLACES];
/* Few domains and queues, so that objects often belong together. */
static const unsigned place_counts[KINDS] = {
    [ID] = PLACES, [EVENT_CHANNEL] = 2, [MW] = 3,          [QP] = 6, [AH] = 2, [SRQ] = 3, [MR] = 4, [CQ] = 3,
    [PD] = 1,      [XRCD] = 1,          [COMP_CHANNEL] = 2};

static struct step steps[STEP_KINDS_MAX];
static atomic_ulong successes[STEP_KINDS_MAX];
static unsigned step_count, total_weight;
static unsigned long steps_wanted = DEFAULT_STEPS;

static _Thread_local uint64_t chance;
static _Thread_local struct place_of_object *held[HELD_MAX];
static _Thread_local unsigned held_count;

unsigned draw(unsigned limit)
{
    return (unsigned)random_below(&chance, limit);
}

unsigned mostly(unsigned usual, unsigned odd)
{
    return draw(16) ? usual : odd;
}

bool passes(int error)
{
    assert_in_range(error, 0, 200);
    return !error;
}

/* Never waits, so the walk itself cannot deadlock. */
static struct place_of_object *hold(enum kind kind, bool alone, bool empty)
{
    for (unsigned first = draw(PLACES), i = 0; i < place_counts[kind]; i++) {
        struct place_of_object *place = &places[kind][(first + i) % place_counts[kind]];

        if ((alone ? pthread_rwlock_trywrlock : pthread_rwlock_tryrdlock)(&place->lock))
            continue;
        if (!place->object == empty)
            return held[held_count++] = place;
        pthread_rwlock_unlock(&place->lock);
    }
    return NULL;
}

void *borrow(enum kind kind)
{
    struct place_of_object *place = hold(kind, false, false);

    return place ? place->object : NULL;
}

void *borrow_alone(enum kind kind)
{
    struct place_of_object *place = hold(kind, true, false);

    return place ? place->object : NULL;
}

static int destroy(enum kind kind, void *object)
{
    return (kind <= EVENT_CHANNEL ? destroy_rdmacm_object : destroy_verbs_object)(kind, object);
}

bool keep(enum kind kind, void *object)
{
    if (!object) {
        assert_int_not_equal(errno, 0);
        return false;
    }

    struct place_of_object *place = hold(kind, true, true);
    if (place)
        place->object = object;
    else
        assert_ok(destroy(kind, object));
    return true;
}

static bool destroy_something(void)
{
    enum kind kind = draw(4) ? draw(KINDS) : draw(2) ? ID : QP;
    /* An event channel takes all its ids along. */
    struct place_of_object *place = kind != EVENT_CHANNEL || !draw(16) ? hold(kind, true, false) : NULL;
    int error = place ? destroy(kind, place->object) : EBUSY;

    if (error)
        assert_int_equal(error, EBUSY);
    else
        place->object = NULL;
    return !error;
}

static const char *unmet_step(void)
{
    for (unsigned i = 0; i < step_count; i++)
        if (!atomic_load_explicit(&successes[i], memory_order_relaxed))
            return steps[i].name;
    return NULL;
}

static void *walk(void *seed)
{
    chance = (uintptr_t)seed;
    for (unsigned long taken = 0; taken < steps_wanted || unmet_step(); taken++) {
        unsigned i = 0;

        for (unsigned weight = draw(total_weight); weight >= steps[i].weight; i++)
            weight -= steps[i].weight;
        if (taken % 1024 == 0)
            alarm(HANG_SECONDS);
        if (taken > steps_wanted + 100UL * DEFAULT_STEPS && unmet_step())
            fail_at(HERE, "%s never succeeds", unmet_step());
        note("%s", steps[i].name);
        errno = 0;
        atomic_fetch_add_explicit(&successes[i], steps[i].take(), memory_order_relaxed);
        while (held_count)
            pthread_rwlock_unlock(&held[--held_count]->lock);
    }
    return NULL;
}

static void add_steps(const struct step *list)
{
    for (; list->take; list++) {
        assert_true(step_count < STEP_KINDS_MAX);
        steps[step_count++] = *list;
        total_weight += list->weight;
    }
}

int main(int argc, char **argv)
{
    const char *seed_text = getenv("VIADUCT_TEST_SEED");
    uint64_t seed = seed_text ? strtoull(seed_text, NULL, 0) : 1;
    pthread_t threads[THREADS];

    if (argc > 1)
        steps_wanted = strtoul(argv[1], NULL, 0);
    fail_by_exiting();
    add_steps((struct step[]){STEP(destroy_something, 4), {0}});
    add_steps(verbs_steps);
    add_steps(traffic_steps);
    add_steps(rdmacm_steps);

    struct ibv_context **contexts = rdma_get_devices(NULL);
    assert_non_null(contexts);
    context = contexts[0];
    rdma_free_devices(contexts);
    assert_ok(fcntl(context->async_fd, F_SETFL, O_NONBLOCK));
    arena();
    for (enum kind kind = 0; kind < KINDS; kind++)
        for (size_t i = 0; i < PLACES; i++)
            pthread_rwlock_init(&places[kind][i].lock, NULL);

    for (size_t i = 0; i < THREADS; i++)
        assert_ok(pthread_create(&threads[i], NULL, walk, (void *)(uintptr_t)random_below(&seed, UINT64_MAX)));
    for (size_t i = 0; i < THREADS; i++)
        assert_ok(pthread_join(threads[i], NULL));
    for (enum kind kind = 0; kind < KINDS; kind++)
        for (size_t i = 0; i < PLACES; i++)
            assert_ok(places[kind][i].object ? destroy(kind, places[kind][i].object) : 0);
    for (unsigned i = 0; i < step_count; i++)
        printf("%s %lu\n", steps[i].name, (unsigned long)successes[i]);
    check_traffic();
    return 0;
}
