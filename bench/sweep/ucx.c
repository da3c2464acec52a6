/* UCX, with the transports that it chooses: tagged messages, puts and gets. A queue pair is an endpoint. */
#include "way.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

enum { NAME_BYTES = 4096 };

static ucp_worker_h worker;
static ucp_ep_h endpoints[QPS_MAX];
static ucp_rkey_h keys[QPS_MAX];
/* UCX refers to a list of pieces until it is done. All lists are alike, since only warm messages have them. */
static ucp_dt_iov_t send_list[PIECES_MAX], receive_list[PIECES_MAX];
static struct card {
    uint64_t address;
    char worker[NAME_BYTES], key[NAME_BYTES];
} ours, theirs;

static void check(ucs_status_t status, const char *what)
{
    if (status != UCS_OK)
        errx(EXIT_FAILURE, "%s: %s", what, ucs_status_string(status));
}

static void keep_name(char *to, const void *name, size_t length)
{
    if (length > NAME_BYTES)
        errx(EXIT_FAILURE, "a name of UCX's is too long");
    memcpy(to, name, length);
}

static void expose(ucp_context_h context)
{
    ucp_mem_map_params_t mapping = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                    .address = exposed(),
                                    .length = plan.length};
    ucp_mem_h memory;
    void *key;
    size_t length;

    check(ucp_mem_map(context, &mapping, &memory), "ucp_mem_map");
    check(ucp_rkey_pack(context, memory, &key, &length), "ucp_rkey_pack");
    keep_name(ours.key, key, length);
    ours.address = (uintptr_t)exposed();
}

void way_open(void)
{
    static const uint64_t features[] = {UCP_FEATURE_TAG, UCP_FEATURE_RMA, UCP_FEATURE_RMA, UCP_FEATURE_AMO64};
    ucp_params_t wishes = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features[plan.op]};
    ucp_worker_params_t threading = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                     .thread_mode = plan.threads > 1 ? UCS_THREAD_MODE_MULTI : UCS_THREAD_MODE_SINGLE};
    ucp_ep_params_t peer = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = (void *)theirs.worker};
    ucp_context_h context;
    ucp_address_t *name;
    size_t length;

    require(plan.pieces == 1 || !plan.cold);
    check(ucp_init(&wishes, NULL, &context), "ucp_init");
    check(ucp_worker_create(context, &threading, &worker), "ucp_worker_create");
    check(ucp_worker_get_address(worker, &name, &length), "ucp_worker_get_address");
    keep_name(ours.worker, name, length);
    if (plan.op != SEND && exposed())
        expose(context);
    swap(&ours, &theirs, sizeof ours);
    for (unsigned i = 0; i < plan.qps * plan.threads; i++) {
        check(ucp_ep_create(worker, &peer, &endpoints[i]), "ucp_ep_create");
        if (theirs.address)
            check(ucp_ep_rkey_unpack(endpoints[i], theirs.key, &keys[i]), "ucp_ep_rkey_unpack");
    }
}

static void on_completion(void *request, ucs_status_t status, void *lane)
{
    check(status, "a request");
    if (lane)
        note_completed(lane);
    ucp_request_free(request);
}

static void on_arrival(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info, void *context)
{
    (void)info, (void)context;
    check(status, "a receive");
    arrived++;
    ucp_request_free(request);
}

/* Returns whether it is complete already. */
static bool started(ucs_status_ptr_t result)
{
    if (UCS_PTR_IS_ERR(result))
        check(UCS_PTR_STATUS(result), "posting");
    return !result;
}

/* Returns the buffer and its count, as UCX takes them. */
static struct iovec describe(const struct message *message, ucp_dt_iov_t *list, ucp_request_param_t *options)
{
    if (plan.pieces == 1)
        return message->pieces[0];
    for (unsigned i = 0; i < plan.pieces; i++)
        list[i] = (ucp_dt_iov_t){message->pieces[i].iov_base, message->pieces[i].iov_len};
    options->op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    options->datatype = ucp_dt_make_iov();
    return (struct iovec){list, plan.pieces};
}

void way_post(struct lane *lane, unsigned qp, const struct message *message)
{
    static const uint64_t one = 1;
    unsigned index = lane->index * plan.qps + qp;
    uint64_t address = theirs.address + message->offset;
    ucp_request_param_t options; /* only what its mask names is read */
    ucs_status_ptr_t result = NULL;
    bool flushes = plan.op == WRITE && plan.waits; /* a put completes before it has landed */

    options.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    options.cb.send = on_completion;
    options.user_data = lane;
    if (plan.op == SEND) {
        struct iovec buffer = describe(message, send_list, &options);
        result = ucp_tag_send_nbx(endpoints[index], buffer.iov_base, buffer.iov_len, 0, &options);
    } else if (plan.op == ADD) {
        options.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
        options.datatype = ucp_dt_make_contig(sizeof one);
        options.reply_buffer = message->pieces[0].iov_base;
        result = ucp_atomic_op_nbx(endpoints[index], UCP_ATOMIC_OP_ADD, &one, 1, address, keys[index], &options);
    }
    /* A put or a get has one piece. The last stands for all. */
    for (unsigned i = 0; (plan.op == WRITE || plan.op == READ) && i < plan.pieces; i++) {
        struct iovec piece = message->pieces[i];

        started(result);
        options.user_data = i + 1 == plan.pieces && !flushes ? lane : NULL;
        result = plan.op == WRITE
                     ? ucp_put_nbx(endpoints[index], piece.iov_base, piece.iov_len, address, keys[index], &options)
                     : ucp_get_nbx(endpoints[index], piece.iov_base, piece.iov_len, address, keys[index], &options);
        address += piece.iov_len;
    }
    if (flushes) {
        started(result);
        options.user_data = lane;
        result = ucp_ep_flush_nbx(endpoints[index], &options);
    }
    if (started(result))
        note_completed(lane);
}

void way_expect(const struct message *message)
{
    ucp_request_param_t options;

    options.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK;
    options.cb.recv = on_arrival;

    struct iovec buffer = describe(message, receive_list, &options);
    arrived += started(ucp_tag_recv_nbx(worker, buffer.iov_base, buffer.iov_len, 0, UINT64_MAX, &options));
}

void way_poll(struct lane *lane)
{
    (void)lane;
    ucp_worker_progress(worker);
}

void way_close(void)
{
}
