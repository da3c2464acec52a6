/* What the examples share. They give up at the first failure, and say why. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <viaduct.h>

static inline int check(int result)
{
    if (result < 0)
        errx(1, "%s", via_last_error());
    return result;
}

/* Waits for one completion, which must be a success. */
static inline struct via_completion complete(struct via_cq *cq)
{
    struct via_completion completion;
    check(via_cq_wait(cq, &completion, 1, VIA_FOREVER));
    if (completion.status != VIA_STATUS_SUCCESS)
        errx(1, "%s", via_status_text(completion.status));
    return completion;
}

/* Registers memory until the NIC closes, and returns it as one piece. */
static inline struct via_piece register_piece(struct via_domain *domain, void *memory, uint32_t length, unsigned access)
{
    struct via_region *region;
    check(via_region_register(domain, memory, length, access, &region));
    return (struct via_piece){memory, length, via_region_key(region)};
}

static inline uint16_t parse_port(const char *text)
{
    char *end;
    long port = strtol(text, &end, 10);
    if (*end || port < 1 || port > UINT16_MAX)
        errx(2, "a port is a number from 1 to 65535");
    return (uint16_t)port;
}

/* Prints a peer's bytes as one line. Control characters could steer the terminal, so they become '?'. */
static inline void print_text(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        putchar((unsigned char)text[i] < ' ' || text[i] == '\x7f' ? '?' : text[i]);
    putchar('\n');
}

#endif
