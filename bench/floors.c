/* floors LIMIT SECONDS CPU CPU
 * What this machine allows any transport between two processes: the limits that results are quoted against. */
#include "common.h"
#include "link/crypto/crypto.h"

#include <err.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { CHUNK = 32 << 10, CHUNKS = 16, ROUND_TRIPS = 200, PAYLOAD_BYTES = 1440 };

static struct {
    _Alignas(128) atomic_ulong sent; /* 128, because some processors fetch lines in pairs */
    _Alignas(128) atomic_ulong taken;
    _Alignas(128) atomic_bool ready;
    _Alignas(4096) char ring[CHUNKS][CHUNK];
} * shared;

static char *source, *target;
static unsigned long sent;
static int child_cpu;
static pid_t child;

static unsigned long load(const atomic_ulong *counter)
{
    return atomic_load_explicit(counter, memory_order_acquire);
}

static void store(atomic_ulong *counter, unsigned long value)
{
    atomic_store_explicit(counter, value, memory_order_release);
}

static void become_ready(void)
{
    pin(child_cpu);
    memset(source, 2, MIB); /* so that the pages are no longer the parent's */
    memset(target, 2, MIB);
    shared->ready = true;
}

static void echo_line(void)
{
    become_ready();
    for (unsigned long n = 1;; n++) {
        while (load(&shared->sent) != n)
            continue;
        store(&shared->taken, n);
    }
}

static void bounce_line(void)
{
    for (int i = 0; i < ROUND_TRIPS; i++) {
        unsigned long n = ++sent;
        store(&shared->sent, n);
        while (load(&shared->taken) != n)
            continue;
    }
}

static void drain_ring(void)
{
    become_ready();
    for (unsigned long n = 0;; n++) {
        while (load(&shared->sent) == n)
            continue;
        memcpy(target + n * CHUNK % MIB, shared->ring[n % CHUNKS], CHUNK);
        store(&shared->taken, n + 1);
    }
}

static void fill_ring(void)
{
    for (size_t offset = 0; offset < MIB; offset += CHUNK) {
        while (sent - load(&shared->taken) == CHUNKS)
            continue;
        memcpy(shared->ring[sent % CHUNKS], source + offset, CHUNK);
        store(&shared->sent, ++sent);
    }
}

static void hold_memory(void)
{
    become_ready();
    pause();
}

static void copy_once(void)
{
    memcpy(target, source, MIB);
}

static void copy_by_kernel(void)
{
    must(process_vm_readv(child, &(struct iovec){target, MIB}, 1, &(struct iovec){source, MIB}, 1, 0),
         "process_vm_readv");
}

/* Datagram by datagram, into a buffer that stays in the cache. */
static void encrypt_once(void)
{
    static struct cipher *cipher;
    const char *reason = "out of memory";
    if (!cipher && (crypto_load(&reason) || !(cipher = cipher_create(CIPHER_FASTEST, (uint8_t[CRYPTO_KEY_BYTES]){1}))))
        errx(EXIT_FAILURE, "no cipher: %s", reason);
    for (size_t offset = 0; offset < MIB; offset += PAYLOAD_BYTES) {
        size_t length = MIB - offset < PAYLOAD_BYTES ? MIB - offset : PAYLOAD_BYTES;
        if (!cipher_encrypt(cipher, ++sent, source, 0, source + offset, length, target + offset % CHUNK))
            errx(EXIT_FAILURE, "cannot encrypt");
    }
}

static void print_line(double mean_seconds, double least_seconds)
{
    printf("mean_us %g\nleast_us %g\n", mean_seconds / ROUND_TRIPS / 2 * 1e6, least_seconds / ROUND_TRIPS / 2 * 1e6);
}

static void print_copy(double mean_seconds, double least_seconds)
{
    (void)least_seconds;
    print_throughput(1 / mean_seconds, MIB);
}

static const struct limit {
    const char *name;
    void (*serve)(void);
    void (*step)(void);
    void (*print)(double mean_seconds, double least_seconds); /* of a step */
} limits[] = {
    {"line", echo_line, bounce_line, print_line},        /* a cache line, one way */
    {"copy", hold_memory, copy_once, print_copy},        /* one memcpy of 1 MiB */
    {"ring", drain_ring, fill_ring, print_copy},         /* two, pipelined through shared memory */
    {"kernel", hold_memory, copy_by_kernel, print_copy}, /* process_vm_readv */
    {"cipher", hold_memory, encrypt_once, print_copy},   /* AES-256-GCM */
};

static void measure(const struct limit *limit, double seconds)
{
    child = child_start(limit->serve);
    while (!shared->ready)
        continue;
    limit->step(); /* takes the page faults */
    double begin = now_seconds();
    double end = begin;
    double least = seconds;
    unsigned long steps = 0;
    for (; end - begin <= seconds; steps++) {
        double before = end;
        limit->step();
        end = now_seconds();
        if (end - before < least)
            least = end - before;
    }
    child_stop(child);
    limit->print((end - begin) / (double)steps, least);
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 5 && i < sizeof limits / sizeof *limits; i++) {
        if (strcmp(argv[1], limits[i].name) != 0)
            continue;
        pin((int)parse_number(argv[3]));
        child_cpu = (int)parse_number(argv[4]);
        shared = allocate_shared(sizeof *shared);
        source = allocate_touched(MIB);
        target = allocate_touched(MIB);
        measure(&limits[i], parse_number(argv[2]));
        return EXIT_SUCCESS;
    }
    errx(EXIT_FAILURE, "usage: floors line|copy|ring|kernel|cipher SECONDS CPU CPU");
}
