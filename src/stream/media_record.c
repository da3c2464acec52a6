/* A description of media as the text of a format record. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "media.h"

#define VIDEO_TYPE "video/raw"
#define AUDIO_TYPE "audio/L" /* and the depth */
#define ANCILLARY_TYPE "video/smpte291"

enum { PACKET_TYPES_MAX = sizeof(struct via_media){0}.did_sdid / sizeof(uint16_t) };

/* ---- Writing ---- */

/* Even with every member at its longest, the record has room to spare. */
__attribute__((format(printf, 2, 3))) static void append(char record[VIA_FORMAT_BYTES_MAX], const char *format, ...)
{
    size_t length = strlen(record);
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(record + length, VIA_FORMAT_BYTES_MAX - length, format, arguments);
    va_end(arguments);
}

static void write_frame_rate(char *record, const struct via_media *media)
{
    if (media->rate)
        append(record, "; exactframerate=%u", media->rate);
    if (media->rate_divisor > 1)
        append(record, "/%u", media->rate_divisor);
}

static void write_video(char *record, const struct via_media *media)
{
    append(record, VIDEO_TYPE "; sampling=%s; width=%u; height=%u; depth=%u%s", media->sampling, media->width,
           media->height, media->depth, media->is_float ? "f" : "");
    write_frame_rate(record, media);
    append(record, "; colorimetry=%s; TCS=%s; RANGE=%s; PAR=%u:%u%s%s", media->colorimetry, media->tcs, media->range,
           media->par_width, media->par_height, media->interlace ? "; interlace" : "",
           media->segmented ? "; segmented" : "");
}

static void write_audio(char *record, const struct via_media *media)
{
    append(record, AUDIO_TYPE "%u; rate=%u; channels=%u", media->depth, media->rate, media->channels);
    if (*media->channel_order)
        append(record, "; channel-order=%s", media->channel_order);
    if (*media->language)
        append(record, "; language=%s", media->language);
}

static void write_ancillary(char *record, const struct via_media *media)
{
    append(record, ANCILLARY_TYPE);
    for (size_t i = 0; i < PACKET_TYPES_MAX && media->did_sdid[i]; i++)
        append(record, "; DID_SDID={0x%02X,0x%02X}", media->did_sdid[i] >> 8, media->did_sdid[i] & UINT8_MAX);
    if (media->vpid_code)
        append(record, "; VPID_Code=%u", media->vpid_code);
    write_frame_rate(record, media);
}

int via_sender_set_media(struct via_sender *sender, uint16_t stream, const struct via_media *media)
{
    char record[VIA_FORMAT_BYTES_MAX] = "";
    struct via_media normal;
    int error = media_normalize(media, &normal, -EINVAL);

    if (error)
        return OUTERMOST(error);
    if (normal.kind == VIA_MEDIA_VIDEO)
        write_video(record, &normal);
    else if (normal.kind == VIA_MEDIA_AUDIO)
        write_audio(record, &normal);
    else
        write_ancillary(record, &normal);
    return OUTERMOST(via_sender_set_format(sender, stream, record, strlen(record)));
}

/* ---- Reading. A record is a peer's, and may hold anything. ---- */

/* Each of these three moves `text` past what it has read. */
static bool skip(const char **text, const char *word)
{
    bool is_there = !strncasecmp(*text, word, strlen(word));

    *text += is_there ? strlen(word) : 0;
    return is_there;
}

static bool read_number(const char **text, int base, uint32_t *number)
{
    size_t digits = strspn(*text, base == 10 ? "0123456789" : "0123456789abcdefABCDEF");
    unsigned long long value = strtoull(*text, NULL, base);

    *text += digits;
    *number = (uint32_t)value;
    return digits && value <= UINT32_MAX;
}

static bool read_byte(const char **text, uint32_t *byte)
{
    return skip(text, "0x") && read_number(text, 16, byte) && *byte <= UINT8_MAX;
}

/* The rest take a whole value. */
static bool take_number(const char *value, uint32_t *number)
{
    return read_number(&value, 10, number) && !*value;
}

static bool take_ratio(const char *value, const char *separator, uint32_t *first, uint32_t *second)
{
    *second = 1;
    return read_number(&value, 10, first) && (skip(&value, separator) ? take_number(value, second) : !*value) &&
           *first && *second;
}

static bool take_text(const char *value, char *text, size_t size)
{
    return (size_t)snprintf(text, size, "%s", value) < size;
}

static bool take_depth(const char *value, struct via_media *media)
{
    bool is_number = read_number(&value, 10, &media->depth);

    media->is_float = skip(&value, "f");
    return is_number && !*value;
}

static bool take_packet_type(const char *value, struct via_media *media)
{
    uint32_t did, sdid;
    size_t count = 0;

    while (count < PACKET_TYPES_MAX && media->did_sdid[count])
        count++;
    if (count == PACKET_TYPES_MAX || !skip(&value, "{") || !read_byte(&value, &did) || !skip(&value, ",") ||
        !read_byte(&value, &sdid) || strcmp(value, "}") != 0)
        return false;
    media->did_sdid[count] = (uint16_t)(did << 8 | sdid);
    return true;
}

static bool take_video_parameter(const char *text, struct via_media *media)
{
    media->interlace |= !strcasecmp(text, "interlace");
    media->segmented |= !strcasecmp(text, "segmented");
    if (skip(&text, "sampling="))
        return take_text(text, media->sampling, sizeof media->sampling);
    if (skip(&text, "width="))
        return take_number(text, &media->width);
    if (skip(&text, "height="))
        return take_number(text, &media->height);
    if (skip(&text, "depth="))
        return take_depth(text, media);
    if (skip(&text, "colorimetry="))
        return take_text(text, media->colorimetry, sizeof media->colorimetry);
    if (skip(&text, "TCS="))
        return take_text(text, media->tcs, sizeof media->tcs);
    if (skip(&text, "RANGE="))
        return take_text(text, media->range, sizeof media->range);
    return !skip(&text, "PAR=") || take_ratio(text, ":", &media->par_width, &media->par_height);
}

static bool take_audio_parameter(const char *text, struct via_media *media)
{
    if (skip(&text, "rate="))
        return take_number(text, &media->rate);
    if (skip(&text, "channels="))
        return take_number(text, &media->channels);
    if (skip(&text, "channel-order="))
        return take_text(text, media->channel_order, sizeof media->channel_order);
    return !skip(&text, "language=") || take_text(text, media->language, sizeof media->language);
}

static bool take_parameter(const char *text, struct via_media *media)
{
    if (media->kind == VIA_MEDIA_AUDIO)
        return take_audio_parameter(text, media);
    if (skip(&text, "exactframerate="))
        return take_ratio(text, "/", &media->rate, &media->rate_divisor);
    if (media->kind == VIA_MEDIA_VIDEO)
        return take_video_parameter(text, media);
    if (skip(&text, "DID_SDID="))
        return take_packet_type(text, media);
    return !skip(&text, "VPID_Code=") || take_number(text, &media->vpid_code);
}

static bool take_type(const char *text, struct via_media *media)
{
    if (!strcasecmp(text, VIDEO_TYPE))
        media->kind = VIA_MEDIA_VIDEO;
    else if (!strcasecmp(text, ANCILLARY_TYPE))
        media->kind = VIA_MEDIA_ANCILLARY;
    else if (skip(&text, AUDIO_TYPE) && take_number(text, &media->depth))
        media->kind = VIA_MEDIA_AUDIO;
    return media->kind;
}

static int parse(const void *record, size_t length, struct via_media *media)
{
    static const char separators[] = "; \t\r\n";
    char text[VIA_FORMAT_BYTES_MAX + 1] = "", *rest;
    struct via_media given = {0};

    if (record && length <= VIA_FORMAT_BYTES_MAX)
        memcpy(text, record, length);

    const char *word = strtok_r(text, separators, &rest);
    if (!word || !take_type(word, &given)) {
        /* A program may ask this of every frame, so it needs no explanation. */
        failure_take(via_fail(-ENOMSG, "there is no record of video, audio or ancillary data"));
        return -ENOMSG;
    }
    while ((word = strtok_r(NULL, separators, &rest)))
        if (!take_parameter(word, &given))
            return via_fail(-EBADMSG, "the format record has a wrong value in '%.64s'", word);
    return media_normalize(&given, media, -EBADMSG);
}

int via_media_parse(const void *record, size_t length, struct via_media *media)
{
    struct via_media parsed;
    int error = parse(record, length, &parsed);

    if (!error)
        memcpy(media, &parsed, sizeof parsed);
    return OUTERMOST(error);
}
