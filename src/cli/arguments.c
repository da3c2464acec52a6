#include "arguments.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "text.h"

uint32_t parse_number(struct argp_state *state, const char *option, const char *text, long least, long most)
{
    char *end;
    long number = strtol(text, &end, 10);
    if (end == text || *skip_blanks(end) || number < least || number > most)
        argp_error(state, "--%s takes a whole number from %ld to %ld, not '%s'", option, least, most, printable(text));
    return (uint32_t)number;
}

uint64_t parse_seed(struct argp_state *state, const char *text)
{
    char *end;
    errno = 0;
    uint64_t seed = strtoull(text, &end, strpbrk(text, "xX") ? 16 : 10);
    if (*text < '0' || *text > '9' || *end || errno)
        argp_error(state, "--seed takes a whole number of up to 64 bits, not '%s'", printable(text));
    return seed;
}

enum { KEY_JSON = 0x100 };

const struct argp_option json_option[] = {{.name = "json", .key = KEY_JSON, .doc = "Print a JSON object."}, {0}};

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
