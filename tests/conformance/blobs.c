/* Blobs say what was exported, and any damage is noticed. */
#include "topics.h"

static struct via_blob flipped(struct via_blob blob, size_t bit)
{
    blob.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
    return blob;
}

static void region_blob_describes_the_region(struct side *side)
{
    struct buffer buffer =
        share(side, register_buffer(side->domain, new_memory(side, 99) + 1, 98, VIA_ACCESS_REMOTE_READ));
    assert_int_not_equal(buffer.key, 0);
    assert_int_equal(buffer.remote.key, swap_value(side, buffer.key));
    assert_int_equal(buffer.remote.address, swap_value(side, (uintptr_t)buffer.bytes));
    assert_int_equal(buffer.remote.length, 98);
    assert_int_equal(buffer.remote.access, VIA_ACCESS_REMOTE_READ);
}

static void damage_is_noticed(struct side *side)
{
    struct via_qp *qp = new_qp(side, (struct via_qp_options){0});
    struct via_blob of_qp, of_region, blank = {0};
    struct via_remote_region remote;
    assert_ok(via_qp_export(qp, &of_qp));
    assert_ok(via_region_export(new_buffer(side, 8).region, &of_region));
    for (size_t bit = 0; bit < 8 * sizeof blank; bit++) {
        struct via_blob damaged[] = {flipped(of_qp, bit), flipped(of_region, bit)};
        note("bit %zu", bit);
        assert_fails(via_qp_import(qp, &damaged[0]), -EBADMSG);
        assert_fails(via_region_import(&damaged[1], &remote), -EBADMSG);
    }
    assert_fails(via_qp_import(qp, &blank), -EBADMSG);
    assert_fails(via_qp_import(qp, &of_region), -EBADMSG);
    assert_fails(via_region_import(&blank, &remote), -EBADMSG);
    assert_fails(via_region_import(&of_qp, &remote), -EBADMSG);

    assert_ok(via_qp_import(qp, &of_qp));
    assert_fails(via_qp_import(qp, &of_qp), -EINVAL);
    assert_works(side, qp);
}

/* Both NICs start the channel at the same moment, and send before it is up. */
static void first_contact_from_both_sides(struct side *side)
{
    for (int round = 0; round < 20; round++) {
        struct via_blob blob;
        side_open_nic(side);
        struct via_qp *qp = new_qp(side, (struct via_qp_options){0});
        assert_ok(via_qp_export(qp, &blob));
        swap(side, &blob, sizeof blob);
        assert_ok(via_qp_import(qp, &blob));
        assert_works(side, qp);
        assert_int_equal(only_peer(side).qps, 1);
        side_close(side);
    }
}

const struct test blob_tests[] = {
    TEST(region_blob_describes_the_region, 0),
    TEST(damage_is_noticed, ALONE),
    TEST(first_contact_from_both_sides, BARE),
    {0},
};
