/* The pprof reader, on messages that are written out byte by byte, and on damaged ones. */
#include "../fuzz/targets.h"
#include "format/pprof/compression.h"
#include "format/pprof/pprof.h"

#include "support/expect.h"

/* Strings 1 to 4, and one sample type: "a" in "b". */
#define HEAD "\x32\x00\x32\x01\x61\x32\x01\x62\x32\x01\x66\x32\x01\x67\x0a\x04\x08\x01\x10\x02"
#define FUNCTIONS "\x2a\x04\x08\x01\x10\x03\x2a\x04\x08\x09\x10\x04"        /* 1 is "f", and 9 is "g" */
#define LOCATION "\x22\x0c\x08\x4d\x22\x04\x08\x01\x10\x07\x22\x02\x08\x09" /* 77: f:7, inlined in g */
#define SAMPLE "\x12\x04\x08\x4d\x10\x05"                                   /* 5 at 77, unpacked */
#define LARGE_SAMPLE "\x12\x0a\x10\x80\x80\x80\x80\x80\x80\x80\x80\x30"     /* 3 × 2^60 */

TestSuite(reader, .timeout = TEST_TIMEOUT_SECONDS);

static struct profile *decode(const void *data, size_t size, GError **error)
{
    g_autoptr(GBytes) bytes = g_bytes_new(data, size);
    return pprof_decode(bytes, error);
}

static const char *name_at(const struct profile *profile, size_t depth)
{
    return profile_string(profile, profile_function_at(profile, profile_sample(profile, 0).locations[depth])->name);
}

Test(reader, parts_may_come_in_any_order_with_sparse_ids_and_inlined_calls)
{
    g_autoptr(Profile) profile = decode(BYTES(SAMPLE LOCATION SAMPLE "\xf8\x07\x01" FUNCTIONS HEAD), NULL);
    cr_assert(profile);
    cr_assert_eq(profile_sample_count(profile), 1);
    struct sample sample = profile_sample(profile, 0);
    cr_assert_eq(sample.location_count, 2);
    cr_expect_eq(sample.values[0], 10);
    cr_expect_str_eq(name_at(profile, 0), "f");
    cr_expect_str_eq(name_at(profile, 1), "g");
    cr_expect_eq(profile_location(profile, sample.locations[0])->line, 7);
}

Test(reader, a_location_without_a_function_is_named_by_its_address)
{
    g_autoptr(Profile) profile = decode(BYTES(HEAD "\x22\x05\x08\x4d\x18\xff\x01" SAMPLE), NULL);
    cr_assert(profile);
    cr_expect_str_eq(name_at(profile, 0), "0xff");
}

Test(reader, a_name_that_is_not_utf8_becomes_text)
{
    g_autoptr(Profile) profile =
        decode(BYTES(HEAD "\x32\x02\xff\x00\x2a\x04\x08\x01\x10\x05\x2a\x02\x08\x09" LOCATION SAMPLE), NULL);
    cr_assert(profile);
    cr_expect_str_eq(name_at(profile, 0), "\\xFF\\x00");
}

Test(reader, without_a_default_type_the_last_with_samples_is_taken)
{
    g_autoptr(Profile) profile =
        decode(BYTES(HEAD "\x0a\x02\x08\x03\x0a\x02\x08\x04\x12\x06\x10\x01\x10\x01\x10\x00"), NULL);
    cr_assert(profile);
    cr_expect_eq(profile_get_header(profile)->default_type, 1);
}

Test(reader, a_reference_that_leads_nowhere_and_a_sum_that_could_overflow_are_refused)
{
    static const struct {
        const char *bytes;
        size_t size;
        const char *words;
    } CASES[] = {
        {BYTES(HEAD FUNCTIONS SAMPLE), "a location that it lacks"},
        {BYTES(HEAD LOCATION), "a function that it lacks"},
        {BYTES(HEAD "\x2a\x04\x08\x01\x10\x05"), "a string that it lacks"},
        {BYTES(HEAD "\x12\x06\x10\x01\x1a\x02\x08\x63"), "a string that it lacks"},
        {BYTES(HEAD "\x12\x04\x10\x01\x10\x01"), "one value for each type"},
        {BYTES(HEAD LARGE_SAMPLE LARGE_SAMPLE), "over 2^62"},
        {BYTES(HEAD "\x12\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), "not a pprof profile"},
        {BYTES(HEAD "\x10\x01"), "not a pprof profile"},                     /* a sample that is a number */
        {BYTES(HEAD "\x12\x03\x12\x01\x80"), "not a pprof profile"},         /* a value that is cut short */
        {BYTES(HEAD "\x12\x05\x15\x01\x01\x01\x01"), "not a pprof profile"}, /* one of fixed width */
        {BYTES(HEAD "\x2a\x03\x12\x01\x03"), "not a pprof profile"},         /* a name that is a message */
        {BYTES(HEAD "\x22\x03\x22\x01\x08"), "not a pprof profile"},         /* a line that is cut short */
        {BYTES("\x32\x00"), "not a pprof profile"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++) {
        GError *error = NULL;
        cr_expect_null(decode(CASES[index].bytes, CASES[index].size, &error));
        expect_error(error, CASES[index].words);
    }
}

static void repeat(GString *message, const char *bytes, size_t size, size_t times)
{
    while (times-- > 0)
        g_string_append_len(message, bytes, (gssize)size);
}

/* Location 77 has 4,000 inlined calls. */
static void expect_unfolding_refused(const char *sample, size_t size, size_t times, const char *words)
{
    g_autoptr(GString) message = g_string_new_len(BYTES(HEAD FUNCTIONS "\x22\x82\x7d\x08\x4d"));
    repeat(message, BYTES("\x22\x02\x08\x01"), 4000);
    repeat(message, sample, size, times);
    GError *error = NULL;
    cr_expect_null(decode(message->str, message->len, &error));
    expect_error(error, words);
}

Test(reader, inlined_calls_cannot_unfold_a_small_file_into_a_large_profile)
{
    expect_unfolding_refused(BYTES("\x12\x15\x10\x01\x0a\x11MMMMMMMMMMMMMMMMM"), 1, "over 65536 frames");
    expect_unfolding_refused(BYTES(SAMPLE), 2000, "for each of its bytes");
}

Test(reader, a_timeline_of_deep_recursion_is_written_so_that_it_needs_no_allowance)
{
    g_autoptr(Profile) profile = decode(BYTES(HEAD FUNCTIONS LOCATION), NULL);
    static const uint32_t STACK[3000] = {0};
    for (int64_t time_ns = 1; time_ns <= 500; time_ns++) {
        struct label time = profile_number_label(profile, "end_timestamp_ns", time_ns);
        profile_add_sample(profile, &(struct sample){STACK, G_N_ELEMENTS(STACK), &time, 1, (const int64_t[]){1}});
    }
    g_autoptr(GBytes) file = pprof_encode(profile);
    g_autoptr(Profile) read = pprof_decode_file(file, &(uint64_t){0}, NULL);
    cr_assert(read);
    cr_expect_eq(profile_total(read, 0), 500);
}

static GBytes *example(void)
{
    g_autoptr(Profile) profile = decode(BYTES(HEAD FUNCTIONS LOCATION SAMPLE), NULL);
    profile_add_type(profile, "wall-time", "nanoseconds");
    const struct label labels[] = {profile_text_label(profile, "state", "sleeping"),
                                   profile_number_label(profile, "end_timestamp_ns", 900)};
    const uint32_t stack[] = {1, 0};
    profile_add_sample(profile, &(struct sample){stack, 2, labels, 2, (const int64_t[]){3, 400}});
    return pprof_encode(profile);
}

Test(reader, a_compressed_profile_is_refused_wherever_it_is_cut)
{
    g_autoptr(GBytes) whole = example();
    for (size_t size = 0; size <= g_bytes_get_size(whole); size++) {
        g_autoptr(Profile) profile = decode(g_bytes_get_data(whole, NULL), size, NULL);
        cr_expect_eq(profile != NULL, size == g_bytes_get_size(whole), "at %zu bytes", size);
    }
}

Test(reader, a_profile_with_changed_bytes_is_refused_or_comes_out_sound_in_every_format)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    g_autoptr(GBytes) whole = example();
    g_autoptr(GBytes) plain = decompress(whole, PPROF_MAX_BYTES, NULL);
    uint32_t size = (uint32_t)g_bytes_get_size(plain);
    uint32_t accepted = 0;
    for (size_t round = 0; round < 500; round++) {
        g_autofree uint8_t *bytes = g_memdup2(g_bytes_get_data(plain, NULL), size);
        bytes[random_below(random, size)] = (uint8_t)random_below(random, round % 2 ? 256 : 8);
        fuzz_pprof(bytes, size);
        g_autoptr(Profile) profile = decode(bytes, size, NULL);
        accepted += profile != NULL;
    }
    cr_expect(accepted > 50 && accepted < 450, "%u were accepted", accepted);
}
