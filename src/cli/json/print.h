/* What each command prints for --json. In a build without jansson, these say so and exit. */
#pragma once

#include "viaduct/status.h"

struct ping_result;
struct point;
struct report;
struct session;
struct variable;

void environment_print_json(const struct variable *variables);
void info_print_json(const struct via_nic_info *info, const struct via_device_info *device, int process_vm_error);
void ping_print_json(const struct ping_result *result);
void survey_print_json(const struct via_survey *survey);

void report_begin_json(struct report *report, const struct session *session, const struct via_peer_info *peer);
void report_point_json(const struct report *report, const struct point *point);
void report_end_json(struct report *report);
