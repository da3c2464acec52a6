#include "media.h"

#include <string.h>

#include "base/error.h"

enum { PIXELS_MAX = 32767, CHANNELS_MAX = 64 };

/* The smallest block of pixels that has samples of its own. */
static const struct sampling {
    const char *names;
    uint32_t samples, columns, rows;
} samplings[] = {
    {"YCbCr-4:4:4 CLYCbCr-4:4:4 ICtCp-4:4:4 RGB XYZ", 3, 1, 1},
    {"YCbCr-4:2:2 CLYCbCr-4:2:2 ICtCp-4:2:2", 4, 2, 1},
    {"YCbCr-4:2:0 CLYCbCr-4:2:0 ICtCp-4:2:0", 6, 2, 2},
    {"KEY", 1, 1, 1},
};

/* Texts are a program's, and may lack their zero. */
enum { NAME_BYTES = sizeof(struct via_media){0}.sampling };

static bool is_among(const char name[NAME_BYTES], const char *names)
{
    for (size_t length; *names; names += length + (names[length] == ' ')) {
        length = strcspn(names, " ");
        if (!strncmp(name, names, length) && !name[length])
            return true;
    }
    return false;
}

static const struct sampling *sampling_of(const struct via_media *media)
{
    for (size_t i = 0; i < sizeof samplings / sizeof *samplings; i++)
        if (is_among(media->sampling, samplings[i].names))
            return &samplings[i];
    return NULL;
}

/* The first of `names` is the default. */
static int normalize_name(char name[NAME_BYTES], const char given[NAME_BYTES], const char *member, const char *names,
                          int error)
{
    if (*given && !is_among(given, names))
        return via_fail(error, "the video's %s is '%.*s', which is none of %s", member, NAME_BYTES, given, names);

    const char *chosen = *given ? given : names;
    memcpy(name, chosen, strcspn(chosen, " "));
    return 0;
}

static int normalize_video(const struct via_media *given, struct via_media *media, int error)
{
    if (!sampling_of(given))
        return via_fail(error, "the video's sampling is '%.*s', not one such as YCbCr-4:2:2 or RGB", NAME_BYTES,
                        given->sampling);
    if (!given->width || !given->height || given->width > PIXELS_MAX || given->height > PIXELS_MAX)
        return via_fail(error, "the video's width and height are 1 to %d each, not %u and %u", PIXELS_MAX, given->width,
                        given->height);
    if (given->depth != 16 && (given->is_float || (given->depth != 8 && given->depth != 10 && given->depth != 12)))
        return via_fail(error, "the video's depth is 8, 10, 12 or 16, and 16 for floating point, not %u", given->depth);
    if (!given->rate)
        return via_fail(error, "the video has no frame rate");
    if (given->segmented && !given->interlace)
        return via_fail(error, "video that is segmented must have interlace too");
    if (!given->par_width != !given->par_height)
        return via_fail(error, "the pixel aspect ratio is %u:%u", given->par_width, given->par_height);
    memcpy(media->sampling, given->sampling, strlen(given->sampling));
    media->width = given->width;
    media->height = given->height;
    media->depth = given->depth;
    media->par_width = given->par_width ? given->par_width : 1;
    media->par_height = given->par_height ? given->par_height : 1;
    media->is_float = given->is_float != 0;
    media->interlace = given->interlace != 0;
    media->segmented = given->segmented != 0;

    bool is_wrong =
        normalize_name(media->colorimetry, given->colorimetry, "colorimetry",
                       "UNSPECIFIED BT601 BT709 BT2020 BT2100 ST2065-1 ST2065-3 XYZ ALPHA", error) ||
        normalize_name(media->tcs, given->tcs, "TCS",
                       "SDR PQ HLG LINEAR BT2100LINPQ BT2100LINHLG ST2065-1 ST428-1 DENSITY ST2115LOGS3 UNSPECIFIED",
                       error) ||
        normalize_name(media->range, given->range, "range", "NARROW FULLPROTECT FULL", error);
    return is_wrong ? error : 0;
}

/* Fails unless it can stand in a record as one value. */
static bool copy_text(char *text, const char *given, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        text[i] = given[i];
        if (given[i] <= ' ' || given[i] > '~' || given[i] == ';')
            return !given[i];
    }
    return false;
}

static int normalize_audio(const struct via_media *given, struct via_media *media, int error)
{
    if (given->depth != 16 && given->depth != 24)
        return via_fail(error, "the audio's depth is 16 or 24, not %u", given->depth);
    if (!given->rate || given->rate_divisor > 1)
        return via_fail(error, "the audio's rate is a whole number of samples a second, above 0");
    if (!given->channels || given->channels > CHANNELS_MAX)
        return via_fail(error, "the audio has 1 to %d channels, not %u", CHANNELS_MAX, given->channels);
    if (!copy_text(media->channel_order, given->channel_order, sizeof media->channel_order) ||
        !copy_text(media->language, given->language, sizeof media->language))
        return via_fail(error, "the audio's channel order or language is too long, or is not one word of ASCII");
    media->depth = given->depth;
    media->channels = given->channels;
    return 0;
}

static int normalize_ancillary(const struct via_media *given, struct via_media *media, int error)
{
    if (given->vpid_code > UINT8_MAX)
        return via_fail(error, "a VPID code is one byte, not %u", given->vpid_code);
    media->vpid_code = given->vpid_code;
    for (size_t i = 0; i < sizeof given->did_sdid / sizeof *given->did_sdid && given->did_sdid[i]; i++)
        media->did_sdid[i] = given->did_sdid[i];
    return 0;
}

int media_normalize(const struct via_media *given, struct via_media *media, int error)
{
    memset(media, 0, sizeof *media);
    if (!given)
        return via_fail(error, "the description of the media is missing");
    if (CHECK_RESERVED(given))
        return -EINVAL;
    media->kind = given->kind;
    media->rate = given->rate;
    media->rate_divisor = given->rate && given->rate_divisor ? given->rate_divisor : 1;
    switch (given->kind) {
    case VIA_MEDIA_VIDEO:
        return normalize_video(given, media, error);
    case VIA_MEDIA_AUDIO:
        return normalize_audio(given, media, error);
    case VIA_MEDIA_ANCILLARY:
        return normalize_ancillary(given, media, error);
    }
    return via_fail(error, "the media's kind is %u, which is not video, audio or ancillary data", given->kind);
}

/* A pixel group is the fewest blocks that fill whole bytes. */
static int picture_bytes(const struct via_media *media)
{
    const struct sampling *sampling = sampling_of(media);
    uint64_t block_bits = (uint64_t)sampling->samples * media->depth, blocks = 1;

    while (blocks * block_bits % 8)
        blocks++;

    uint64_t columns = blocks * sampling->columns;
    uint64_t groups = (media->width + columns - 1) / columns * ((media->height + sampling->rows - 1) / sampling->rows);
    uint64_t bytes = groups * blocks * block_bits / 8;
    return bytes > VIA_FRAME_BYTES_MAX ? via_fail(-EMSGSIZE, "a frame has %d MiB at most", VIA_FRAME_BYTES_MAX >> 20)
                                       : (int)bytes;
}

int via_media_bytes(const struct via_media *media)
{
    struct via_media normal;
    int error = media_normalize(media, &normal, -EINVAL);

    if (error)
        return OUTERMOST(error);
    return OUTERMOST(normal.kind == VIA_MEDIA_VIDEO ? picture_bytes(&normal)
                                                    : (int)(normal.channels * normal.depth / 8));
}
