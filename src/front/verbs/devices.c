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

static void read_environment(void)
{
    const char *name = setting("VIADUCT_DEVICE_NAME", "viaduct0");
    char *end;
    unsigned long count = strtoul(setting("VIADUCT_DEVICES", "1"), &end, 10);
    if (count < 1 || count > DEVICES_MAX || end[strspn(end, " \t\r\n")])
        via_explain("there is no device: VIADUCT_DEVICES must be a number from 1 to %d", DEVICES_MAX);
    else if (strlen(name) > FIRST_NAME_MAX || name[strspn(name, NAME_CHARACTERS)])
        via_explain("there is no device: VIADUCT_DEVICE_NAME must be up to %d letters, digits, _ and -",
                    FIRST_NAME_MAX);
    else
        name_devices(name, (unsigned)count);
}

const struct devices *devices_list(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
    return &devices;
}

int devices_describe(struct via_nic_info *info)
{
    struct nic *nic;
    int result = nic_acquire(&nic);
    if (result)
        return result;
    *info = nic->info;
    nic_release(nic);
    return 0;
}

int devices_gid_index(const struct via_nic_info *info, const void *address)
{
    for (uint32_t i = 0; i < info->address_count; i++)
        if (!memcmp(&info->addresses[i].address, address, sizeof(struct via_address)))
            return (int)i;
    return -1;
}

uint16_t devices_lid(const struct via_nic_info *info)
{
    enum { UNICAST_LIDS = 0xbfff }; /* from 1 up */
    return (uint16_t)(1 + info->host_id % UNICAST_LIDS);
}

/* An EUI-64 whose first byte says "locally administered". */
__be64 devices_guid(const struct via_nic_info *info, unsigned device)
{
    return htobe64(UINT64_C(0x02) << 56 | info->host_id >> 16 << 8 | device);
}
