/* What the tables say. */
#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "clock.h"
#include "stat.h"

#define LATE_SECONDS 2.5 /* a NIC at work writes a snapshot at least every second or so */

const char *process_name(const struct via_nic_status *nic, char text[CELL_BYTES])
{
    snprintf(text, CELL_BYTES, "%s", nic->name);
    for (char *at = text; *at;) {
        wchar_t letter = 0;
        size_t length = mbrtowc(&letter, at, strlen(at), &(mbstate_t){0});
        if (length <= MB_CUR_MAX && wcwidth(letter) > 0)
            at += length;
        else
            *at++ = '?';
    }
    return text;
}

double age_of(const struct via_nic_status *nic)
{
    return (double)(int64_t)(clock_ns() - nic->time_ns) / 1e9;
}

const char *activity_name(const struct via_nic_status *nic)
{
    if (nic->is_stopped)
        return "stopped";
    if (nic->is_idle)
        return "idle";
    return age_of(nic) > LATE_SECONDS ? "hung" : "active";
}

const char *type_name(enum via_qp_type type)
{
    static const char *const names[] = {"RC", "UC", "UD", "XRC", "SRD"};
    return names[type];
}

const char *state_name(enum via_qp_state state)
{
    static const char *const names[] = {"RESET", "INIT", "RTR", "RTS", "SQD", "ERR"};
    return names[state];
}

const char *arming_name(enum via_arming arming)
{
    static const char *const names[] = {"no", "yes", "solicited"};
    return names[arming];
}

__attribute__((format(printf, 2, 3))) static void add(struct cells *cells, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cells->texts[cells->count++], CELL_BYTES, format, arguments);
    va_end(arguments);
}

static void add_amount(struct cells *cells, double amount)
{
    const char *prefix = " kMGTPE";
    for (; amount >= 999.5 && prefix[1]; prefix++)
        amount /= 1000;
    if (*prefix == ' ')
        add(cells, "%.0f", amount);
    else
        add(cells, "%.*f%c", amount < 9.95, amount, *prefix);
}

static void add_address(struct cells *cells, const struct via_address *address)
{
    char text[VIA_ADDRESS_TEXT_MAX];
    add(cells, "%s", via_address_format(address, text));
}

static void add_pid(struct cells *cells, int32_t pid)
{
    if (pid > 0)
        add(cells, "%d", pid);
    else
        add(cells, "-");
}

static void add_rates(struct cells *cells, const struct via_qp_rates *rates)
{
    add_amount(cells, rates->requests);
    add_amount(cells, rates->request_bytes);
    add_amount(cells, rates->served);
}

struct totals {
    struct via_qp_rates rates;
    uint32_t stuck;
    double failures;
};

static struct totals totals_of(const struct via_nic_status *nic)
{
    struct totals totals = {0};
    for (const struct via_qp_status *qp = nic->qps; qp < nic->qps + nic->qp_count; qp++) {
        totals.rates.requests += qp->rates.requests;
        totals.rates.request_bytes += qp->rates.request_bytes;
        totals.rates.served += qp->rates.served;
        totals.stuck += !!qp->wait;
        totals.failures += (double)qp->counters.failures;
    }
    return totals;
}

static const struct column nic_columns[] = {
    {"PID", 0, false},
    {"PROGRAM", 0, true},
    {"NIC", 2, false},
    {"ADDRESS", 7, true},
    {"STATE", 1, true},
    {"REGIONS", 8, false},
    {"QPS", 3, false},
    {"STUCK", 4, false},
    {"REQ/s", 2, false},
    {"BYTES/s", 3, false},
    {"SERVED/s", 6, false},
    {"ERRORS", 5, false},
    {0},
};

static void add_rank(const struct via_nic_status *nic, char note[NOTE_BYTES])
{
    const char *separator = *note ? "; " : "";
    size_t used = strlen(note);

    if (nic->waits_in)
        snprintf(note + used, NOTE_BYTES - used, "%srank %u of %u has waited %.1f s in %s", separator, nic->rank,
                 nic->ranks, nic->waited_ms / 1e3, nic->waits_in);
    else if (nic->ranks)
        snprintf(note + used, NOTE_BYTES - used, "%srank %u of %u is not waiting", separator, nic->rank, nic->ranks);
}

static void fill_nic(const struct row *row, struct cells *cells)
{
    const struct via_nic_status *nic = row->nic;
    struct totals totals = totals_of(nic);
    char name[CELL_BYTES];

    add_pid(cells, nic->pid);
    add(cells, "%s", process_name(nic, name));
    add(cells, "%u", nic->slot);
    add_address(cells, &nic->address);
    add(cells, "%s", activity_name(nic));
    add(cells, "%u", nic->regions);
    add(cells, "%u", nic->qp_count);
    add(cells, "%u", totals.stuck);
    add_rates(cells, &totals.rates);
    add_amount(cells, totals.failures);
    if (nic->is_torn)
        snprintf(cells->note, NOTE_BYTES, "caught while it wrote its figures, so some may be missing");
    else if (age_of(nic) > LATE_SECONDS)
        snprintf(cells->note, NOTE_BYTES, "its figures are %.0f s old", age_of(nic));
    else if (nic->is_down)
        snprintf(cells->note, NOTE_BYTES, "its port is down");
    cells->style = *cells->note || nic->is_stopped || nic->waits_in ? STYLE_WAITING : STYLE_PLAIN;
    add_rank(nic, cells->note);
}

static const struct column peer_columns[] = {
    {"PID", 0, false},      {"PEER", 1, true},     {"NIC", 5, false},   {"PEER-PID", 0, false},
    {"LINK", 1, true},      {"QPS", 6, false},     {"OUT/s", 2, false}, {"IN/s", 2, false},
    {"DIRECT/s", 4, false}, {"RESENDS", 3, false}, {"RTT", 7, false},   {0},
};

static void fill_peer(const struct row *row, struct cells *cells)
{
    const struct via_peer_status *peer = row->item;
    const struct via_peer_info *info = &peer->info;

    add_pid(cells, row->nic->pid);
    add_address(cells, &info->address);
    add(cells, "%u", info->slot);
    add_pid(cells, info->pid);
    add(cells, "%s", info->link);
    add(cells, "%u", info->qps);
    add_amount(cells, peer->sent_rate);
    add_amount(cells, peer->received_rate);
    add_amount(cells, peer->direct_rate);
    add_amount(cells, (double)info->path.resends);
    if (info->path.round_trip_ns)
        add(cells, "%.0fus", (double)info->path.round_trip_ns / 1e3);
    else
        add(cells, "-");
    if (info->error)
        snprintf(cells->note, NOTE_BYTES, "lost: %s", peer->reason ? peer->reason : "it is gone");
    cells->style = info->error ? STYLE_FAILED : STYLE_PLAIN;
}

static const struct column cq_columns[] = {
    {"PID", 0, false}, {"CQ", 0, false}, {"COMPLETIONS", 0, false}, {"ARMED", 1, true}, {"EVENTS", 2, false}, {0},
};

static const char *why_stranded(const struct via_cq_status *cq)
{
    if (cq->notifications)
        return "nobody has taken its event";
    if (!cq->has_notifier)
        return "nobody polls it";
    if (cq->arming == VIA_ARMED)
        return "nobody has polled it since it was armed";
    return cq->arming ? "nobody polls it, and it is armed only for solicited ones"
                      : "nobody polls it, and it is not armed";
}

static void fill_cq(const struct row *row, struct cells *cells)
{
    const struct via_cq_status *cq = row->item;

    add_pid(cells, row->nic->pid);
    add(cells, "%u", cq->number);
    add(cells, "%u/%u", cq->completions, cq->depth);
    add(cells, "%s", cq->has_notifier ? arming_name(cq->arming) : "-");
    add(cells, "%u", cq->notifications);
    if (!cq->depth)
        snprintf(cells->note, NOTE_BYTES, "has overrun, and lost completions");
    else if (cq->stranded_ms)
        snprintf(cells->note, NOTE_BYTES, "a completion of queue pair 0x%06x has been stranded for %.1f s: %s",
                 cq->qp_number, cq->stranded_ms / 1e3, why_stranded(cq));
    cells->style = !cq->depth ? STYLE_FAILED : cq->stranded_ms ? STYLE_WAITING : STYLE_PLAIN;
}

static const struct column qp_columns[] = {
    {"PID", 0, false},       {"QP", 0, true},        {"TYPE", 7, true},
    {"STATE", 0, true},      {"REMOTE", 8, true},    {"SENDS", 1, false},
    {"UNPOLLED", 10, false}, {"RECEIVES", 3, false}, {"REQ/s", 2, false},
    {"BYTES/s", 4, false},   {"SERVED/s", 9, false}, {"RETRIES", 6, false},
    {"DROPS", 11, false},    {"ERRORS", 5, false},   {0},
};

static void fill_qp(const struct row *row, struct cells *cells)
{
    const struct via_qp_status *qp = row->item;

    add_pid(cells, row->nic->pid);
    add(cells, "0x%06x", qp->number);
    add(cells, "%s", type_name(qp->type));
    add(cells, "%s", state_name(qp->state));
    if (qp->remote_number)
        add(cells, "0x%06x", qp->remote_number);
    else
        add(cells, "-");
    add(cells, "%u/%u", qp->sends, qp->send_depth);
    add(cells, "%u", qp->unpolled);
    add(cells, "%u/%u", qp->receives, qp->receive_depth);
    add_rates(cells, &qp->rates);
    add_amount(cells, (double)(qp->counters.retries + qp->counters.rnr_retries));
    add_amount(cells, (double)qp->counters.drops);
    add_amount(cells, (double)qp->counters.failures);
    if (qp->wait)
        snprintf(cells->note, NOTE_BYTES, "has waited %.1f s for %s", qp->waited_ms / 1e3, qp->waits_for);
    else if (qp->reason)
        snprintf(cells->note, NOTE_BYTES, "in error: %s", qp->reason);
    cells->style = qp->wait ? STYLE_WAITING : qp->reason ? STYLE_FAILED : STYLE_PLAIN;
}

static void add_row(struct table *table, struct row row)
{
    if (!(table->count & (table->count + 1)) &&
        !(table->rows = reallocarray(table->rows, 2 * table->count + 1, sizeof row)))
        err(EXIT_FAILURE, "cannot list the %s", table->plural);
    table->rows[table->count++] = row;
}

void tables_make(const struct via_survey *survey, struct table tables[TABLES])
{
    tables[TABLE_NICS] = (struct table){.plural = "NICs", .columns = nic_columns, .fill = fill_nic};
    tables[TABLE_PEERS] = (struct table){.plural = "peers", .columns = peer_columns, .fill = fill_peer};
    tables[TABLE_CQS] = (struct table){.plural = "completion queues", .columns = cq_columns, .fill = fill_cq};
    tables[TABLE_QPS] = (struct table){.plural = "queue pairs", .columns = qp_columns, .fill = fill_qp};
    for (uint32_t i = 0; i < survey->nic_count; i++) {
        const struct via_nic_status *nic = &survey->nics[i];
        struct totals totals = totals_of(nic);
        add_row(&tables[TABLE_NICS],
                (struct row){nic, nic, totals.stuck || nic->is_stopped, totals.rates.requests + totals.rates.served});
        for (const struct via_peer_status *peer = nic->peers; peer < nic->peers + nic->peer_count; peer++)
            add_row(&tables[TABLE_PEERS],
                    (struct row){nic, peer, 0, peer->sent_rate + peer->received_rate + peer->direct_rate});
        for (const struct via_cq_status *cq = nic->queues; cq < nic->queues + nic->queue_count; cq++)
            add_row(&tables[TABLE_CQS], (struct row){nic, cq, cq->stranded_ms || !cq->depth, cq->completions});
        for (const struct via_qp_status *qp = nic->qps; qp < nic->qps + nic->qp_count; qp++)
            add_row(&tables[TABLE_QPS], (struct row){nic, qp, qp->wait ? 2 : !!qp->counters.failures,
                                                     qp->rates.requests + qp->rates.served});
    }
}

void tables_free(struct table tables[TABLES])
{
    for (int i = 0; i < TABLES; i++)
        free(tables[i].rows);
}
