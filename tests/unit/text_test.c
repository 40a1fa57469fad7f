/* Text from bytes that a target or a user gave. */
#include "util/text.h"

#include "options/values.h"
#include "proc/procfs.h"
#include "ruby/vm/encodings.h"
#include "util/clock.h"

#include "support/expect.h"

TestSuite(text, .timeout = TEST_TIMEOUT_SECONDS);

Test(text, bytes_that_are_no_character_are_written_out)
{
    expect_text(text_from_bytes(BYTES("größe 日本")), "größe 日本");
    expect_text(text_from_bytes(BYTES("a\0z\xff\xe6\x97")), "a\\x00z\\xFF\\xE6\\x97");
    expect_text(text_from_bytes(BYTES("\xed\xa0\x80\xc0\x80")), "\\xED\\xA0\\x80\\xC0\\x80");
    expect_text(text_from_bytes(BYTES("")), "");
}

Test(text, nothing_that_a_terminal_acts_on_reaches_it)
{
    expect_text(text_for_terminal("é\x1b[2J\n\x7f\xc2\x9b\xe2\x80\xa8\xff"), "é\\x1B[2J\\x0A\\x7F\\u009B\\u2028\\xFF");
}

Test(text, any_bytes_become_utf_8_that_stays_as_it_is)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    for (int round = 0; round < 2000; round++) {
        uint32_t bytes[] = {g_rand_int(random), g_rand_int(random), g_rand_int(random)};
        g_autofree char *text = text_from_bytes(bytes, random_below(random, sizeof(bytes) + 1));
        g_autofree char *again = text_from_bytes(text, strlen(text));
        if (!g_utf8_validate(text, -1, NULL) || strcmp(text, again) != 0)
            cr_assert_fail("in round %d", round);
    }
}

Test(text, an_encoding_is_known_by_its_name_in_ruby)
{
    expect_text(encodings_convert("ISO-8859-1", BYTES("caf\xe9")), "café");
    expect_text(encodings_convert("Shift_JIS", BYTES("\x93\xfa\x96\x7b~")), "日本~");
    expect_text(encodings_convert("Windows-31J", BYTES("\x93\xfa")), "日");
    expect_text(encodings_convert("Windows-1251", BYTES("\xe4\xe0")), "да");
    expect_text(encodings_convert("macRoman", BYTES("\x8e")), "é");
    expect_text(encodings_convert("UTF-32LE", BYTES("a\0\0\0\0\0\0\0")), "a\\x00");
}

Test(text, what_cannot_be_converted_is_written_out)
{
    expect_text(encodings_convert("Emacs-Mule", BYTES("a\x81\xe9")), "a\\x81\\xE9");
    expect_text(encodings_convert("EUC-JP", BYTES("a\xa4")), "a\\xA4");
    expect_text(encodings_convert("ISO-8859-1//IGNORE", BYTES("\xe9")), "\\xE9");
}

Test(text, a_title_is_what_ps_shows)
{
    expect_text(title_from_arguments(BYTES("ruby\0app.rb\0HOME=/\0"), 12), "ruby app.rb");
    expect_text(title_from_arguments(BYTES("puma\0\0\0  \0\0\0"), 12), "puma");
    expect_text(title_from_arguments(BYTES("puma: cluster worker\0E=/\0"), 12), "puma: cluster worker");
    expect_text(title_from_arguments(BYTES("ruby\0a"), 5000), "ruby a");
    expect_text(title_from_arguments(BYTES("\xff\0"), 2), "\\xFF");
    expect_text(title_from_arguments(BYTES(""), 0), "");
}

Test(text, a_duration_is_in_seconds_unless_it_has_a_unit)
{
    static const struct {
        const char *text;
        uint64_t milliseconds;
    } CASES[] = {{"30", 30000},  {"500ms", 500},  {"1.5s", 1500},   {".1", 100},
                 {"2m", 120000}, {"1H", 3600000}, {"7d", 604800000}};
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++) {
        uint64_t nanoseconds = 0;
        cr_expect(parse_duration("duration", CASES[index].text, &nanoseconds, NULL));
        cr_expect_eq(nanoseconds, CASES[index].milliseconds * MILLISECOND_NS, "%s", CASES[index].text);
    }
}

Test(text, a_bad_duration_is_refused_with_its_option)
{
    static const char *const WRONG[] = {"",    "0",    "-1",  "s",   ".",    "1.2.3", "1,5",
                                        "1e3", "0x10", "nan", "inf", "367d", "1m30s", "99999999999999999999999"};
    for (size_t index = 0; index < G_N_ELEMENTS(WRONG); index++) {
        uint64_t nanoseconds;
        GError *error = NULL;
        cr_expect_not(parse_duration("period", WRONG[index], &nanoseconds, &error), "%s", WRONG[index]);
        expect_error(error, "--period");
    }
}

Test(text, a_percentage_reads_the_same_with_or_without_its_sign)
{
    static const struct {
        const char *text;
        double fraction;
    } CASES[] = {{"2", 0.02}, {"2%", 0.02}, {"0.5%", 0.005}, {".5", 0.005}, {"20", 0.2}};
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++) {
        double fraction = 0;
        cr_expect(parse_percentage("overhead-target", CASES[index].text, 20, &fraction, NULL));
        cr_expect_float_eq(fraction, CASES[index].fraction, 1e-12, "%s", CASES[index].text);
    }
}

Test(text, a_bad_percentage_is_refused_with_its_option_and_its_limit)
{
    static const char *const WRONG[] = {"", "%", "0", "0%", "-1", "20.1", "2%%", "2 %", "%2", "1e1", "nan", "1.2.3"};
    for (size_t index = 0; index < G_N_ELEMENTS(WRONG); index++) {
        double fraction;
        GError *error = NULL;
        cr_expect_not(parse_percentage("overhead-target", WRONG[index], 20, &fraction, &error), "%s", WRONG[index]);
        expect_error(error, "--overhead-target takes a percentage above 0 and up to 20,");
    }
}

Test(text, a_count_is_a_whole_number_within_its_range)
{
    static const char *const WRONG[] = {"", "4", "3001", "-5", "5.0", "5k", "0x10", "4294967301"};
    uint32_t count = 0;
    cr_expect(parse_count("max-frames", "5", 5, 3000, &count, NULL) && count == 5);
    cr_expect(parse_count("max-frames", "3000", 5, 3000, &count, NULL) && count == 3000);
    for (size_t index = 0; index < G_N_ELEMENTS(WRONG); index++) {
        GError *error = NULL;
        cr_expect_not(parse_count("max-frames", WRONG[index], 5, 3000, &count, &error), "%s", WRONG[index]);
        expect_error(error, "--max-frames takes a whole number from 5 to 3000");
    }
}
