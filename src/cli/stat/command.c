/* viaduct stat: this user's running NICs, once. */
#include <argp.h>
#include <err.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arguments.h"
#include "commands.h"
#include "stat.h"
#include "text.h"
#include "json/print.h"

enum { TRIES = 5, INTERVAL_US = 300000 };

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
    for (int tries = 0; tries < TRIES && lags(survey, first); tries++) {
        if (survey != first)
            via_survey_free(survey);
        usleep(INTERVAL_US);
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
        .doc = "Describe your running NICs, with their peers, completion queues and queue pairs, and say what a stuck "
               "one waits for.\v"
               "The programs need no option, and may be hung or stopped. Only your own processes are shown. If a NIC "
               "is at work, this watches it for up to 1.5 seconds to get the rates. k, M and G are powers of 1000; "
               "--json has exact counters.\n\n"
               "Columns:\n"
               "  NIC          The NIC's slot: the top 10 bits of its queue pairs' numbers.\n"
               "  STATE        Of a NIC: active, idle, stopped (by a signal or a debugger),\n"
               "               or hung (nothing has done its work for 2.5 seconds).\n"
               "  STUCK        Queue pairs that wait for something, and make no progress.\n"
               "  REQ/s        Its own requests that completed. BYTES/s has their bytes.\n"
               "  SERVED/s     Requests of its peers that it executed.\n"
               "  OUT/s, IN/s  Bytes of packets to and from a peer.\n"
               "  DIRECT/s     Bytes that it wrote or read straight in the peer's memory.\n"
               "  RESENDS      Datagrams that were sent again. RTT is their round trip.\n"
               "  CQ           A completion queue's number, in the order of creation.\n"
               "  COMPLETIONS  Those that wait to be polled, and the queue's depth.\n"
               "  ARMED        yes, no or solicited; - without a completion channel.\n"
               "  EVENTS       Completion events that wait to be taken.\n"
               "  SENDS        Unfinished requests, and the send queue's depth.\n"
               "  UNPOLLED     Finished requests that fill the send queue until a poll.\n"
               "  RECEIVES     Posted receives, and the depth; the shared queue's, if any.\n"
               "  RETRIES      Requests that the peer refused for now.\n"
               "  DROPS        Unreliable messages that were lost.\n"
               "  ERRORS       Completions that failed, not counting flushes.\n\n"
               "Exit status:\n"
               "  0   The NICs were listed, even if there is none.\n"
               "  1   /proc cannot be read, or the output cannot be written.\n" EXIT_USAGE_HELP,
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
