#include "hash_table.h"

#include <stdlib.h>

#include "hash.h"

enum { FIRST_BUCKET_BITS = 5 };

static struct hash_entry **bucket_of(const struct hash_table *table, uint64_t key)
{
    return &table->buckets[hash_mix(0, key) >> (64 - table->bucket_bits)];
}

static void put_in_bucket(struct hash_table *table, struct hash_entry *entry)
{
    struct hash_entry **bucket = bucket_of(table, entry->key);

    entry->next_in_bucket = *bucket;
    *bucket = entry;
}

static void grow(struct hash_table *table)
{
    unsigned bits = table->buckets ? table->bucket_bits + 1 : FIRST_BUCKET_BITS;
    struct hash_entry **buckets = calloc((size_t)1 << bits, sizeof(struct hash_entry *));

    if (!buckets)
        return;
    free(table->buckets);
    table->buckets = buckets;
    table->bucket_bits = bits;
    for (struct hash_entry *entry = table->oldest; entry; entry = entry->newer)
        put_in_bucket(table, entry);
}

void hash_table_add(struct hash_table *table, struct hash_entry *entry, uint64_t key)
{
    if (!table->buckets || table->count >> table->bucket_bits)
        grow(table);
    *entry = (struct hash_entry){.key = key, .older = table->newest};
    *(table->newest ? &table->newest->newer : &table->oldest) = entry;
    table->newest = entry;
    table->count++;
    if (table->buckets)
        put_in_bucket(table, entry);
}

void hash_table_remove(struct hash_table *table, struct hash_entry *entry)
{
    *(entry->older ? &entry->older->newer : &table->oldest) = entry->newer;
    *(entry->newer ? &entry->newer->older : &table->newest) = entry->older;
    if (!--table->count) {
        free(table->buckets);
        table->buckets = NULL;
    }
    if (!table->buckets)
        return;

    struct hash_entry **link = bucket_of(table, entry->key);
    while (*link != entry)
        link = &(*link)->next_in_bucket;
    *link = entry->next_in_bucket;
}

struct hash_entry *hash_table_find(const struct hash_table *table, uint64_t key)
{
    struct hash_entry *entry = table->buckets ? *bucket_of(table, key) : table->newest;

    while (entry && entry->key != key)
        entry = table->buckets ? entry->next_in_bucket : entry->older;
    return entry;
}
