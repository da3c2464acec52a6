// Every public header serves C++, and both libraries load.
#include <viaduct.h>
#include <viaduct/capture.h>
#include <viaduct/check.h>
#include <viaduct/datagram.h>
#include <viaduct/event.h>
#include <viaduct/fault.h>
#include <viaduct/handler.h>
#include <viaduct/job.h>
#include <viaduct/layer.h>
#include <viaduct/media.h>
#include <viaduct/memory.h>
#include <viaduct/nic.h>
#include <viaduct/queue.h>
#include <viaduct/status.h>
#include <viaduct/stream.h>
#include <vipl.h>

int main()
{
    via_nic *nic;
    VIP_NIC_HANDLE handle;

    return via_nic_open(nullptr, &nic) || via_nic_close(nic) || VipOpenNic("VINIC", &handle) || VipCloseNic(handle);
}
