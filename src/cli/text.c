#include "text.h"

#include <ctype.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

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

uint32_t parse_number(struct argp_state *state, const char *option, const char *text, long least, long most)
{
    char *end;
    long number = strtol(text, &end, 10);
    if (end == text || *skip_blanks(end) || number < least || number > most)
        argp_error(state, "--%s takes a whole number from %ld to %ld, not '%s'", option, least, most, printable(text));
    return (uint32_t)number;
}

enum { KEY_JSON = 0x100 };

const struct argp_option json_option[] = {{.name = "json", .key = KEY_JSON, .doc = "Print a JSON object"}, {0}};

error_t parse_json_option(int key, char *argument, struct argp_state *state)
{
    (void)argument;
    if (key != KEY_JSON)
        return ARGP_ERR_UNKNOWN;
    *(bool *)state->input = true;
    return 0;
}

const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

const char *read_size(const char **text, uint32_t *size)
{
    const char *at = skip_blanks(*text);
    if (!isdigit((unsigned char)*at))
        return SIZE_ADVICE;
    char *end;
    double bytes = strtod(at, &end);
    at = skip_blanks(end[-1] == '.' ? end - 1 : end); /* in "8..64" the dots are the range's */

    static const char units[] = "kmgt";
    const char *unit = *at ? strchr(units, tolower((unsigned char)*at)) : NULL;
    if (unit) {
        bytes *= (double)(UINT64_C(1024) << (10 * (unit - units)));
        at += tolower((unsigned char)at[1]) == 'i' ? 2 : 1;
    }
    if (tolower((unsigned char)*at) == 'b')
        at++;
    if (bytes < 1 || bytes > UINT32_C(1) << 31)
        return "a size must be from 1 byte to 2 GiB";
    *size = (uint32_t)bytes;
    *text = skip_blanks(at);
    return *size == bytes ? NULL : "a size must be a whole number of bytes";
}
