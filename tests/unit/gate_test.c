/* The gate's verdicts, on profiles that are written out here or drawn at random. */
#include "diff/formats/formats.h"
#include "diff/formats/wording.h"
#include "diff/judge.h"
#include "diff/measure.h"
#include "profile/labels.h"
#include "support/expect.h"

#include <jansson.h>
#include <math.h>

TestSuite(gate, .timeout = TEST_TIMEOUT_SECONDS);

#define GATED .gated = true, .fail_above = 0.1, .min_share = 0.01
#define STRICT .gated = true

/* Of the first type, and the second where there is one, what a sample is worth. */
struct kind {
    const char *types[2][2];
    int64_t worth[2];
    int64_t period; /* in the unit of the last type that is not a count */
    const char *comments[2];
    const char *state;
};

static const struct kind CPU = {
    {{"cpu-time", "nanoseconds"}, {"cpu-samples", "count"}}, {1000000, 1}, .period = 1000000};
static const struct kind EXACT = {
    {{"alloc-samples", "count"}, {"alloc-samples-unscaled", "count"}}, {1, 1}, .comments = {"allocations=exact"}};

/* `stacks` is "root;leaf SAMPLES", joined by commas. "root;leaf=CLASS=VM_TYPE SAMPLES" has those labels. */
static struct profile *profile_of(const struct kind *kind, const char *stacks, const char *file, int32_t line)
{
    struct profile *profile = profile_new();
    for (uint32_t type = 0; type < 2 && kind->types[type][0]; type++) {
        profile_add_type(profile, kind->types[type][0], kind->types[type][1]);
        if (strcmp(kind->types[type][1], "count") != 0)
            profile_header(profile)->period_type = g_array_index(profile_types(profile), struct value_type, type);
    }
    profile_header(profile)->period = kind->period;
    for (size_t index = 0; index < 2 && kind->comments[index]; index++)
        profile_add_comment(profile, "%s", kind->comments[index]);
    struct label state = profile_text_label(profile, LABEL_STATE, kind->state ? kind->state : "had cpu");
    g_auto(GStrv) rows = g_strsplit(stacks, ",", -1);
    for (char **row = rows; *row; row++) {
        char *space = strrchr(*row, ' ');
        int64_t samples = g_ascii_strtoll(space + 1, NULL, 10);
        *space = '\0';
        g_auto(GStrv) parts = g_strsplit(*row, "=", 3);
        struct label labels[3] = {state};
        if (parts[1]) {
            labels[1] = profile_text_label(profile, LABEL_CLASS, g_strdelimit(parts[1], "/", ','));
            labels[2] = profile_text_label(profile, LABEL_VM_TYPE, parts[2]);
        }
        g_auto(GStrv) names = g_strsplit(parts[0], ";", -1);
        uint32_t locations[8];
        size_t depth = g_strv_length(names);
        for (size_t index = 0; index < depth; index++)
            locations[depth - 1 - index] = profile_add_location(
                profile, names[index], g_str_has_prefix(names[index], "Gem") ? "/gems/mail-2.7.1/lib/mail.rb" : file,
                line, line);
        const int64_t values[] = {samples * kind->worth[0], samples * kind->worth[1]};
        profile_add_sample(profile, &(struct sample){locations, depth, labels, parts[1] ? 3 : 1, values});
    }
    return profile;
}

/* A side's runs are joined by "+". The two sides are in different folders, and on different lines. */
static struct comparison *try_kinds(struct criteria criteria, const struct kind *base_kind, const char *base,
                                    const struct kind *new_kind, const char *new, GError **error)
{
    g_autoptr(Comparison) comparison = comparison_new(&criteria);
    for (enum side side = 0; side < SIDES; side++) {
        g_auto(GStrv) runs = g_strsplit(side == SIDE_BASE ? base : new, "+", -1);
        for (char **run = runs; *run; run++)
            if (!comparison_add(comparison, side,
                                side == SIDE_BASE ? profile_of(base_kind, *run, "/base/app.rb", 3)
                                                  : profile_of(new_kind, *run, "/head/app.rb", 9),
                                0, error))
                return NULL;
    }
    return comparison_judge(comparison, 1, error) ? g_steal_pointer(&comparison) : NULL;
}

/* The origins of a regression in order, or else the verdict or the error. */
static char *judge_kinds(struct criteria criteria, const struct kind *base_kind, const char *base,
                         const struct kind *new_kind, const char *new)
{
    static const char *const WORDS[] = {
        [VERDICT_PASS] = "pass", [VERDICT_UNDECIDED] = "undecided", [VERDICT_TOO_FEW_SAMPLES] = "too few"};
    g_autoptr(GError) error = NULL;
    g_autoptr(Comparison) comparison = try_kinds(criteria, base_kind, base, new_kind, new, &error);
    if (!comparison || comparison->verdict != VERDICT_REGRESSION)
        return g_strdup(comparison ? WORDS[comparison->verdict] : "trouble");
    GString *origins = g_string_new(verdict_lead(comparison)->name);
    for (guint index = 1; index < comparison->changes->len; index++)
        if (g_array_index(comparison->changes, struct change, index).origin)
            g_string_append_printf(origins, ",%s", g_array_index(comparison->changes, struct change, index).name);
    return g_string_free(origins, FALSE);
}

#define judge(kind, base, new, ...) judge_kinds((struct criteria){__VA_ARGS__}, &(kind), base, &(kind), new)
/* Two equal runs a side, which leave sampling error as the only noise. */
#define judge_steady(kind, base, new, ...) judge(kind, base "+" base, new "+" new, __VA_ARGS__)

Test(gate, students_distribution_has_the_tails_of_the_tables)
{
    static const double KNOWN[][3] = {{1, 1, 0.25},          {12.7062, 1, 0.025},        {318.309, 1, 0.001},
                                      {9.92484, 2, 0.005},   {8.61030, 4, 0.0005},       {2.22814, 10, 0.025},
                                      {3.92165, 18, 0.0005}, {3.38518, 30, 0.001},       {2.61742, 120, 0.005},
                                      {0, 7, 0.5},           {3.29053, INFINITY, 0.0005}};
    for (size_t index = 0; index < G_N_ELEMENTS(KNOWN); index++)
        cr_expect_float_eq(student_tail(KNOWN[index][0], KNOWN[index][1]) / KNOWN[index][2], 1, 1e-4, "row %zu", index);
    cr_expect_lt(student_tail(30, 998), 1e-9);
}

Test(gate, growth_fails_only_beyond_the_limit_the_noise_and_the_least_share)
{
    expect_text(judge_steady(CPU, "m;a 1000,m;b 9000", "m;a 1300,m;b 9000", GATED), "a");
    expect_text(judge_steady(CPU, "m;a 1000,m;b 9000", "m;a 1300,m;b 9000", .min_share = 0.01), "pass");
    expect_text(judge_steady(CPU, "m;a 100,m;b 900", "m;a 120,m;b 900", GATED), "pass");
    expect_text(judge_steady(CPU, "m;a 100000,m;b 900000", "m;a 110000,m;b 900000", GATED), "pass");
    expect_text(judge_steady(CPU, "m;a 1000,m;b 900000", "m;a 5000,m;b 900000", GATED), "pass");
    expect_text(judge_steady(CPU, "m;a 1300,m;b 9000", "m;a 1000,m;b 9000", GATED), "pass");
}

Test(gate, it_leads_with_where_the_growth_starts)
{
    expect_text(judge_steady(CPU, "m;a;spin 1000,m;b;spin 9000", "m;a;spin 4000,m;b;spin 9000", GATED), "a");
    expect_text(
        judge_steady(CPU, "m;a;x 1000,m;b;x 1000,m;a 2000,m;b 2000", "m;a;x 2000,m;b;x 2000,m;a 2000,m;b 2000", GATED),
        "x");
    expect_text(judge_steady(CPU, "m;a;x 1000,m;a;y 1000,m;b 5000", "m;a;x 2000,m;a;y 2000,m;b 5000", GATED), "a");
    expect_text(judge_steady(CPU, "m;a;a;a 1000,m;b 5000", "m;a;a;a 2000,m;b 5000", GATED), "a");
}

Test(gate, several_origins_are_not_blamed_on_their_common_caller)
{
    expect_text(judge_steady(CPU, "m;a 3100,m;b 3000,m;c 4000", "m;a 6200,m;b 6000,m;c 4000", GATED), "a,b");
    expect_text(judge_steady(CPU, "m;run;a 6000,m;run;b 4000", "m;run;a 12000,m;run;b 8000", GATED), "a,b");
}

Test(gate, a_caller_is_not_blamed_for_a_stray_sample_of_its_own)
{
    expect_text(judge_steady(CPU, "m;run;a 2000,boot 1000", "m;run;a 20000,m;run 2,m 1,boot 1000", GATED), "a");
    expect_text(judge_steady(CPU, "m;a 3100,m;b 3000,boot 4000", "m;a 6200,m;b 6000,boot 4000", GATED), "a,b");
}

Test(gate, a_new_function_fails_only_if_its_caller_grew)
{
    expect_text(judge_steady(CPU, "m;a;old 3000,m;b 7000", "m;a;new;block 3000,m;b 7000", GATED), "pass");
    expect_text(judge_steady(CPU, "m;a 3000,m;b 7000", "m;a 3000,m;a;new 3000,m;b 7000", GATED), "new");
    expect_text(judge_steady(CPU, "m;old 90000,m;b 10000", "m;new 90000,m;b 15000", GATED), "b");
}

Test(gate, one_run_a_side_allows_for_a_machine_that_is_twice_as_slow)
{
    expect_text(judge(CPU, "m;a 10000,m;b 90000", "m;a 12000,m;b 108000", GATED), "pass");
    expect_text(judge(CPU, "m;a 10000,m;b 90000", "m;a 20000,m;b 180000", GATED), "undecided");
    expect_text(judge(CPU, "m;a 100,m;b 900", "m;a 400,m;b 900", GATED), "a");
    expect_text(judge(CPU, "m;a 100,m;b 900+m;a 110,m;b 990", "m;a 420,m;b 900", GATED), "a");
}

Test(gate, a_method_nine_times_slower_on_a_few_samples_is_undecided)
{
    expect_text(judge(CPU, "m;a 1,m;b 150", "m;a 9,m;b 150", GATED), "undecided");
    expect_text(judge(CPU, "m;b 150", "m;a 9,m;b 150", GATED), "undecided");
    expect_text(judge(CPU, "m;b 150", "m;a 20,m;b 150", GATED), "undecided");
    expect_text(judge(CPU, "m;old 20,m;b 150", "m;a 20,m;b 150", GATED), "pass");
}

Test(gate, the_collector_is_a_row_of_its_own)
{
    expect_text(judge_steady(CPU, "m;a 2000,m;b 2000,m;a;Garbage Collection 4000",
                             "m;a 2000,m;b 2000,m;b;Garbage Collection 4000", GATED),
                "pass");
    expect_text(
        judge_steady(CPU, "m;a 8000,m;a;Garbage Collection 1000", "m;a 8000,m;a;Garbage Collection 3000", GATED),
        "Garbage Collection");
    expect_text(judge_steady(CPU, "m;a 9000", "m;a 9000,m;a;Garbage Collection 500", GATED), "Garbage Collection");
}

#define NORMALIZED GATED, .normalize = true

Test(gate, normalizing_finds_a_slower_method_on_a_slower_or_faster_machine)
{
    expect_text(judge_steady(CPU, "m;a 1000,m;b 9000", "m;a 2400,m;b 13500", NORMALIZED), "a");
    expect_text(judge_steady(CPU, "m;a 1000,m;b 9000", "m;a 1600,m;b 7200", NORMALIZED), "a");
    expect_text(judge_steady(CPU, "m;a 4000,m;b 3500,m;c 2500", "m;a 6000,m;b 3500,m;c 2500", NORMALIZED), "a");
}

Test(gate, normalizing_passes_a_change_that_only_makes_methods_faster)
{
    expect_text(judge_steady(CPU, "m;a;x 4000,m;b;x 3500,m;c;x 2500,boot 600",
                             "m;a;x 1200,m;b;x 3500,m;c;x 2500,boot 600", NORMALIZED),
                "pass");
    expect_text(judge_steady(CPU, "m;a 4000,m;b 3500,m;c 2500", "m;a 1500,m;b 4375,m;c 3125", NORMALIZED), "pass");
    expect_text(judge_steady(CPU, "m;a 4000,m;b 3500,m;c 2500", "m;a 1200,m;b 1800,m;c 2500", NORMALIZED), "pass");
    expect_text(judge_steady(CPU, "m;a;x 5000,m;a;y 4000,m;b 1000", "m;a;x 2500,m;a;y 2000,m;b 1000", NORMALIZED),
                "pass");
    expect_text(judge_steady(CPU, "m;a 7000,m;b 3000", "m;b 3000", NORMALIZED), "pass");
    expect_text(judge(CPU, "m;a 9000,m;b 1000", "m;a 900,m;b 1000", NORMALIZED), "pass");
}

Test(gate, normalizing_never_passes_a_whole_that_is_half_as_slow_again)
{
    expect_text(judge_steady(CPU, "m;a 1000,m;b 9000", "m;a 1500,m;b 13500", NORMALIZED), "undecided");
    expect_text(judge(CPU, "m;a 1000,m;b 9000", "m;a 1500,m;b 13500", NORMALIZED), "undecided");
    expect_text(judge_steady(CPU, "m;a 1000,m;b 9000", "m;a 1000,m;b 14000", NORMALIZED), "undecided");
}

Test(gate, folders_are_judged_by_their_spread)
{
    expect_text(judge(CPU, "a 8000+a 10000+a 12000", "a 10000+a 12000+a 14000", GATED), "pass");
    expect_text(judge(CPU, "a 9950+a 10000+a 10050", "a 11950+a 12000+a 12050", GATED), "a");
    expect_text(judge(CPU, "a 8500+a 10000+a 11500", "a 34000+a 40000+a 46000", GATED), "a");
    expect_text(judge(CPU, "a 8000+a 10000+a 12000", "a 13000", GATED), "pass");
    expect_text(judge(CPU, "a 60+a 60", "a 70+a 70", GATED), "pass");
}

Test(gate, exact_counts_compare_exactly_wherever_in_the_boot_the_probes_went_in)
{
    const char *late = "Skipped Samples 9000,<internal:gem_prelude>;require 41000,m;a 1000,m;require 500";
    const char *early =
        "Skipped Samples 4000,In native code 900,<internal:gem_prelude>;require 45100,m;a 1000,m;require 500";
    g_autofree char *one_more = g_strconcat(early, ",m;a 1", NULL);
    expect_text(judge(EXACT, late, early, STRICT), "pass");
    expect_text(judge(EXACT, early, late, STRICT), "pass");
    expect_text(judge(EXACT, late, one_more, STRICT), "a");
    expect_text(
        judge(EXACT, "<internal:x>;require 100,m;a 200", "<internal:x>;require 900,m;a 200", STRICT, .filtered = true),
        "pass");
}

Test(gate, an_object_or_two_more_in_the_boot_is_not_growth_but_a_heavier_boot_is)
{
    const char *base = "Skipped Samples 7000,<internal:gem_prelude> 49000,m 1000";
    expect_text(judge(EXACT, base, "In native code 6999,IO#set_encoding 1,<internal:gem_prelude> 49002,m 1000", STRICT),
                "pass");
    expect_text(judge(EXACT, base, "Skipped Samples 7000,<internal:gem_prelude> 49500,m 1000", STRICT), TOTAL_NAME);
}

#define CACHE "=(VM Internal/ T_IMEMO/ callcache)=T_IMEMO "
#define STRING "=String=T_STRING "
#define JOB(caches, loaded, interned, own) \
    "<internal:x> 5000,m;a" CACHE caches ",m;Kernel#require" STRING loaded ",m;a;Gem#parse" STRING interned \
    ",m;a" STRING own

Test(gate, exact_counts_pass_over_caches_and_interned_strings_but_not_one_string_of_the_app)
{
    expect_text(judge(EXACT, JOB("500", "900", "700", "1000"), JOB("590", "990", "703", "1000"), STRICT), "pass");
    expect_text(judge(EXACT, JOB("500", "900", "700", "1000"), JOB("410", "810", "697", "1001"), STRICT), "a");
    expect_text(judge(EXACT, JOB("500", "900", "700", "1000"), JOB("500", "900", "720", "1000"), STRICT), "Gem#parse");
    expect_text(judge(EXACT, "<internal:x> 5002,m;a 100", "<internal:x> 5000,m;a 101", STRICT), "a");
    expect_text(
        judge(EXACT, "m;a=Regexp=T_REGEXP 50,m;a" STRING "1000", "m;a=Regexp=T_REGEXP 50,m;a" STRING "1002", STRICT),
        "pass");
}

Test(gate, a_line_may_intern_a_key_more_often_but_may_not_begin_to_make_strings)
{
    expect_text(judge(EXACT, "m 900,m;a" STRING "5", "m 900,m;a" STRING "9", STRICT), "pass");
    expect_text(judge(EXACT, "m 900,m;a 7", "m 900,m;a 7,m;a" STRING "1", STRICT), "a");
}

Test(gate, sides_that_were_recorded_one_after_the_other_may_differ_by_drift)
{
    for (int64_t in_turns = 0; in_turns < 2; in_turns++) {
        g_autoptr(Comparison) comparison = comparison_new(&(struct criteria){GATED});
        for (int64_t run = 0; run < 20; run++) {
            g_autofree char *stacks = g_strdup_printf("m %d", (run < 10 ? 10000 : 12000) + (run % 2 ? 800 : -800));
            struct profile *profile = profile_of(&CPU, stacks, "/app.rb", 1);
            profile_header(profile)->start_ns = in_turns ? run % 10 : run;
            cr_assert(comparison_add(comparison, run < 10 ? SIDE_BASE : SIDE_NEW, profile, 0, NULL));
        }
        cr_assert(comparison_judge(comparison, 1, NULL));
        cr_expect_eq(comparison->verdict == VERDICT_REGRESSION, in_turns);
    }
}

Test(gate, what_the_base_lost_is_not_growth)
{
    expect_text(judge(EXACT, "Skipped Samples 700,m;a 300", "Skipped Samples 200,m;a 800", STRICT), "pass");
    expect_text(judge_steady(CPU, "Lost Samples 2000,m;a 4000,m;b 4000", "m;a 5000,m;b 5000", GATED), "pass");
    expect_text(judge_steady(CPU, "Lost Samples 100,m;a 4000,m;b 4000", "m;a 6000,m;b 4000", GATED), "a");
}

Test(gate, every_kind_of_profile_is_judged_by_the_samples_that_were_taken)
{
    static const struct kind KINDS[] = {
        {{{"cpu-time", "nanoseconds"}, {"cpu-samples", "count"}},
         {50000, 50},
         1000,
         .comments = {"rate_hz=1000", "effective_rate_hz=20"}},
        {{{"wall-time", "nanoseconds"}}, {1000000}, .period = 1000000},
        {{{"wall-time", "nanoseconds"}}, {10000000}, 100000, .state = "network"},
        {{{"alloc-samples", "count"}, {"alloc-samples-unscaled", "count"}}, .worth = {500, 1}},
        {{{"alloc-samples", "count"}, {"alloc-samples-unscaled", "count"}},
         {500, 1},
         .comments = {"allocations=exact", "allocations=sampled"}},
        {{{"heap-live-size", "bytes"}, {"heap-live-samples", "count"}},
         {32000, 800},
         .comments = {"heap_objects_a_sample=800"}},
        {{{"alloc_objects", "count"}, {"alloc_space", "bytes"}}, {8192, 524288}, .period = 524288},
        {{{"wall", "nanoseconds"}}, .worth = {10000000}},
    };
    for (const struct kind *kind = KINDS; kind < KINDS + G_N_ELEMENTS(KINDS); kind++) {
        expect_text(judge_steady(*kind, "m;a 100,m;b 900", "m;a 120,m;b 900", GATED), "pass");
        expect_text(judge_steady(*kind, "m;a 100,m;b 900", "m;a 200,m;b 900", GATED), "a");
    }
}

Test(gate, what_a_coarse_base_happened_to_miss_is_not_growth)
{
    struct kind coarse = CPU;
    coarse.worth[0] *= 20;
    expect_text(judge_kinds((struct criteria){GATED}, &coarse, "m;a 1,m;b 100", &CPU, "m;a 120,m;b 1900"), "pass");
}

Test(gate, what_cannot_be_compared_or_has_too_few_samples_never_passes)
{
    static const struct kind TICKS[] = {{{{"cpu-samples", "count"}}, {1}, .period = 10},
                                        {{{"cpu-samples", "count"}}, {1}, .period = 20}};
    expect_text(judge(CPU, "a 100", "a 100", GATED), "pass");
    expect_text(judge(CPU, "a 99", "a 1000", GATED), "too few");
    expect_text(judge(CPU, "a 1000", "a 99,Lost Samples 900", GATED), "too few");
    expect_text(judge(CPU, "a 1000+a 0", "a 1000", GATED), "too few");
    expect_text(judge(CPU, "a 60,Lost Samples 900+a 60,Lost Samples 900", "a 960", GATED), "trouble");
    expect_text(judge(CPU, "a 1000", "a 1000,b -5", GATED), "trouble");
    expect_text(judge_kinds((struct criteria){GATED}, &CPU, "a 1000", &EXACT, "a 1000"), "trouble");
    expect_text(judge_kinds((struct criteria){GATED}, &TICKS[0], "a 1000", &TICKS[1], "a 1000"), "trouble");
}

/* Poisson counts for 25 methods, of which the first takes a tenth. Each run's machine has its own speed. */
static char *draw_runs(GRand *random, int runs, double samples, double speed_range, double slowdown)
{
    GString *text = g_string_new(NULL);
    for (int run = 0; run < runs; run++) {
        double speed = 1 + speed_range * g_rand_double_range(random, -1, 1);
        for (int method = 0; method < 25; method++) {
            double left = samples * speed * (method == 0 ? 0.1 * slowdown : 0.9 * method / 300);
            int count = 0;
            while ((left += log(1 - g_rand_double(random))) > 0)
                count++;
            g_string_append_printf(text, "%sm;f%d %d", method ? "," : run ? "+" : "", method, count);
        }
    }
    return g_string_free(text, FALSE);
}

/* An empty `verdict` is any regression. */
static int count_verdicts(const char *verdict, int trials, int runs, double samples, double speed_range,
                          double slowdown, struct criteria criteria)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    int count = 0;
    for (int trial = 0; trial < trials; trial++) {
        g_autofree char *base = draw_runs(random, runs, samples, speed_range, 1);
        g_autofree char *new = draw_runs(random, runs, samples, speed_range, slowdown);
        g_autofree char *found = judge_kinds(criteria, &CPU, base, &CPU, new);
        count += verdict[0] ? g_str_has_prefix(found, verdict) : found[0] == 'f' || found[0] == 'm' || found[0] == '(';
    }
    return count;
}

Test(gate, unchanged_code_fails_at_most_once_in_a_hundred_even_with_no_limit)
{
    cr_expect_leq(count_verdicts("", 1000, 1, 500, 0.3, 1, (struct criteria){STRICT}), 10);
    cr_expect_leq(count_verdicts("", 1000, 1, 500, 0.4, 1, (struct criteria){STRICT, .normalize = true}), 10);
    cr_expect_leq(count_verdicts("", 500, 3, 1000, 0.4, 1, (struct criteria){STRICT}), 5);
}

Test(gate, ten_runs_of_5000_samples_blame_a_fifth_more_in_a_tenth_of_the_time)
{
    cr_expect_geq(count_verdicts("f0", 20, 10, 5000, 0.2, 1.2, (struct criteria){GATED, .normalize = true}), 19);
}

/* Twins share a machine whose speed varies widely from pair to pair. Gives the verdict, within 40 pairs. */
static enum verdict judge_twins(GRand *random, double everything, double slowdown, double limit)
{
    g_autoptr(Comparison) comparison = comparison_new(
        &(struct criteria){.gated = true, .fail_above = limit, .min_share = 0.01, .schedule = SCHEDULE_TWINS});
    for (int pair = 0; pair < 40; pair++) {
        double samples = 2000 * g_rand_double_range(random, 1, 2);
        g_autofree char *base = draw_runs(random, 1, samples, 0.02, 1);
        g_autofree char *new = draw_runs(random, 1, samples * everything, 0.02, slowdown);
        cr_assert(comparison_add(comparison, SIDE_BASE, profile_of(&CPU, base, "/base/app.rb", 3), 0, NULL));
        cr_assert(comparison_add(comparison, SIDE_NEW, profile_of(&CPU, new, "/head/app.rb", 3), 0, NULL));
        if (sequential_look(comparison, NULL) == LOOK_FINAL)
            return comparison->verdict;
    }
    cr_assert(sequential_finish(comparison, NULL));
    return comparison->verdict;
}

static int count_twins(enum verdict verdict, int trials, double everything, double slowdown, double limit)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    int count = 0;
    for (int trial = 0; trial < trials; trial++)
        count += judge_twins(random, everything, slowdown, limit) == verdict;
    return count;
}

Test(gate, stopping_early_keeps_the_rates_of_false_alarms_and_of_catches)
{
    cr_expect_geq(count_twins(VERDICT_PASS, 100, 1, 1, 0.1), 99);
    cr_expect_leq(count_twins(VERDICT_REGRESSION, 100, 1, 1, 0), 1);
    cr_expect_geq(count_twins(VERDICT_REGRESSION, 40, 1, 1.2, 0.1), 38);
    cr_expect_geq(count_twins(VERDICT_REGRESSION, 40, 1.15, 1, 0.1), 38);
}

Test(gate, growth_just_beyond_what_is_said_to_be_detectable_fails_and_just_short_of_it_does_not)
{
    g_autoptr(Comparison) same =
        try_kinds((struct criteria){GATED}, &CPU, "m;a 1000,m;b 9000", &CPU, "m;a 1000,m;b 9000", NULL);
    double growth = measure_detectable(same, verdict_typical(same));
    g_autofree char *beyond = g_strdup_printf("m;a %.0f,m;b 9000", 1000 * (1 + 1.02 * growth));
    g_autofree char *short_of = g_strdup_printf("m;a %.0f,m;b 9000", 1000 * (1 + 0.98 * growth));
    expect_text(judge(CPU, "m;a 1000,m;b 9000", beyond, GATED), "a");
    expect_text(judge(CPU, "m;a 1000,m;b 9000", short_of, GATED), "undecided");
    expect_text(verdict_headline(same), "Nothing failed, but growth above 10% in cpu-time is not ruled out");
}

static char *text_of(GBytes *bytes)
{
    char *text = g_strndup(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    g_bytes_unref(bytes);
    return text;
}

#define HOSTILE "</script>|`x`\n\033[2J&\"[a](http://b) @c"

Test(gate, a_hostile_name_stays_text_in_every_format)
{
    g_autoptr(Comparison) comparison =
        try_kinds((struct criteria){GATED}, &CPU, "m 1000", &CPU, "m 1000,m;" HOSTILE " 4000", NULL);
    g_autofree char *text = text_of(verdict_text(comparison));
    g_autofree char *markdown = text_of(verdict_markdown(comparison));
    g_autofree char *junit = text_of(verdict_junit(comparison));
    cr_expect(!strchr(text, '\033') && !strstr(text, "`\n") && strstr(text, "/head/app.rb:9"), "%s", text);
    cr_expect(!strpbrk(markdown, "\033`[@") && !strstr(markdown, "</script>") && !strstr(markdown, "://"), "%s",
              markdown);
    cr_expect(g_str_has_prefix(markdown, "### Regression in <code>&#60;/script&#62;&#124;"), "%s", markdown);
    static const GMarkupParser SILENT;
    g_autoptr(GMarkupParseContext) parser = g_markup_parse_context_new(&SILENT, 0, NULL, NULL);
    cr_expect(!strchr(junit, '\033') && g_markup_parse_context_parse(parser, junit, -1, NULL), "%s", junit);

    g_autofree char *json = text_of(verdict_json(comparison));
    json_auto_t *root = json_loads(json, 0, NULL);
    const json_t *first = json_array_get(json_object_get(root, "regressions"), 0);
    cr_expect_str_eq(json_string_value(json_object_get(first, "function")), HOSTILE);
    cr_expect(json_is_null(json_object_get(first, "change")));
}
