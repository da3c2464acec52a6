#pragma once

#include_next <rdma/rdma_netlink.h>

/* Since Linux 5.13 it is in an enum, where the preprocessor cannot look for it. */
#define RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK 93
