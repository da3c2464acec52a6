/* Listeners. A call is its listener's until a wait returns it, and counts towards its limit until it is over. */
#pragma once

#include "call.h"

struct via_listener {
    struct object object;
    struct binding binding;
    struct via_inbox *inbox, *own_inbox; /* the second, or NULL, serves via_listener_wait() */
    void *context;
    bool paused;
    uint32_t load, load_max; /* of `calls` */
    TAILQ_HEAD(, via_call) calls;
};

void listener_take_call(struct via_listener *listener, struct peer *peer, const struct control *message);
/* Stops counting it, if any listener does. */
void listener_release_call(struct via_call *call);
