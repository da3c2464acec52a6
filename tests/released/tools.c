/* From the parts of docs/faults.md, debugging.md, capture.md and stat.md of release 0.1.0 that are for native programs.
 * It leaves a capture in tools.pcapng. */
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>
#include <viaduct/capture.h>
#include <viaduct/check.h>
#include <viaduct/fault.h>
#include <viaduct/status.h>

#include "ends.h"

static struct end client, server;
static atomic_int explanations, changed_buffers;
static sem_t failed;

static void on_explanation(const char *line)
{
    explanations += strstr(line, "of my own") != NULL;
}

static void on_report(const char *report, int is_warning)
{
    changed_buffers += !is_warning && strstr(report, "buffer-changed");
}

static void on_event(const struct via_event *event, void *context)
{
    if (event->kind == VIA_EVENT_QP_FAILED && event->qp == client.qp)
        sem_post(context);
}

static int count_own_nics(void)
{
    struct via_survey *survey;
    int count = 0;

    check(via_survey_take(NULL, &survey));
    for (uint32_t i = 0; i < survey->nic_count; i++)
        count += survey->nics[i].pid == getpid() && survey->nics[i].qp_count == 1;
    via_survey_free(survey);
    return count;
}

int main(void)
{
    struct via_fault_info rules[VIA_FAULT_RULES_MAX];

    via_on_explanation(on_explanation);
    via_explain("one %s", "of my own");
    require(explanations == 1);
    require(via_fail(-EIO, "reason %d", 1) == -EIO && !strcmp(via_last_error(), "reason 1"));

    via_check_enable(on_report);
    check(via_capture_start("tools.pcapng"));
    check(via_fault_set("", 0));
    open_end(&client);
    open_end(&server);
    make_qps(&client, &server);
    swap_blobs(&client, &server);
    sem_init(&failed, 0, 0);
    check(via_nic_on_event(client.nic, on_event, &failed));
    for (int waited_ms = 0; count_own_nics() < 2; waited_ms += 10, usleep(10000))
        require(waited_ms < PATIENCE_MS);

    post_receive(&server);
    post(&client, (struct via_request){.op = VIA_OP_SEND});
    ++*client.memory;
    complete(&client, VIA_STATUS_SUCCESS);
    complete(&server, VIA_STATUS_SUCCESS);
    require(changed_buffers == 1);

    require(via_fault_validate("wr-error:nth=3;rnr:rate=5%") == 2 && via_fault_validate("mistyped") == -EINVAL);
    check(via_fault_set("wr-error:nth=2;call:via_alloc,errno=EIO", 42));
    require(via_fault_is_on() && via_fault_call("via_alloc") == -EIO);
    pass(&client, &server);
    post(&client, (struct via_request){.op = VIA_OP_SEND});
    complete(&client, VIA_STATUS_RETRY_EXCEEDED);
    require(!sem_wait(&failed));
    require(via_fault_query(rules, VIA_FAULT_RULES_MAX) == 2 && rules[0].seen == 2 && rules[0].fired == 1);
    check(via_nic_close(client.nic));
    check(via_nic_close(server.nic));
    return 0;
}
