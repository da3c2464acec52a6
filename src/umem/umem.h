/* Registered memory, and what has become of it. Linux's name for the pages under a region is a umem.
 *
 * A card pins them, so whatever a program does to its mappings, a request touches the old pages and nothing else. We
 * cannot pin. Instead the hooks and userfaultfd tell us of each *departure*, in which pages leave their addresses, and
 * we note a *hole* in each umem that had them. If the program has no more use for the pages, mremap() moves them aside,
 * and accesses to the hole go there. Otherwise those accesses fail.
 *
 * While any umem has a hole, every copy in the process looks its memory up. Otherwise none does. */
#pragma once

#include "accessor.h"
#include "base/intervals.h"
#include "guard.h"
#include "mapping.h"

/* Its holes change only while accessors are frozen. */
struct umem {
    struct interval interval;
    struct accessor *accessor;
    struct interval *holes;
    atomic_bool has_changed; /* it has holes, or has had */
    bool is_lost;            /* wholly, since there was no memory to note a hole */
    uint8_t sharing;
};

/* How many accessors there are. With none, the hooks have nothing to do. */
extern atomic_uint umem_users SHARED(umem_users);

/* Both sleep, and may allocate. The first returns 0 or -errno. */
int umem_attach(struct accessor *accessor);
void umem_detach(struct accessor *accessor);

/* For memory that mappings_check() has passed. `is_ours` says that only we unmap it. */
void umem_open(struct umem *umem, struct accessor *accessor, struct range range, unsigned sharing, bool is_ours);
void umem_close(struct umem *umem);

/* Calls `function` for each run of the registered memory at `to`, if `writing`, or else at `from`, wherever that now
 * lies. False if some is gone. Memory with no `umem` is simply whatever is mapped there. */
bool umem_access(struct accessor *accessor, const struct umem *umem, bool writing, guarded_function *function, void *to,
                 const void *from, size_t length, size_t detail);

/* For the checker. `note` is called in the hook, if pages are about to leave a umem, and its result is kept. */
void umem_on_departure(void *(*note)(void));
/* Whether some of the range has left its addresses; and if so, that result or NULL. */
bool umem_has_hole(const struct umem *umem, struct range range, void **note);

/* ---- For the rest of src/umem ---- */

enum departure_kind {
    DEPARTURE_SURE,    /* the call cannot fail, and the program is done with the pages */
    DEPARTURE_LIKELY,  /* the call may fail, and the program must then find the pages in place */
    DEPARTURE_PRIVATE, /* the same, and only private pages leave */
    DEPARTURE_PAST,    /* they have left */
};

struct departure;

/* All of these under umem_lock(), which for the first may be shared. */
bool umem_overlaps(struct range range);
/* Calls userfault_watch() for what is registered within the range, and still in place. */
void umems_watch(struct range range, bool exactly);
/* Notes that whole pages leave. Returns NULL if no umem had them. */
struct departure *departure_begin(struct range range, enum departure_kind kind, void *note);
/* Call it for each departure that was begun. Returns memory to unmap once the lock is released, or an empty range. */
struct range departure_end(struct departure *departure, bool has_happened);
/* Both at once, for a kind that moves nothing aside: DEPARTURE_PAST or DEPARTURE_PRIVATE. */
void departure_record(struct range range, enum departure_kind kind, void *note);
/* Without the lock. Calls the checker's function, if there is one. */
void *departure_note(void);
