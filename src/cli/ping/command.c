/* viaduct ping: its options, and its report. */
#include <inttypes.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "arguments.h"
#include "commands.h"
#include "ping.h"
#include "settings.h"
#include "json/print.h"

enum { KEY_LISTEN = 0x100, KEY_PORT, KEY_COUNT, KEY_JSON };
enum { DEFAULT_PORT = 24000, COUNT_MAX = 10000000 }; /* the port is just below those that NICs pick from */

struct options {
    const char *host;
    bool listen, json;
    uint16_t port;
    uint32_t count;
};

static bool is_over(const struct via_peer_info *peer, const char *link)
{
    return !strcmp(peer->link, link);
}

uint32_t mtu_of(const struct via_peer_info *peer)
{
    enum { UDP_OVER_IPV4 = 28, UDP_OVER_IPV6 = 48 };
    struct in6_addr address;
    if (!is_over(peer, "udp"))
        return peer->path.datagram_bytes;
    memcpy(&address, peer->address.bytes, sizeof address);
    return peer->path.datagram_bytes + (IN6_IS_ADDR_V4MAPPED(&address) ? UDP_OVER_IPV4 : UDP_OVER_IPV6);
}

bool is_network(const struct via_peer_info *peer)
{
    return !is_over(peer, "shm");
}

static void print_loss(const char *label, struct loss loss)
{
    printf("%-12s%.1f%% (%" PRIu64 " of %" PRIu64 " datagrams)\n", label, 100.0 * (double)loss.lost / (double)loss.sent,
           loss.lost, loss.sent);
}

static void print_text(const struct ping_result *result)
{
    const struct via_peer_info *peer = &result->peer;
    char text[VIA_ADDRESS_TEXT_MAX];
    printf("Peer        %s, over %s%s\n", via_address_format(&peer->address, text),
           !is_network(peer)         ? "shared memory"
           : is_over(peer, "fabric") ? "the fabric"
           : is_over(peer, "roce")   ? "RoCE"
                                     : "UDP",
           !is_network(peer)        ? ""
           : peer->path.unprotected ? ", unprotected"
                                    : ", encrypted");
    printf("Round trip  %.1f us (median of %u; least %.1f, most %.1f)\n", result->median_us, result->round_trips,
           result->least_us, result->most_us);
    if (!is_network(peer))
        return;
    printf("MTU         %u\n", mtu_of(peer));
    print_loss("Loss out", result->outward);
    print_loss("Loss back", result->inward);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;
    if (key == KEY_LISTEN)
        options->listen = true;
    else if (key == KEY_JSON)
        options->json = true;
    else if (key == KEY_PORT)
        options->port = (uint16_t)parse_number(state, "port", argument, 1, UINT16_MAX);
    else if (key == KEY_COUNT)
        options->count = parse_number(state, "count", argument, 1, COUNT_MAX);
    else if (key == ARGP_KEY_ARG && !options->host)
        options->host = argument;
    else if (key == ARGP_KEY_END && options->listen == !!options->host)
        argp_error(state, "give either a HOST or --listen");
    else if (key == ARGP_KEY_END && options->listen && (options->json || options->count))
        argp_error(state, "--count and --json are for the calling side");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

int ping_command(int argc, char **argv)
{
    static const struct argp_option known[] = {
        {"listen", KEY_LISTEN, .doc = "Answer one caller at a time, until interrupted."},
        {"port", KEY_PORT, "PORT", .doc = "The listener's UDP port: 1 to 65535. Default: 24000."},
        {"count", KEY_COUNT, "N",
         .doc = "How many round trips the caller times: 1 to 10000000. Default: 1000, or as many as fit in 2 seconds."},
        {"json", KEY_JSON, .doc = "Have the caller print a JSON object."},
        {0},
    };
    const struct argp parser = {
        .options = known,
        .parser = parse_option,
        .args_doc = "HOST\n--listen",
        .doc = "Check the path to a host that runs 'viaduct ping --listen', and print its round trip, MTU and loss.\v"
               "The caller connects as any program would, so both hosts need the same key. A round trip is from "
               "program to program, with any resending. The MTU is the largest IP packet that is known to pass "
               "outwards, or over a fabric the largest datagram.\n\n"
               "Exit status:\n"
               "  0   The host answered.\n"
               "  1   It did not, or the NIC cannot open; the message says why.\n" EXIT_USAGE_HELP,
        .children = nic_settings(),
    };
    struct options options = {.port = DEFAULT_PORT};
    argp_parse(&parser, argc, argv, 0, NULL, &options);
    if (options.listen)
        ping_listen(options.port);

    struct ping_result result = ping_call(options.host, options.port, options.count);
    if (options.json)
        ping_print_json(&result);
    else
        print_text(&result);
    return EXIT_SUCCESS;
}
