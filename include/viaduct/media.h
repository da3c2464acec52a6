/* Ready-made format records for streams of uncompressed video, PCM audio and ancillary data. docs/streams.md is the
 * guide, and the conventions are those of viaduct.h.
 *
 * A record is a line of text with no terminating zero: a media type, and then parameters with the names and values that
 * SMPTE ST 2110 gives them in SDP. For example:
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

enum via_media_kind {
    /* As in ST 2110-20. A frame is a whole picture, even if interlaced, from the top line down. A line is whole pixel
     * groups: samples with no padding, most significant bit first; for 4:2:2 in the order Cb, Y, Cr, Y. */
    VIA_MEDIA_VIDEO = 1,
    /* As in ST 2110-30. A frame is any number of signed, big-endian samples, with the channels interleaved. */
    VIA_MEDIA_AUDIO,
    /* As in ST 2110-40. A frame is the ST 291 packets of one picture or field, as RFC 8331 has them from ANC_Count on.
     */
    VIA_MEDIA_ANCILLARY,
};

/* Members that are not of its kind are ignored. Texts end with a zero. */
struct via_media {
    enum via_media_kind kind;
    /* Pictures a second, as a fraction whose divisor defaults to 1; optional for ancillary data. For audio, `rate`
     * alone is the samples a second. */
    uint32_t rate, rate_divisor;
    uint32_t depth; /* bits of a sample: 8, 10, 12 or 16 for video, and 16 or 24 for audio */

    /* Video */
    uint32_t width, height; /* up to 32,767 */
    /* RGB, XYZ, KEY (an alpha channel); or YCbCr, CLYCbCr or ICtCp, followed by -4:4:4, -4:2:2 or -4:2:0 */
    char sampling[16];
    char colorimetry[16]; /* BT601, BT709, BT2020, BT2100, ST2065-1, ST2065-3, XYZ, ALPHA or UNSPECIFIED (default) */
    /* The transfer characteristic: SDR (default), PQ, HLG, LINEAR, BT2100LINPQ, BT2100LINHLG, ST2065-1, ST428-1,
     * DENSITY, ST2115LOGS3 or UNSPECIFIED */
    char tcs[16];
    char range[16];                 /* NARROW (default), FULLPROTECT or FULL */
    uint32_t par_width, par_height; /* a pixel's aspect ratio; default 1:1 */
    int is_float;                   /* the samples are 16-bit floating-point numbers */
    int interlace, segmented;       /* both, for a progressive segmented frame */

    /* Audio */
    uint32_t channels;      /* up to 64 */
    char channel_order[96]; /* optional, such as "SMPTE2110.(51,ST)" */
    char language[16];      /* optional, such as "en" */

    /* Ancillary data */
    uint32_t vpid_code;    /* optional: the first byte of the video's ST 352 payload identifier */
    uint16_t did_sdid[32]; /* optional: the types of packet, up to the first 0, such as 0x6101 for captions */

    uint64_t reserved[8];
};

/* As via_sender_set_format(), with the record for `media`. -EINVAL if a member is missing, or out of its range. */
int via_sender_set_media(struct via_sender *sender, uint16_t stream, const struct via_media *media);
/* Reads a record, such as a received frame's, and fills in the defaults. It skips parameters that it does not know.
 * -ENOMSG if the record is of none of these kinds, or is NULL; -EBADMSG if it is of one, but wrong. A call that fails
 * leaves `media` alone. */
int via_media_parse(const void *record, size_t length, struct via_media *media);
/* Returns the bytes of one picture, or of one sample of every channel; or 0 for ancillary data. -EINVAL as above, and
 * -EMSGSIZE for a picture that is too large to be a frame. */
int via_media_bytes(const struct via_media *media);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
