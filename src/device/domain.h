/* Protection domains. */
#pragma once

#include "object.h"

struct via_domain {
    struct object object;
    uint32_t id;
    struct shared_domain *shared; /* the transport's, from malloc(); or NULL */
    uint32_t *address_uses;       /* by an address's number: how often it has been added */
    uint32_t address_places;
};

/* What a completion shows of the source that has this number. */
static inline uint16_t domain_name_source(const struct via_domain *domain, uint16_t number)
{
    return number < domain->address_places && domain->address_uses[number] ? number : number | VIA_SOURCE_UNKNOWN;
}
