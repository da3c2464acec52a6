/* From docs/network.md of release 0.1.0. Prints the fingerprint of the key whose digits are its argument. */
#include <inttypes.h>
#include <viaduct.h>

#include "program.h"

int main(int argc, char **argv)
{
    uint8_t key[VIA_KEY_BYTES];
    struct via_nic_info info;
    struct via_nic *nic;

    require(argc == 2 && strlen(argv[1]) == 2 * sizeof key);
    for (size_t i = 0; i < sizeof key; i++)
        key[i] = (uint8_t)strtoul((char[]){argv[1][2 * i], argv[1][2 * i + 1], 0}, NULL, 16);
    check(via_nic_open(&(struct via_nic_options){.key = key}, &nic));
    check(via_nic_query(nic, &info));
    printf("%016" PRIx64 "\n", info.network.key_fingerprint);
    check(via_nic_close(nic));
    return 0;
}
