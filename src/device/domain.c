#include "domain.h"

#include <stdlib.h>
#include <string.h>

#include "nic.h"

static void dispose_domain(struct object *object)
{
    struct via_domain *domain = CONTAINER_OF(object, struct via_domain, object);

    free(domain->shared);
    free(domain->address_uses);
}

int via_domain_create(struct via_nic *nic, struct via_domain **domain)
{
    int error = nic_enter(nic);

    if (error)
        return OUTERMOST(error);
    if (nic->last_domain_id == UINT32_MAX)
        return OUTERMOST(nic_leave(nic, via_fail(-ENOMEM, "this NIC has used up its domain numbers")));
    *domain = object_create(nic, OBJECT_DOMAIN, sizeof **domain, dispose_domain);
    if (*domain)
        (*domain)->id = ++nic->last_domain_id;
    return OUTERMOST(nic_leave(nic, *domain ? 0 : -ENOMEM));
}

int via_domain_destroy(struct via_domain *domain)
{
    return OUTERMOST(object_destroy(
        &domain->object, "the domain still has regions, windows, sync events, queue pairs or shared receive queues"));
}

static int add_address(struct via_domain *domain, const struct via_address *address)
{
    int number = address_table_add(&domain->object.nic->addresses, address);

    if (number < 0)
        return number;
    if ((uint32_t)number >= domain->address_places) {
        uint32_t places = 2 * (uint32_t)number + 1, *uses = reallocarray(domain->address_uses, places, sizeof *uses);

        if (!uses)
            return fail_to(-ENOMEM, "add an address");
        memset(uses + domain->address_places, 0, (places - domain->address_places) * sizeof *uses);
        domain->address_uses = uses;
        domain->address_places = places;
    }
    domain->address_uses[number]++;
    return number;
}

int via_domain_add_address(struct via_domain *domain, const struct via_address *address)
{
    int error = nic_enter(domain->object.nic);

    return OUTERMOST(error ? error : nic_leave(domain->object.nic, add_address(domain, address)));
}

int via_domain_remove_address(struct via_domain *domain, uint32_t number)
{
    int error = nic_enter_as(domain->object.nic, "object_destroy");

    if (error)
        return OUTERMOST(error);
    if (number < domain->address_places && domain->address_uses[number])
        domain->address_uses[number]--;
    else
        error = via_fail(-EINVAL, "the domain has added no address of number %u", number);
    return OUTERMOST(nic_leave(domain->object.nic, error));
}
