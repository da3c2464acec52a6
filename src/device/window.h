/* Memory windows: a second key to part of a region. They are not in the direct table. */
#pragma once

#include "mkey.h"

/* Both return NULL, or why not. */
const char *window_bind(struct via_nic *nic, struct qp_rights qp, const struct via_binding *binding);
/* A peer must come through the queue pair that bound the window. The program itself gives a `qp.number` of 0, and need
 * not. */
const char *window_invalidate(struct via_nic *nic, struct qp_rights qp, uint32_t key);
/* The region that it is bound to, or NULL. */
struct object *window_region(struct object *window);
