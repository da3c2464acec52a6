/* What the measuring programs share. Each prints one "metric value" a line, and exits at any failure. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { MIB = 1 << 20 };

double now_seconds(void);
double parse_number(const char *text);

struct setting {
    const char *name;
    unsigned *value;
};
/* Takes NAME=NUMBER. `settings` ends with zeroes. */
void read_setting(const struct setting *settings, const char *text);

/* Passes on the result of a system call, unless it failed. */
long must(long result, const char *what);
/* Page-aligned and already written, so that it is neither the zero page nor yet to be faulted in. */
void *allocate_touched(size_t length);
/* Zeroed, and shared with children. */
void *allocate_shared(size_t length);
/* Shared with children too. */
pthread_barrier_t *allocate_barrier(unsigned count);
void pin(int cpu);
/* Runs `serve` in a child that dies with us, and whose failure ends us. */
pid_t child_start(void (*serve)(void));
void child_stop(pid_t child);
/* Under scripts/two-hosts, the address of host B or A. Elsewhere NULL. */
const char *host_address(bool b);
/* Host B's address, or else loopback's. */
const char *server_address(void);
/* Listens at that address, on a free port. */
int tcp_listen(uint16_t *port);
/* These two set TCP_NODELAY. */
int tcp_accept(int listener);
int tcp_connect(uint16_t port);
/* Does nothing outside scripts/two-hosts. */
void move_to_host_b(void);
void print_throughput(double messages_per_second, size_t size);
