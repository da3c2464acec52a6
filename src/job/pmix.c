/* Launchers that speak PMIx, such as mpirun and srun. Only calls that are the same from version 2 on are used. */
#include <dlfcn.h>
#include <errno.h>
#include <pmix.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "launcher.h"

enum { FIRST_QUERY_NS = 250 * NS_PER_MS };

/* PMIx itself is one to a process. */
static struct {
    __typeof__(PMIx_Init) *init;
    __typeof__(PMIx_Finalize) *finalize;
    __typeof__(PMIx_Put) *put;
    __typeof__(PMIx_Commit) *commit;
    __typeof__(PMIx_Fence_nb) *fence;
    __typeof__(PMIx_Query_info_nb) *query;
    __typeof__(PMIx_Abort) *abort;
    __typeof__(PMIx_Get) *get;
    __typeof__(PMIx_Error_string) *error_string;
    pmix_proc_t self;
    unsigned swaps;
    pid_t owner;   /* the process that has called init(), or 0 */
    unsigned jobs; /* that have not been left */
    bool is_exiting;
    /* From PMIx's thread, which may answer after we have given up. */
    sem_t news;
    atomic_int fence_status;
    atomic_bool is_fenced;
    atomic_int ended_rank; /* or -1 */
} pmix;

static int load(void)
{
    /* Global, because its plug-ins look for its symbols there. */
    void *library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);

    if (library && (pmix.init = dlsym(library, "PMIx_Init")) && (pmix.finalize = dlsym(library, "PMIx_Finalize")) &&
        (pmix.put = dlsym(library, "PMIx_Put")) && (pmix.commit = dlsym(library, "PMIx_Commit")) &&
        (pmix.fence = dlsym(library, "PMIx_Fence_nb")) && (pmix.query = dlsym(library, "PMIx_Query_info_nb")) &&
        (pmix.abort = dlsym(library, "PMIx_Abort")) && (pmix.get = dlsym(library, "PMIx_Get")) &&
        (pmix.error_string = dlsym(library, "PMIx_Error_string")))
        return 0;
    return via_fail(-ELIBACC, "a PMIx launcher started this program, but its library cannot be loaded: %s", dlerror());
}

static int check(pmix_status_t status, const char *what)
{
    return status == PMIX_SUCCESS ? 0 : via_fail(-EIO, "PMIx cannot %s: %s", what, pmix.error_string(status));
}

static int get(pmix_rank_t rank, const pmix_key_t key, pmix_value_t **value, const char *what)
{
    pmix_proc_t process = pmix.self;

    process.rank = rank;
    return check(pmix.get(&process, key, NULL, 0, value), what);
}

static int get_contact(int rank, const pmix_key_t key, struct contact *contact)
{
    pmix_value_t *value;
    int error = get((pmix_rank_t)rank, key, &value, "get a rank's address");

    if (error)
        return error;
    *contact = (struct contact){0}; /* of no version, unless it has the right size */
    if (value->type == PMIX_BYTE_OBJECT) {
        if (value->data.bo.size == sizeof *contact)
            memcpy(contact, value->data.bo.bytes, sizeof *contact);
        free(value->data.bo.bytes);
    }
    free(value);
    return 0;
}

/* Open MPI 4 lists processes in pmix_info_t's, and others directly. */
static const pmix_proc_info_t *process_at(const pmix_data_array_t *table, size_t index)
{
    if (table->type == PMIX_PROC_INFO)
        return (const pmix_proc_info_t *)table->array + index;

    const pmix_value_t *value = table->type == PMIX_INFO ? &((const pmix_info_t *)table->array)[index].value : NULL;
    return value && value->type == PMIX_PROC_INFO ? value->data.pinfo : NULL;
}

/* Open MPI gives no state to a process that has ended well, nor to one of this host that has only closed its output. */
static bool has_ended(const pmix_proc_info_t *process, const char *our_host)
{
    if (process->state != PMIX_PROC_STATE_UNDEF)
        return process->state > PMIX_PROC_STATE_UNTERMINATED;
    if (process->pid <= 0 || !process->hostname || !our_host)
        return false;
    return strcmp(process->hostname, our_host) != 0 || (kill(process->pid, 0) && errno == ESRCH);
}

static void find_ended(const pmix_data_array_t *table)
{
    const pmix_proc_info_t *process;
    const char *our_host = NULL;

    for (size_t i = 0; i < table->size; i++)
        if ((process = process_at(table, i)) && process->proc.rank == pmix.self.rank)
            our_host = process->hostname;
    for (size_t i = 0; i < table->size; i++)
        if ((process = process_at(table, i)) && has_ended(process, our_host))
            pmix.ended_rank = (int)process->proc.rank;
    if (pmix.ended_rank >= 0)
        sem_post(&pmix.news);
}

static void take_processes(pmix_status_t status, pmix_info_t *info, size_t count, void *context,
                           pmix_release_cbfunc_t release, void *release_context)
{
    (void)context;
    for (size_t i = 0; i < count && status == PMIX_SUCCESS; i++)
        if (info[i].value.type == PMIX_DATA_ARRAY && info[i].value.data.darray)
            find_ended(info[i].value.data.darray);
    if (release)
        release(release_context);
}

/* A launcher that cannot answer leaves us waiting, as it would any program. */
static void ask_for_processes(void)
{
    static char *keys[] = {PMIX_QUERY_PROC_TABLE, NULL};
    static pmix_info_t job = {.key = PMIX_NSPACE, .value = {.type = PMIX_STRING, .data.string = pmix.self.nspace}};
    static pmix_query_t query = {keys, &job, 1};

    pmix.query(&query, 1, take_processes, NULL);
}

static void end_fence(pmix_status_t status, void *context)
{
    (void)context;
    pmix.fence_status = status;
    pmix.is_fenced = true;
    sem_post(&pmix.news);
}

/* mpirun overlooks a rank that ends with status 0 before any has called PMIx, and the fence would wait for it for ever.
 * So we ask after the others; ever less often, since the answer lists them all. */
static int fence(const struct launcher *launcher)
{
    static const pmix_info_t collect = {.key = PMIX_COLLECT_DATA, .value = {.type = PMIX_BOOL, .data.flag = true}};
    uint64_t delay_ns = FIRST_QUERY_NS + (uint64_t)launcher->size * NS_PER_MS;
    struct timespec until = timespec_of(read_clock_ns(CLOCK_REALTIME) + delay_ns);

    pmix.is_fenced = false;

    pmix_status_t status = pmix.fence(NULL, 0, &collect, 1, end_fence, NULL);
    if (status != PMIX_SUCCESS)
        end_fence(status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status, NULL);
    while (!pmix.is_fenced && pmix.ended_rank < 0) {
        if (!sem_timedwait(&pmix.news, &until) || errno != ETIMEDOUT)
            continue;
        ask_for_processes();
        until = timespec_of(read_clock_ns(CLOCK_REALTIME) + (delay_ns *= 2));
    }
    if (pmix.is_fenced)
        return check(pmix.fence_status, "bring the ranks together");
    pmix.jobs++; /* never left, so that the launcher ends the ranks that cannot see it for themselves */
    return via_fail(-EOWNERDEAD, "rank %d cannot join the job: rank %d ended before it had joined", launcher->rank,
                    (int)pmix.ended_rank);
}

static int swap(const struct launcher *launcher, const struct contact *ours, struct contact *all)
{
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)ours, sizeof *ours}};
    pmix_key_t key;

    snprintf(key, sizeof key, "viaduct.card.%u", pmix.swaps++);

    int error = check(pmix.put(PMIX_GLOBAL, key, &value), "take our address");
    if (!error)
        error = check(pmix.commit(), "publish our address");
    if (!error)
        error = fence(launcher);
    for (int rank = 0; rank < launcher->size && !error; rank++)
        error = get_contact(rank, key, &all[rank]);
    return error;
}

static void abort_job(const struct launcher *launcher, int status)
{
    char message[64];

    snprintf(message, sizeof message, "rank %d aborted the job", launcher->rank);
    pmix.abort(status, message, NULL, 0);
}

/* Not on leaving: a rank that finalises spoils the fence of those that are already joining their next job. One that
 * ends without leaving must look like a failure to the launcher. */
static void finalize(void)
{
    pmix.is_exiting = true;
    if (pmix.jobs || pmix.owner != getpid())
        return;
    pmix.finalize(NULL, 0);
    pmix.owner = 0;
}

/* The program's own exit handler may run after ours. */
static void leave(void)
{
    pmix.jobs--;
    if (pmix.is_exiting)
        finalize();
}

static int start(void)
{
    int error = load();

    sem_init(&pmix.news, 0, 0);
    pmix.ended_rank = -1;
    if (!error)
        error = check(pmix.init(&pmix.self, NULL, 0), "reach the launcher");
    if (!error && atexit(finalize)) {
        pmix.finalize(NULL, 0);
        error = via_fail(-ENOMEM, "there is no memory to join a job");
    }
    if (!error)
        pmix.owner = getpid();
    return error;
}

int launcher_open_pmix(struct launcher *launcher)
{
    static const pmix_key_t size_key = PMIX_JOB_SIZE;
    pmix_value_t *size;
    int error = pmix.owner ? 0 : start();

    if (error)
        return error;
    pmix.jobs++;
    launcher->close = leave;
    error = get(PMIX_RANK_WILDCARD, size_key, &size, "tell the job's size");
    if (error)
        return error;
    launcher->rank = (int)pmix.self.rank;
    launcher->size = (int)size->data.uint32;
    launcher->swap = swap;
    launcher->abort = abort_job;
    free(size);
    return 0;
}
