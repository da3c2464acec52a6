/* viaduct stat and viaduct top: the same four tables, printed once or drawn again and again. */
#pragma once

#include <stdbool.h>
#include <viaduct/status.h>

#define NO_NICS "You have no NIC running."

enum { COLUMNS_MAX = 16, CELL_BYTES = 64, NOTE_BYTES = 320 };

enum style { STYLE_PLAIN, STYLE_HEADING, STYLE_WAITING, STYLE_FAILED };

/* A NIC, or one of its peers, completion queues or queue pairs. */
struct row {
    const struct via_nic_status *nic;
    const void *item;
    int urgency; /* `top` sorts by this, and then by the rate */
    double rate;
};

struct cells {
    char texts[COLUMNS_MAX][CELL_BYTES];
    int count;
    char note[NOTE_BYTES]; /* goes below the row; ASCII */
    enum style style;
};

struct column {
    const char *title;
    int drop_rank; /* a narrow screen drops the highest first */
    bool is_text;
};

struct table {
    const char *plural;
    const struct column *columns;
    void (*fill)(const struct row *row, struct cells *cells);
    struct row *rows;
    size_t count;
};

enum { TABLE_NICS, TABLE_PEERS, TABLE_CQS, TABLE_QPS, TABLES };

/* command.c. It exits if it cannot. */
struct via_survey *take_survey(const struct via_survey *earlier);

/* tables.c */
void tables_make(const struct via_survey *survey, struct table tables[TABLES]);
void tables_free(struct table tables[TABLES]);
/* In the locale's characters, with '?' for whatever is not one that prints. */
const char *process_name(const struct via_nic_status *nic, char text[CELL_BYTES]);
/* Of its snapshot, in seconds. */
double age_of(const struct via_nic_status *nic);
const char *activity_name(const struct via_nic_status *nic);
const char *type_name(enum via_qp_type type);
const char *arming_name(enum via_arming arming);
const char *state_name(enum via_qp_state state);

/* layout.c. Gives `put` the heading and the rows from `first` on, in at most `height` lines of `width`. If rows are
 * left out, the last line says so. Returns how many rows it showed. */
size_t table_show(const struct table *table, size_t first, size_t width, size_t height,
                  void (*put)(const char *line, enum style style));
