/* traffic native|vipl|vipl-cq pingpong|send|write|read SIZE SECONDS CPU_A CPU_B */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "traffic.h"

static const struct api *api;
static struct plan plan;
static bool is_ping_pong;
static int server_cpu;

static void start(int cpu)
{
    pin(cpu);
    memset(plan.source, 1, plan.size); /* so that this process has pages of its own */
    memset(plan.target, 1, plan.size);
    api->connect(&plan);
}

static void serve(void)
{
    plan.is_server = true;
    start(server_cpu);
    (is_ping_pong ? api->pong : api->sink)();
}

/* Returns messages, or round trips, a second. */
static double run(double seconds)
{
    uint32_t count = plan.size > MIB / 16 ? SEND_DEPTH * 2 : plan.size > 4096 ? 1024 : 16384;
    double begin = now_seconds(), elapsed, total = 0;

    count /= is_ping_pong ? 16 : 1;
    do {
        (is_ping_pong ? api->ping : api->stream)(count);
        total += count;
    } while ((elapsed = now_seconds() - begin) < seconds);
    return total / elapsed;
}

int main(int count, char **arguments)
{
    if (count != 7)
        errx(2, "usage: traffic native|vipl|vipl-cq pingpong|send|write|read SIZE SECONDS CPU_A CPU_B");
    api = strcmp(arguments[1], "native") ? &vipl_api : &native_api;
    is_ping_pong = !strcmp(arguments[2], "pingpong");
    plan = (struct plan){.operation = !strcmp(arguments[2], "write")  ? WRITE
                                      : !strcmp(arguments[2], "read") ? READ
                                                                      : SEND,
                         .size = (uint32_t)parse_number(arguments[3]),
                         .uses_cq = !strcmp(arguments[1], "vipl-cq"),
                         .name = getpid(),
                         .server_key = allocate_shared(sizeof *plan.server_key)};
    plan.source = allocate_touched(plan.size);
    plan.target = allocate_touched(plan.size);
    server_cpu = (int)parse_number(arguments[6]);

    double seconds = parse_number(arguments[4]);
    pid_t server = child_start(serve);
    start((int)parse_number(arguments[5]));
    run(seconds / 4);

    double rate = run(seconds);
    child_stop(server);
    if (is_ping_pong)
        printf("mean_us %g\n", 1e6 / rate / 2);
    else
        print_throughput(rate, plan.size);
    return EXIT_SUCCESS;
}
