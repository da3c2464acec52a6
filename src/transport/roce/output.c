/* Packets are queued, and then leave in as few trains and system calls as they can. */
#include "checksum.h"
#include "roce.h"

uint8_t *roce_queue(struct roce_link *link, const struct roce_channel *channel, const struct roce *roce)
{
    struct roce_output *output = &link->output;
    uint32_t length = (uint32_t)roce_bytes(roce);

    if (output->count == ROCE_OUTPUT_PACKETS || output->used + length > sizeof output->bytes)
        roce_flush(link);
    output->packets[output->count++] = (struct roce_queued){channel, output->used, length, roce->target_qp};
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

/* A train is steered as one, and the manager's datagrams are steered by more than their queue pair. */
static bool may_follow(const struct roce_train *train, const struct roce_queued *first, const struct roce_queued *next)
{
    return next->channel == first->channel && next->target_qp == first->target_qp &&
           first->target_qp != ROCE_MANAGEMENT_QP && next[-1].length == first->length &&
           next->length <= first->length && next - first < ROCE_TRAIN_PACKETS &&
           train->length + next->length <= ROCE_TRAIN_BYTES;
}

/* Seals the packets of the train that starts at `first`. */
static struct roce_train make_train(struct roce_link *link, const struct roce_queued *first)
{
    struct roce_output *output = &link->output;
    const struct roce_queued *packet = first,
                             *end = link->socket->has_trains ? output->packets + output->count : first + 1;
    struct roce_train train = {first->channel->address.bytes, output->bytes + first->at, 0, first->length};

    do {
        roce_seal(
            (struct roce_envelope){&link->address, &first->channel->address, ROCE_PORT, (uint16_t)(packet - first)},
            output->bytes + packet->at, packet->length);
        train.length += packet->length;
    } while (++packet != end && may_follow(&train, first, packet));
    return train;
}

static uint32_t packets_in(const struct roce_train *train)
{
    return (train->length - 1) / train->packet_bytes + 1;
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

/* A train that cannot leave is lost, as it may be on any network. */
void roce_flush(struct roce_link *link)
{
    struct roce_output *output = &link->output;

    for (uint32_t done = 0; done < output->count;) {
        struct roce_train trains[ROCE_TRAINS];
        bool had_trains = link->socket->has_trains;
        size_t count = 0;

        for (uint32_t at = done; at < output->count && count < ROCE_TRAINS; at += packets_in(&trains[count++]))
            trains[count] = make_train(link, &output->packets[at]);

        int sent = link->socket->ops->send(link->socket, trains, count);
        if (UNLIKELY(sent <= 0) && had_trains == link->socket->has_trains) {
            explain_loss(&output->packets[done], sent);
            sent = 1;
        }
        for (int i = 0; i < sent; i++)
            done += packets_in(&trains[i]);
        link->is_active = link->base.warm = true;
    }
    output->count = output->used = 0;
}
