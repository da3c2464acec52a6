#include "bypass.h"

#include "base/range.h"

enum {
    SLOW_PERIOD_NS = 2000000, /* then copying is not what takes the time */
    SPACING_MIN = 3,
    SPACING_MAX = 96, /* so trials that lose cost about 2% */
};

/* Bypassing must be clearly faster, since ordinary stores are the safer choice. */
static bool has_won(const struct bypass *bypass, uint64_t trial_ns)
{
    uint64_t usual_ns = least(bypass->usual_ns[0], bypass->usual_ns[1]); /* noise only ever lengthens a period */

    return bypass->is_on ? trial_ns + trial_ns / 5 < usual_ns : trial_ns < usual_ns + usual_ns / 10;
}

void bypass_decide(struct bypass *bypass, uint64_t now_ns)
{
    uint64_t period_ns = now_ns - bypass->began_ns;

    bypass->began_ns = now_ns;
    bypass->bytes = 0;
    if (bypass->is_trial) {
        bool is_kept = has_won(bypass, period_ns);

        bypass->is_on ^= !is_kept;
        bypass->spacing = is_kept ? 0 : (uint32_t)least(2 * bypass->spacing + SPACING_MIN, SPACING_MAX);
        bypass->is_trial = false;
        bypass->periods = 0;
        return;
    }
    bypass->usual_ns[bypass->periods++ % 2] = period_ns;
    if (bypass->periods < SPACING_MIN)
        return;
    if (least(bypass->usual_ns[0], bypass->usual_ns[1]) >= SLOW_PERIOD_NS) {
        *bypass = (struct bypass){.began_ns = now_ns};
    } else if (bypass->periods >= bypass->spacing) {
        bypass->is_trial = true;
        bypass->is_on = !bypass->is_on;
    }
}
