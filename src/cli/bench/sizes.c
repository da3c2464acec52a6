/* Message sizes, as people write them. */
#include "arguments.h"
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
    const char *problem = read_size(&item, &first);
    uint32_t last = first;
    if (!problem && (*item == '-' || *item == ':' || strncmp(item, "..", 2) == 0)) {
        item += *item == '.' ? 2 : 1;
        problem = read_size(&item, &last);
    }
    if (problem)
        return problem;
    if (*item)
        return SIZE_ADVICE ", and a range as 8-1M";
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
