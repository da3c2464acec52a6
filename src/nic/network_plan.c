#include "network_plan.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/address.h"
#include "base/clock.h"
#include "card.h"
#include "link/crypto/key.h"
#include "link/fabric/fabric.h"

enum { BASE_PORT = 24000, TIMEOUT_MIN_MS = 100, TIMEOUT_MAX_MS = 86400000 };

/* The option, or else the variable; NULL if that is unset or blank. */
static const char *setting(const char *option, const char *variable)
{
    const char *text = option ? option : secure_getenv(variable);

    while (text && isspace((unsigned char)*text))
        text++;
    return text && *text ? text : NULL;
}

static bool is_blank(const char *text)
{
    return !text[strspn(text, " \t\r\n")];
}

static bool is_word(const char *text, const char *word)
{
    return !strncasecmp(text, word, strlen(word)) && is_blank(text + strlen(word));
}

static int read_switch(bool option, const char *variable, bool *is_on)
{
    const char *text = setting(NULL, variable);

    if (text && !is_word(text, "0") && !is_word(text, "1"))
        return via_fail(-EINVAL, "$%s must be 0 or 1, not \"%.64s\"", variable, text);
    *is_on = option || (text && is_word(text, "1"));
    return 0;
}

/* Not strtod(), which follows the program's locale. Returns 0 for anything but digits with an optional fraction. */
static int64_t seconds_to_ms(const char *text)
{
    int64_t ms = 0;

    for (; isdigit((unsigned char)*text) && ms <= TIMEOUT_MAX_MS; text++)
        ms = ms * 10 + (*text - '0') * 1000;
    if (*text == '.')
        for (int64_t unit = 100; isdigit((unsigned char)*++text); unit /= 10)
            ms += (*text - '0') * unit;
    return is_blank(text) ? ms : 0;
}

static int read_timeout(int option_ms, struct net_config *config)
{
    const char *text = option_ms ? NULL : setting(NULL, "VIADUCT_PEER_TIMEOUT");
    int64_t ms = !text ? option_ms : is_word(text, "never") ? VIA_FOREVER : seconds_to_ms(text);

    if (!text && !ms)
        config->timeout_ns = NET_TIMEOUT_NS;
    else if (ms == VIA_FOREVER)
        config->timeout_ns = LINK_NEVER;
    else if (ms >= TIMEOUT_MIN_MS && ms <= TIMEOUT_MAX_MS)
        config->timeout_ns = (uint64_t)ms * NS_PER_MS;
    else if (text)
        return via_fail(-EINVAL, "the peer timeout must be from 0.1 to 86400 seconds, or \"never\", not \"%.64s\"",
                        text);
    else
        return via_fail(-EINVAL, "a peer timeout of %d ms is not from 0.1 to 86400 seconds", option_ms);
    return 0;
}

/* A slot's port is the base port plus the slot. A range within the default one only narrows the choice of slots, so
 * peers need not know of it. Any other range moves the base. */
static int read_ports(const char *text, struct network_plan *plan)
{
    unsigned long first = BASE_PORT + 1;
    unsigned long last = BASE_PORT + LINK_NICS_MAX;

    if (text) {
        char *end;
        first = last = strtoul(text, &end, 10);
        end += strspn(end, " ");
        if (*end == '-')
            last = strtoul(end + 1, &end, 10);
        if (!is_blank(end) || !first || first > last || last > UINT16_MAX || last - first >= LINK_NICS_MAX)
            return via_fail(-EINVAL, "the ports must be FIRST or FIRST-LAST, and at most %d of them, not \"%.64s\"",
                            LINK_NICS_MAX, text);
    }
    plan->config.base_port = (uint16_t)(first > BASE_PORT && last <= BASE_PORT + LINK_NICS_MAX ? BASE_PORT : first - 1);
    plan->slots = (struct slot_range){(uint16_t)(first - plan->config.base_port), (uint16_t)(last - first + 1)};
    return 0;
}

static int read_advertised(const char *text, struct via_address *address)
{
    int error = text ? via_address_parse(text, address) : 0;

    if (!error && text && address_is_wildcard(address))
        return via_fail(-EINVAL, "the advertised address must be one that peers can reach, not \"%.64s\"", text);
    return error;
}

static int read_key(const struct via_nic_options *options, struct network_plan *plan)
{
    _Static_assert(VIA_KEY_BYTES == sizeof plan->config.key, "one key");
    struct key_file file;

    if (options->key) {
        memcpy(plan->config.key, options->key, sizeof plan->config.key);
        plan->has_key = true;
        return 0;
    }
    int found = key_load(options->key_file, plan->config.key, &file);
    if (found < 0)
        return via_fail(found, "%s", file.reason);
    plan->has_key = found;
    if (found)
        snprintf(plan->key_file, sizeof plan->key_file, "%.*s", (int)sizeof plan->key_file - 1, file.path);
    return 0;
}

static int read_fabric(const char *text, bool is_efa, struct network_plan *plan)
{
    size_t length = text ? strlen(text) : 0;
    struct fabric_reason reason;

    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    if (!length)
        return 0;
    for (size_t i = 0; i < length; i++)
        if (text[i] <= ' ' || text[i] > '~' || length >= sizeof plan->fabric)
            return via_fail(-EINVAL, "a fabric is one provider's name, such as efa or tcp, not \"%.64s\"", text);
    if (!plan->has_key)
        return via_fail(-ENOKEY, "a fabric is set, but no key is set to reach other hosts: "
                                 "make one with `viaduct keygen`, and copy it to each host");
    memcpy(plan->fabric, text, length);

    /* A NIC that poses as an EFA is what libfabric's efa provider runs on, so it uses UDP itself. */
    bool is_for_efa = !strcasecmp(plan->fabric, "efa");
    if (is_for_efa && is_efa) {
        *plan->fabric = '\0';
        return 0;
    }

    int error = fabric_load(plan->fabric, is_for_efa && card_is_efa(secure_getenv("VIADUCT_CARD")), &reason);
    return error ? via_fail(error, "%s", reason.text) : 0;
}

static int check_roce(const struct via_nic_options *options)
{
    if (options->card == VIA_CARD_EFA || setting(options->fabric, "VIADUCT_FABRIC") ||
        setting(options->advertise, "VIADUCT_ADVERTISE"))
        return via_fail(-EINVAL, "RoCE does not go with an EFA, a fabric or an advertised address");
    return 0;
}

int network_plan(const struct via_nic_options *options, struct network_plan *plan)
{
    const char *reason;

    *plan = (struct network_plan){0};
    int error = read_switch(options->roce, "VIADUCT_ROCE", &plan->has_roce);
    if (error || plan->has_roce)
        return error ? error : check_roce(options);
    error = read_switch(options->unprotected, "VIADUCT_UNPROTECTED", &plan->config.unprotected);
    if (!error)
        error = read_timeout(options->peer_timeout_ms, &plan->config);
    if (!error)
        error = read_ports(setting(options->ports, "VIADUCT_PORTS"), plan);
    if (!error)
        error = read_advertised(setting(options->advertise, "VIADUCT_ADVERTISE"), &plan->advertised);
    if (!error)
        error = read_key(options, plan);
    if (!error)
        error = read_fabric(setting(options->fabric, "VIADUCT_FABRIC"), options->card == VIA_CARD_EFA, plan);
    if (error || !plan->has_key)
        return error;
    error = crypto_load(&reason);
    return error ? via_fail(error, "%s", reason) : 0;
}
