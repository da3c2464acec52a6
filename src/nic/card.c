/* The names of the cards that a verbs device can pose as. */
#include <stdio.h>
#include <strings.h>

#include "base/error.h"

int via_card_find(const char *name)
{
    static const char *const names[] = {
        [VIA_CARD_ANY] = "", [VIA_CARD_ROCE] = "roce", [VIA_CARD_IB] = "ib", [VIA_CARD_EFA] = "efa"};
    char word[16] = "", rest;
    bool has_more = sscanf(name, " %15s %c", word, &rest) == 2;

    for (size_t card = 0; card < sizeof names / sizeof *names && !has_more; card++)
        if (!strcasecmp(word, names[card]))
            return (int)card;
    return OUTERMOST(via_fail(-EINVAL, "the cards are roce, ib and efa, not \"%.64s\"", name));
}
