/* A hash table of entries that lie within the caller's own records. It keeps the order in which they were added. */
#pragma once

#include "common.h"

struct hash_entry {
    uint64_t key;
    struct hash_entry *next_in_bucket, *older, *newer;
};

/* All zeros is an empty one, and an empty one holds no memory. */
struct hash_table {
    struct hash_entry *oldest, *newest;
    size_t count;
    struct hash_entry **buckets; /* NULL if there has been no memory for any */
    unsigned bucket_bits;
};

/* Cannot fail: for want of memory, the table only gets slower. */
void hash_table_add(struct hash_table *table, struct hash_entry *entry, uint64_t key) SHARED(hash_table_add);
void hash_table_remove(struct hash_table *table, struct hash_entry *entry) SHARED(hash_table_remove);
/* The newest entry with that key, or NULL. */
struct hash_entry *hash_table_find(const struct hash_table *table, uint64_t key) SHARED(hash_table_find);

/* The record that has the entry as its `member`; or NULL, for no entry. */
#define HASH_RECORD(entry, type, member)                                                                               \
    ({                                                                                                                 \
        struct hash_entry *entry_ = (entry);                                                                           \
        entry_ ? CONTAINER_OF(entry_, type, member) : NULL;                                                            \
    })
