/* Solves Laplace's equation on a square by Jacobi's method, as a job. Each rank has a tile, and swaps its edges with
 * its neighbours through put channels. Rank 0 then collects the tiles, and compares them with a serial solution.
 *
 *   viaduct run -n 6 jacobi [SIDE [STEPS]]          mpirun -n 6 jacobi */
#include "example.h"

#include <viaduct/job.h>

enum { NORTH, SOUTH, WEST, EAST, SIDES };

/* Rows and columns count from 1, inside a border of one cell. */
struct tile {
    int top, left, height, width; /* `top` and `left` are the rows and columns of the square before it */
    double *cells, *next;
};

struct edge {
    struct via_job_channel *out, *in; /* NULL at the square's rim */
    double *ours, *theirs;
};

static int side = 96, steps = 200, rows_of_tiles, columns_of_tiles;
static int transfers; /* under way */
static struct tile whole;

static double *allocate(size_t count)
{
    double *cells = count ? calloc(count, sizeof *cells) : NULL;
    if (!cells)
        errx(1, "out of memory");
    return cells;
}

static size_t area(const struct tile *tile)
{
    return (size_t)(tile->height + 2) * (size_t)(tile->width + 2);
}

static double *cell(const struct tile *tile, int row, int column)
{
    return &tile->cells[(size_t)row * (size_t)(tile->width + 2) + (size_t)column];
}

static struct tile outline(int rank)
{
    int row = rank / columns_of_tiles, column = rank % columns_of_tiles;
    int top = side * row / rows_of_tiles, left = side * column / columns_of_tiles;

    return (struct tile){.top = top,
                         .left = left,
                         .height = side * (row + 1) / rows_of_tiles - top,
                         .width = side * (column + 1) / columns_of_tiles - left};
}

/* Any uneven start will do. The square's own border keeps these values. */
static struct tile fill(struct tile tile)
{
    tile.cells = allocate(area(&tile));
    tile.next = allocate(area(&tile));
    for (int row = 0; row < tile.height + 2; row++)
        for (int column = 0; column < tile.width + 2; column++)
            *cell(&tile, row, column) = ((tile.top + row) * 37 + (tile.left + column) * 11) % 101;
    memcpy(tile.next, tile.cells, area(&tile) * sizeof(double));
    return tile;
}

static void relax(struct tile *tile)
{
    double *old = tile->cells;

    for (int row = 1; row <= tile->height; row++)
        for (int column = 1; column <= tile->width; column++)
            tile->next[cell(tile, row, column) - old] = (*cell(tile, row - 1, column) + *cell(tile, row + 1, column) +
                                                         *cell(tile, row, column - 1) + *cell(tile, row, column + 1)) /
                                                        4;
    tile->cells = tile->next;
    tile->next = old;
}

static int edge_length(const struct tile *tile, int which)
{
    return which <= SOUTH ? tile->width : tile->height;
}

/* A cell along one side: in the border if `inset` is 0, and just inside it if that is 1. */
static double *edge_cell(const struct tile *tile, int which, int inset, int i)
{
    if (which <= SOUTH)
        return cell(tile, which == NORTH ? inset : tile->height + 1 - inset, i + 1);
    return cell(tile, i + 1, which == WEST ? inset : tile->width + 1 - inset);
}

static void end_transfer(struct via_job_channel *channel, int error, void *context)
{
    (void)channel, (void)context;
    if (error)
        errx(1, "an edge was lost: %s", strerror(-error));
    transfers--;
}

static struct edge open_edge(struct via_job *job, const struct tile *tile, int which)
{
    int row = via_job_rank(job) / columns_of_tiles + (which == SOUTH) - (which == NORTH);
    int column = via_job_rank(job) % columns_of_tiles + (which == EAST) - (which == WEST);
    size_t length = (size_t)edge_length(tile, which);

    if (row < 0 || row == rows_of_tiles || column < 0 || column == columns_of_tiles)
        return (struct edge){0};

    struct edge edge = {.ours = allocate(length), .theirs = allocate(length)};
    struct via_job_channel_options options = {.rank = row * columns_of_tiles + column,
                                              .buffer = edge.theirs,
                                              .length = length * sizeof(double),
                                              .done = end_transfer};
    check(via_job_channel_open(job, &options, &edge.in));
    options.outgoing = 1;
    options.buffer = edge.ours;
    check(via_job_channel_open(job, &options, &edge.out));
    return edge;
}

static void swap_edges(struct via_job *job, struct tile *tile, const struct edge edges[SIDES])
{
    for (int which = 0; which < SIDES; which++) {
        if (!edges[which].out)
            continue;
        for (int i = 0; i < edge_length(tile, which); i++)
            edges[which].ours[i] = *edge_cell(tile, which, 1, i);
        check(via_job_channel_ready(edges[which].in));
        check(via_job_channel_put(edges[which].out));
        transfers += 2;
    }
    while (transfers)
        check(via_job_wait(job, VIA_FOREVER));
    for (int which = 0; which < SIDES; which++)
        for (int i = 0; edges[which].in && i < edge_length(tile, which); i++)
            *edge_cell(tile, which, 0, i) = edges[which].theirs[i];
}

static void collect_tile(struct via_job *job, const struct via_job_message *message, void *context)
{
    struct tile tile = outline(message->source);

    (void)job, (void)context;
    tile.cells = message->data;
    for (int row = 1; row <= tile.height; row++)
        memcpy(cell(&whole, tile.top + row, tile.left + 1), cell(&tile, row, 1), (size_t)tile.width * sizeof(double));
}

static void compare_with_serial(int ranks, int nodes)
{
    struct tile serial = fill((struct tile){.height = side, .width = side});

    for (int step = 0; step < steps; step++)
        relax(&serial);
    for (size_t i = 0; i < area(&serial); i++)
        if (serial.cells[i] != whole.cells[i])
            errx(1, "the result differs from the serial one");
    printf("%d steps on %d x %d cells; ranks: %d, nodes: %d. The result equals the serial one.\n", steps, side, side,
           ranks, nodes);
    free(serial.cells);
    free(serial.next);
}

static int parse_count(const char *text, long most)
{
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > most)
        errx(2, "usage: jacobi [SIDE [STEPS]], with a side of at most 20000");
    return (int)count;
}

int main(int argc, char **argv)
{
    struct via_job *job;
    struct edge edges[SIDES];

    side = argc > 1 ? parse_count(argv[1], 20000) : side;
    steps = argc > 2 ? parse_count(argv[2], INT32_MAX) : steps;
    check(via_job_join(&(struct via_job_options){.receive = collect_tile}, &job));

    int rank = via_job_rank(job), ranks = via_job_size(job);
    for (int columns = 1; columns * columns <= ranks; columns++)
        columns_of_tiles = ranks % columns ? columns_of_tiles : columns;
    rows_of_tiles = ranks / columns_of_tiles;
    if (rows_of_tiles > side)
        errx(2, "%d ranks need a side of at least %d", ranks, rows_of_tiles);

    struct tile tile = fill(outline(rank));
    if (rank == 0)
        whole = fill((struct tile){.height = side, .width = side});
    for (int which = 0; which < SIDES; which++)
        edges[which] = open_edge(job, &tile, which);
    for (int step = 0; step < steps; step++) {
        swap_edges(job, &tile, edges);
        relax(&tile);
    }
    check(via_job_send(job, 0, 0, tile.cells, area(&tile) * sizeof(double)));

    int nodes = via_job_nodes(job, NULL);
    check(via_job_leave(job)); /* which sees to it that every message is received */
    if (rank == 0)
        compare_with_serial(ranks, nodes);
    for (int which = 0; which < SIDES; which++) {
        free(edges[which].ours);
        free(edges[which].theirs);
    }
    free(tile.cells);
    free(tile.next);
    return 0;
}
