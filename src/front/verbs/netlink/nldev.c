/* The requests of NETLINK_RDMA's `nldev` client, answered and refused as Linux does. A device's index is its number. */
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <stdlib.h>
#include <string.h>

#include "../front.h"
#include "../port.h"
#include "netlink.h"

enum { REPLY_BYTES = 1024 /* the longest has a third of that */, DUMPED = 1, NETNS_SHARED = 1 };

struct request {
    const struct netlink_client *client;
    const struct nlmsghdr *header;
    bool is_dump;
    bool has_device, has_port, has_resource;
    uint32_t device, port;
};

struct reply {
    struct nlmsghdr header;
    char attributes[REPLY_BYTES];
};

/* ---- Writing replies ---- */

static struct nlmsghdr header_for(const struct request *request, uint16_t type, uint16_t flags, size_t length)
{
    return (struct nlmsghdr){(uint32_t)NLMSG_LENGTH(length), type, flags, request->header->nlmsg_seq,
                             request->client->port};
}

static struct reply reply_to(const struct request *request)
{
    return (struct reply){.header =
                              header_for(request, request->header->nlmsg_type, request->is_dump ? NLM_F_MULTI : 0, 0)};
}

static void put(struct reply *reply, uint16_t type, const void *value, size_t length)
{
    struct nlattr attribute = {(uint16_t)(sizeof attribute + length), type};
    memcpy(mempcpy((char *)reply + reply->header.nlmsg_len, &attribute, sizeof attribute), value, length);
    reply->header.nlmsg_len += NLMSG_ALIGN(attribute.nla_len);
}

#define PUT(reply, attribute, type, value) put(reply, attribute, &(type){value}, sizeof(type))

static void put_text(struct reply *reply, uint16_t type, const char *text)
{
    put(reply, type, text, strlen(text) + 1);
}

/* Returns the place of an attribute that is to hold others. */
static uint32_t begin_nest(struct reply *reply, uint16_t type)
{
    uint32_t place = reply->header.nlmsg_len;
    put(reply, type | NLA_F_NESTED, "", 0);
    return place;
}

static void end_nest(struct reply *reply, uint32_t place)
{
    uint16_t length = (uint16_t)(reply->header.nlmsg_len - place);
    memcpy((char *)reply + place + offsetof(struct nlattr, nla_len), &length, sizeof length);
}

/* The same attribute is a port's number, and how many a device has. */
static struct reply reply_about(const struct request *request, unsigned device)
{
    struct reply reply = reply_to(request);
    PUT(&reply, RDMA_NLDEV_ATTR_DEV_INDEX, uint32_t, device);
    put_text(&reply, RDMA_NLDEV_ATTR_DEV_NAME, devices_list()->names[device]);
    PUT(&reply, RDMA_NLDEV_ATTR_PORT_INDEX, uint32_t, PORT_NUMBER);
    return reply;
}

static int deliver(const struct request *request, const struct reply *reply)
{
    return netlink_deliver(request->client, reply, reply->header.nlmsg_len);
}

/* ---- The answers ---- */

static bool names_device(const struct request *request)
{
    return request->has_device && request->device < devices_list()->count;
}

static bool names_port(const struct request *request)
{
    return names_device(request) && request->has_port && request->port == PORT_NUMBER;
}

static int describe_device(const struct request *request, unsigned device)
{
    struct device_description description;
    int error = devices_describe(device, &description);
    if (error)
        return error;
    struct reply reply = reply_about(request, device);
    uint64_t guid = be64toh(devices_guid(description.host_id, device));
    PUT(&reply, RDMA_NLDEV_ATTR_CAP_FLAGS, uint64_t, is_efa() ? 0 : DEVICE_CAPABILITIES);
    put_text(&reply, RDMA_NLDEV_ATTR_FW_VERSION, VIA_VERSION);
    PUT(&reply, RDMA_NLDEV_ATTR_NODE_GUID, uint64_t, guid);
    PUT(&reply, RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, uint64_t, guid);
    PUT(&reply, RDMA_NLDEV_ATTR_DEV_NODE_TYPE, uint8_t, (uint8_t)devices_node_type());
    PUT(&reply, RDMA_NLDEV_ATTR_DEV_DIM, uint8_t, false);
    if (!is_efa())
        put_text(&reply, RDMA_NLDEV_ATTR_DEV_PROTOCOL, is_infiniband() ? "ib" : "roce");
    return deliver(request, &reply);
}

static int get_device(const struct request *request)
{
    if (!request->is_dump)
        return names_device(request) ? describe_device(request, request->device) : -EINVAL;
    int error = 0;
    for (unsigned i = 0; !error && i < devices_list()->count; i++)
        error = describe_device(request, i);
    return error;
}

static int get_port(const struct request *request)
{
    struct device_description description;
    const struct via_device_info *info = &description.info;
    bool is_named = request->is_dump ? names_device(request) : names_port(request);
    int error = is_named ? devices_describe(request->device, &description) : -EINVAL;
    if (error)
        return error;
    struct reply reply = reply_about(request, request->device);
    struct ibv_port_attr port;
    port_describe(&description, &port);
    PUT(&reply, RDMA_NLDEV_ATTR_PORT_STATE, uint8_t, (uint8_t)port.state);
    PUT(&reply, RDMA_NLDEV_ATTR_PORT_PHYS_STATE, uint8_t, port.phys_state);
    if (is_infiniband()) {
        PUT(&reply, RDMA_NLDEV_ATTR_CAP_FLAGS, uint64_t, port.port_cap_flags);
        PUT(&reply, RDMA_NLDEV_ATTR_SUBNET_PREFIX, uint64_t, UINT64_C(0xfe80) << 48);
        PUT(&reply, RDMA_NLDEV_ATTR_LID, uint32_t, port.lid);
        PUT(&reply, RDMA_NLDEV_ATTR_SM_LID, uint32_t, port.sm_lid);
        PUT(&reply, RDMA_NLDEV_ATTR_LMC, uint8_t, port.lmc);
    } else if (!is_efa()) {
        PUT(&reply, RDMA_NLDEV_ATTR_NDEV_INDEX, uint32_t, info->gids[0].interface_index);
        put_text(&reply, RDMA_NLDEV_ATTR_NDEV_NAME, info->gids[0].interface);
    }
    return deliver(request, &reply);
}

/* Those of one queue pair are asked for with a resource, and we have none. */
static int get_counters(const struct request *request)
{
    struct device_description description;
    struct via_port_counters counters;
    struct hardware_counter named[HARDWARE_COUNTERS];
    int error =
        names_port(request) && !request->has_resource ? devices_describe(request->device, &description) : -EINVAL;
    if (error)
        return error;
    port_counters_read(description.host_id, request->device, &counters);
    port_counters_name(&counters, named);
    struct reply reply = reply_about(request, request->device);
    uint32_t table = begin_nest(&reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);
    for (size_t i = 0; i < HARDWARE_COUNTERS; i++) {
        uint32_t entry = begin_nest(&reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY);
        put_text(&reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, named[i].name);
        PUT(&reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE, uint64_t, named[i].value);
        end_nest(&reply, entry);
    }
    end_nest(&reply, table);
    return deliver(request, &reply);
}

static int get_system(const struct request *request)
{
    struct reply reply = reply_to(request);
    PUT(&reply, RDMA_NLDEV_SYS_ATTR_NETNS_MODE, uint8_t, NETNS_SHARED);
    PUT(&reply, RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, uint8_t, true); /* ibv_fork_init() is not needed */
    return deliver(request, &reply);
}

/* ---- Reading requests ---- */

static const struct command {
    int (*answer)(const struct request *request);
    bool can_dump;
    bool is_privileged; /* nobody may change our devices */
} commands[RDMA_NLDEV_NUM_OPS] = {
    [RDMA_NLDEV_CMD_GET] = {.answer = get_device, .can_dump = true},
    [RDMA_NLDEV_CMD_PORT_GET] = {.answer = get_port, .can_dump = true},
    [RDMA_NLDEV_CMD_SYS_GET] = {.answer = get_system},
    [RDMA_NLDEV_CMD_STAT_GET] = {.answer = get_counters},
    [RDMA_NLDEV_CMD_SET].is_privileged = true,
    [RDMA_NLDEV_CMD_NEWLINK].is_privileged = true,
    [RDMA_NLDEV_CMD_DELLINK].is_privileged = true,
    [RDMA_NLDEV_CMD_SYS_SET].is_privileged = true,
    [RDMA_NLDEV_CMD_STAT_SET].is_privileged = true,
    [RDMA_NLDEV_CMD_STAT_DEL].is_privileged = true,
    [RDMA_NLDEV_CMD_RES_QP_GET_RAW].is_privileged = true,
    [RDMA_NLDEV_CMD_RES_CQ_GET_RAW].is_privileged = true,
    [RDMA_NLDEV_CMD_RES_MR_GET_RAW].is_privileged = true,
};

static bool read_number(const struct nlattr *attribute, uint32_t *number)
{
    if (attribute->nla_len < sizeof *attribute + sizeof *number)
        return false;
    memcpy(number, attribute + 1, sizeof *number);
    return true;
}

/* As in the kernel, those that are unknown are passed over, and one that overruns the message ends the list. */
static void read_attributes(struct request *request)
{
    size_t length = request->header->nlmsg_len;
    for (size_t place = NLMSG_HDRLEN; place + sizeof(struct nlattr) <= length;) {
        const struct nlattr *attribute = (const void *)((const char *)request->header + place);
        if (attribute->nla_len < sizeof *attribute || attribute->nla_len > length - place)
            return;
        int type = attribute->nla_type & NLA_TYPE_MASK;
        if (type == RDMA_NLDEV_ATTR_DEV_INDEX)
            request->has_device = read_number(attribute, &request->device);
        if (type == RDMA_NLDEV_ATTR_PORT_INDEX)
            request->has_port = read_number(attribute, &request->port);
        request->has_resource |= type == RDMA_NLDEV_ATTR_STAT_RES;
        place += NLMSG_ALIGN(attribute->nla_len);
    }
}

/* Returns 0 or -errno to acknowledge, or DUMPED: a dump has its result in its last message. */
static int answer(struct request *request)
{
    unsigned type = request->header->nlmsg_type, operation = RDMA_NL_GET_OP(type);
    if (!(request->header->nlmsg_flags & NLM_F_REQUEST) || type < NLMSG_MIN_TYPE)
        return 0;
    if (RDMA_NL_GET_CLIENT(type) != RDMA_NL_NLDEV || operation >= RDMA_NLDEV_NUM_OPS)
        return -EINVAL;
    const struct command *command = &commands[operation];
    if (command->is_privileged)
        return -EPERM;
    if (!command->answer || (request->is_dump && !command->can_dump))
        return -EINVAL;
    read_attributes(request);
    int error = command->answer(request);
    if (!request->is_dump)
        return error;
    struct {
        struct nlmsghdr header;
        int error;
    } done = {header_for(request, NLMSG_DONE, NLM_F_MULTI, sizeof error), error};
    netlink_deliver(request->client, &done, sizeof done);
    return DUMPED;
}

static void acknowledge(const struct request *request, int error)
{
    bool is_capped = !error || request->client->caps_errors;
    size_t quoted = is_capped ? sizeof *request->header : request->header->nlmsg_len;
    struct nlmsghdr header =
        header_for(request, NLMSG_ERROR, is_capped ? NLM_F_CAPPED : 0, NLMSG_ALIGN(sizeof error + quoted));
    char *message = calloc(1, header.nlmsg_len);
    if (!message)
        return;
    memcpy(mempcpy(mempcpy(message, &header, sizeof header), &error, sizeof error), request->header, quoted);
    netlink_deliver(request->client, message, header.nlmsg_len);
    free(message);
}

void nldev_serve(const struct netlink_client *client, const void *datagram, size_t length)
{
    for (size_t place = 0; place + NLMSG_HDRLEN <= length;) {
        const struct nlmsghdr *header = (const void *)((const char *)datagram + place);
        if (header->nlmsg_len < NLMSG_HDRLEN || header->nlmsg_len > length - place)
            return;
        struct request request = {client, header, .is_dump = header->nlmsg_flags & NLM_F_DUMP};
        int result = answer(&request);
        if (result < 0 || (!result && header->nlmsg_flags & NLM_F_ACK))
            acknowledge(&request, result);
        place += NLMSG_ALIGN(header->nlmsg_len);
    }
}
