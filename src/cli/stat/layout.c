/* Fitting a table into lines. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "stat.h"

enum { GAP = 2, INDENT = 4, LINE_BYTES = 2 * COLUMNS_MAX * (CELL_BYTES + GAP) };

static size_t width_of(const char *text)
{
    wchar_t letters[CELL_BYTES];
    size_t count = mbstowcs(letters, text, CELL_BYTES);
    int width = count < CELL_BYTES ? wcswidth(letters, count) : -1;
    return width < 0 ? strlen(text) : (size_t)width;
}

static struct cells cells_of(const struct table *table, size_t row)
{
    struct cells cells = {0};
    table->fill(&table->rows[row], &cells);
    return cells;
}

static void widen(size_t widths[COLUMNS_MAX], const struct cells *cells)
{
    for (int i = 0; i < cells->count; i++)
        if (width_of(cells->texts[i]) > widths[i])
            widths[i] = width_of(cells->texts[i]);
}

/* A column that is dropped gets a width of 0. */
static void narrow(size_t widths[COLUMNS_MAX], const struct column *columns, size_t width)
{
    for (;;) {
        size_t total = 0;
        int dropped = 0;
        for (int i = 0; columns[i].title; i++) {
            total += widths[i] ? widths[i] + GAP : 0;
            if (widths[i] && columns[i].drop_rank >= columns[dropped].drop_rank)
                dropped = i;
        }
        if (total - GAP <= width || !dropped)
            return;
        widths[dropped] = 0;
    }
}

static const char *join(const struct cells *cells, const struct column *columns, const size_t widths[COLUMNS_MAX])
{
    static char line[LINE_BYTES];
    char *at = line;
    for (int i = 0; i < cells->count; i++) {
        if (!widths[i])
            continue;
        int spare = (int)(widths[i] - width_of(cells->texts[i])), before = columns[i].is_text ? 0 : spare;
        at += sprintf(at, "%*s%s%*s", before + (i ? GAP : 0), "", cells->texts[i], spare - before, "");
    }
    while (at > line && at[-1] == ' ')
        *--at = '\0';
    return line;
}

/* Breaks it between words, and returns the number of lines. Without `put`, it only counts them. */
static size_t show_note(const struct cells *cells, size_t width, void (*put)(const char *line, enum style style))
{
    size_t lines = 0, room = width > INDENT ? width - INDENT : 1;
    for (const char *rest = cells->note; *rest; lines++) {
        size_t length = strlen(rest);
        if (length > room) {
            const char *space = memrchr(rest, ' ', room + 1);
            length = space ? (size_t)(space - rest) : room;
        }
        char line[INDENT + NOTE_BYTES];
        snprintf(line, sizeof line, "%*s%.*s", INDENT, "", (int)length, rest);
        if (put)
            put(line, cells->style);
        rest += length + strspn(rest + length, " ");
    }
    return lines;
}

size_t table_show(const struct table *table, size_t first, size_t width, size_t height,
                  void (*put)(const char *line, enum style style))
{
    struct cells heading = {0};
    size_t widths[COLUMNS_MAX] = {0}, end = first;

    for (; table->columns[heading.count].title; heading.count++)
        snprintf(heading.texts[heading.count], CELL_BYTES, "%s", table->columns[heading.count].title);
    widen(widths, &heading);
    for (size_t lines = 1; end < table->count; end++) {
        struct cells cells = cells_of(table, end);
        lines += 1 + show_note(&cells, width, NULL);
        if (end > first && lines + (first || end + 1 < table->count) > height)
            break;
        widen(widths, &cells);
    }
    narrow(widths, table->columns, width);

    put(join(&heading, table->columns, widths), STYLE_HEADING);
    for (size_t row = first; row < end; row++) {
        struct cells cells = cells_of(table, row);
        put(join(&cells, table->columns, widths), cells.style);
        show_note(&cells, width, put);
    }
    if (end - first < table->count) {
        snprintf(heading.note, NOTE_BYTES, "(%zu to %zu of %zu %s)", first + 1, end, table->count, table->plural);
        put(heading.note, STYLE_PLAIN);
    }
    return end - first;
}
