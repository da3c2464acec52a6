/* The devices' number, names and identities. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "front.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

enum { NUMBER_DIGITS_MAX = 4, FIRST_NAME_MAX = 32 };

static struct devices devices;

static const char *setting(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

/* The number that ends the first name counts up: mlx5_0, mlx5_1. With none, it is as if that were 0. */
static void name_devices(const char *first, unsigned count)
{
    size_t length = strlen(first), stem = length;
    while (stem && length - stem < NUMBER_DIGITS_MAX && isdigit((unsigned char)first[stem - 1]))
        stem--;
    unsigned long number = strtoul(first + stem, NULL, 10);
    snprintf(devices.names[0], DEVICE_NAME_MAX, "%s", first);
    for (unsigned i = 1; i < count; i++)
        snprintf(devices.names[i], DEVICE_NAME_MAX, "%.*s%0*lu", (int)stem, first, (int)(length - stem), number + i);
    devices.count = count;
}

/* A number, or a list with an interface or an address for each. Returns how many there are, or 0. */
static unsigned long count_devices(const char *text)
{
    static const char separators[] = ", \t\r\n";
    static char list[DEVICES_MAX * VIA_ADDRESS_TEXT_MAX];
    char *rest;
    unsigned long count = (unsigned long)strtol(text, &rest, 10);
    if (!rest[strspn(rest, separators)] || snprintf(list, sizeof list, "%s", text) >= (int)sizeof list)
        return rest[strspn(rest, separators)] ? 0 : count;
    count = 0;
    for (char *word = strtok_r(list, separators, &rest); word; word = strtok_r(NULL, separators, &rest))
        if (count++ < DEVICES_MAX)
            devices.options[count - 1].address = word;
    return count;
}

static void read_environment(void)
{
    unsigned long count = count_devices(setting("VIADUCT_DEVICES", "1"));
    int card = via_card_find(setting("VIADUCT_CARD", ""));
    devices.card = &cards[card < 0 ? VIA_CARD_ANY : card];
    const char *name = setting("VIADUCT_DEVICE_NAME", devices.card->first_name);
    if (card < 0)
        via_explain("there is no device: VIADUCT_CARD is wrong: %s", via_last_error());
    else if (count < 1 || count > DEVICES_MAX)
        via_explain("there is no device: VIADUCT_DEVICES must be a number from 1 to %d, or as many interfaces",
                    DEVICES_MAX);
    else if (strlen(name) > FIRST_NAME_MAX || name[strspn(name, NAME_CHARACTERS)])
        via_explain("there is no device: VIADUCT_DEVICE_NAME must be up to %d letters, digits, _ and -",
                    FIRST_NAME_MAX);
    else
        name_devices(name, (unsigned)count);
    for (unsigned i = 0; i < devices.count; i++) {
        devices.options[i].name = devices.names[i];
        devices.options[i].embeds_ipv4 = devices.card->gid_order == GIDS_ONE;
    }
}

const struct devices *devices_list(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
    return &devices;
}

int devices_describe_in(const struct nic *nic, unsigned device, struct device_description *description)
{
    description->host_id = nic->info.host_id;
    description->has_roce = nic->info.network.roce;
    description->limits = nic->info.limits;
    return via_device_query(nic->native, device, &description->info);
}

int devices_describe(unsigned device, struct device_description *description)
{
    struct nic *nic;
    int result = nic_acquire(&nic);
    if (result)
        return result;
    result = devices_describe_in(nic, device, description);
    nic_release(nic);
    return result;
}

/* An EUI-64 whose first byte says "locally administered". */
__be64 devices_guid(uint64_t host_id, unsigned device)
{
    return htobe64(UINT64_C(0x02) << 56 | host_id >> 16 << 8 | device);
}
