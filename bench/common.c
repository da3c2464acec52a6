#include "common.h"

#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double parse_number(const char *text)
{
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end || !(number >= 0 && number <= 1U << 30))
        errx(EXIT_FAILURE, "'%s' is not a number from 0 to 2^30", text);
    return number;
}

void read_setting(const struct setting *settings, const char *text)
{
    size_t length = strcspn(text, "=");

    for (; settings->name; settings++) {
        if (text[length] && strlen(settings->name) == length && !strncmp(text, settings->name, length)) {
            *settings->value = (unsigned)parse_number(text + length + 1);
            return;
        }
    }
    errx(2, "there is no setting %s", text);
}

long must(long result, const char *what)
{
    if (result < 0)
        err(EXIT_FAILURE, "%s", what);
    return result;
}

void *allocate_touched(size_t length)
{
    void *memory;
    if (posix_memalign(&memory, (size_t)getpagesize(), length))
        errx(EXIT_FAILURE, "out of memory");
    return memset(memory, 1, length);
}

void *allocate_shared(size_t length)
{
    void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
    return memory;
}

pthread_barrier_t *allocate_barrier(unsigned count)
{
    pthread_barrier_t *barrier = allocate_shared(sizeof *barrier);
    pthread_barrierattr_t kind;

    pthread_barrierattr_init(&kind);
    pthread_barrierattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(barrier, &kind, count);
    return barrier;
}

void pin(int cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET((size_t)cpu, &set);
    if (sched_setaffinity(0, sizeof set, &set))
        err(EXIT_FAILURE, "cannot run on CPU %d", cpu);
}

/* The parent may be spinning on memory that the child will never write. */
static void exit_if_child_failed(int signal_number, siginfo_t *child, void *context)
{
    (void)signal_number, (void)context;
    if (child->si_status != (child->si_code == CLD_EXITED ? EXIT_SUCCESS : SIGKILL))
        _exit(EXIT_FAILURE);
}

pid_t child_start(void (*serve)(void))
{
    struct sigaction action = {.sa_sigaction = exit_if_child_failed,
                               .sa_flags = SA_SIGINFO | SA_NOCLDSTOP | SA_RESTART};
    must(sigaction(SIGCHLD, &action, NULL), "sigaction");
    pid_t parent = getpid();
    pid_t child = (pid_t)must(fork(), "fork");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() == parent)
            serve();
        _exit(EXIT_SUCCESS);
    }
    return child;
}

void child_stop(pid_t child)
{
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

const char *host_address(bool b)
{
    return getenv(b ? "HOST_B" : "HOST_A");
}

const char *server_address(void)
{
    return host_address(true) ? host_address(true) : "127.0.0.1";
}

static struct sockaddr_in server_port(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = inet_addr(server_address())};
}

static int without_delay(int fd)
{
    must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "setsockopt");
    return fd;
}

int tcp_listen(uint16_t *port)
{
    struct sockaddr_in address = server_port(0);
    int fd = (int)must(socket(AF_INET, SOCK_STREAM, 0), "socket");

    must(bind(fd, (struct sockaddr *)&address, sizeof address), "bind");
    must(listen(fd, SOMAXCONN), "listen");
    must(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}), "getsockname");
    *port = ntohs(address.sin_port);
    return fd;
}

int tcp_accept(int listener)
{
    return without_delay((int)must(accept(listener, NULL, NULL), "accept"));
}

int tcp_connect(uint16_t port)
{
    struct sockaddr_in address = server_port(port);
    int fd = (int)must(socket(AF_INET, SOCK_STREAM, 0), "socket");

    must(connect(fd, (struct sockaddr *)&address, sizeof address), "connect");
    return without_delay(fd);
}

void move_to_host_b(void)
{
    static const char path[] = "/run/netns/b";
    if (!host_address(true))
        return;
    must(setns((int)must(open(path, O_RDONLY | O_CLOEXEC), path), CLONE_NEWNET), "setns");
    /* UCX finds interfaces in /sys, which shows the network that it was mounted in. */
    must(unshare(CLONE_NEWNS), "unshare");
    must(mount("b", "/sys", "sysfs", 0, NULL), "mounting /sys");
}

void print_throughput(double messages_per_second, size_t size)
{
    printf("M/s %g\nGB/s %g\n", messages_per_second / 1e6, messages_per_second * (double)size / 1e9);
}
