#include "agent/processes/tracer_info.h"

#include "support/expect.h"

/* {"v": 2, "keys": [{"k": 256}, nil, 1.5], "id": "abc", "bad": "\xff", "env": "prod"} */
static const uint8_t PUBLISHED[] = "\x85\xa1v\x02\xa4keys\xdc\x00\x03\x81\xa1k\xcd\x01\x00\xc0\xca\x3f\xc0\x00\x00"
                                   "\xa2id\xd9\003abc\243bad\xa1\xff\243env\xda\x00\x04prod";

TestSuite(tracer_info, .timeout = TEST_TIMEOUT_SECONDS);

Test(tracer_info, the_strings_of_a_whole_map_are_read_and_all_else_is_passed_over)
{
    g_autoptr(json_t) entries = tracer_info_parse(PUBLISHED, sizeof(PUBLISHED) - 1);
    g_autoptr(json_t) expected = json_pack("{ss ss}", "id", "abc", "env", "prod");
    cr_expect(json_equal(entries, expected));
    for (size_t length = 0; length < sizeof(PUBLISHED) - 1; length++)
        cr_expect_null(tracer_info_parse(PUBLISHED, length));
}

Test(tracer_info, any_byte_may_be_wrong)
{
    for (size_t at = 0; at < sizeof(PUBLISHED) - 1; at++) {
        g_autofree uint8_t *bytes = g_memdup2(PUBLISHED, sizeof(PUBLISHED) - 1);
        for (int value = 0; value <= UINT8_MAX; value++) {
            bytes[at] = (uint8_t)value;
            g_autoptr(json_t) entries = tracer_info_parse(bytes, sizeof(PUBLISHED) - 1);
            cr_assert_leq(json_object_size(entries), 5);
        }
    }
}
