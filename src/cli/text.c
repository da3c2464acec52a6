#include "text.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>

const char *printable(const char *text)
{
    static char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", text);
    for (unsigned char *at = (unsigned char *)copy; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0) /* U+0080 to U+009F are controls too */
            at[0] = at[1] = '?';
        else if (iscntrl(*at))
            *at = '?';
    }
    return copy;
}
