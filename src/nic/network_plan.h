/* How a NIC is to reach other hosts, by its options, the environment and the key file. */
#pragma once

#include "device/nic.h"
#include "link/net/net.h"

/* Secret: it holds the key. */
struct network_plan {
    bool has_roce; /* and then nothing else */
    bool has_key;
    char key_file[VIA_KEY_FILE_MAX];
    char fabric[64]; /* the provider, or empty */
    struct net_config config;
    struct slot_range slots;
    struct via_address advertised; /* zeroes if none is */
};

/* Reads the options, the environment and the key. It may load libraries, so hold no lock. */
int network_plan(const struct via_nic_options *options, struct network_plan *plan);
