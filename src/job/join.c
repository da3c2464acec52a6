/* Joining: the ranks swap contacts, and learn from them which share a node. */
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/address.h"
#include "base/error.h"
#include "leave.h"
#include "records.h"
#include "thread.h"
#include "together.h"
#include "transport.h"

enum { DEFAULT_POOL_BYTES = 2 << 20, POOL_BYTES_MAX = 256 << 20 };

static int take_options(struct via_job *job, const struct via_job_options *options)
{
    const char *statistics = secure_getenv("VIADUCT_JOB_STATISTICS");

    if (options)
        job->options = *options;
    if (CHECK_RESERVED(&job->options))
        return -EINVAL;
    if (!job->options.pool_bytes)
        job->options.pool_bytes = DEFAULT_POOL_BYTES;
    if (job->options.pool_bytes > POOL_BYTES_MAX)
        return via_fail(-EINVAL, "a job's pool has at most %d bytes, not %zu", POOL_BYTES_MAX, job->options.pool_bytes);
    if (statistics && *statistics && strcmp(statistics, "0") != 0 && strcmp(statistics, "1") != 0)
        return via_fail(-EINVAL, "$VIADUCT_JOB_STATISTICS must be 0 or 1");
    job->options.statistics |= statistics && *statistics == '1';
    return 0;
}

static int make_tables(struct via_job *job)
{
    size_t size = (size_t)job->launcher.size;

    if (size > JOB_RANKS_MAX)
        return via_fail(-EUSERS, "a job has at most %d ranks, not %zu", JOB_RANKS_MAX, size);
    job->rank = job->launcher.rank;
    job->size = job->launcher.size;
    job->ranks = job_allocate(job, size * sizeof(struct rank *));
    job->used = job_allocate(job, size * sizeof(struct rank *));
    job->contacts = job_allocate(job, size * sizeof *job->contacts);
    job->nodes = job_allocate(job, size * sizeof *job->nodes);
    job->node_of = job_allocate(job, size * sizeof *job->node_of);
    job->node_ranks = job_allocate(job, size * sizeof *job->node_ranks);
    job->first_ranks = job_allocate(job, size * sizeof *job->first_ranks);
    return job->error;
}

static int listen_anew(struct via_job *job, const uint8_t *key, struct contact *contact)
{
    struct via_listener *listener;
    struct via_nic_info info;

    if (job->nic)
        via_nic_close(job->nic);
    job->nic = NULL;

    int error = via_nic_open(&(struct via_nic_options){.key = key, .host_only = !key}, &job->nic);
    if (!error)
        error = via_nic_watch_peers(job->nic);
    if (!error)
        error = via_nic_expect_departures(job->nic); /* we explain a death ourselves, and once */
    if (!error)
        error = via_nic_query(job->nic, &info);
    if (!error)
        error = via_inbox_create(job->nic, &job->inbox);
    if (!error)
        error = via_listener_create(
            job->nic, &(struct via_listener_options){.inbox = job->inbox, .max_connections = 2 * JOB_RANKS_MAX},
            &listener);
    if (error)
        return error;
    contact->port = via_listener_port(listener);
    contact->host_id = info.host_id;
    contact->address = info.address;
    return 0;
}

/* Opens a NIC, with a key or for this host alone, and swaps contacts. */
static int meet(struct via_job *job, const uint8_t *key, struct contact *ours)
{
    int error = listen_anew(job, key, ours);

    if (!error)
        error = job->launcher.swap(&job->launcher, ours, job->contacts);
    for (int rank = 0; rank < job->size && !error; rank++)
        if (job->contacts[rank].version != JOB_VERSION)
            error = via_fail(-EPROTONOSUPPORT, "rank %d runs another version of Viaduct", rank);
    return error;
}

static void list_nodes(struct via_job *job)
{
    int listed = 0;

    job->node_count = 0;
    memset(job->node_of, -1, (size_t)job->size * sizeof *job->node_of);
    for (int first = 0; first < job->size; first++) {
        if (job->node_of[first] >= 0)
            continue;

        const struct contact *contact = &job->contacts[first];
        struct via_job_node *node = &job->nodes[job->node_count];
        *node = (struct via_job_node){.address = contact->address, .ranks = &job->node_ranks[listed]};
        memcpy(node->name, contact->name, sizeof node->name - 1);
        for (int rank = first; rank < job->size; rank++) {
            if (job->contacts[rank].host_id != contact->host_id)
                continue;
            job->node_of[rank] = job->node_count;
            job->node_ranks[listed++] = rank;
            node->rank_count++;
        }
        job->first_ranks[job->node_count++] = first;
    }

    const struct via_job_node *home = &job->nodes[job->node_of[job->rank]];
    job->firsts = (struct group){job->first_ranks, job->node_count, job->node_of[job->rank]};
    job->node = (struct group){home->ranks, home->rank_count, 0};
    while (home->ranks[job->node.own] != job->rank)
        job->node.own++;
}

/* Otherwise a call to the one would reach a rank's own host, and pass for a death. */
static int check_addresses(const struct via_job *job)
{
    char text[VIA_ADDRESS_TEXT_MAX];

    for (const struct via_job_node *node = job->nodes; node < job->nodes + job->node_count; node++)
        for (const struct via_job_node *other = job->nodes; other < node; other++)
            if (address_equals(&node->address, &other->address))
                return via_fail(-EADDRINUSE,
                                "ranks %d and %d are on different nodes, and both have the address %s; "
                                "choose an interface with $VIADUCT_ADDRESS",
                                other->ranks[0], node->ranks[0], via_address_format(&node->address, text));
    return 0;
}

/* Only the contacts tell whether all ranks can share memory. If not, they meet again, under rank 0's key. */
static int find_ranks(struct via_job *job)
{
    struct contact ours = {.version = JOB_VERSION};
    uint8_t key[VIA_KEY_BYTES];

    gethostname(ours.name, sizeof ours.name - 1);
    if (!job->rank && (getentropy(ours.key, sizeof ours.key) || getentropy(&ours.job_id, sizeof ours.job_id)))
        return via_fail(-errno, "cannot draw a key for the job");

    int error = meet(job, NULL, &ours);
    memcpy(key, job->contacts[0].key, sizeof key);
    explicit_bzero(job->contacts[0].key, sizeof key);
    explicit_bzero(ours.key, sizeof key);
    if (!error)
        list_nodes(job);
    if (!error && job->node_count > 1 && !(error = meet(job, key, &ours)))
        list_nodes(job); /* with the addresses that the network knows them by */
    explicit_bzero(key, sizeof key);
    return error ? error : check_addresses(job);
}

static int join(struct via_job *job, const struct via_job_options *options)
{
    lock_init(&job->lock);
    TAILQ_INIT(&job->pending);
    STAILQ_INIT(&job->free_sendbufs);
    job->first_dead = job->descriptor.fd = job->descriptor.timer_fd = -1;

    int error = take_options(job, options);
    if (!error)
        error = launcher_open(&job->launcher);
    if (!error)
        error = make_tables(job);
    if (!error)
        error = find_ranks(job);
    if (!error)
        error = transport_open(job);
    if (!error)
        error = pool_open(job);
    if (!error)
        error = job_thread_start(job);
    if (error)
        return error;
    job_enter(job);
    job->history.neighbours = (unsigned)job->node.count;
    job_show_wait(job, false);
    barrier_plan(job);
    job->watched = job->rank;
    job_watch_next(job);
    job_progress(job);
    return job_exit(job, 0);
}

int via_job_join(const struct via_job_options *options, struct via_job **job)
{
    struct via_job *made = calloc(1, sizeof *made);

    if (!made)
        return OUTERMOST(via_fail(-ENOMEM, "there is no memory for a job"));

    int error = join(made, options);
    if (error)
        job_destroy(made);
    else
        *job = made;
    return OUTERMOST(error);
}

int via_job_rank(const struct via_job *job)
{
    return job->rank;
}

int via_job_size(const struct via_job *job)
{
    return job->size;
}

int via_job_nodes(const struct via_job *job, const struct via_job_node **nodes)
{
    if (nodes)
        *nodes = job->nodes;
    return job->node_count;
}

int via_job_node_of(const struct via_job *job, int rank)
{
    return OUTERMOST(rank_check_number(job, rank) ? -EINVAL : job->node_of[rank]);
}
