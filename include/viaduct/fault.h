/* Fault injection, which makes a process's NICs fail on purpose as hardware does.
 *
 * A rule is text, such as "wr-error:nth=100,status=retry-exceeded", and several are joined with ';'. docs/faults.md
 * lists the rules. A process follows $VIADUCT_FAULTS and $VIADUCT_SEED until it calls via_fault_set(). The conventions
 * of viaduct.h apply.
 *
 * Some faults raise the asynchronous events VIA_EVENT_QP_BROKEN, VIA_EVENT_PORT_DOWN, VIA_EVENT_PORT_UP and
 * VIA_EVENT_NIC_FAILED. */
#ifndef VIADUCT_FAULT_H
#define VIADUCT_FAULT_H

#include <viaduct.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The most rules that can be in force, and the most bytes of rules that via_fault_inject() takes. */
enum { VIA_FAULT_RULES_MAX = 64, VIA_FAULT_INJECTION_MAX = 248 };

/* Checks rules without applying them, and returns how many there are. If one is wrong, it fails with -EINVAL, and
 * via_last_error() names the mistake and the valid words. */
int via_fault_validate(const char *rules);

/* Replaces this process's fault rules. `seed` decides their random choices, and their counts start from 0 again. NULL
 * turns injection off. On failure nothing changes.
 *
 * A NIC follows these rules only if some were in force when it was opened, and then makes and allows no direct access.
 * Any other NIC runs at full speed. The empty string counts as rules, so set that before via_nic_open() if faults are
 * to start later.
 *
 * A NIC takes new rules on at its next call that is not a poll, when a packet arrives, or within 10 ms if it is idle. A
 * rule's `at` counts from then. New rules end an outage of the port, but not a failure of the device. */
int via_fault_set(const char *rules, uint64_t seed);

/* Replaces the fault rules of another process of this user, as `viaduct fault` does. The rules travel through `nic`,
 * which serves one such call at a time. It returns once they are in force. That process need not have had any rules
 * before.
 *
 *   -EINVAL       The rules are wrong, or longer than VIA_FAULT_INJECTION_MAX bytes.
 *   -ESRCH        No other process of this user has that id and an open NIC.
 *   -ENETUNREACH  The process is in another network namespace.
 *   -EAGAIN       The process is stopped.
 *   -ETIMEDOUT    The process did not answer. */
int via_fault_inject(struct via_nic *nic, int32_t pid, const char *rules, uint64_t seed);

/* What one rule has done in this process. */
struct via_fault_info {
    const char *rule; /* The rule as it was given. The text lasts as long as the process. */
    uint64_t seen;    /* How many requests, calls or packets it has applied to. */
    uint64_t fired;   /* How often it has injected its fault. */
    uint64_t reserved[2];
};

/* Describes up to `count` of the rules in force, in order, and returns how many there are. */
int via_fault_query(struct via_fault_info *rules, int count);

/* ---- For layers ---- */

/* Says whether fault rules are in force. Ask when you open a NIC, and keep the answer. */
int via_fault_is_on(void);

/* Lets a `call` rule fail one of a layer's own functions. Call it on entering the function `name`. It returns 0, or the
 * negative errno with which that function is to fail. */
int via_fault_call(const char *name);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
