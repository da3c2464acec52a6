/* viaduct stat: this user's running NICs, once. */
#include <argp.h>
#include <err.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "stat.h"
#include "text.h"
#include "json/print.h"

enum { LOOKS = 5, LOOK_US = 300000 };

struct via_survey *take_survey(const struct via_survey *earlier)
{
    struct via_survey *survey;
    if (via_survey_take(earlier, &survey))
        errx(EXIT_FAILURE, "%s", printable(via_last_error()));
    return survey;
}

/* Whether a NIC that is at work has yet to write a snapshot, since `first`. */
static bool lags(const struct via_survey *survey, const struct via_survey *first)
{
    for (uint32_t i = 0; i < survey->nic_count; i++)
        for (uint32_t j = 0; j < first->nic_count; j++)
            if (survey->nics[i].id == first->nics[j].id && survey->nics[i].time_ns == first->nics[j].time_ns &&
                !strcmp(activity_name(&survey->nics[i]), "active"))
                return true;
    return false;
}

/* Rates take two snapshots. */
static struct via_survey *take_fresh_survey(void)
{
    struct via_survey *first = take_survey(NULL), *survey = first;
    for (int looks = 0; looks < LOOKS && lags(survey, first); looks++) {
        if (survey != first)
            via_survey_free(survey);
        usleep(LOOK_US);
        survey = take_survey(first);
    }
    if (survey != first)
        via_survey_free(first);
    return survey;
}

static void print_line(const char *line, enum style style)
{
    (void)style;
    puts(line);
}

static void print_tables(const struct via_survey *survey)
{
    struct table tables[TABLES];
    tables_make(survey, tables);
    if (!survey->nic_count)
        puts(NO_NICS);
    for (int i = 0; i < TABLES; i++) {
        if (!tables[i].count)
            continue;
        if (i)
            putchar('\n');
        table_show(&tables[i], 0, SIZE_MAX, SIZE_MAX, print_line);
    }
    tables_free(tables);
}

int stat_command(int argc, char **argv)
{
    const struct argp parser = {
        .options = json_option,
        .parser = parse_json_option,
        .doc = "Describe your running NICs, their peers and their queue pairs, and say what a stuck one waits for.",
    };
    bool json = false;
    argp_parse(&parser, argc, argv, 0, NULL, &json);
    setlocale(LC_CTYPE, json ? "C.UTF-8" : "");

    struct via_survey *survey = take_fresh_survey();
    if (json)
        survey_print_json(survey);
    else
        print_tables(survey);
    via_survey_free(survey);
    return EXIT_SUCCESS;
}
