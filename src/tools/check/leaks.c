/* Objects that are still there when the process ends. */
#include <stdio.h>

#include "check.h"

struct creation {
    const struct object *object;
    struct stack *stack;
    struct hash_entry entry;
};

/* Those that need others come first. Domains do not count: rdma_cm keeps one of its own for good. */
static const struct {
    enum object_kind kind;
    const char *name;
} kinds[] = {
    {OBJECT_QP, "queue pair"},       {OBJECT_SRQ, "shared receive queue"},
    {OBJECT_CQ, "completion queue"}, {OBJECT_WINDOW, "window"},
    {OBJECT_REGION, "region"},
};

enum { KIND_COUNT = sizeof kinds / sizeof *kinds };

static struct creation *creation_at(struct hash_entry *entry)
{
    return HASH_RECORD(entry, struct creation, entry);
}

void check_create(struct checker *checker, const struct object *object)
{
    struct creation *creation = calloc(1, sizeof *creation);

    if (!creation)
        return;
    creation->object = object;
    creation->stack = stack_take();
    pthread_mutex_lock(&checker->creations_mutex);
    hash_table_add(&checker->creations, &creation->entry, (uintptr_t)object);
    pthread_mutex_unlock(&checker->creations_mutex);
}

void check_destroy(struct checker *checker, const struct object *object)
{
    pthread_mutex_lock(&checker->creations_mutex);
    struct creation *creation = creation_at(hash_table_find(&checker->creations, (uintptr_t)object));
    if (creation)
        hash_table_remove(&checker->creations, &creation->entry);
    pthread_mutex_unlock(&checker->creations_mutex);
    free(creation);
}

struct stack *creation_of(struct checker *checker, const struct object *object)
{
    /* Nothing changes them without the NIC's lock. */
    struct creation *creation = creation_at(hash_table_find(&checker->creations, (uintptr_t)object));

    return creation ? creation->stack : NULL;
}

void check_leaks(struct checker *checker)
{
    struct stack *example = NULL;
    char list[256] = "", title[64] = "";
    int used = 0;

    if (pthread_mutex_trylock(&checker->creations_mutex))
        return;
    for (size_t i = 0; i < KIND_COUNT; i++) {
        unsigned count = 0;

        for (const struct creation *each = creation_at(checker->creations.oldest); each;
             each = creation_at(each->entry.newer)) {
            if (each->object->kind != kinds[i].kind || count++ || example)
                continue;
            example = each->stack;
            snprintf(title, sizeof title, "the oldest %s was created", kinds[i].name);
        }
        if (count)
            used += snprintf(list + used, sizeof list - (size_t)used, "%s%u %s%s", used ? ", " : "", count,
                             kinds[i].name, count > 1 ? "s" : "");
    }
    pthread_mutex_unlock(&checker->creations_mutex);
    if (example)
        finding(MISTAKE_LEAKED, (struct evidence){.stacks = {{title, example}}}, "left at exit: %s", list);
}
