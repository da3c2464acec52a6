#include "orphans.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

static pid_t earlier[ORPHANS_MAX];
static size_t earlier_count;

size_t list_orphans(pid_t orphans[ORPHANS_MAX])
{
    FILE *file = fopen("/proc/thread-self/children", "re");
    char word[16];
    size_t count = 0;

    while (file && count < ORPHANS_MAX && fscanf(file, "%15s", word) == 1) {
        pid_t child = (pid_t)strtol(word, NULL, 10);
        size_t at = 0;

        while (at < earlier_count && earlier[at] != child)
            at++;
        if (at == earlier_count)
            orphans[count++] = child;
    }
    if (file)
        (void)fclose(file);
    return count;
}

void adopt_orphans(void)
{
    earlier_count = 0;
    earlier_count = list_orphans(earlier);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}
