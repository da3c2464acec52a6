/* Registered memory, and the patterns that prove where its bytes came from. */
#include "harness.h"

#include <sys/mman.h>

struct allocation {
    struct allocation *next;
    uint8_t bytes[];
};

uint8_t *new_memory(struct side *side, size_t length)
{
    if (side->memory == MEMORY_ALLOC) {
        void *memory = NULL;
        assert_ok(via_alloc(side->nic, length, &memory));
        return memory;
    }
    struct allocation *allocation = calloc(1, sizeof *allocation + length);
    if (!allocation)
        fail_at(HERE, "out of memory");
    allocation->next = side->allocations;
    side->allocations = allocation;
    return allocation->bytes;
}

void free_memory(struct side *side)
{
    while (side->allocations) {
        struct allocation *allocation = side->allocations;
        side->allocations = allocation->next;
        free(allocation);
    }
}

uint8_t *untouched_memory(size_t length)
{
    uint8_t *bytes = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_ptr_not_equal(bytes, MAP_FAILED);
    return bytes;
}

uint8_t *tiled_memory(size_t length)
{
    uint8_t *bytes = untouched_memory(length + TILE_BYTES);
    int file = memfd_create("tile", MFD_CLOEXEC);
    assert_ok(ftruncate(file, TILE_BYTES));
    for (uint8_t *tile = bytes; tile < bytes + length; tile += TILE_BYTES)
        assert_ptr_equal(mmap(tile, TILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0), tile);
    close(file);
    return bytes;
}

struct buffer register_buffer(struct via_domain *domain, void *bytes, size_t length, unsigned access)
{
    struct buffer buffer = {.bytes = bytes, .length = length};
    assert_ok(via_region_register(domain, bytes, length, access, &buffer.region));
    buffer.key = via_region_key(buffer.region);
    return buffer;
}

struct buffer new_buffer(struct side *side, size_t length)
{
    return register_buffer(side->domain, new_memory(side, length), length, VIA_ACCESS_ALL);
}

struct buffer share(struct side *side, struct buffer buffer)
{
    struct via_blob blob;
    assert_ok(via_region_export(buffer.region, &blob));
    swap(side, &blob, sizeof blob);
    assert_ok(via_region_import(&blob, &buffer.remote));
    return buffer;
}

struct buffer shared_buffer(struct side *side, size_t length)
{
    return share(side, new_buffer(side, length));
}

struct via_piece piece_of(const struct buffer *buffer, size_t at, size_t length)
{
    return (struct via_piece){buffer->bytes + at, (uint32_t)length, buffer->key};
}

uint64_t *word_at(const struct buffer *buffer, size_t at)
{
    return (void *)(buffer->bytes + at);
}

/* SplitMix64. */
static uint64_t next_random(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

uint64_t random_below(uint64_t *state, uint64_t limit)
{
    return next_random(state) % limit;
}

static void continue_pattern(uint8_t *bytes, size_t length, uint64_t *state)
{
    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        uint64_t word = next_random(state) | 0x0101010101010101;
        if (length - at >= sizeof word)
            memcpy(bytes + at, &word, sizeof word);
        else
            memcpy(bytes + at, &word, length - at);
    }
}

void fill(void *bytes, size_t length, uint64_t seed)
{
    continue_pattern(bytes, length, &seed);
}

/* Compares with the pattern that `state` continues or, given NULL, with zeroes. */
static void check_bytes(const uint8_t *bytes, size_t length, uint64_t *state, struct place place)
{
    uint8_t expected[4096] = {0};
    for (size_t at = 0; at < length; at += sizeof expected) {
        size_t step = length - at < sizeof expected ? length - at : sizeof expected;
        if (state)
            continue_pattern(expected, step, state);
        if (!memcmp(bytes + at, expected, step))
            continue;
        size_t i = 0;
        while (i < step - 1 && bytes[at + i] == expected[i])
            i++;
        fail_at(place, "byte %zu of %zu is 0x%02x, not 0x%02x", at + i, length, bytes[at + i], expected[i]);
    }
}

void check_filled(const void *bytes, size_t length, uint64_t seed, struct place place)
{
    check_bytes(bytes, length, &seed, place);
}

void check_blank(const void *bytes, size_t length, struct place place)
{
    check_bytes(bytes, length, NULL, place);
}
