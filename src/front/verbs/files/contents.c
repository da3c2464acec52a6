/* What the tree holds, laid out as the kernel does it for a PCI card. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "../front.h"
#include "../port.h"
#include "files.h"

#define BUS PCI_BUSES "%x"
#define ADDRESS BUS ":00.0"
/* Each of these takes a device's number twice. The second takes its name too. */
#define FUNCTION "devices/pci" BUS "/" ADDRESS
#define PORT "/sys/" FUNCTION "/infiniband/%s/ports/1"

enum {
    TEXT_MAX = 4096, /* the kernel's limit too */
    NAME_MAX_BYTES = 64,
    NO_PCI_VENDOR = 0xffff, /* the one number that is never assigned, so that no program takes us for its own card */
    ETHERNET_CLASS = 0x020000,
    INFINIBAND_CLASS = 0x020700,
};

__attribute__((format(printf, 2, 3))) static void enter(struct visitor *visitor, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(visitor->directory, sizeof visitor->directory, format, arguments);
    va_end(arguments);
}

__attribute__((format(printf, 4, 5))) static void add(struct visitor *visitor, enum entry_kind kind, const char *name,
                                                      const char *format, ...)
{
    char text[TEXT_MAX], path[FILES_PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    snprintf(path, sizeof path, "%s/%s", visitor->directory, name);
    visitor->visit(visitor, kind, path, text);
}

/* As the kernel shows GUIDs and GIDs: fe80:0000:... */
static void add_hex(struct visitor *visitor, const char *name, const void *value, size_t size)
{
    const uint8_t *bytes = value;
    char text[sizeof(union ibv_gid) / 2 * sizeof "fe80"], *end = text;
    for (size_t i = 0; i < size; i += 2)
        end += sprintf(end, "%s%02x%02x", i ? ":" : "", bytes[i], bytes[i + 1]);
    add(visitor, ENTRY_TEXT, name, "%s", text);
}

/* ---- A port ---- */

static void add_gid(struct visitor *visitor, unsigned index, struct gid gid)
{
    char name[NAME_MAX_BYTES];
    snprintf(name, sizeof name, "gids/%u", index);
    add_hex(visitor, name, &gid.entry.address, sizeof(union ibv_gid));
    snprintf(name, sizeof name, "gid_attrs/types/%u", index);
    add(visitor, gid.is_used ? ENTRY_TEXT : ENTRY_UNREADABLE, name,
        gid.type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
    snprintf(name, sizeof name, "gid_attrs/ndevs/%u", index);
    add(visitor, *gid.entry.interface ? ENTRY_TEXT : ENTRY_UNREADABLE, name, "%s", gid.entry.interface);
}

static void add_counters(struct visitor *visitor, const struct via_port_counters *counters)
{
    /* These count the troubles of a wire and a switch, and we have neither. */
    static const char *const always_zero[] = {"VL15_dropped",
                                              "excessive_buffer_overrun_errors",
                                              "link_error_recovery",
                                              "local_link_integrity_errors",
                                              "port_rcv_constraint_errors",
                                              "port_rcv_errors",
                                              "port_rcv_remote_physical_errors",
                                              "port_rcv_switch_relay_errors",
                                              "port_xmit_constraint_errors",
                                              "symbol_error"};
    enum { WORD_BYTES = 4 }; /* InfiniBand counts data in these */
    char name[NAME_MAX_BYTES];
    struct hardware_counter hardware[HARDWARE_COUNTERS];
    add(visitor, ENTRY_TEXT, "counters/port_xmit_data", "%" PRIu64, counters->bytes_sent / WORD_BYTES);
    add(visitor, ENTRY_TEXT, "counters/port_rcv_data", "%" PRIu64, counters->bytes_received / WORD_BYTES);
    add(visitor, ENTRY_TEXT, "counters/port_xmit_packets", "%" PRIu64, counters->packets_sent);
    add(visitor, ENTRY_TEXT, "counters/port_rcv_packets", "%" PRIu64, counters->packets_received);
    for (size_t i = 0; i < sizeof always_zero / sizeof *always_zero; i++) {
        snprintf(name, sizeof name, "counters/%s", always_zero[i]);
        add(visitor, ENTRY_TEXT, name, "0");
    }
    port_counters_name(counters, hardware);
    for (size_t i = 0; i < HARDWARE_COUNTERS; i++) {
        snprintf(name, sizeof name, "hw_counters/%s", hardware[i].name);
        add(visitor, ENTRY_TEXT, name, "%" PRIu64, hardware[i].value);
    }
}

void contents_list_port(struct visitor *visitor, unsigned device, const struct device_description *description,
                        const struct via_port_counters *counters)
{
    const struct via_device_info *info = &description->info;
    struct ibv_port_attr port;
    port_describe(description, &port);
    enter(visitor, PORT, device, device, devices_list()->names[device]);
    add(visitor, ENTRY_TEXT, "state", info->is_down ? "1: DOWN" : "4: ACTIVE");
    add(visitor, ENTRY_TEXT, "phys_state", info->is_down ? "2: Polling" : "5: LinkUp");
    add(visitor, ENTRY_TEXT, "link_layer", "%s",
        (const char *[]){"Unknown", "InfiniBand", "Ethernet"}[port.link_layer]);
    add(visitor, ENTRY_TEXT, "rate", "100 Gb/sec (4X EDR)");
    add(visitor, ENTRY_TEXT, "lid", "0x%x", port.lid);
    add(visitor, ENTRY_TEXT, "lid_mask_count", "%u", port.lmc);
    add(visitor, ENTRY_TEXT, "sm_lid", "0x%x", port.sm_lid);
    add(visitor, ENTRY_TEXT, "sm_sl", "0");
    add(visitor, ENTRY_TEXT, "cap_mask", "0x%08x", port.port_cap_flags);
    add(visitor, ENTRY_TEXT, "pkeys/0", "0x%04x", DEFAULT_PKEY);
    for (unsigned i = 0; i < the_card()->gid_table_length; i++)
        add_gid(visitor, i, port_gid_at(info, i));
    add_counters(visitor, counters);
}

int contents_find_port(const char *path)
{
    char port[FILES_PATH_MAX];
    for (unsigned i = 0; i < devices_list()->count; i++)
        if (!strncmp(path, port, (size_t)snprintf(port, sizeof port, PORT "/", i, i, devices_list()->names[i])))
            return (int)i;
    return -1;
}

/* ---- A device ---- */

/* A device of no NUMA node is near every processor. The mask is in words of 32 bits. */
static void add_processors(struct visitor *visitor)
{
    int count = get_nprocs_conf(), first_bits = (count - 1) % 32 + 1;
    char mask[TEXT_MAX], *end = mask + sprintf(mask, "%x", UINT32_MAX >> (32 - first_bits));
    for (int left = count - first_bits; left > 0 && end + sizeof ",ffffffff" < mask + sizeof mask; left -= 32)
        end = stpcpy(end, ",ffffffff");
    add(visitor, ENTRY_TEXT, "numa_node", "-1");
    add(visitor, ENTRY_TEXT, "local_cpus", "%s", mask);
    add(visitor, ENTRY_TEXT, "local_cpulist", count > 1 ? "0-%d" : "%d", count - 1);
}

static void add_pci_function(struct visitor *visitor, unsigned device)
{
    char name[NAME_MAX_BYTES], alias[NAME_MAX_BYTES];
    unsigned class = is_infiniband() ? INFINIBAND_CLASS : ETHERNET_CLASS;
    unsigned vendor = the_card()->vendor ? the_card()->vendor : NO_PCI_VENDOR, part = the_card()->part;
    snprintf(alias, sizeof alias, "pci:v%08Xd%08Xsv%08Xsd%08Xbc%02Xsc%02Xi00", vendor, part, vendor, part, class >> 16,
             class >> 8 & 0xff);
    enter(visitor, "/sys/" FUNCTION, device, device);
    add(visitor, ENTRY_TEXT, "class", "0x%06x", class);
    add(visitor, ENTRY_TEXT, "vendor", "0x%04x", vendor);
    add(visitor, ENTRY_TEXT, "device", "0x%04x", part);
    add(visitor, ENTRY_TEXT, "subsystem_vendor", "0x%04x", vendor);
    add(visitor, ENTRY_TEXT, "subsystem_device", "0x%04x", part);
    add(visitor, ENTRY_TEXT, "revision", "0x00");
    add(visitor, ENTRY_TEXT, "modalias", "%s", alias);
    add(visitor, ENTRY_TEXT, "uevent",
        "DRIVER=%s\nPCI_CLASS=%04X\nPCI_ID=%04X:%04X\nPCI_SUBSYS_ID=%04X:%04X\nPCI_SLOT_NAME=" ADDRESS "\nMODALIAS=%s",
        the_card()->driver, class, vendor, part, vendor, part, device, alias);
    /* UCX and NCCL take the slower of the slot and the port, and that is to be the port. */
    add(visitor, ENTRY_TEXT, "current_link_speed", "32.0 GT/s PCIe");
    add(visitor, ENTRY_TEXT, "max_link_speed", "32.0 GT/s PCIe");
    add(visitor, ENTRY_TEXT, "current_link_width", "16");
    add(visitor, ENTRY_TEXT, "max_link_width", "16");
    add_processors(visitor);
    add(visitor, ENTRY_LINK, "driver", "../../../bus/" PCI_DRIVERS "%s", the_card()->driver);
    add(visitor, ENTRY_LINK, "subsystem", "../../../bus/pci");

    /* The ways from an address to the device. NCCL goes by the bus. */
    snprintf(name, sizeof name, ADDRESS, device);
    enter(visitor, "/sys/bus/pci/devices");
    add(visitor, ENTRY_LINK, name, "../../../" FUNCTION, device, device);
    enter(visitor, "/sys/bus/" PCI_DRIVERS "%s", the_card()->driver);
    add(visitor, ENTRY_LINK, name, "../../../../" FUNCTION, device, device);
    snprintf(name, sizeof name, BUS, device);
    enter(visitor, "/sys/devices/pci%s/pci_bus/%s", name, name);
    add(visitor, ENTRY_LINK, "device", "../../../pci%s", name);
    enter(visitor, "/sys/class/pci_bus");
    add(visitor, ENTRY_LINK, name, "../../devices/pci%s/pci_bus/%s", name, name);
}

/* Makes a member of a class, which lies under the PCI function, and enters it. */
static void add_member(struct visitor *visitor, unsigned device, const char *class, const char *name)
{
    enter(visitor, "/sys/class/%s", class);
    add(visitor, ENTRY_LINK, name, "../../" FUNCTION "/%s/%s", device, device, class, name);
    enter(visitor, "/sys/" FUNCTION "/%s/%s", device, device, class, name);
    add(visitor, ENTRY_LINK, "device", "../../../" ADDRESS, device);
    add(visitor, ENTRY_LINK, "subsystem", "../../../../../class/%s", class);
}

static void add_device(struct visitor *visitor, unsigned device, const struct device_description *description)
{
    const char *name = devices_list()->names[device], *interface = description->info.gids[0].interface;
    __be64 guid = devices_guid(description->host_id, device);
    char node[NAME_MAX_BYTES];
    snprintf(node, sizeof node, "uverbs%u", device);

    add_pci_function(visitor, device);
    enter(visitor, "/sys/" FUNCTION "/net", device, device);
    if (!is_efa())
        add(visitor, ENTRY_LINK, interface, "/sys/class/net/%s", interface);

    add_member(visitor, device, "infiniband", name);
    add(visitor, ENTRY_TEXT, "node_type", is_efa() ? "7: unspecified" : "1: CA");
    add(visitor, ENTRY_TEXT, "node_desc", "Viaduct");
    add(visitor, ENTRY_TEXT, "fw_ver", VIA_VERSION);
    add(visitor, ENTRY_TEXT, "uevent", "NAME=%s", name);
    add_hex(visitor, "node_guid", &guid, sizeof guid);
    add_hex(visitor, "sys_image_guid", &guid, sizeof guid);
    contents_list_port(visitor, device, description, &(struct via_port_counters){0});

    add_member(visitor, device, "infiniband_verbs", node);
    add(visitor, ENTRY_TEXT, "ibdev", "%s", name);
    enter(visitor, "/dev/infiniband");
    add(visitor, ENTRY_LINK, node, "/dev/null"); /* programs want a character device that they may open */
}

void contents_list(struct visitor *visitor, const struct device_description *descriptions)
{
    for (unsigned i = 0; i < devices_list()->count; i++)
        add_device(visitor, i, &descriptions[i]);
    enter(visitor, "/dev/infiniband");
    add(visitor, ENTRY_LINK, "rdma_cm", "/dev/null");
    enter(visitor, "/sys/class/infiniband_verbs");
    add(visitor, ENTRY_TEXT, "abi_version", "6");
}
