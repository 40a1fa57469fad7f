/* The profile model, its ranking, and its encoding as pprof. */
#include "format/pprof/pprof.h"
#include "profile/analysis/ranking.h"
#include "profile/copy.h"
#include "profile/provenance.h"
#include "profile/transform/groups.h"
#include "util/interner.h"

#include "support/expect.h"
#include "support/messages.h"

#define ZLIB_CONST
#include <zlib.h>

TestSuite(profile, .timeout = TEST_TIMEOUT_SECONDS);

static struct profile *new_profile(void)
{
    struct profile *profile = profile_new();
    profile_add_type(profile, "cpu-time", "nanoseconds");
    profile_add_type(profile, "cpu-samples", "count");
    return profile;
}

/* `stack` is names, leaf first, with spaces between them. Each is on the line of its position. */
static void add(struct profile *profile, const char *stack, const char *thread, int64_t time)
{
    g_auto(GStrv) names = g_strsplit(stack, " ", -1);
    uint32_t locations[8];
    size_t count = 0;
    for (; names[count]; count++)
        locations[count] = profile_add_location(profile, names[count], "app.rb", 1, (int32_t)count + 1);
    struct label labels[] = {profile_text_label(profile, "thread name", thread),
                             profile_number_label(profile, "pid", 42)};
    profile_add_sample(profile, &(struct sample){.locations = locations,
                                                 .location_count = count,
                                                 .labels = labels,
                                                 .label_count = G_N_ELEMENTS(labels),
                                                 .values = (const int64_t[]){time, 1}});
}

/* The message Profile, until the next call. The numbers of its fields below are those of pprof's profile.proto. */
static struct wire round_trip(const struct profile *profile)
{
    enum {
        MAX_BYTES = 8 * 1024 * 1024
    };
    g_autoptr(GBytes) encoded = pprof_encode(profile);
    static uint8_t plain[MAX_BYTES];
    z_stream stream = {.next_in = g_bytes_get_data(encoded, NULL),
                       .avail_in = (uInt)g_bytes_get_size(encoded),
                       .next_out = plain,
                       .avail_out = MAX_BYTES};
    cr_assert_eq(inflateInit2(&stream, 16 + MAX_WBITS), Z_OK);
    cr_assert_eq(inflate(&stream, Z_FINISH), Z_STREAM_END);
    inflateEnd(&stream);
    return (struct wire){plain, plain + stream.total_out};
}

static uint64_t first_of(struct wire packed)
{
    uint64_t number;
    cr_assert(wire_varint(&packed, &number));
    return number;
}

static void expect_string(struct wire message, uint64_t index, const char *expected)
{
    struct wire string = nth(message, 6, index);
    expect_text(g_strndup((const char *)string.at, (size_t)(string.end - string.at)), expected);
}

Test(profile, an_interners_values_start_as_zeros_and_stay_in_place_apart_from_their_keys)
{
    g_autoptr(Interner) map = interner_new_map(3);
    char *first = interner_value_for(map, "a", 1);
    cr_expect_arr_eq(first, "\0\0\0", 3);
    memset(first, 'x', 3);
    for (uint32_t key = 0; key < 1000; key++)
        memset(interner_value_for(map, &key, sizeof(key)), 'y', 3);
    cr_expect_eq(interner_value(map, interner_add_text(map, "a")), first);
    cr_expect_arr_eq(first, "xxx", 3);
    cr_expect_str_eq(interner_get(map, 0, NULL), "a");
    cr_expect_eq(*(const uint32_t *)interner_get(map, 1000, NULL), 999);
}

Test(profile, a_batch_of_keys_gets_the_numbers_that_they_would_get_one_by_one)
{
    enum {
        LONGEST = 600
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    g_autoptr(Interner) batched = interner_new();
    g_autoptr(Interner) single = interner_new();
    uint8_t bytes[2 * LONGEST];
    for (size_t at = 0; at < sizeof(bytes); at++)
        bytes[at] = (uint8_t)random_below(random, 2);
    uint32_t wrong = 0;
    for (int round = 0; round < 500; round++) {
        struct interner_key keys[INTERNER_BATCH];
        uint32_t ids[INTERNER_BATCH];
        size_t count = random_below(random, INTERNER_BATCH + 1);
        for (size_t index = 0; index < count; index++)
            keys[index] =
                (struct interner_key){bytes + random_below(random, 4), random_below(random, round % 2 ? LONGEST : 20)};
        interner_add_batch(batched, keys, count, ids);
        for (size_t index = 0; index < count; index++)
            wrong += ids[index] != interner_add(single, keys[index].bytes, keys[index].length);
    }
    cr_expect_eq(wrong, 0);
    cr_expect_eq(interner_count(batched), interner_count(single));
}

Test(profile, the_interner_gives_equal_bytes_one_number_and_keeps_them)
{
    enum {
        LONGEST = 11
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    struct interner *interner = interner_new();
    uint32_t known[2 << LONGEST] = {0}; /* by a run's bits under a leading 1: its number, plus one */
    uint32_t distinct = 0;
    for (int round = 0; round < 20000; round++) {
        uint8_t bytes[LONGEST];
        size_t length = random_below(random, LONGEST + 1);
        size_t bits = 1;
        for (size_t at = 0; at < length; at++) {
            bytes[at] = (uint8_t)random_below(random, 2);
            bits = bits << 1 | bytes[at];
        }
        if (!known[bits])
            known[bits] = ++distinct;
        size_t kept_length;
        uint32_t id = interner_add(interner, bytes, length);
        const char *kept = interner_get(interner, id, &kept_length);
        if (id + 1 != known[bits] || kept_length != length || memcmp(kept, bytes, length) != 0 || kept[length])
            cr_assert_fail("in round %d", round);
    }
    cr_expect_eq(interner_count(interner), distinct);
    interner_free(interner);
}

Test(profile, samples_add_up_only_with_the_same_stack_and_labels)
{
    g_autoptr(Profile) profile = new_profile();
    add(profile, "a main", "one", 10);
    add(profile, "a main", "two", 20);
    add(profile, "b main", "one", 40);
    add(profile, "a main", "one", 80);
    cr_assert_eq(profile_sample_count(profile), 3);
    cr_expect_eq(profile_sample(profile, 0).values[0], 90);
    cr_expect_eq(profile_sample(profile, 0).values[1], 2);
    cr_expect_eq(profile_function_count(profile), 3);
}

Test(profile, methods_rank_by_their_own_time_and_recursion_counts_once)
{
    g_autoptr(Profile) profile = new_profile();
    add(profile, "fib fib fib main", "one", 10);
    add(profile, "sort fib main", "one", 30);
    add(profile, "add main", "two", 30);
    g_autoptr(Ranker) ranker = ranker_new(profile, 0);
    g_autoptr(GArray) ranking = ranker_rank(ranker, NULL, (struct ranking_order){0});
    GString *text = g_string_new(NULL);
    for (guint index = 0; index < ranking->len; index++) {
        const struct ranked_method *method = &g_array_index(ranking, struct ranked_method, index);
        g_string_append_printf(text, "%s %d/%d; ", method->name, (int)method->self.value, (int)method->total.value);
    }
    expect_text(g_string_free(text, FALSE), "add 30/30; sort 30/30; fib 10/40; main 0/70; ");
}

Test(profile, pprof_holds_the_header_the_frames_and_the_labels)
{
    g_autoptr(Profile) profile = new_profile();
    profile_header(profile)->period = 99;
    profile_header(profile)->start_ns = INT64_MAX;
    profile_header(profile)->duration_ns = 5;
    profile_add_comment(profile, "rate=%d", 99);
    add(profile, "größe <main>", "worker", 7);

    struct wire message = round_trip(profile);
    cr_assert(count_of(message, 1) == 2 && count_of(message, 2) == 1 && count_of(message, 13) == 1);
    cr_expect(number_in(message, 12) == 99 && number_in(message, 9) == INT64_MAX && number_in(message, 10) == 5);
    expect_string(message, 0, "");
    expect_string(message, number_in(message, 14), "cpu-time");
    expect_string(message, number_in(nth(message, 1, 1), 2), "count");
    expect_string(message, first_of(first(message, 13)), "rate=99");

    struct wire sample = first(message, 2);
    struct wire locations = first(sample, 1);
    struct wire values = first(sample, 2);
    cr_assert(locations.end - locations.at == 2 && values.end - values.at == 2 && count_of(sample, 3) == 2);
    cr_expect(first_of(values) == 7 && number_in(nth(sample, 3, 1), 3) == 42);
    expect_string(message, number_in(first(sample, 3), 2), "worker");
    struct wire leaf = first(nth(message, 4, first_of(locations) - 1), 4);
    cr_expect_eq(number_in(leaf, 2), 1);
    struct wire function = nth(message, 5, number_in(leaf, 1) - 1);
    expect_string(message, number_in(function, 2), "größe");
    expect_string(message, number_in(function, 4), "app.rb");
}

Test(profile, an_empty_profile_is_still_pprof)
{
    g_autoptr(Profile) profile = new_profile();
    struct wire message = round_trip(profile);
    cr_expect(count_of(message, 2) == 0 && count_of(message, 1) == 2);
}

Test(profile, a_profile_of_many_compressed_blocks_keeps_every_value)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    g_autoptr(Profile) profile = new_profile();
    int64_t total = 0;
    for (int round = 0; round < 20000; round++) {
        g_autofree char *stack = g_strdup_printf("m%u m%u main", g_rand_int(random), random_below(random, 50));
        int64_t time = g_rand_int(random);
        add(profile, stack, "main", time);
        total += time;
    }
    struct wire message = round_trip(profile);
    cr_expect_eq(count_of(message, 6), profile_string_count(profile));
    for (struct wire sample; next_part(&message, 2, &sample);)
        total -= (int64_t)first_of(first(sample, 2));
    cr_expect_eq(total, 0);
}

Test(profile, machine_code_keeps_its_segment_and_address_through_a_file_and_a_copy)
{
    g_autoptr(Profile) profile = profile_new();
    profile_add_type(profile, "samples", "count");
    struct function function = {profile_add_string(profile, "libz.so.1+0x3000"),
                                profile_add_string(profile, "/lib/libz.so.1"), 0};
    struct segment segment = {function.file, profile_add_string(profile, "ab12"), 0x3000, 0x9000, 0x2000, false};
    uint32_t stack[] = {profile_add_code_location(profile, &function, &segment, 0x3010),
                        profile_add_location(profile, "main", "app.rb", 1, 2)};
    profile_add_sample(profile, &(struct sample){stack, 2, NULL, 0, (const int64_t[]){1}});

    g_autoptr(GBytes) file = pprof_encode(profile);
    g_autoptr(Profile) read = pprof_decode(file, NULL);
    g_autoptr(Profile) copy = profile_new();
    uint32_t number = profile_copy_location(copy, read, profile_sample(read, 0).locations[0]);
    const struct location *location = profile_location(copy, number);
    cr_assert(location->segment == 1 && location->address == 0x3010);
    const struct segment *kept = profile_segment(copy, 0);
    cr_expect(kept->start == 0x3000 && kept->limit == 0x9000 && kept->offset == 0x2000 && !kept->named);
    cr_expect_str_eq(profile_string(copy, kept->build_id), "ab12");
    cr_expect_eq(profile_location(read, profile_sample(read, 0).locations[1])->segment, 0);
    cr_expect_eq(provenance_of_file(profile_string(copy, profile_function_at(copy, number)->file)), PROVENANCE_NONE);
}

Test(profile, a_gem_is_told_from_the_path_of_its_code)
{
    static const char *const CASES[][2] = {
        {"/usr/lib/ruby/gems/3.4.0/gems/net-http-0.4.1/lib/net/http.rb", "net-http"},
        {"/app/vendor/bundle/ruby/3.4.0/gems/nokogiri-1.16.0-x86_64-linux/lib/nokogiri.rb", "nokogiri"},
        {"/app/vendor/bundle/ruby/3.4.0/bundler/gems/rails-0123456789ab/activerecord/lib/base.rb", "rails"},
        {"/home/u/.rvm/gems/ruby-3.3.0/gems/ruby-vips-2.2.0/lib/vips.rb", "ruby-vips"},
        {"/var/lib/gems/3.1.0/extensions/x86_64-linux/3.1.0/pg-1.5.4/pg_ext.so", "pg"},
        {"/app/gems/billing/lib/billing.rb", "(app)"},
        {"/usr/lib/ruby/3.1.0/set.rb", "(ruby)"},
        {"<internal:kernel>", "(ruby)"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++) {
        g_autoptr(Profile) profile = profile_new();
        profile_add_type(profile, "samples", "count");
        uint32_t location = profile_add_location(profile, "call", CASES[index][0], 1, 2);
        profile_add_sample(profile, &(struct sample){&location, 1, NULL, 0, (const int64_t[]){1}});
        g_autoptr(GArray) groups = groups_of(profile, GROUP_BY_GEM, 0);
        cr_expect_str_eq(g_array_index(groups, struct group, 0).name, CASES[index][1]);
    }
}
