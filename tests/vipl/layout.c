/* What clients assume of the header. This is compiled as C89 and as C++98. */
#include <assert.h>
#include <vipl.h>

int main(void)
{
    IN VIP_NIC_HANDLE nic;
    OUT VIP_DESCRIPTOR descriptor;

    /* NOLINTBEGIN(cert-dcl03-c,misc-static-assert): neither language has static_assert. */
    assert(sizeof descriptor == 64 && sizeof descriptor.CS == 32 && sizeof descriptor.DS[0] == 16);
    assert(offsetof(VIP_CONTROL_SEGMENT, NextHandle) == 8 && offsetof(VIP_CONTROL_SEGMENT, SegCount) == 12);
    assert(offsetof(VIP_CONTROL_SEGMENT, Control) == 14 && offsetof(VIP_CONTROL_SEGMENT, Reserved) == 16);
    assert(offsetof(VIP_CONTROL_SEGMENT, ImmediateData) == 20 && offsetof(VIP_CONTROL_SEGMENT, Length) == 24);
    assert(offsetof(VIP_DATA_SEGMENT, Handle) == 8 && offsetof(VIP_DATA_SEGMENT, Length) == 12);
    assert(offsetof(VIP_ADDRESS_SEGMENT, Handle) == 8 && offsetof(VIP_NET_ADDRESS, HostAddress) == 4);
    assert(VIP_NO_MATCH == 14 && VIP_NOT_REACHABLE == 15 && VIP_STATE_ERROR == 3 && VIP_ERROR_CATASTROPHIC == 10);
    assert((VIP_STATUS_RESERVED ^ VIP_STATUS_DONE ^ VIP_STATUS_ERROR_MASK ^ VIP_STATUS_OP_MASK ^
            VIP_STATUS_IMMEDIATE) == 0xFFFFFFFF);
    /* NOLINTEND(cert-dcl03-c,misc-static-assert) */
    return VipOpenNic("VINIC0", &nic) != VIP_SUCCESS || VipCloseNic(nic) != VIP_SUCCESS;
}
