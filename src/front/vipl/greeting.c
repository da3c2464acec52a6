#include "greeting.h"

struct greeting greeting_make(const struct vi *vi, struct via_name discriminator)
{
    struct greeting greeting = {.quality = (uintptr_t)vi->attributes.QoS,
                                .transfer_bytes = (uint32_t)vi->attributes.MaxTransferSize,
                                .level = (uint8_t)vi->attributes.ReliabilityLevel,
                                .may_write = !!vi->attributes.EnableRdmaWrite,
                                .may_read = !!vi->attributes.EnableRdmaRead,
                                .discriminator_length = (uint8_t)discriminator.length};

    if (discriminator.length)
        memcpy(greeting.discriminator, discriminator.bytes, discriminator.length);
    return greeting;
}

bool greeting_read(const struct via_greeting *native, struct greeting *greeting)
{
    memcpy(greeting, native->bytes, sizeof *greeting);
    return native->length == sizeof *greeting && greeting->discriminator_length <= DISCRIMINATOR_MAX;
}

VIP_VI_ATTRIBUTES greeting_attributes(const struct greeting *greeting)
{
    return (VIP_VI_ATTRIBUTES){.ReliabilityLevel = greeting->level,
                               .MaxTransferSize = greeting->transfer_bytes,
                               .QoS = (VIP_QOS)(uintptr_t)greeting->quality,
                               .EnableRdmaWrite = greeting->may_write,
                               .EnableRdmaRead = greeting->may_read};
}

VIP_RETURN greeting_compare(const struct vi *vi, const struct greeting *greeting)
{
    if (greeting->level != vi->attributes.ReliabilityLevel)
        return VIP_INVALID_RELIABILITY_LEVEL;
    if (greeting->transfer_bytes != vi->attributes.MaxTransferSize)
        return VIP_INVALID_MTU;
    return greeting->quality != (uintptr_t)vi->attributes.QoS ? VIP_INVALID_QOS : VIP_SUCCESS;
}

VIP_RETURN greeting_match(const struct vi *vi, const struct greeting *greeting)
{
    VIP_RETURN result = greeting_compare(vi, greeting);

    if (!result)
        return VIP_SUCCESS;
    return REFUSE(result,
                  "the VI has ReliabilityLevel %u, MaxTransferSize %lu and QoS %p, and the peer's %u, %u and %p",
                  vi->attributes.ReliabilityLevel, vi->attributes.MaxTransferSize, vi->attributes.QoS, greeting->level,
                  greeting->transfer_bytes, (void *)(uintptr_t)greeting->quality);
}
