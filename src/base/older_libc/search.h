#pragma once

#include_next <search.h>

#if !__GLIBC_PREREQ(2, 30)
static _Thread_local struct older_walk {
    void (*action)(const void *node, VISIT visit, void *closure);
    void *closure;
} older_walk;

static inline void older_visit(const void *node, VISIT visit, int depth)
{
    older_walk.action(node, visit, older_walk.closure);
}

static inline void twalk_r(const void *root, void (*action)(const void *, VISIT, void *), void *closure)
{
    struct older_walk outer = older_walk;

    older_walk = (struct older_walk){action, closure};
    twalk(root, older_visit);
    older_walk = outer;
}
#endif
