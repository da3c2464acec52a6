/* Unwinding takes microseconds, so we also note where each return address lay. A later call that finds them all in the
 * same places has the same stack, and that takes a few loads to see. */
#include "stack.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unwind.h>

#include "viaduct.h"

enum { STACKS_MAX = 1 << 15, BUCKETS = 1021, SEARCHED_WORDS = 512 };

static struct {
    __typeof__(_Unwind_Backtrace) *backtrace;
    __typeof__(_Unwind_GetIP) *return_address;
    __typeof__(_Unwind_GetCFA) *frame_end;
} unwinder;

static struct stack *pool, empty;
static atomic_uint pool_used;
static struct stack *_Atomic buckets[BUCKETS];

/* glibc needs this library too, for backtrace() and cancellation. */
static void load(void)
{
    void *library = dlopen("libgcc_s.so.1", RTLD_NOW);

    if (!library)
        return;
    unwinder.backtrace = dlsym(library, "_Unwind_Backtrace");
    unwinder.return_address = dlsym(library, "_Unwind_GetIP");
    unwinder.frame_end = dlsym(library, "_Unwind_GetCFA");
    pool = calloc(STACKS_MAX, sizeof *pool);
}

int stacks_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    if (!unwinder.backtrace)
        return via_fail(-ENOENT, "the checker needs libgcc_s.so.1, which cannot be loaded");
    return pool ? 0 : via_fail(-ENOMEM, "there is no memory for the checker");
}

/* A return address is the last word of the called frame on x86-64, and further down on arm64. */
static __attribute__((no_sanitize("address", "thread"))) void find_place(struct stack *stack, const uintptr_t *end)
{
    ptrdiff_t floor = stack->found ? stack->places[stack->found - 1] : 0, place = end - stack->bottom;

    for (int searched = 0; --place > floor && place <= UINT32_MAX && searched < SEARCHED_WORDS; searched++)
        if (stack->bottom[place] == stack->returns[stack->found]) {
            stack->places[stack->found++] = (uint32_t)place;
            return;
        }
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument)
{
    struct stack *stack = argument;
    const uintptr_t *end = (const uintptr_t *)unwinder.frame_end(context);
    uintptr_t address = unwinder.return_address(context);

    if (!address || (!stack->depth && end <= stack->bottom))
        return _URC_NO_REASON;
    stack->returns[stack->depth] = address;
    if (stack->found == stack->depth++)
        find_place(stack, end);
    return stack->depth < STACK_FRAMES_MAX ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* From the inside out, so that each match shows the next place to be in use. */
static __attribute__((no_sanitize("address", "thread"))) bool is_current(const struct stack *stack)
{
    for (uint32_t i = 0; i < stack->found; i++)
        if (stack->bottom[stack->places[i]] != stack->returns[i])
            return false;
    return stack->found == stack->depth;
}

static __attribute__((noinline)) struct stack *unwind(const uintptr_t *bottom, struct stack *_Atomic *bucket)
{
    struct stack taken = {.bottom = bottom};

    if (pool_used >= STACKS_MAX)
        return &empty;
    unwinder.backtrace(add_frame, &taken);
    for (struct stack *stack = *bucket; stack; stack = stack->next)
        if (stack->bottom == bottom && stack->found < stack->depth &&
            !memcmp(stack->returns, taken.returns, sizeof taken.returns))
            return stack;

    unsigned index = pool_used++;
    if (index >= STACKS_MAX)
        return &empty;
    pool[index] = taken;
    while (!atomic_compare_exchange_weak(bucket, &pool[index].next, &pool[index]))
        continue;
    return &pool[index];
}

struct stack *stack_take(void)
{
    const uintptr_t *bottom = __builtin_frame_address(0);
    struct stack *_Atomic *bucket = &buckets[(uintptr_t)bottom % BUCKETS];

    for (struct stack *stack = *bucket; stack; stack = stack->next)
        if (stack->bottom == bottom && is_current(stack))
            return stack;

    struct stack *stack = unwind(bottom, bucket);
    __asm__ volatile("" ::: "memory"); /* no tail call: this frame must stay at `bottom` */
    return stack;
}

bool stack_note_report(struct stack *stack, uint64_t rule)
{
    struct reported *first = stack->reported, *added = NULL;

    do {
        for (const struct reported *known = first; known; known = known->next)
            if (known->rule == rule) {
                free(added);
                return false;
            }
        if (!added && !(added = malloc(sizeof *added)))
            return true;
        *added = (struct reported){first, rule};
    } while (!atomic_compare_exchange_weak(&stack->reported, &first, added));
    return true;
}
