/* The words and numbers for rdma-core's enumerations. Programs print and parse them, so they must be the same. */
#include "front.h"

#pragma GCC visibility push(default)
#include <rdma/rdma_cma.h>
#pragma GCC visibility pop

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Each list is in the order of its enumeration, from 0. */
static const char *pick(const char *const *names, size_t count, int value, const char *unknown)
{
    return (size_t)value < count ? names[value] : unknown;
}

const char *ibv_node_type_str(enum ibv_node_type node_type)
{
    static const char *const names[] = {"unknown",           "InfiniBand channel adapter",
                                        "InfiniBand switch", "InfiniBand router",
                                        "iWARP NIC",         "usNIC",
                                        "usNIC UDP",         "unspecified"};
    return pick(names, COUNT(names), node_type, "unknown");
}

const char *ibv_port_state_str(enum ibv_port_state port_state)
{
    static const char *const names[] = {"no state change (NOP)", "down", "init", "armed", "active", "active defer"};
    return pick(names, COUNT(names), (int)port_state, "unknown");
}

const char *ibv_event_type_str(enum ibv_event_type event)
{
    static const char *const names[] = {
        "CQ error",
        "local work queue catastrophic error",
        "invalid request local work queue error",
        "local access violation work queue error",
        "communication established",
        "send queue drained",
        "path migrated",
        "path migration request error",
        "local catastrophic error",
        "port active",
        "port error",
        "LID change",
        "P_Key change",
        "SM change",
        "SRQ catastrophic error",
        "SRQ limit reached",
        "last WQE reached",
        "client reregistration",
        "GID table change",
        "WQ fatal",
    };
    return pick(names, COUNT(names), (int)event, "unknown");
}

const char *ibv_wc_status_str(enum ibv_wc_status status)
{
    static const char *const names[] = {
        "success",
        "local length error",
        "local QP operation error",
        "local EE context operation error",
        "local protection error",
        "Work Request Flushed Error",
        "memory management operation error",
        "bad response error",
        "local access error",
        "remote invalid request error",
        "remote access error",
        "remote operation error",
        "transport retry counter exceeded",
        "RNR retry counter exceeded",
        "local RDD violation error",
        "remote invalid RD request",
        "aborted error",
        "invalid EE context number",
        "invalid EE context state",
        "fatal error",
        "response timeout error",
        "general error",
        "TM error",
        "TM software rendezvous",
    };
    return pick(names, COUNT(names), (int)status, "unknown");
}

const char *rdma_event_str(enum rdma_cm_event_type event)
{
    static const char *const names[] = {
        "RDMA_CM_EVENT_ADDR_RESOLVED",  "RDMA_CM_EVENT_ADDR_ERROR",      "RDMA_CM_EVENT_ROUTE_RESOLVED",
        "RDMA_CM_EVENT_ROUTE_ERROR",    "RDMA_CM_EVENT_CONNECT_REQUEST", "RDMA_CM_EVENT_CONNECT_RESPONSE",
        "RDMA_CM_EVENT_CONNECT_ERROR",  "RDMA_CM_EVENT_UNREACHABLE",     "RDMA_CM_EVENT_REJECTED",
        "RDMA_CM_EVENT_ESTABLISHED",    "RDMA_CM_EVENT_DISCONNECTED",    "RDMA_CM_EVENT_DEVICE_REMOVAL",
        "RDMA_CM_EVENT_MULTICAST_JOIN", "RDMA_CM_EVENT_MULTICAST_ERROR", "RDMA_CM_EVENT_ADDR_CHANGE",
        "RDMA_CM_EVENT_TIMEWAIT_EXIT",
    };
    return pick(names, COUNT(names), (int)event, "UNKNOWN EVENT");
}

/* `multiple` is of 2.5 Gb/s, or -1 for a rate that has none. */
static const struct rate {
    enum ibv_rate code;
    int mbps, multiple;
} rates[] = {
    {IBV_RATE_2_5_GBPS, 2500, 1},     {IBV_RATE_5_GBPS, 5000, 2},         {IBV_RATE_10_GBPS, 10000, 4},
    {IBV_RATE_14_GBPS, 14062, -1},    {IBV_RATE_20_GBPS, 20000, 8},       {IBV_RATE_25_GBPS, 25781, -1},
    {IBV_RATE_28_GBPS, 28125, 11},    {IBV_RATE_30_GBPS, 30000, 12},      {IBV_RATE_40_GBPS, 40000, 16},
    {IBV_RATE_50_GBPS, 53125, 20},    {IBV_RATE_56_GBPS, 56250, -1},      {IBV_RATE_60_GBPS, 60000, 24},
    {IBV_RATE_80_GBPS, 80000, 32},    {IBV_RATE_100_GBPS, 103125, -1},    {IBV_RATE_112_GBPS, 112500, -1},
    {IBV_RATE_120_GBPS, 120000, 48},  {IBV_RATE_168_GBPS, 168750, -1},    {IBV_RATE_200_GBPS, 206250, -1},
    {IBV_RATE_300_GBPS, 309375, -1},  {IBV_RATE_400_GBPS, 425000, 160},   {IBV_RATE_600_GBPS, 637500, 240},
    {IBV_RATE_800_GBPS, 850000, 320}, {IBV_RATE_1200_GBPS, 1275000, 480},
};

/* The rate that agrees with `wanted` in one of its members; leave the others 0. */
static struct rate find_rate(struct rate wanted)
{
    for (size_t i = 0; i < COUNT(rates); i++)
        if (rates[i].code == wanted.code || rates[i].mbps == wanted.mbps ||
            (wanted.multiple > 0 && rates[i].multiple == wanted.multiple))
            return rates[i];
    return (struct rate){IBV_RATE_MAX, -1, -1};
}

int ibv_rate_to_mult(enum ibv_rate rate)
{
    return find_rate((struct rate){.code = rate}).multiple;
}

int ibv_rate_to_mbps(enum ibv_rate rate)
{
    return find_rate((struct rate){.code = rate}).mbps;
}

enum ibv_rate mult_to_ibv_rate(int mult)
{
    return find_rate((struct rate){.multiple = mult}).code;
}

enum ibv_rate mbps_to_ibv_rate(int mbps)
{
    return find_rate((struct rate){.mbps = mbps}).code;
}
