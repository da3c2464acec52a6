/* Answers callers, one at a time, until the process is ended. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "ping.h"

enum { CALLER_SILENCE_MS = 10000 }; /* then the next one gets its turn */

static void echo(struct end *end)
{
    char text[VIA_ADDRESS_TEXT_MAX];
    struct via_peer_info peer = end_peer(end);
    printf("Answering %s\n", via_address_format(&peer.address, text));
    fflush(stdout);

    while (!end_receive(end, CALLER_SILENCE_MS)) {
        end_expect(end);
        peer = end_peer(end);
        if (end_send(end, (struct datagram_counts){peer.path.datagrams_sent, peer.path.datagrams_received}))
            break;
    }
}

void ping_listen(uint16_t port)
{
    struct end end;
    struct via_nic_info info;
    struct via_listener *listener;
    end_open(&end);
    must(via_nic_query(end.nic, &info));
    if (!info.network.port)
        errx(EXIT_FAILURE, "no key is set, so no other host could call: "
                           "make one with `viaduct keygen`, and copy it to each host");
    must(via_listener_create(end.nic, &(struct via_listener_options){.port = port}, &listener));
    printf("Listening on port %u\n", via_listener_port(listener));
    fflush(stdout);

    for (;;) {
        struct via_call *call;
        struct via_greeting greeting;
        must(via_listener_wait(listener, VIA_FOREVER, &call, &greeting));
        if (!is_ping(&greeting)) {
            must(via_call_reject(call, NULL, 0));
            continue;
        }
        end_create_qp(&end);
        if (!via_call_accept(call, end.qp, PING_GREETING, sizeof PING_GREETING))
            echo(&end);
        must(via_qp_destroy(end.qp));
    }
}
