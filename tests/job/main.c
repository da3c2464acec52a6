#include <err.h>
#include <fcntl.h>

#include "scenario.h"

struct via_job *job;
int self, ranks;
static uint64_t chance;

void give_up(const char *file, int line, const char *condition)
{
    errx(1, "FAILED: rank %d, %s:%d: %s (last error: %s)", self, file, line, condition, via_last_error());
}

void join(struct via_job_options options)
{
    REQUIRE(!via_job_join(&options, &job));
    self = via_job_rank(job);
    ranks = via_job_size(job);
    chance = (uint64_t)self + 1;
    REQUIRE(ranks <= RANKS_MAX);
}

void await_count(const long *counter, long count)
{
    while (*counter < count)
        REQUIRE(via_job_wait(job, VIA_FOREVER) > 0);
}

uint32_t draw(uint32_t below)
{
    chance = chance * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(chance >> 33) % below;
}

static uint64_t word_at(size_t offset, uint32_t seed)
{
    return (offset + seed + 1) * 0x9e3779b97f4a7c15U;
}

void fill(void *bytes, size_t length, uint32_t seed)
{
    size_t at = 0;

    for (; at + 8 <= length; at += 8)
        memcpy((char *)bytes + at, &(uint64_t){word_at(at, seed)}, 8);
    memcpy((char *)bytes + at, &(uint64_t){word_at(at, seed)}, length - at);
}

bool is_filled(const void *bytes, size_t length, uint32_t seed)
{
    size_t at = 0;

    for (uint64_t word; at + 8 <= length; at += 8) {
        memcpy(&word, (const char *)bytes + at, 8);
        if (word != word_at(at, seed))
            return false;
    }
    return !memcmp((const char *)bytes + at, &(uint64_t){word_at(at, seed)}, length - at);
}

static const char *flag_path(const char *name)
{
    static char path[4096];

    snprintf(path, sizeof path, "%s/%s", getenv("MEETING_PLACE"), name);
    return path;
}

void raise_flag(const char *name)
{
    REQUIRE(!close(creat(flag_path(name), 0600)));
}

void await_flag(const char *name)
{
    while (access(flag_path(name), F_OK))
        usleep(1000);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"mixed", mixed},
        {"breaks", breaks},
        {"huge", huge},
        {"away", away},
        {"crowd", crowd},
        {"last_loans", last_loans},
        {"storm", storm},
        {"chain", chain},
        {"replies", replies},
        {"credits", credits},
        {"barriers", barriers},
        {"broadcasts", broadcasts},
        {"channels", channels},
        {"misuse", misuse},
        {"nodes", nodes},
        {"exchanges", exchanges},
        {"uneven_exchange", uneven_exchange},
        {"mismatched_calls", mismatched_calls},
        {"waits_in_barrier", waits_in_barrier},
        {"fatal_exchange", fatal_exchange},
        {"reductions", reductions},
        {"gatherings", gatherings},
        {"unequal_exchanges", unequal_exchanges},
        {"mismatched_arguments", mismatched_arguments},
        {"agreements", agreements},
        {"fatal_agreements", fatal_agreements},
        {"half_done", half_done},
        {"aborts", aborts},
        {"aborts_late", aborts_late},
        {"event_loop", event_loop},
        {"death", death},
        {"last_words", last_words},
        {"unwatched_death", unwatched_death},
        {"parting_of_hosts", parting_of_hosts},
    };

    for (int i = 1; i < argc; i++) {
        size_t at = 0;
        while (strcmp(scenarios[at].name, argv[i]) != 0)
            REQUIRE(++at < sizeof scenarios / sizeof *scenarios);
        scenarios[at].run();
        if (self == 0)
            printf("%s passed on %d\n", argv[i], ranks);
    }
    return 0;
}
