/* Format records for streams of uncompressed video, PCM audio and ancillary data.
 *
 * docs/streams.md is the guide, and the conventions of viaduct.h apply.
 *
 * A record is a line of text with no terminating zero. It has a media type, and then parameters with the names and
 * values that SMPTE ST 2110 gives them in SDP. For example:
 *
 *   video/raw; sampling=YCbCr-4:2:2; width=1920; height=1080; depth=10; exactframerate=60000/1001; colorimetry=BT709
 *   audio/L24; rate=48000; channels=2; channel-order=SMPTE2110.(ST)
 *   video/smpte291; DID_SDID={0x61,0x01}; VPID_Code=133
 *
 * A record says how frames are laid out, but the library never looks into a frame. */
#ifndef VIADUCT_MEDIA_H
#define VIADUCT_MEDIA_H

#include "stream.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* What a stream carries, and how its frames are laid out. */
enum via_media_kind {
    /* Video as in ST 2110-20. A frame is a whole picture, even if it is interlaced, from the top line down. A line is
     * made of whole pixel groups, whose samples have no padding and start with their most significant bit. For 4:2:2
     * their order is Cb, Y, Cr, Y. */
    VIA_MEDIA_VIDEO = 1,
    /* Audio as in ST 2110-30. A frame is any number of signed, big-endian samples, with the channels interleaved. */
    VIA_MEDIA_AUDIO,
    /* Ancillary data as in ST 2110-40. A frame is the ST 291 packets of one picture or field, as RFC 8331 lays them out
     * from ANC_Count on. */
    VIA_MEDIA_ANCILLARY,
};

/* A stream's format. Members that do not apply to its kind are ignored. Each text ends with a zero. */
struct via_media {
    enum via_media_kind kind;
    /* For video: the pictures a second, as a fraction whose divisor defaults to 1. For ancillary data it is optional.
     * For audio, `rate` alone is the samples a second. */
    uint32_t rate, rate_divisor;
    uint32_t depth; /* The bits of a sample: 8, 10, 12 or 16 for video, and 16 or 24 for audio. */

    uint32_t width, height; /* For video: the picture's size in pixels, up to 32,767 each way. */
    /* For video: RGB, XYZ or KEY (an alpha channel); or YCbCr, CLYCbCr or ICtCp, followed by -4:4:4, -4:2:2 or
     * -4:2:0. */
    char sampling[16];
    /* For video: BT601, BT709, BT2020, BT2100, ST2065-1, ST2065-3, XYZ, ALPHA, or the default, UNSPECIFIED. */
    char colorimetry[16];
    /* For video: the transfer characteristic. The default is SDR, and the others are PQ, HLG, LINEAR, BT2100LINPQ,
     * BT2100LINHLG, ST2065-1, ST428-1, DENSITY, ST2115LOGS3 and UNSPECIFIED. */
    char tcs[16];
    char range[16];                 /* For video: FULL, FULLPROTECT, or the default, NARROW. */
    uint32_t par_width, par_height; /* For video: a pixel's aspect ratio. The default is 1:1. */
    int is_float;                   /* For video: whether the samples are 16-bit floating-point numbers. */
    int interlace, segmented; /* For video: set the first if it is interlaced, and both for segmented frames (PsF). */

    uint32_t channels;      /* For audio: the number of channels, up to 64. */
    char channel_order[96]; /* For audio, optionally: their order, such as "SMPTE2110.(51,ST)". */
    char language[16];      /* For audio, optionally: its language, such as "en". */

    uint32_t vpid_code; /* For ancillary data, optionally: the first byte of the video's ST 352 payload identifier. */
    /* For ancillary data, optionally: the types of packet, such as 0x6101 for captions. The list ends at the first
     * 0. */
    uint16_t did_sdid[32];

    uint64_t reserved[8];
};

/* Says what a stream carries, with the format record for `media`. It is otherwise like via_sender_set_format(). Fails
 * with -EINVAL if a member is missing, or out of its range. */
int via_sender_set_media(struct via_sender *sender, uint16_t stream, const struct via_media *media);

/* Reads a format record, such as a received frame's. It fills in the defaults, and skips parameters that it does not
 * know. A call that fails leaves `media` alone.
 *
 *   -ENOMSG   The record is NULL, or is of none of the three kinds.
 *   -EBADMSG  The record is of one of those kinds, but is wrong. */
int via_media_parse(const void *record, size_t length, struct via_media *media);

/* Returns the bytes of one picture, or of one sample of every audio channel. For ancillary data it returns 0. Fails
 * with -EINVAL if a member is missing or out of its range, and with -EMSGSIZE for a picture that is too large to be a
 * frame. */
int via_media_bytes(const struct via_media *media);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
