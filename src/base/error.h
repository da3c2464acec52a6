/* Errors, and explanations: the lines on standard error that tell a person why something failed. */
#pragma once

#include <errno.h>

#include "common.h"
#include "viaduct.h"

/* As via_fail(), with the error's own text after the action's. */
__attribute__((cold)) int fail_to(int error, const char *action);
void make_printable(char *text);

/* via_fail() only records a reason, since our own code may yet recover. The reason is printed by the outermost call,
 * which is the one that the program itself has made. So each function of the API returns through this macro, and a
 * front end uses failure_take() in its own. */
#define OUTERMOST(result)                                                                                              \
    ({                                                                                                                 \
        int outcome_ = (result);                                                                                       \
        UNLIKELY(outcome_ < 0) ? explain_failure(outcome_, __builtin_return_address(0)) : outcome_;                    \
    })
/* Explains, unless `caller` is our own code, or programs expect the error. Returns it. */
__attribute__((cold)) int explain_failure(int error, const void *caller);
/* Whether via_last_error() is the reason for this error, and nobody has explained it yet. True only once. */
bool failure_take(int error) SHARED(failure_take);

int check_reserved(const uint64_t *words, size_t count);
/* Refuses options from a later release. */
#define CHECK_RESERVED(options) check_reserved((options)->reserved, sizeof(options)->reserved / sizeof(uint64_t))

enum { EXPLANATION_BYTES = 512 };
void explain_read_setting(void);
bool is_explaining(void);
/* Call it from a constructor. `record` gets each line, even if explanations are off. */
void explain_also_to(void (*record)(const char *line));
/* Prints a line. Lines of one `kind` share a rate limit. */
void explain_as(const char *kind, const char *text);
