/* The environment as JSON. */
#include <err.h>

#include "environment.h"
#include "json.h"
#include "settings.h"

void environment_print_json(const struct variable *variables)
{
    json_t *object = json_object();
    for (; variables->name; variables++)
        if (json_object_set_new(object, variables->name, json_string(variables->value)))
            errx(EXIT_OWN_FAILURE, "%s is not UTF-8, which --json cannot show; use --plain", variables->name);
    print_json(object);
}
