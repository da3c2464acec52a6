/* viaduct top: the same, live, with what is stuck or busiest first. */
#include <argp.h>
#include <curses.h>
#include <err.h>
#include <locale.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "arguments.h"
#include "clock.h"
#include "commands.h"
#include "stat.h"

enum { PERIOD_MS = 1000, FIRST_PERIOD_MS = 300, NS_PER_MS = 1000000, SHORTEST_TABLE = 3 };

struct screen {
    struct via_survey *survey;
    struct table tables[TABLES];
    size_t first, shown; /* of the queue pairs, which scroll */
};

static int next_line;

static void draw_line(const char *line, enum style style)
{
    if (next_line >= LINES)
        return;
    attr_t look = style == STYLE_HEADING ? A_REVERSE : style ? A_BOLD | COLOR_PAIR(style) : A_NORMAL;
    /* Inserting cuts a line off at the edge, where adding would wrap it. */
    mvinsstr(next_line, 0, line);
    mvchgat(next_line++, 0, -1, look & ~A_COLOR, (short)PAIR_NUMBER(look), NULL);
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    if (a->urgency != b->urgency)
        return b->urgency - a->urgency;
    if (a->rate != b->rate)
        return a->rate < b->rate ? 1 : -1;
    if (a->nic != b->nic)
        return a->nic < b->nic ? -1 : 1;
    return (a->item > b->item) - (a->item < b->item);
}

static void look_again(struct screen *screen)
{
    struct via_survey *earlier = screen->survey;
    screen->survey = take_survey(earlier);
    tables_free(screen->tables);
    via_survey_free(earlier);
    tables_make(screen->survey, screen->tables);
    for (int i = 0; i < TABLES; i++)
        if (screen->tables[i].count)
            qsort(screen->tables[i].rows, screen->tables[i].count, sizeof(struct row), compare_rows);
}

static void draw(struct screen *screen)
{
    const struct table *qps = &screen->tables[TABLE_QPS];
    size_t stuck = 0, share = (size_t)LINES / 4 > SHORTEST_TABLE ? (size_t)LINES / 4 : SHORTEST_TABLE;
    char title[NOTE_BYTES];

    for (size_t i = 0; i < qps->count; i++)
        stuck += !!((const struct via_qp_status *)qps->rows[i].item)->wait;
    snprintf(title, sizeof title, "NICs: %u   Queue pairs: %zu   Stuck: %zu   (arrows scroll, q quits)",
             screen->survey->nic_count, qps->count, stuck);
    erase();
    next_line = 0;
    draw_line(screen->survey->nic_count ? title : NO_NICS " (q quits)", STYLE_PLAIN);
    for (int i = 0; i < TABLE_QPS; i++) {
        /* On a low screen, the queue pairs matter more than the peers. */
        if (!screen->tables[i].count || (i == TABLE_PEERS && LINES < 5 * SHORTEST_TABLE))
            continue;
        if (i == TABLE_CQS && !screen->tables[i].rows->urgency) /* and these only if one is in trouble */
            continue;
        next_line++;
        table_show(&screen->tables[i], 0, (size_t)COLS, i == TABLE_CQS ? SHORTEST_TABLE : share, draw_line);
    }
    if (screen->first >= qps->count)
        screen->first = qps->count ? qps->count - 1 : 0;
    if (qps->count && ++next_line < LINES)
        screen->shown = table_show(qps, screen->first, (size_t)COLS, (size_t)(LINES - next_line), draw_line);
    refresh();
}

static void scroll_by(struct screen *screen, int key)
{
    size_t count = screen->tables[TABLE_QPS].count;
    size_t last = count > screen->shown ? count - screen->shown : 0;
    size_t step = key == KEY_UP || key == KEY_DOWN ? 1 : key == KEY_HOME || key == KEY_END ? count : screen->shown;

    if (key == KEY_UP || key == KEY_PPAGE || key == KEY_HOME)
        screen->first -= step < screen->first ? step : screen->first;
    else if ((key == KEY_DOWN || key == KEY_NPAGE || key == KEY_END) && screen->first < last)
        screen->first = screen->first + step < last ? screen->first + step : last;
}

static void leave_screen(void)
{
    endwin();
}

static void enter_screen(void)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        errx(EXIT_FAILURE, "top needs a terminal; `viaduct stat` prints the same once");
    if (!newterm(NULL, stdout, stdin))
        errx(EXIT_FAILURE, "$TERM names no terminal that this host knows; `viaduct stat` needs none");
    atexit(leave_screen);
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    start_color();
    use_default_colors();
    init_pair(STYLE_WAITING, COLOR_YELLOW, -1);
    init_pair(STYLE_FAILED, COLOR_RED, -1);
}

/* Under nohup, no signal says so. */
static bool has_hung_up(void)
{
    struct pollfd input = {.fd = STDIN_FILENO};
    return poll(&input, 1, 0) > 0;
}

int top_command(int argc, char **argv)
{
    const struct argp parser = {
        .doc =
            "Watch your running NICs, their peers and their queue pairs. What is stuck or busiest comes first.\v"
            "The tables are those that 'viaduct stat --help' describes, drawn again each second. A narrow window drops "
            "columns. Completion queues show only while one has overrun, or holds a completion that nobody polls.\n\n"
            "The arrows, Page Up, Page Down, Home and End scroll the queue pairs, and q quits.\n\n"
            "Exit status:\n"
            "  0   You quit, or the terminal closed.\n"
            "  1   There is no terminal, or /proc cannot be read.\n" EXIT_USAGE_HELP,
    };
    struct screen screen = {0};

    argp_parse(&parser, argc, argv, 0, NULL, NULL);
    setlocale(LC_CTYPE, "");
    look_again(&screen);
    enter_screen();
    uint64_t due_ms = clock_ns() / NS_PER_MS + FIRST_PERIOD_MS;
    for (int key = 0; key != 'q' && key != 'Q' && !has_hung_up();) {
        uint64_t now_ms = clock_ns() / NS_PER_MS;
        if (now_ms >= due_ms) {
            look_again(&screen);
            due_ms = now_ms + PERIOD_MS;
        }
        draw(&screen);
        timeout((int)(due_ms - now_ms));
        scroll_by(&screen, key = getch());
    }
    tables_free(screen.tables);
    via_survey_free(screen.survey);
    return EXIT_SUCCESS;
}
