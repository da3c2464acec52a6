/* The ready-made format records. */
#include <stdio.h>
#include <viaduct/media.h>

#include "fixture.h"

#define HD "video/raw; sampling=YCbCr-4:2:2; width=1920; height=1080; depth=10; exactframerate=50"
#define STEREO "audio/L24; rate=48000; channels=2"

static const struct example {
    struct via_media media;
    const char *record;
} examples[] = {
    {{VIA_MEDIA_VIDEO, 50, .depth = 10, 1920, 1080, "YCbCr-4:2:2"},
     HD "; colorimetry=UNSPECIFIED; TCS=SDR; RANGE=NARROW; PAR=1:1"},
    {{VIA_MEDIA_VIDEO, 30000, 1001, 16, 720, 486, "RGB", "BT2100", "BT2100LINHLG", "FULL", 10, 11, .is_float = 1,
      .interlace = 1, .segmented = 1},
     "video/raw; sampling=RGB; width=720; height=486; depth=16f; exactframerate=30000/1001; colorimetry=BT2100; "
     "TCS=BT2100LINHLG; RANGE=FULL; PAR=10:11; interlace; segmented"},
    {{VIA_MEDIA_AUDIO, 48000, .depth = 24, .channels = 2}, STEREO},
    {{VIA_MEDIA_AUDIO, 96000, .depth = 16, .channels = 8, "SMPTE2110.(51,ST)", "de"},
     "audio/L16; rate=96000; channels=8; channel-order=SMPTE2110.(51,ST); language=de"},
    {{.kind = VIA_MEDIA_ANCILLARY}, "video/smpte291"},
    {{VIA_MEDIA_ANCILLARY, 25, .vpid_code = 133, {0x6101, 0x410C}},
     "video/smpte291; DID_SDID={0x61,0x01}; DID_SDID={0x41,0x0C}; VPID_Code=133; exactframerate=25"},
};
enum { EXAMPLES = sizeof examples / sizeof *examples };

static int parse(const char *record, struct via_media *media)
{
    return via_media_parse(record, strlen(record), media);
}

/* What was parsed gives the same record again, on another stream. */
static void records_cross_a_stream(void **state)
{
    struct pair *pair = connect_pair(state, (struct via_receiver_options){0}, 0);

    for (size_t i = 0; i < EXAMPLES; i++) {
        struct via_media media = examples[i].media;

        for (uint16_t stream = 0; stream < 2; stream++) {
            assert_int_equal(via_sender_set_media(pair->sender, stream, &media), 0);
            assert_int_equal(submit(pair->sender, stream, i, 0), 0);

            const struct via_received_frame *frame = next_frame(pair->receiver);
            assert_int_equal(frame->format_length, strlen(examples[i].record));
            assert_memory_equal(frame->format, examples[i].record, frame->format_length);
            assert_int_equal(via_media_parse(frame->format, frame->format_length, &media), 0);
        }
    }
}

static void sizes_are_whole_pixel_groups(void **state)
{
    static const struct {
        const char *sampling;
        uint32_t depth, width, height;
        int bytes;
    } sizes[] = {
        {"YCbCr-4:2:2", 10, 3840, 2160, 20736000},
        {"YCbCr-4:2:2", 8, 1920, 1080, 4147200},
        {"ICtCp-4:2:2", 12, 3, 1, 12},
        {"YCbCr-4:2:0", 8, 1920, 1080, 3110400},
        {"YCbCr-4:2:0", 10, 2, 2, 15},
        {"RGB", 10, 5, 2, 60},
        {"XYZ", 12, 2, 1, 9},
        {"KEY", 10, 4, 1, 5},
        {"RGB", 16, 32767, 32767, -EMSGSIZE},
    };

    (void)state;
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        struct via_media media = {VIA_MEDIA_VIDEO, 50, 1, sizes[i].depth, sizes[i].width, .height = sizes[i].height};

        snprintf(media.sampling, sizeof media.sampling, "%s", sizes[i].sampling);
        assert_int_equal(via_media_bytes(&media), sizes[i].bytes);
    }
    assert_int_equal(via_media_bytes(&examples[2].media), 6);
    assert_int_equal(via_media_bytes(&examples[5].media), 0);
}

static void parameters_from_sdp_are_read(void **state)
{
    struct via_media media;

    (void)state;
    assert_int_equal(
        parse("video/raw sampling=YCbCr-4:2:2;width=1280; height=720; exactframerate=60000/1001; depth=10; "
              "tcs=HLG; colorimetry=BT2020; PM=2110GPM; SSN=ST2110-20:2017; TP=2110TPN; \r\n",
              &media),
        0);
    assert_true(media.width == 1280 && media.height == 720 && media.rate == 60000 && media.rate_divisor == 1001);
    assert_string_equal(media.tcs, "HLG");
    assert_string_equal(media.range, "NARROW");
}

static void wrong_media_are_refused(void **state)
{
    static const char *const wrong[] = {"video/raw",
                                        HD "; width=0",
                                        HD "; height=32768",
                                        HD "; width=4294967297",
                                        HD "; width=-1",
                                        HD "; width=1x",
                                        HD "; depth=9",
                                        HD "; depth=10f",
                                        HD "; sampling=YCbCr",
                                        HD "; sampling=YCbCr-4:2:2-and-more",
                                        HD "; TCS=P",
                                        HD "; RANGE=WIDE",
                                        HD "; colorimetry=BT7090",
                                        HD "; exactframerate=50/0",
                                        HD "; exactframerate=59.94",
                                        HD "; PAR=0:1",
                                        HD "; segmented",
                                        "audio/L8; rate=8000; channels=1",
                                        STEREO "; rate=0",
                                        STEREO "; channels=65",
                                        STEREO "; language=\x1b",
                                        "video/smpte291; DID_SDID={0x161,0x01}",
                                        "video/smpte291; DID_SDID={0x61}",
                                        "video/smpte291; VPID_Code=256"};
    struct pair *pair = *state;
    struct via_media media = examples[3].media;
    char many[VIA_FORMAT_BYTES_MAX] = "video/smpte291";

    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        if (parse(wrong[i], &media) != -EBADMSG)
            fail_msg("%s", wrong[i]);
    for (size_t i = 0, length = strlen(many); i <= sizeof media.did_sdid / sizeof *media.did_sdid; i++)
        length += (size_t)snprintf(many + length, sizeof many - length, "; DID_SDID={0x61,0x01}");
    assert_int_equal(parse(many, &media), -EBADMSG);
    assert_int_equal(parse("video/rawest", &media), -ENOMSG);
    assert_int_equal(via_media_parse(NULL, 0, &media), -ENOMSG);
    assert_int_equal(via_media_parse(pattern(0), PATTERN_BYTES, &media), -ENOMSG);
    assert_string_equal(media.language, "de");

    assert_int_equal(via_sender_open(NULL, &pair->sender), 0);
    assert_int_equal(via_sender_set_media(pair->sender, 0, NULL), -EINVAL);
    assert_int_equal(via_sender_set_media(pair->sender, 0, &(struct via_media){0}), -EINVAL);
    media.language[1] = ';';
    assert_int_equal(via_sender_set_media(pair->sender, 0, &media), -EINVAL);
    memset(media.language, 'x', sizeof media.language);
    assert_int_equal(via_sender_set_media(pair->sender, 0, &media), -EINVAL);
    assert_non_null(strstr(via_last_error(), "language"));
}

static void a_damaged_record_is_refused_or_usable(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        const char *record = examples[round % EXAMPLES].record;
        uint32_t length = (uint32_t)strlen(record);
        struct via_media media;
        char damaged[256];

        memcpy(damaged, record, length + 1);
        damaged[draw(&seed, length)] = (char)(round % 5 ? record[draw(&seed, length)] : (char)draw(&seed, 256));

        int error = via_media_parse(damaged, length - (round % 7 ? 0 : draw(&seed, length)), &media);
        assert_true(error ? error == -EBADMSG || error == -ENOMSG : via_media_bytes(&media) != -EINVAL);
    }
}

int test_media(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(records_cross_a_stream),
        cmocka_unit_test(sizes_are_whole_pixel_groups),
        cmocka_unit_test(parameters_from_sdp_are_read),
        PAIR_TEST(wrong_media_are_refused),
        cmocka_unit_test(a_damaged_record_is_refused_or_usable),
    };

    return cmocka_run_group_tests_name("media", tests, NULL, NULL);
}
