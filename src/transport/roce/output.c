/* Packets are queued, and then leave in as few GSO batches and system calls as they can. */
#include "checksum.h"
#include "roce.h"

/* The manager's datagrams are steered by more than their queue pair. Only packets of one source keep their order. */
static uint8_t source_for(const struct roce *roce)
{
    uint32_t qp_number = roce->target_qp == ROCE_MANAGEMENT_QP ? roce->follows_qp : roce->target_qp;

    return qp_number ? (uint8_t)(1 + (qp_number >> QP_INDEX_BITS) % (ROCE_SLOTS - 1)) : ROCE_PLAIN_SOURCE;
}

uint8_t *roce_queue(struct roce_link *link, const struct roce_channel *channel, const struct roce *roce)
{
    struct roce_output *output = &link->output;
    uint32_t length = (uint32_t)roce_bytes(roce);

    if (output->count == ROCE_OUTPUT_PACKETS || output->used + length > sizeof output->bytes)
        roce_flush(link);
    output->packets[output->count++] =
        (struct roce_queued){channel, output->used, length, roce->target_qp, roce->traffic_class, source_for(roce)};
    output->used += length;
    return roce_put(output->bytes + output->used - length, roce);
}

void roce_unqueue(struct roce_link *link)
{
    link->output.used = link->output.packets[--link->output.count].at;
}

void roce_ask_acknowledgement(struct roce_link *link)
{
    struct roce_output *output = &link->output;

    output->bytes[output->packets[output->count - 1].at + ROCE_WANTS_ACKNOWLEDGEMENT_AT] = 0x80;
}

static bool may_follow(const struct roce_gso_batch *batch, const struct roce_queued *first,
                       const struct roce_queued *next)
{
    return next->channel == first->channel && next->target_qp == first->target_qp &&
           first->target_qp != ROCE_MANAGEMENT_QP && next->traffic_class == first->traffic_class &&
           next[-1].length == first->length && next->length <= first->length && next - first < ROCE_GSO_PACKETS &&
           batch->length + next->length <= ROCE_GSO_BYTES;
}

/* Gathers a GSO batch from `first` on, and fills in its checksums. */
static struct roce_gso_batch make_batch(struct roce_link *link, const struct roce_queued *first, uint16_t port)
{
    struct roce_output *output = &link->output;
    const struct roce_queued *packet = first, *end = link->socket->has_gso && port != ROCE_PORT
                                                         ? output->packets + output->count
                                                         : first + 1;
    struct roce_gso_batch batch = {&first->channel->address, output->bytes + first->at, 0, first->length,
                                   first->traffic_class};

    do {
        roce_seal((struct roce_envelope){&link->address, batch.destination, port, .id = (uint16_t)(packet - first)},
                  output->bytes + packet->at, packet->length);
        batch.length += packet->length;
    } while (++packet != end && may_follow(&batch, first, packet));
    return batch;
}

static uint32_t packets_in(const struct roce_gso_batch *batch)
{
    return (batch->length - 1) / batch->packet_bytes + 1;
}

static __attribute__((cold)) void explain_loss(const struct roce_queued *packet, int error)
{
    char text[VIA_ADDRESS_TEXT_MAX];

    via_address_format(&packet->channel->address, text);
    if (error == -EMSGSIZE)
        via_explain("a packet of %u bytes does not fit the path to %s: path_mtu must not exceed the port's active_mtu",
                    packet->length, text);
    else if (error != -EAGAIN && error != -ENOBUFS)
        via_explain("a packet to %s is lost: %s", text, strerror(-error));
}

/* Taps see a packet before it leaves, so that it precedes its answer in a capture that both ends write. They see it
 * once, though a batch that the socket does not take is made again. */
static __attribute__((noinline)) void show_batch(struct roce_link *link, const struct roce_gso_batch *batch,
                                                 uint16_t port)
{
    struct roce_envelope envelope = {&link->address, batch->destination, port, 0, batch->traffic_class};
    struct roce_output *output = &link->output;
    uint32_t start = (uint32_t)(batch->bytes - output->bytes);

    if (start < output->shown)
        return;
    output->shown = start + batch->length;
    for (uint32_t at = 0; at < batch->length; at += batch->packet_bytes, envelope.id++)
        taps_run(link->nic, &(struct tap_event){TAP_ROCE_SEND, .envelope = &envelope, .bytes = batch->bytes + at,
                                                .length = least(batch->length - at, batch->packet_bytes)});
}

/* Sends packets of one source from `first` on, and returns how many. A GSO batch that cannot leave is lost, as it may
 * be on any network. */
static uint32_t send_from(struct roce_link *link, const struct roce_queued *first)
{
    const struct roce_queued *packet = first, *end = link->output.packets + link->output.count;
    struct roce_socket *socket = link->socket;
    struct roce_gso_batch batches[ROCE_GSO_BATCHES];
    unsigned source = first->source;
    uint16_t port = socket->ops->open_source(socket, source);
    bool had_gso = socket->has_gso;
    size_t count = 0;

    for (; packet != end && packet->source == source && count < ROCE_GSO_BATCHES;
         packet += packets_in(&batches[count++])) {
        batches[count] = make_batch(link, packet, port ? port : ROCE_PORT);
        if (UNLIKELY(link->nic->taps))
            show_batch(link, &batches[count], port ? port : ROCE_PORT);
    }

    int sent = socket->ops->send(socket, port ? source : ROCE_PLAIN_SOURCE, batches, count);
    if (UNLIKELY(sent <= 0) && had_gso == socket->has_gso) {
        explain_loss(first, sent);
        return packets_in(batches);
    }

    uint32_t done = 0;
    for (int i = 0; i < sent; i++)
        done += packets_in(&batches[i]);
    return done;
}

void roce_flush(struct roce_link *link)
{
    struct roce_output *output = &link->output;

    if (!output->count)
        return;
    for (uint32_t done = 0; done < output->count;)
        done += send_from(link, &output->packets[done]);
    link->is_active = link->base.warm = true;
    output->count = output->used = output->shown = 0;
}
