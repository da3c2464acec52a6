#include "pool.h"

#include <pthread.h>
#include <sys/mman.h>

#include "base/syscall.h"

enum { GROWTH_BYTES = 64 << 10 };

static void *given_back; /* each starts with a pointer to the next */
static uint8_t *unused, *unused_end;

void *pool_take(void)
{
    void **record = given_back;

    if (record) {
        given_back = *record;
        return record;
    }
    if (unused == unused_end) {
        long memory = RAW_SYSCALL(mmap, NULL, GROWTH_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (memory < 0)
            return NULL;
        unused = (uint8_t *)memory;
        unused_end = unused + GROWTH_BYTES;
    }
    unused += POOL_RECORD_BYTES;
    return unused - POOL_RECORD_BYTES;
}

void pool_give(void *record)
{
    *(void **)record = given_back;
    given_back = record;
}

/* Another thread may have been in the middle of it. */
static void reset_in_child(void)
{
    given_back = unused = unused_end = NULL;
}

static __attribute__((constructor)) void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}
