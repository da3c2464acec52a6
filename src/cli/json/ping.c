/* What a ping found, as JSON. */
#include "ping/ping.h"
#include "json.h"

static json_t *way_as_json(struct way way)
{
    return json_pack("{sI sI}", "sent", (json_int_t)way.sent, "lost", (json_int_t)way.lost);
}

void findings_print_json(const struct findings *findings)
{
    const struct via_peer_info *peer = &findings->peer;
    char text[VIA_ADDRESS_TEXT_MAX];
    json_t *object = json_pack("{ss ss si s{sf sf sf}}", "address", via_address_format(&peer->address, text), "link",
                               peer->link, "round_trips", (int)findings->round_trips, "round_trip_us", "least",
                               findings->least_us, "median", findings->median_us, "most", findings->most_us);
    if (is_network(peer))
        json_object_update_new(object, json_pack("{sb si so so}", "encrypted", !peer->path.unprotected, "mtu",
                                                 (int)mtu_of(peer), "out", way_as_json(findings->outward), "back",
                                                 way_as_json(findings->inward)));
    print_json(object);
}
