/* A build without jansson. */
#include <err.h>
#include <stdlib.h>

#include "print.h"
#include "settings.h"

#define REFUSAL "--json needs jansson: install libjansson-dev or jansson-devel, and build Viaduct again"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

void environment_print_json(const struct variable *variables)
{
    errx(EXIT_OWN_FAILURE, REFUSAL);
}

void info_print_json(const struct via_nic_info *info, const struct via_device_info *device, int process_vm_error)
{
    errx(EXIT_FAILURE, REFUSAL);
}

void survey_print_json(const struct via_survey *survey)
{
    errx(EXIT_FAILURE, REFUSAL);
}

void ping_print_json(const struct ping_result *result)
{
    errx(EXIT_FAILURE, REFUSAL);
}

void report_begin_json(struct report *report, const struct session *session, const struct via_peer_info *peer)
{
    errx(EXIT_FAILURE, REFUSAL);
}

void report_point_json(const struct report *report, const struct point *point)
{
}

void report_end_json(struct report *report)
{
}

/* NOLINTEND(misc-unused-parameters) */
