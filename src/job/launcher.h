/* Whoever started the job: it numbers the ranks, and carries their contacts. */
#pragma once

#include "wire.h"

struct launcher {
    int rank, size;
    int socket; /* to `viaduct run` */
    /* Returns once every rank has given its contact. */
    int (*swap)(const struct launcher *launcher, const struct contact *ours, struct contact *all);
    /* Has all ranks ended, and may return before that. NULL if there are no others. */
    void (*abort)(const struct launcher *launcher, int status);
    void (*close)(void); /* or NULL */
};

int launcher_open(struct launcher *launcher);
int launcher_open_pmix(struct launcher *launcher);
