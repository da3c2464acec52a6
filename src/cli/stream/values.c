/* Addresses, sizes, times and rates, as people write them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "arguments.h"
#include "stream.h"
#include "text.h"

struct via_destination parse_place(struct argp_state *state, char *text, long least_port)
{
    char *colon = strrchr(text, ':'), *end;
    const char *digits = colon ? colon + 1 : text, *host = skip_blanks(text);
    long port = strtol(digits, &end, 10);

    if (colon && strchr(text, ':') != colon && (*host != '[' || colon[-1] != ']'))
        argp_error(state, "write an IPv6 address and its port as [::1]:9000, not '%s'", printable(text));
    if (end == digits || *skip_blanks(end) || port < least_port || port > UINT16_MAX)
        argp_error(state, "'%s' does not end in a port from 1 to 65535", printable(text));
    if (colon)
        *colon = '\0';
    return (struct via_destination){colon && *host ? host : NULL, (uint16_t)port};
}

uint32_t parse_bytes(struct argp_state *state, const char *option, const char *text, uint32_t most)
{
    const char *rest = text;
    uint32_t bytes = 0;

    if (read_size(&rest, &bytes) || *rest || bytes > most)
        argp_error(state, "--%s takes a whole number of bytes up to %u MiB, such as 3110400, 64k or 8M, not '%s'",
                   option, most >> 20, printable(text));
    return bytes;
}

uint32_t parse_microseconds(struct argp_state *state, const char *option, const char *text, uint32_t most_seconds)
{
    static const struct {
        const char *name;
        double us;
    } units[] = {{"ms", 1e3}, {"us", 1}, {"\u00b5s", 1}, {"s", 1e6}, {"", 1e3}};
    char *end;
    double us = strtod(text, &end);
    const char *unit = skip_blanks(end);
    size_t i = 0;

    while (strncasecmp(unit, units[i].name, strlen(units[i].name)))
        i++;
    us *= units[i].us;
    if (end == text || *skip_blanks(unit + strlen(units[i].name)) || !(us >= 0 && us <= most_seconds * 1e6))
        argp_error(state, "--%s takes a time of up to %u s, such as 16.7ms, 500us or 2s, not '%s'", option,
                   most_seconds, printable(text));
    return us > 0 && us < 1 ? 1 : (uint32_t)lround(us);
}

double parse_fps(struct argp_state *state, const char *text)
{
    char *end;
    double fps = strtod(text, &end);

    if (*skip_blanks(end) == '/' || *skip_blanks(end) == ':')
        fps /= strtod(skip_blanks(end) + 1, &end);
    if (*skip_blanks(end) || !(fps >= 0.001 && fps <= 1e6))
        argp_error(state, "--fps takes a rate from 0.001 to 1000000, such as 60, 59.94 or 60000/1001, not '%s'",
                   printable(text));
    return fps;
}
