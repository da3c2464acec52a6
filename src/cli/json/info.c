/* A NIC's description as JSON. */
#include <err.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>

#include "info.h"
#include "json.h"

static json_t *network_as_json(const struct via_network_info *network)
{
    if (!network->port)
        return json_null();
    if (network->roce)
        return json_pack("{sb si sI}", "roce", true, "port", network->port, "buffer_bytes",
                         (json_int_t)network->buffer_bytes);
    char fingerprint[sizeof "0123456789abcdef"];
    snprintf(fingerprint, sizeof fingerprint, "%016" PRIx64, network->key_fingerprint);
    json_t *object = json_pack("{ss ss ss si sI ss?}", "key_file", network->key_file, "key_fingerprint", fingerprint,
                               "cipher", network->cipher, "port", network->port, "buffer_bytes",
                               (json_int_t)network->buffer_bytes, "fabric", network->fabric);
    if (!object)
        errx(EXIT_FAILURE, "the key file's name is not UTF-8, which --json cannot show");
    return object;
}

void info_print_json(const struct via_nic_info *info, const struct via_device_info *device, int process_vm_error)
{
    char text[VIA_ADDRESS_TEXT_MAX], host_id[sizeof "0123456789abcdef"];
    json_t *gids = json_array(), *numbers = json_object();
    for (uint32_t i = 0; i < VIA_GIDS && *device->gids[i].interface; i++) {
        const struct via_nic_address *gid = &device->gids[i];
        if (json_array_append_new(gids, json_pack("{ss ss}", "address", via_address_format(&gid->address, text),
                                                  "interface", gid->interface)))
            errx(EXIT_FAILURE, "the name of interface %u is not UTF-8, which --json cannot show", gid->interface_index);
    }
    for (size_t i = 0; i < limit_count; i++)
        json_object_set_new(numbers, limits[i].key, json_integer(limit_value(info, &limits[i])));
    snprintf(host_id, sizeof host_id, "%016" PRIx64, info->host_id);
    print_json(json_pack("{ss ss ss sb so so so}", "version", VIA_VERSION, "address",
                         via_address_format(&info->address, text), "host_id", host_id, "process_vm", !process_vm_error,
                         "network", network_as_json(&info->network), "gids", gids, "limits", numbers));
}
