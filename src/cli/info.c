/* viaduct info: what a NIC on this host looks like. */
#include <argp.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arguments.h"
#include "commands.h"
#include "info.h"
#include "settings.h"
#include "text.h"
#include "json/print.h"

const struct limit limits[] = {
    {"qps", "queue pairs", offsetof(struct via_limits, qps)},
    {"cqs", "completion queues", offsetof(struct via_limits, cqs)},
    {"srqs", "shared receive queues", offsetof(struct via_limits, srqs)},
    {"domains", "protection domains", offsetof(struct via_limits, domains)},
    {"regions", "memory regions", offsetof(struct via_limits, regions)},
    {"windows", "memory windows", offsetof(struct via_limits, windows)},
    {"queue_depth", "requests in a queue", offsetof(struct via_limits, queue_depth)},
    {"cq_depth", "completions in a queue", offsetof(struct via_limits, cq_depth)},
    {"pieces", "pieces in a request", offsetof(struct via_limits, pieces)},
    {"inline_bytes", "inline bytes", offsetof(struct via_limits, inline_bytes)},
    {"message_bytes", "bytes in a message", offsetof(struct via_limits, message_bytes)},
    {"datagram_bytes", "bytes in a datagram", offsetof(struct via_limits, datagram_bytes)},
    {"nics_per_host", "NICs on a host", offsetof(struct via_limits, nics_per_host)},
};

const size_t limit_count = sizeof limits / sizeof *limits;
_Static_assert((sizeof limits / sizeof *limits + 1) / 2 * sizeof(uint64_t) == offsetof(struct via_limits, reserved),
               "every limit is shown");

/* Returns 0 if one process may read and write another's memory here, else an errno value. A child tries it on its
 * parent: Yama treats that as it does two unrelated programs, and a seccomp filter may kill whoever tries. */
static int try_process_vm(void)
{
    signal(SIGCHLD, SIG_DFL); /* if we inherited SIG_IGN, there would be no status to wait for */
    pid_t parent = getpid(), child = fork();
    if (!child) {
        static char byte;
        const struct iovec place = {.iov_base = &byte, .iov_len = 1};
        bool works = process_vm_readv(parent, &place, 1, &place, 1, 0) == 1 &&
                     process_vm_writev(parent, &place, 1, &place, 1, 0) == 1;
        _exit(works ? 0 : errno);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        err(EXIT_FAILURE, "cannot start a process to try process_vm_readv");
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

static void print_network(const struct via_network_info *network)
{
    if (!network->port) {
        printf("Key           none, so only this host can be reached; `viaduct keygen` makes one\n");
        return;
    }
    if (network->roce) {
        printf("RoCE v2       on UDP port %u; neither encrypted nor authenticated\n", network->port);
    } else {
        printf("Key           %s\n", printable(network->key_file));
        printf("Fingerprint   %016" PRIx64 "\n", network->key_fingerprint);
        printf("Cipher        AES-256-GCM, from %s\n", network->cipher);
        if (network->fabric)
            printf("Fabric        %s\n", printable(network->fabric));
        printf("UDP port      %u; each NIC picks its own\n", network->port);
    }
    printf("UDP buffer    %u KiB; net.core.rmem_max limits it\n", network->buffer_bytes / 1024);
}

static void print_text(const struct via_nic_info *info, const struct via_device_info *device, int process_vm_error)
{
    char text[VIA_ADDRESS_TEXT_MAX];
    printf("Version       %s\n", VIA_VERSION);
    printf("Address       %s\n", via_address_format(&info->address, text));
    printf("Host id       %016" PRIx64 "\n", info->host_id);
    if (process_vm_error)
        printf("process_vm_*  refused (%s): one-sided operations take the target's CPU\n", strerror(process_vm_error));
    else
        printf("process_vm_*  allowed\n");
    print_network(&info->network);

    printf("\nGID  Interface        Address\n");
    for (uint32_t i = 0; i < VIA_GIDS && *device->gids[i].interface; i++)
        printf("%3u  %-15s  %s\n", i, printable(device->gids[i].interface),
               via_address_format(&device->gids[i].address, text));

    printf("\nLimits\n");
    for (size_t i = 0; i < limit_count; i++)
        printf("%12u  %s\n", limit_value(info, &limits[i]), limits[i].label);
}

int info_command(int argc, char **argv)
{
    const struct argp parser = {
        .options = json_option,
        .parser = parse_json_option,
        .doc = "Open a NIC, and show its addresses, its key and its limits.\v"
               "Hosts have the same key if its fingerprints match. Processes can share memory if their host ids match. "
               "Containers and Yama often refuse process_vm_readv and process_vm_writev; everything still works then, "
               "but one-sided operations take the target's CPU.\n\n"
               "Exit status:\n"
               "  0   The NIC opened.\n"
               "  1   It did not, as with a wrong key file or network option.\n" EXIT_USAGE_HELP,
        .children = nic_settings(),
    };
    bool json = false;
    argp_parse(&parser, argc, argv, 0, NULL, &json);

    int process_vm_error = try_process_vm();
    struct via_nic *nic;
    struct via_nic_info info;
    struct via_device_info device;
    const struct via_nic_options options = {.devices = (struct via_device_options[]){{.name = "viaduct0"}, {0}}};
    if (via_nic_open(&options, &nic) || via_nic_query(nic, &info) || via_device_query(nic, 0, &device))
        errx(EXIT_FAILURE, "%s", printable(via_last_error()));
    if (json)
        info_print_json(&info, &device, process_vm_error);
    else
        print_text(&info, &device, process_vm_error);
    via_nic_close(nic); /* last, since `info` points into it */
    return EXIT_SUCCESS;
}
