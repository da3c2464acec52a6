/* Call stacks, cheap enough to take one for every request. They last as long as the process. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { STACK_FRAMES_MAX = 24 };

/* A rule that has been reported of a stack. */
struct reported {
    struct reported *next;
    uint64_t rule;
};

struct stack {
    struct stack *next; /* in its bucket */
    const uintptr_t *bottom;
    uint32_t depth;
    uint32_t found; /* how many of `places` are known */
    _Atomic(struct reported *) reported;
    _Atomic(char *) text;                /* once it has been asked for */
    uintptr_t returns[STACK_FRAMES_MAX]; /* innermost first */
    uint32_t places[STACK_FRAMES_MAX];   /* where each lay, in words above `bottom` */
};

/* stack.c */
/* Before the first stack_take(). Returns 0, or fails as via_fail() does. */
int stacks_init(void);
/* Takes no lock and allocates nothing. Once there is no room for more, new ones come out empty. */
struct stack *stack_take(void);
/* Whether this is the first call for that stack and rule. */
bool stack_note_report(struct stack *stack, uint64_t rule);

/* symbols.c. One line a frame, from the program's call of Viaduct outwards; it may be none. */
const char *stack_text(struct stack *stack);
