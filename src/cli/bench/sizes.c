/* Message sizes, as people write them. */
#include "bench.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const malformed = "write a size as 8, 4k, 64KiB or 1.5M, and a range as 8-1M";

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

/* Reads one size and moves *text past it. Every unit is a power of 1024. */
static const char *parse_size(const char **text, uint32_t *size)
{
    const char *at = skip_blanks(*text);
    if (!isdigit((unsigned char)*at))
        return malformed;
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
    if (bytes < 1 || bytes > SIZE_LIMIT)
        return "a size must be from 1 byte to 2 GiB";
    *size = (uint32_t)bytes;
    *text = skip_blanks(at);
    return *size == bytes ? NULL : "a size must be a whole number of bytes";
}

static const char *append(struct options *options, uint32_t size)
{
    if (options->size_count == SIZES_LIMIT)
        return "there can be 1024 sizes at most";
    options->sizes[options->size_count++] = size;
    return NULL;
}

const char *sizes_append(struct options *options, const char *item)
{
    uint32_t first = 0;
    const char *problem = parse_size(&item, &first);
    uint32_t last = first;
    if (!problem && (*item == '-' || *item == ':' || strncmp(item, "..", 2) == 0)) {
        item += *item == '.' ? 2 : 1;
        problem = parse_size(&item, &last);
    }
    if (problem)
        return problem;
    if (*item)
        return malformed;
    if (last < first)
        return "a range must go from the smaller size to the larger";
    for (uint32_t size = first; size < last && !problem; size *= 2)
        problem = append(options, size);
    return problem ? problem : append(options, last);
}

const char *size_format(uint32_t size, char text[SIZE_TEXT_MAX])
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    int unit = 0;
    for (; unit < 3 && size % 1024 == 0; unit++)
        size /= 1024;
    snprintf(text, SIZE_TEXT_MAX, "%u %s", size, units[unit]);
    return text;
}
