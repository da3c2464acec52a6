/* What a ping found, as JSON. */
#include "ping/ping.h"
#include "json.h"

static json_t *loss_as_json(struct loss loss)
{
    return json_pack("{sI sI}", "sent", (json_int_t)loss.sent, "lost", (json_int_t)loss.lost);
}

void ping_print_json(const struct ping_result *result)
{
    const struct via_peer_info *peer = &result->peer;
    char text[VIA_ADDRESS_TEXT_MAX];
    json_t *object = json_pack("{ss ss si s{sf sf sf}}", "address", via_address_format(&peer->address, text), "link",
                               peer->link, "round_trips", (int)result->round_trips, "round_trip_us", "least",
                               result->least_us, "median", result->median_us, "most", result->most_us);
    if (is_network(peer))
        json_object_update_new(object, json_pack("{sb si so so}", "encrypted", !peer->path.unprotected, "mtu",
                                                 (int)mtu_of(peer), "out", loss_as_json(result->outward), "back",
                                                 loss_as_json(result->inward)));
    print_json(object);
}
