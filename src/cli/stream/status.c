/* Statistics and messages. On a terminal the figures are one line, under a heading, that is drawn again each second. */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "settings.h"
#include "stream.h"
#include "text.h"

enum { TEXT_MAX = 512 };
enum { KEY_QUIET = 'q', KEY_STATS = 0x100 };
enum verbosity { SHOW_ON_TERMINAL, SHOW_NOTHING, SHOW_ALWAYS };

static const char heading[] = "  frames     fps   Gb/s  late failed  P50 ms  P90 ms  P99 ms  max ms load recon";

static struct {
    pthread_mutex_t lock;
    pthread_cond_t stopped;
    pthread_t thread;
    struct via_sender *sender;
    struct via_receiver *receiver;
    enum verbosity verbosity;
    bool redraws, has_heading, has_line, stopping;
    char waiting[TEXT_MAX];
    bool waiting_is_told;
    _Atomic uint64_t drops;
} status = {.lock = PTHREAD_MUTEX_INITIALIZER, .stopped = PTHREAD_COND_INITIALIZER};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    (void)argument;
    (void)state;
    if (key != KEY_QUIET && key != KEY_STATS)
        return ARGP_ERR_UNKNOWN;
    status.verbosity = key == KEY_QUIET ? SHOW_NOTHING : SHOW_ALWAYS;
    return 0;
}

const struct argp_child *status_settings(void)
{
    static const struct argp_option options[] = {
        {"stats", KEY_STATS,
         .doc = "Print a line of statistics on stderr each second. Counts run from the start, and the other figures "
                "cover the last second. Default: only on a terminal."},
        {"quiet", KEY_QUIET, .doc = "Print only failures."},
        {0},
    };
    static struct argp parser = {.options = options, .parser = parse_option};
    static const struct argp_child children[] = {{.argp = &parser}, {0}};

    parser.children = nic_settings();
    return children;
}

void status_init(int data_fd)
{
    const char *terminal = getenv("TERM");

    if (fcntl(data_fd, F_GETFD) < 0)
        errx(EXIT_FAILURE, "the standard %s is closed", data_fd == STDIN_FILENO ? "input" : "output");
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            err(EXIT_FAILURE, "cannot open /dev/null");
    /* The line would run through data that is typed there, or shown there. */
    status.redraws = status.verbosity == SHOW_ON_TERMINAL && isatty(STDERR_FILENO) && !isatty(data_fd) &&
                     !(terminal && !strcmp(terminal, "dumb"));
}

static bool may_draw(void)
{
    return status.redraws && tcgetpgrp(STDERR_FILENO) == getpgrp();
}

/* A line that wraps could not be drawn over. */
static void draw(const char *text)
{
    struct winsize size = {0};

    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    fprintf(stderr, "\r%.*s\033[K", size.ws_col ? size.ws_col - 1 : TEXT_MAX, text);
    status.has_line = *text;
}

static void print_line(const char *text)
{
    if (may_draw())
        draw(text);
    fprintf(stderr, "%s\n", may_draw() ? "" : text);
    status.has_line = false;
}

/* Counts are since the start, and the rest is that of `recent`. */
static void show(const struct via_stream_figures *total, const struct via_stream_figures *recent, bool is_last)
{
    double seconds = (double)recent->elapsed_ns / 1e9;
    char line[TEXT_MAX];

    if (!may_draw() && status.verbosity != SHOW_ALWAYS)
        return;
    if (!status.has_heading)
        print_line(heading);
    status.has_heading = true;
    snprintf(line, sizeof line,
             "%8" PRIu64 " %7.*f %6.2f %5" PRIu64 " %6" PRIu64 " %7.2f %7.2f %7.2f %7.2f %3.0f%% %5" PRIu64,
             total->frames, (double)recent->frames < 1000 * seconds ? 2 : 0, (double)recent->frames / seconds,
             8 * (double)recent->bytes / 1e9 / seconds, total->late, total->failed + status.drops,
             (double)recent->p50_ns / 1e6, (double)recent->p90_ns / 1e6, (double)recent->p99_ns / 1e6,
             (double)recent->max_ns / 1e6, 100 * recent->load, total->reconnections);
    if (is_last || !may_draw())
        print_line(line);
    else
        draw(line);
}

/* The last figures stay under their heading. */
static void say(const char *text)
{
    if (status.has_line && status.has_heading)
        fputc('\n', stderr);
    else if (status.has_line)
        draw("");
    status.has_line = status.has_heading = false;
    warnx("%s", printable(text));
}

static struct via_stream_statistics measure(void)
{
    struct via_stream_statistics statistics = {0};

    if (status.sender)
        via_sender_statistics(status.sender, 0, &statistics);
    else
        via_receiver_statistics(status.receiver, &statistics);
    return statistics;
}

static void tick(void)
{
    struct via_stream_statistics statistics = measure();

    if (statistics.connected) {
        show(&statistics.total, &statistics.interval, false);
    } else if (may_draw()) {
        draw(printable(status.waiting));
    } else if (status.sender && *status.waiting && !status.waiting_is_told && status.verbosity != SHOW_NOTHING) {
        say(status.waiting);
        status.waiting_is_told = true;
    }
}

static void *keep_showing(void *unused)
{
    struct timespec due;

    pthread_mutex_lock(&status.lock);
    while (!status.stopping) {
        clock_gettime(CLOCK_MONOTONIC, &due);
        due.tv_sec++;
        if (pthread_cond_clockwait(&status.stopped, &status.lock, CLOCK_MONOTONIC, &due))
            tick();
    }
    pthread_mutex_unlock(&status.lock);
    return unused;
}

void status_start(struct via_sender *sender, struct via_receiver *receiver)
{
    status.sender = sender;
    status.receiver = receiver;
    if (pthread_create(&status.thread, NULL, keep_showing, NULL))
        status_fail("cannot start a thread");
}

void status_stop(void)
{
    struct via_stream_statistics statistics = measure();

    pthread_mutex_lock(&status.lock);
    status.stopping = true;
    pthread_cond_signal(&status.stopped);
    show(&statistics.total, &statistics.total, true);
    pthread_mutex_unlock(&status.lock);
    pthread_join(status.thread, NULL);
}

void status_count_drop(void)
{
    status.drops++;
}

void status_waiting(const char *format, ...)
{
    va_list arguments;

    pthread_mutex_lock(&status.lock);
    va_start(arguments, format);
    vsnprintf(status.waiting, sizeof status.waiting, format, arguments);
    va_end(arguments);
    status.waiting_is_told = false;
    pthread_mutex_unlock(&status.lock);
}

/* Returns with the lock. */
__attribute__((format(printf, 1, 0))) static void lock_and_say(const char *format, va_list arguments)
{
    char text[TEXT_MAX];

    vsnprintf(text, sizeof text, format, arguments);
    pthread_mutex_lock(&status.lock);
    say(text);
}

void status_warn(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    lock_and_say(format, arguments);
    va_end(arguments);
    pthread_mutex_unlock(&status.lock);
}

/* Keeps the lock, so that only one thread exits. */
void status_fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    lock_and_say(format, arguments);
    va_end(arguments);
    exit(EXIT_FAILURE);
}
