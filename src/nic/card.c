#include "card.h"

#include <stdio.h>
#include <strings.h>

#include "base/error.h"

static int find(const char *name)
{
    static const char *const names[] = {
        [VIA_CARD_ANY] = "", [VIA_CARD_ROCE] = "roce", [VIA_CARD_IB] = "ib", [VIA_CARD_EFA] = "efa"};
    char word[16] = "", rest;
    bool has_more = sscanf(name, " %15s %c", word, &rest) == 2;

    for (size_t card = 0; card < sizeof names / sizeof *names && !has_more; card++)
        if (!strcasecmp(word, names[card]))
            return (int)card;
    return -1;
}

bool card_is_efa(const char *name)
{
    return name && find(name) == VIA_CARD_EFA;
}

int via_card_find(const char *name)
{
    int card = find(name);

    return card >= 0 ? card : OUTERMOST(via_fail(-EINVAL, "the cards are roce, ib and efa, not \"%.64s\"", name));
}
