#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/hash_table.h"

enum { ENTRIES = 1000, KEY_STEP = 4096 };

static void entries_are_found_and_keep_their_order(void **state)
{
    (void)state;
    static struct hash_entry entries[ENTRIES];
    struct hash_table table = {0};

    assert_null(hash_table_find(&table, 0));
    for (size_t i = 0; i < ENTRIES; i++)
        hash_table_add(&table, &entries[i], i * KEY_STEP);
    assert_in_range((size_t)1 << table.bucket_bits, ENTRIES, 2 * ENTRIES);
    for (size_t i = 0; i < ENTRIES; i += 2)
        hash_table_remove(&table, &entries[i]);
    for (size_t i = 0; i < ENTRIES; i++)
        assert_ptr_equal(hash_table_find(&table, i * KEY_STEP), i % 2 ? &entries[i] : NULL);
    for (size_t i = 1; i < ENTRIES; i += 2) {
        assert_ptr_equal(table.oldest, &entries[i]);
        assert_ptr_equal(table.newest, &entries[ENTRIES - 1]);
        hash_table_remove(&table, table.oldest);
    }
    assert_int_equal(table.count, 0);
    assert_null(table.newest);
    assert_null(table.buckets);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(entries_are_found_and_keep_their_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
