/* How failures reach the program, and its user. */
#include <string.h>

#include "front.h"

int refusal_explain(const char *call, int result)
{
    bool routine = result == -EAGAIN || result == -EINTR || result == -EOPNOTSUPP;
    bool has_prefix = !strncmp(call, "ibv_", 4) || !strncmp(call, "rdma_", 5) || !strncmp(call, "efadv_", 6);

    if (failure_take(result) && !routine)
        via_explain_as(call, "%s%s: %s", has_prefix ? "" : "ibv_", call, via_last_error());
    return result;
}

int refuse_inherited(void)
{
    return via_fail(-ENODEV, "the device was opened before fork(), and is the parent's: open it again in the child");
}

int verbs_refuse(const char *call, int result)
{
    refusal_explain(call, result);
    if (result == -ENOSPC)
        return errno = ENOMEM;
    if (result == -ENOTCONN)
        return errno = EINVAL;
    return errno = -result;
}

int verbs_refuse_request(const char *call, int result)
{
    int error = verbs_refuse(call, result);

    if (result == -ENOSPC)
        checked_send_queue_full(call);
    return error;
}

int verbs_refuse_receive(const char *call, int result)
{
    if (result != -ENOSPC)
        return verbs_refuse(call, result);
    failure_take(result); /* programs post receives until one is refused, and lose nothing by it */
    checked_receive_queue_full(call);
    return errno = ENOMEM;
}
