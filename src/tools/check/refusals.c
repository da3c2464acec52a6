/* Objects whose destruction was refused. That is a mistake only if no later try succeeds, which shows at the exit. A
 * process may be killed before then, so meanwhile the tally has each such error as pending. */
#include <stdio.h>

#include "check.h"
#include "tools/tally.h"

/* A place in the program. */
struct site {
    struct site *next;
    struct stack *stack;
    unsigned count; /* of its objects that are still there */
    off_t pending;  /* its place in the tally */
    char text[EXPLANATION_BYTES];
};

struct refusal {
    struct hash_entry entry;
    struct site *site;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct site *sites;
static struct hash_table refusals; /* by object */
static atomic_bool has_any;

static struct site *site_of(struct stack *stack, const char *call, const char *reason)
{
    struct site *site = sites;

    while (site && site->stack != stack)
        site = site->next;
    if (site || !(site = malloc(sizeof *site)))
        return site;
    *site = (struct site){.next = sites, .stack = stack};
    snprintf(site->text, sizeof site->text, "%s was refused, and never tried again with success: %s", call, reason);
    make_printable(site->text);
    site->pending =
        finding_add_pending(MISTAKE_NOT_DESTROYED, (struct evidence){.stacks = {{"refused", stack}}}, site->text);
    return sites = site;
}

static void add(const void *object, struct site *site)
{
    struct refusal *refusal = site ? malloc(sizeof *refusal) : NULL;

    if (!refusal)
        return;
    refusal->site = site;
    hash_table_add(&refusals, &refusal->entry, (uintptr_t)object);
    if (!site->count++)
        tally_set_pending(site->pending, true);
}

static void withdraw(struct refusal *refusal)
{
    if (!--refusal->site->count)
        tally_set_pending(refusal->site->pending, false);
    hash_table_remove(&refusals, &refusal->entry);
    free(refusal);
}

/* With no `call`, the object is gone. */
static void update(const void *object, const char *call, const char *reason)
{
    struct stack *stack = call ? stack_take() : NULL;
    int cancellable, saved_errno = errno;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    pthread_mutex_lock(&mutex);
    struct refusal *refusal = HASH_RECORD(hash_table_find(&refusals, (uintptr_t)object), struct refusal, entry);
    if (call && !refusal)
        add(object, site_of(stack, call, reason));
    else if (!call && refusal)
        withdraw(refusal);
    pthread_mutex_unlock(&mutex);
    pthread_setcancelstate(cancellable, NULL);
    errno = saved_errno;
}

/* The parent's refusals are its own to report. */
static void reset_in_child(void)
{
    pthread_mutex_init(&mutex, NULL);
    sites = NULL;
    refusals = (struct hash_table){0};
}

void via_check_not_destroyed(const void *object, const char *call, const char *reason)
{
    if (!via_check_is_on())
        return;
    if (!atomic_exchange(&has_any, true))
        pthread_atfork(NULL, NULL, reset_in_child);
    update(object, call, reason);
}

void via_check_destroyed(const void *object)
{
    if (has_any)
        update(object, NULL, NULL);
}

void check_refusals(void)
{
    if (pthread_mutex_trylock(&mutex))
        return;
    for (struct site *site = sites; site; site = site->next) {
        if (!site->count)
            continue;
        finding(MISTAKE_NOT_DESTROYED, (struct evidence){.stacks = {{"refused", site->stack}}}, "%s", site->text);
        tally_set_pending(site->pending, false);
    }
    pthread_mutex_unlock(&mutex);
}
