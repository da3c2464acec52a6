/* RoCE's invariant checksum, which covers the IP and UDP headers too. */
#pragma once

#include "link/roce/socket.h"
#include "viaduct.h"

/* What it needs of them. Over IPv4, "don't fragment" is set. */
struct roce_envelope {
    const struct via_address *source, *destination;
    uint16_t source_port, id;
    uint8_t traffic_class; /* which it does not cover */
};

/* Comes before the others. Returns 0, or -ELIBACC after via_fail(). */
int roce_checksum_load(void);
/* Fills in the last four of a packet's `length` bytes. */
void roce_seal(struct roce_envelope envelope, uint8_t *packet, size_t length);
/* A socket does not show IPv4's id, so any is accepted that fits, and replaces the arrival's guess. That leaves 16
 * bits of the check. */
bool roce_is_intact(struct roce_arrival *arrival, const struct via_address *destination);

static inline struct roce_envelope roce_envelope_of(const struct roce_arrival *arrival,
                                                    const struct via_address *destination)
{
    return (struct roce_envelope){&arrival->source, destination, arrival->port, arrival->id, arrival->traffic_class};
}
