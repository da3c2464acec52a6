/* Which liberties the checker may take, and when it does. */
#include "base/hash.h"
#include "check.h"
#include "tools/tally.h"
#include "tools/taps.h"

/* A short test must show the bug, and a long one must not be slowed. So the first chances are all taken, and for long;
 * after those, about CERTAIN in n of those around the n-th, but never fewer than one in RAREST. */
enum { CERTAIN = 16, RAREST = 16384, EARLY = 64, EARLY_DELAY_NS = 1000000, DELAY_NS = 200000 };

static const struct via_liberty_info liberties[LIBERTIES] = {
    [VIA_LIBERTY_POISON] = {"poison", "a posted receive buffer was filled with 0xdb"},
    [VIA_LIBERTY_LATE_COMPLETION] = {"late-completion", "a request's completion came late"},
    [VIA_LIBERTY_COMPLETION_ORDER] = {"completion-order",
                                      "a completion overtook one of another queue, as a reply's may that of its send"},
    [VIA_LIBERTY_LATE_START] = {"late-start", "a request started late, so other queue pairs' could overtake it"},
    [VIA_LIBERTY_READ_ORDER] = {"read-order", "a send or a write without a fence overtook a read"},
    [VIA_LIBERTY_BYTE_ORDER] = {"byte-order", "the last bytes of a write landed before the others"},
    [VIA_LIBERTY_UNDEFINED_FIELDS] = {"undefined-fields",
                                      "a failed completion had rubbish in opcode, byte_len and the like"},
    [VIA_LIBERTY_SRD_ORDER] = {"srd-order", "an SRD request overtook one that was posted before it"},
};

static atomic_uint allowed; /* a bit for each */
static _Atomic uint64_t seed;

const struct via_liberty_info *via_liberty_describe(enum via_liberty liberty)
{
    return (unsigned)liberty < LIBERTIES ? &liberties[liberty] : NULL;
}

static int refuse_name(const char *name, size_t length)
{
    char list[256] = "all", *end = list + strlen(list);

    for (int i = 0; i < LIBERTIES; i++)
        end = stpcpy(stpcpy(end, ", "), liberties[i].name);
    return via_fail(-EINVAL, "'%.*s' is no liberty; these are: %s", (int)least(length, 40), name, list);
}

int via_liberties_parse(const char *names)
{
    static const char separators[] = ";, \t\r\n";
    int bits = 0;

    for (size_t length; names && *(names += strspn(names, separators)); names += length) {
        int found = 0;

        length = strcspn(names, separators);
        for (int i = 0; i <= LIBERTIES; i++) {
            const char *name = i < LIBERTIES ? liberties[i].name : "all";

            if (strlen(name) == length && !strncasecmp(names, name, length))
                found = i < LIBERTIES ? 1 << i : (1 << LIBERTIES) - 1;
        }
        if (!found)
            return OUTERMOST(refuse_name(names, length));
        bits |= found;
    }
    return bits;
}

int liberties_read_settings(struct via_nic *nic)
{
    static const struct overtaking a_little = {.one_in = 16, .most = 2}, a_lot = {.one_in = 2, .most = 16};
    int added = via_liberties_parse(secure_getenv("VIADUCT_LIBERTY"));
    int removed = via_liberties_parse(secure_getenv("VIADUCT_NO_LIBERTY"));
    uint64_t chosen;

    if (added < 0 || removed < 0 || seed_from_environment(&chosen))
        return -EINVAL;
    /* An EFA spreads the packets of a write over many paths. */
    removed |= !nic->is_efa << VIA_LIBERTY_BYTE_ORDER | variable_is("VIADUCT_POISON", "0") << VIA_LIBERTY_POISON;
    if ((added | ~removed) >> VIA_LIBERTY_SRD_ORDER & 1)
        nic->overtaking = is_checking() ? a_lot : a_little;
    nic->overtaking.seed = hash_mix(chosen, 0);
    allowed = is_checking() ? (unsigned)(added | ~removed) : 0;
    seed = chosen;
    return 0;
}

bool liberty_is_allowed(enum via_liberty liberty)
{
    return atomic_load_explicit(&allowed, memory_order_relaxed) >> liberty & 1;
}

int via_check_take_liberty(enum via_liberty liberty)
{
    if ((unsigned)liberty >= LIBERTIES || !liberty_is_allowed(liberty))
        return false;
    tally_note_liberty(liberty);
    return true;
}

uint64_t liberty_draw(struct chances *chances, enum via_liberty liberty)
{
    uint64_t count = chances->count, half_ns = (count <= EARLY ? EARLY_DELAY_NS : DELAY_NS) / 2;
    uint64_t draw = hash_mix(atomic_load_explicit(&seed, memory_order_relaxed) * LIBERTIES + liberty, count << 32);

    if (!liberty_is_allowed(liberty)) {
        chances->passed_until = UINT64_MAX;
        return 0;
    }
    chances->passed_until = count + (uint32_t)draw % (2 * least(count / CERTAIN, RAREST) + 1);
    return half_ns + (draw >> 32) % half_ns;
}
