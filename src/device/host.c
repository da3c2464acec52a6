#include "host.h"

#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/address.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/hash.h"

enum { HAS_CARRIER = 1 << 16 }; /* IFF_LOWER_UP, whose header clashes with libc's */

/* Where a sandbox hides something we do without it. But a shortage must not give us another identity or address than
 * our neighbours'. */
int host_shortage(void)
{
    return errno == ENOMEM || errno == ENOBUFS || errno == EMFILE || errno == ENFILE
               ? fail_to(-errno, "describe this host")
               : 0;
}

static int finish_reading(FILE *file)
{
    int error = !file || ferror(file) ? host_shortage() : 0;

    if (file)
        (void)fclose(file);
    return error;
}

static int identify(uint64_t *id)
{
    char text[128] = "";
    struct stat namespace = {0};
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    size_t length = file ? fread(text, 1, sizeof text - sizeof namespace.st_ino, file) : 0;
    int error = finish_reading(file);

    if (!error && stat("/proc/thread-self/ns/net", &namespace))
        error = host_shortage();
    memcpy(text + length, &namespace.st_ino, sizeof namespace.st_ino);
    *id = hash_bytes(text, sizeof text);
    return error;
}

/* Leaves `name` empty if there is no default route. The kernel lists routes in order of preference. */
static int find_default_interface(char name[IF_NAMESIZE])
{
    static const char *const tables[] = {"/proc/thread-self/net/route", "/proc/thread-self/net/ipv6_route"};
    char line[256], destination[40], mask[40];

    for (int ipv6 = 0; ipv6 <= 1; ipv6++) {
        FILE *file = fopen(tables[ipv6], "re");
        bool found = false;

        while (file && !found && fgets(line, sizeof line, file)) {
            int fields = ipv6 ? sscanf(line, "%39s %39s %*s %*s %*s %*s %*s %*s %*s %15s", destination, mask, name)
                              : sscanf(line, "%15s %39s %*s %*s %*s %*s %*s %39s", name, destination, mask);
            found = fields == 3 && !mask[strspn(mask, "0")] && strcmp(name, "lo") != 0;
        }

        int error = finish_reading(file);
        if (found || error)
            return error;
    }
    name[0] = '\0';
    return 0;
}

int host_list_interfaces(struct ifaddrs **entries)
{
    return WITH_FDS_HELD(getifaddrs(entries)) ? fail_to(-errno, "list this host's addresses") : 0;
}

/* An IPv4 address may have a label, as in eth0:1. */
bool host_read_entry(const struct ifaddrs *entry, struct via_nic_address *result)
{
    *result = (struct via_nic_address){0};
    (void)snprintf(result->interface, sizeof result->interface, "%.*s", (int)strcspn(entry->ifa_name, ":"),
                   entry->ifa_name);
    return address_from_socket(entry->ifa_addr, &result->address);
}

static bool read_usable(const struct ifaddrs *entry, struct via_nic_address *result)
{
    return entry->ifa_flags & IFF_UP && host_read_entry(entry, result);
}

/* IFF_RUNNING alone comes up to a second after the carrier. */
bool host_has_link(const struct ifaddrs *entry)
{
    return entry->ifa_flags & IFF_UP && entry->ifa_flags & (HAS_CARRIER | IFF_RUNNING);
}

/* How good an address is to give to peers. No other host reaches one on lo, unless routes have been set up for it. */
static int score(const struct ifaddrs *entry, const struct via_nic_address *candidate, const char *default_interface)
{
    return !(entry->ifa_flags & IFF_LOOPBACK) * 16 + !address_is_link_local(&candidate->address) * 8 +
           !strcmp(candidate->interface, default_interface) * 4 + !address_is_loopback(&candidate->address) * 2 +
           address_is_ipv4(&candidate->address);
}

static int choose(const struct ifaddrs *entries, const char *choice, struct via_nic_address *best)
{
    char wanted_interface[IF_NAMESIZE + 1] = "", default_interface[IF_NAMESIZE];
    struct via_address wanted_address;
    struct via_nic_address candidate;
    int best_score = -1;

    if (choice && sscanf(choice, " %16s", wanted_interface) != 1)
        choice = NULL;
    bool by_name = choice && if_nametoindex(wanted_interface);
    int error = choice && !by_name ? host_shortage() : 0;
    if (!error)
        error = find_default_interface(default_interface);
    if (error)
        return error;
    if (choice && !by_name && via_address_parse(choice, &wanted_address))
        return via_fail(-EADDRNOTAVAIL, "\"%.64s\" is neither an interface nor an address of this host", choice);

    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        if (!host_read_entry(entry, &candidate) || score(entry, &candidate, default_interface) <= best_score)
            continue;
        if (!choice   ? host_has_link(entry)
            : by_name ? !strcmp(candidate.interface, wanted_interface) || !strcmp(entry->ifa_name, wanted_interface)
                      : address_equals(&candidate.address, &wanted_address)) {
            *best = candidate;
            best_score = score(entry, &candidate, default_interface);
        }
    }
    if (best_score >= 0)
        return 0;

    /* All of 127/8 is ours. And with even lo down, as after unshare, shared memory still works. */
    *best = (struct via_nic_address){.address.bytes = {IPV4_LOOPBACK}, .interface = "lo"};
    if (choice && (by_name || !address_is_loopback(&wanted_address)))
        return via_fail(-EADDRNOTAVAIL,
                        by_name ? "interface \"%.64s\" has no address" : "\"%.64s\" is not an address of this host",
                        choice);
    if (choice)
        best->address = wanted_address;
    return 0;
}

static int find_index(struct via_nic_address *address)
{
    address->interface_index = WITH_FDS_HELD(if_nametoindex(address->interface));
    return address->interface_index ? 0 : host_shortage();
}

int host_choose(const struct ifaddrs *entries, const char *choice, uint64_t host_id, struct via_nic_address pair[2])
{
    struct via_nic_address *link_local = &pair[0], *chosen = &pair[1], candidate;
    int error = choose(entries, choice, chosen);

    if (error || (error = find_index(chosen)))
        return error;
    *link_local = *chosen;
    link_local->address = (struct via_address){{0xfe, 0x80}};
    memcpy(link_local->address.bytes + 8, &host_id, sizeof host_id);
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        if (read_usable(entry, &candidate) && address_is_link_local(&candidate.address) &&
            !strcmp(candidate.interface, chosen->interface))
            link_local->address = candidate.address;
    return 0;
}

bool host_made_up(uint64_t host_id, const struct via_address *address)
{
    return address_is_link_local(address) && !memcmp(address->bytes + 8, &host_id, sizeof host_id);
}

int host_list_addresses(const struct ifaddrs *entries, struct via_nic_info *info)
{
    struct via_nic_address candidate;
    int error = 0;

    info->address_count = 2;
    for (const struct ifaddrs *entry = entries; entry && !error; entry = entry->ifa_next) {
        if (info->address_count == VIA_NIC_ADDRESSES_MAX || !read_usable(entry, &candidate) ||
            address_equals(&candidate.address, &info->addresses[0].address) ||
            address_equals(&candidate.address, &info->addresses[1].address))
            continue;
        error = find_index(&candidate);
        info->addresses[info->address_count++] = candidate;
    }
    return error;
}

int host_describe(const char *choice, struct via_nic_info *info)
{
    struct ifaddrs *entries;
    int error = host_list_interfaces(&entries);

    if (error)
        return error;
    error = identify(&info->host_id);
    if (!error)
        error = host_choose(entries, choice, info->host_id, info->addresses);
    if (!error)
        error = host_list_addresses(entries, info);
    info->address = info->addresses[1].address;
    freeifaddrs(entries);
    return error;
}

void host_advertise(struct via_nic_info *info, const struct via_address *address)
{
    if (!address_equals(address, &info->address) && info->address_count < VIA_NIC_ADDRESSES_MAX)
        info->addresses[info->address_count++] = info->addresses[1];
    info->address = info->addresses[1].address = *address;
}

bool host_has_address(const struct via_nic_info *info, const struct via_address *gid)
{
    const struct via_address address[] = {address_extract_ipv4(gid)};
    bool found = address_is_loopback(address) || host_made_up(info->host_id, address);
    struct via_nic_address candidate;
    struct ifaddrs *entries;

    for (uint32_t i = 0; i < info->address_count && !found; i++)
        found = address_equals(address, &info->addresses[i].address);
    /* The list may be too short for it, or older than it. */
    if (found || WITH_FDS_HELD(getifaddrs(&entries)))
        return found;
    for (const struct ifaddrs *entry = entries; entry && !found; entry = entry->ifa_next)
        found = read_usable(entry, &candidate) && address_equals(address, &candidate.address);
    freeifaddrs(entries);
    return found;
}
