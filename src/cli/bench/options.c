#include "arguments.h"
#include "bench.h"
#include "settings.h"
#include "text.h"

#include <argp.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *const op_names[OPS] = {"send", "write", "read", "fetch-add", "compare-swap"};
const char *const measure_names[MEASURES] = {"latency", "throughput"};
const char *const memory_names[MEMORIES] = {"malloc", "via_alloc"};

enum { DEFAULT_PORT = 18520, DEFAULT_BATCH = 64, DEFAULT_DEPTH = 1024, SECONDS_LIMIT = 86400 };
enum { KEY_MEMORY = 256, KEY_JSON };

static const struct argp_option descriptions[] = {
    {.doc = "What to measure:", .group = 1},
    {"ops", 'o', "LIST", .doc = "Any of send, write, read, fetch-add and compare-swap. Default: all."},
    {"sizes", 's', "LIST",
     .doc = "Sizes such as 8, 4k, 64KiB or 1.5M (powers of 1024), and ranges such as 8-1M, which double; from 1 byte "
            "to 2 GiB. Atomics always have 8 bytes. Default: 8,64,512,4k,64k,1M,16M."},
    {"measure", 'm', "LIST", .doc = "latency or throughput. Default: both."},
    {"seconds", 't', "SECONDS",
     .doc = "The time for each measurement, up to 86400, after a warm-up of a tenth as long. Default: 0.3."},
    {"batch", 'b', "COUNT", .doc = "For throughput, the requests in each post: from 1 to the depth. Default: 64."},
    {"depth", 'd', "COUNT",
     .doc = "For throughput, the requests outstanding: 1 to 4096. It is lowered to what fits in 64 MiB, or to 2. "
            "Default: 1024."},
    {"memory", KEY_MEMORY, "KIND",
     .doc = "Where buffers come from: malloc (page-aligned) or via_alloc. Default: malloc."},
    {.doc = "Where to run:", .group = 2},
    {"listen", 'l',
     .doc = "Be the other end for one 'viaduct bench HOST', which chooses what to measure, and then exit."},
    {"port", 'p', "PORT",
     .doc = "The listener's UDP port, up to 65535. With --listen, 0 picks a free one. Default: 18520."},
    {"cpus", 'c', "A,B",
     .doc = "Pin the measuring end to CPU A and the other to B. An end that runs alone takes just one. Default: not "
            "pinned."},
    {.doc = "Output:", .group = 3},
    {"json", KEY_JSON, .doc = "Print one JSON object instead of a table."},
    {0},
};

/* Case does not matter, and neither does the choice of '-' or '_'. */
static bool is_name(const char *text, const char *name)
{
    for (; *text && *name; text++, name++)
        if (strncasecmp(text, name, 1) != 0 && !(strchr("-_", *text) && strchr("-_", *name)))
            return false;
    return *text == *name;
}

static unsigned parse_name(struct argp_state *state, const char *what, const char *text, const char *const *names,
                           unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        if (is_name(text, names[i]))
            return i;
    argp_error(state, "unknown %s '%s'", what, printable(text));
    return 0;
}

static unsigned parse_names(struct argp_state *state, const char *what, char *list, const char *const *names,
                            unsigned count)
{
    unsigned chosen = 0;
    for (const char *item; (item = strtok_r(list, ", ", &list));)
        chosen |= is_name(item, "all") ? (1U << count) - 1 : 1U << parse_name(state, what, item, names, count);
    if (!chosen)
        argp_error(state, "no %s given", what);
    return chosen;
}

static void parse_sizes(struct argp_state *state, char *list, struct options *options)
{
    uint32_t before = options->size_count;
    for (const char *item; (item = strtok_r(list, ",", &list));) {
        const char *problem = sizes_append(options, item);
        if (problem)
            argp_error(state, "bad size '%s': %s", printable(item), problem);
    }
    if (options->size_count == before)
        argp_error(state, "no size given");
}

static void parse_cpus(struct argp_state *state, char *list, struct options *options)
{
    const char *first = strsep(&list, ",");
    options->cpus[INITIATOR] = (int)parse_number(state, "cpus", first, 0, CPU_SETSIZE - 1);
    options->cpus[RESPONDER] = list ? (int)parse_number(state, "cpus", list, 0, CPU_SETSIZE - 1) : NO_CPU;
}

static double parse_seconds(struct argp_state *state, const char *text)
{
    char *end;
    double seconds = strtod(text, &end);
    if ((*end && strcmp(end, "s") != 0) || !(seconds > 0 && seconds <= SECONDS_LIMIT))
        argp_error(state, "--seconds takes a number above 0 and up to %d, not '%s'", SECONDS_LIMIT, printable(text));
    return seconds;
}

static void check_ends(struct argp_state *state, struct options *options)
{
    if (options->listen && options->host)
        argp_error(state, "give either --listen or HOST, not both");
    if (options->host && options->port == 0)
        argp_error(state, "HOST needs the port that its listener printed, not 0");
    if (options->cpus[INITIATOR] != NO_CPU && options->cpus[RESPONDER] == NO_CPU) {
        if (!options->listen && !options->host)
            argp_error(state, "--cpus needs a CPU for each end, as in 0,1");
        options->cpus[RESPONDER] = options->cpus[INITIATOR];
    }
}

static void fill_defaults(struct argp_state *state, struct options *options)
{
    if (!options->ops)
        options->ops = (1U << OPS) - 1;
    if (!options->measures)
        options->measures = (1U << MEASURES) - 1;
    if (!options->size_count)
        parse_sizes(state, (char[]){"8,64,512,4k,64k,1M,16M"}, options);
    if (!options->depth)
        options->depth = larger(DEFAULT_DEPTH, options->batch);
    if (!options->batch)
        options->batch = smaller(DEFAULT_BATCH, options->depth);
    if (options->batch > options->depth)
        argp_error(state, "a batch of %u does not fit in a depth of %u", options->batch, options->depth);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct options *options = state->input;
    switch (key) {
    case 'o':
        options->ops |= parse_names(state, "operation", text, op_names, OPS);
        break;
    case 's':
        parse_sizes(state, text, options);
        break;
    case 'm':
        options->measures |= parse_names(state, "measure", text, measure_names, MEASURES);
        break;
    case 't':
        options->seconds = parse_seconds(state, text);
        break;
    case 'b':
        options->batch = parse_number(state, "batch", text, 1, DEPTH_LIMIT);
        break;
    case 'd':
        options->depth = parse_number(state, "depth", text, 1, DEPTH_LIMIT);
        break;
    case KEY_MEMORY:
        options->memory = parse_name(state, "kind of memory", text, memory_names, MEMORIES);
        break;
    case 'l':
        options->listen = true;
        break;
    case 'p':
        options->port = (uint16_t)parse_number(state, "port", text, 0, UINT16_MAX);
        break;
    case 'c':
        parse_cpus(state, text, options);
        break;
    case KEY_JSON:
        options->json = true;
        break;
    case ARGP_KEY_ARG:
        if (options->host)
            argp_error(state, "give one HOST at most");
        options->host = text;
        break;
    case ARGP_KEY_END:
        check_ends(state, options);
        fill_defaults(state, options);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

void options_parse(int argc, char **argv, struct options *options)
{
    const struct argp parser = {
        .options = descriptions,
        .parser = parse_option,
        .args_doc = "[HOST]",
        .doc = "Measure latency, message rate and bandwidth, and verify the bytes that arrive.\v"
               "With neither HOST nor --listen, both ends run on this host. Latency is half a round trip for send and "
               "write, and a whole one for the rest. GB/s is 10^9 bytes a second.\n\n"
               "Exit status:\n"
               "  0   Every measurement ran, and every byte was right.\n"
               "  1   A byte was wrong, the other end was lost, or the NIC cannot open.\n" EXIT_USAGE_HELP,
        .children = nic_settings(),
    };
    *options = (struct options){.seconds = 0.3, .cpus = {NO_CPU, NO_CPU}, .port = DEFAULT_PORT};
    argp_parse(&parser, argc, argv, 0, NULL, options);
}
