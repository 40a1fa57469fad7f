#include "diff/judge.h"

#include "diff/blame.h"
#include "diff/measure.h"
#include "diff/normalize.h"
#include "profile/labels.h"
#include "util/interner.h"

#include <math.h>
#include <string.h>

#define MAX_LOST 0.25     /* of a side */
#define BOOT_JITTER 0.001 /* of its allocations: RubyGems makes an object or two more in some runs */

/* These three are one-sided p-values, not corrected for the number of functions. */
#define SUSPECT_P_VALUE 0.025
#define SETTLED_P_VALUE 0.01
#define FASTER_P_VALUE 0.05
#define FAR_ABOVE 0.25 /* of the base, beyond the limit: such growth of the total never passes, whatever the noise */

/* Standard deviations of the logarithm of a run's value. On a shared machine, one run can take twice as long as the
 * next; a twin shares its partner's machine, the number of allocations does not depend on it, and between periods it
 * is taken out with the traffic. */
#define MACHINE_SPREAD 0.2
#define SMALL_SPREAD 0.05
#define RUNS_PER_BLOCK 2 /* a side that was recorded all in a row counts as at most this many independent runs */

#define LOOK_SPACING 1.3 /* each look is at this many times the pairs of the one before */

enum {
    FIRST_LOOK = 3,
    EARLY_LOOKS = 22 /* the last look is then at 646 pairs at the latest */
};

static const char *const SIDE_NAMES[SIDES] = {"the base", "the new side"};

/* Over a side's runs, as they are scaled. */
struct means {
    double total;
    double lost;
    double unattributed;
    double left_out;
};

static struct means means_of(const struct comparison *comparison, enum side side)
{
    const GPtrArray *runs = comparison->runs[side];
    struct means sums = {0};
    for (guint index = 0; index < runs->len; index++) {
        const struct run *run = runs->pdata[index];
        sums.total += run->total.value * run->scale;
        sums.lost += run->lost * run->scale;
        sums.unattributed += run->unattributed * run->scale;
        sums.left_out += run->left_out * run->scale;
    }
    return (struct means){sums.total / runs->len, sums.lost / runs->len, sums.unattributed / runs->len,
                          sums.left_out / runs->len};
}

/* Whether every run of one side began before any of the other. */
static bool is_in_blocks(const struct comparison *comparison)
{
    int64_t first[SIDES] = {INT64_MAX, INT64_MAX};
    int64_t last[SIDES] = {INT64_MIN, INT64_MIN};
    for (size_t side = 0; side < SIDES; side++) {
        for (guint index = 0; index < comparison->runs[side]->len; index++) {
            const struct run *run = comparison->runs[side]->pdata[index];
            first[side] = MIN(first[side], profile_get_header(run->profile)->start_ns);
            last[side] = MAX(last[side], profile_get_header(run->profile)->start_ns);
        }
    }
    return last[SIDE_BASE] < first[SIDE_NEW] || last[SIDE_NEW] < first[SIDE_BASE];
}

static struct design design_of(const struct comparison *comparison)
{
    bool of_allocations = g_str_has_prefix(comparison->type, "alloc");
    bool steady = of_allocations || comparison->endpoints || comparison->criteria.schedule == SCHEDULE_TWINS;
    return (struct design){
        .paired = comparison->criteria.schedule != SCHEDULE_UNKNOWN,
        .independent_runs = !of_allocations && is_in_blocks(comparison) ? RUNS_PER_BLOCK : INFINITY,
        .assumed_spread = comparison->exact ? 0
                          : steady          ? SMALL_SPREAD
                                            : MACHINE_SPREAD,
    };
}

/* Forgets any earlier verdict, and numbers and adds up the functions of all the runs. */
static void tally_runs(struct comparison *comparison)
{
    g_autoptr(GPtrArray) runs = g_ptr_array_new();
    g_autoptr(GPtrArray) profiles = g_ptr_array_new();
    for (size_t side = 0; side < SIDES; side++)
        g_ptr_array_extend(runs, comparison->runs[side], NULL, NULL);
    for (guint index = 0; index < runs->len; index++)
        g_ptr_array_add(profiles, ((struct run *)runs->pdata[index])->profile);
    function_table_free(comparison->functions);
    comparison->functions = function_table_new((const struct profile *const *)profiles->pdata, profiles->len);
    for (guint index = 0; index < runs->len; index++) {
        struct run *run = runs->pdata[index];
        run->scale = 1;
        run_tally(run, function_table_numbers(comparison->functions, index),
                  function_table_count(comparison->functions));
    }
    g_clear_pointer(&comparison->reason, g_free);
    g_array_set_size(comparison->changes, 0);
    comparison->design = design_of(comparison);
    comparison->speed = 1;
    comparison->settled = false;
    comparison->suspect = NULL;
}

static struct change change_of(const struct comparison *comparison, uint32_t function)
{
    static const struct function_info TOTAL = {.name = TOTAL_NAME, .label = TOTAL_NAME};
    const struct function_info *info =
        function == TOTAL_FUNCTION ? &TOTAL : function_table_get(comparison->functions, function);
    return (struct change){
        .name = info->name,
        .label = info->label,
        .function = function,
        .values = measure(comparison, function, 0),
        .p_value = 1,
    };
}

/* Those that are large enough to fail. A chain of callers with the same values is one test, and not one each. */
static double count_tests(const struct comparison *comparison, double least)
{
    g_autoptr(Interner) distinct = interner_new();
    for (guint index = 0; index < comparison->changes->len; index++) {
        const struct difference *values = &g_array_index(comparison->changes, struct change, index).values;
        if (MAX(values->base, values->new) >= least)
            interner_add(distinct, (const double[]){values->base, values->new}, 2 * sizeof(double));
    }
    return interner_count(distinct) + 1;
}

static bool is_above_limit(const struct criteria *criteria, double amount, double base)
{
    return criteria->gated && amount > criteria->fail_above * base * (1 + ROUNDING);
}

static bool is_far_above_limit(const struct criteria *criteria, const struct change *change)
{
    return change_amount(change) > (criteria->fail_above + FAR_ABOVE) * change->values.base;
}

static double least_growth(const struct comparison *comparison)
{
    return comparison->criteria.min_share * comparison->total.values.base * (1 - ROUNDING);
}

/* Whether the change is clearly below `growth`, or with `above`, clearly beyond it. */
static bool is_clear_of(const struct comparison *comparison, const struct change *change, double growth, bool above)
{
    if (comparison->exact && change->values.error == 0)
        return above || change_amount(change) <= growth * (1 + ROUNDING);
    double factor = 1 + comparison->criteria.fail_above;
    struct difference rest =
        measure_against(comparison, change->function, factor, MAX(growth - (factor - 1) * change->values.base, 0));
    return (rest.new > rest.base) == above && rest.p_value < SETTLED_P_VALUE;
}

/* `unseen` is how much more the base has than the new side without a stack. All of that may have been this function's,
 * so only what it leaves of a change counts. */
static void test_change(const struct comparison *comparison, struct change *change, double unseen)
{
    const struct criteria *criteria = &comparison->criteria;
    double least = least_growth(comparison);
    double amount = change_amount(change);
    bool large = fabs(amount) >= least && !is_placeholder(change->name);
    struct difference sure =
        large && amount * unseen > 0 ? measure(comparison, change->function, unseen) : change->values;
    double sure_amount = sure.new - sure.base;
    double p_value = sure_amount * amount > 0 ? sure.p_value : 1;
    change->p_value = MIN(p_value * comparison->tests, 1);
    change->significant = large && change->p_value < FALSE_ALARM_RATE && fabs(sure_amount) >= least;
    change->regressed = change->significant && is_above_limit(criteria, sure_amount, sure.base);
    change->doubtful = large && !change->significant && is_above_limit(criteria, amount, change->values.base);
    /* Among many functions some always look a little slower, so those are held to the corrected p-value. */
    bool stands_out = comparison->design.paired || is_far_above_limit(criteria, change);
    change->suspect = change->doubtful && (stands_out ? p_value : change->p_value) < SUSPECT_P_VALUE &&
                      sure_amount >= least && is_above_limit(criteria, sure_amount, sure.base);

    double limit = MAX(criteria->fail_above * change->values.base, least);
    bool above = criteria->gated ? change->regressed : change->significant && amount > limit;
    /* Without a gate, what shrank is as much of an answer as what grew. */
    bool may_have_shrunk = !criteria->gated && amount < -limit && !change->significant;
    change->settled =
        is_placeholder(change->name) || (!may_have_shrunk && is_clear_of(comparison, change, limit, above));
}

/* A function that the base lacks may only have been renamed, or split from its caller. It has grown by no more than
 * that caller has. */
static void discount_renames(struct comparison *comparison)
{
    struct change *changes = &g_array_index(comparison->changes, struct change, 0);
    g_autofree uint32_t *callers = blame_known_callers(comparison);
    for (guint function = 0; function < comparison->changes->len; function++) {
        struct change *change = &changes[function];
        /* Garbage Collection is charged to no caller, and cannot have been renamed. */
        if (change->values.base != 0 || strcmp(change->name, FRAME_GARBAGE_COLLECTION) == 0)
            continue;
        const struct change *caller = callers[function] == NO_CALLER ? &comparison->total : &changes[callers[function]];
        double growth = CLAMP(change_amount(caller), 0, change->values.new);
        /* With so few samples, the base may have had it and never sampled it. */
        bool sparse = !comparison->exact &&
                      change->values.new * comparison->samples[SIDE_NEW] < MIN_SAMPLES * comparison->total.values.new;
        bool unproved = change->suspect || (change->regressed && sparse && !caller->significant);
        change->doubtful = change->suspect = unproved && growth >= change->values.new / 2;
        growth = caller->significant ? growth : 0;
        change->inherited = change->values.new - growth;
        change->regressed &= is_above_limit(&comparison->criteria, growth, change->inherited);
        if (change->significant && !change->regressed)
            change->settled =
                caller->significant ||
                is_clear_of(comparison, caller, MAX(change->values.new / 2, least_growth(comparison)), false);
    }
}

const char *comparison_advice(const struct comparison *comparison)
{
    if (comparison->endpoints)
        return "compare a longer time";
    return comparison->design.paired ? "give a longer --max-time"
                                     : "record more runs or at a higher --rate, or use `rbprof-bpf compare`";
}

static bool has_enough_samples(struct comparison *comparison)
{
    for (size_t side = 0; side < SIDES; side++) {
        bool empty_run = false;
        /* A paired run is known to have succeeded, and may only have been short. */
        for (guint index = 0; index < comparison->runs[side]->len && !comparison->design.paired; index++)
            empty_run |= ((const struct run *)comparison->runs[side]->pdata[index])->samples == 0;
        if (comparison->samples[side] == 0 && comparison->criteria.filtered)
            comparison->reason = g_strdup_printf("the filters leave no samples of %s in %s; check that they match",
                                                 comparison->type, SIDE_NAMES[side]);
        else if (comparison->samples[side] < MIN_SAMPLES * (1 - ROUNDING))
            comparison->reason = g_strdup_printf("%s has %.0f samples of %s, and %d are needed; %s", SIDE_NAMES[side],
                                                 floor(comparison->samples[side]), comparison->type, MIN_SAMPLES,
                                                 comparison_advice(comparison));
        else if (empty_run)
            comparison->reason = g_strdup_printf("a run of %s has no samples of %s; record it again", SIDE_NAMES[side],
                                                 comparison->type);
        if (comparison->reason)
            return false;
    }
    return true;
}

static bool check_losses(const struct comparison *comparison, GError **error)
{
    for (enum side side = 0; side < SIDES; side++) {
        struct means means = means_of(comparison, side);
        if (means.lost > MAX_LOST * means.total)
            return fail(error,
                        "cannot compare: %.0f%% of the %s of %s is lost or skipped; record it again for longer, at a "
                        "lower --rate or with a higher --overhead-target",
                        100 * means.lost / means.total, comparison->type, SIDE_NAMES[side]);
    }
    return true;
}

static void test_changes(struct comparison *comparison)
{
    struct means base = means_of(comparison, SIDE_BASE);
    struct means new = means_of(comparison, SIDE_NEW);
    double unseen = base.unattributed - new.unattributed;
    double jitter = comparison->exact ? BOOT_JITTER * base.unattributed : 0;
    /* If the probes went in after the boot, Skipped Samples includes VM caches and loader strings, which the other side
     * counts as `left_out`. The total may differ by that much too. */
    double hidden = fabs(unseen) > jitter ? MIN(fabs(base.left_out - new.left_out), fabs(unseen)) : 0;
    test_change(comparison, &comparison->total, copysign(jitter + hidden, change_amount(&comparison->total)));
    comparison->total.settled |= fabs(change_amount(&comparison->total)) <= jitter && comparison->exact;
    comparison->total.doubtful &= !comparison->total.settled;
    for (guint index = 0; index < comparison->changes->len; index++)
        test_change(comparison, &g_array_index(comparison->changes, struct change, index),
                    fabs(unseen) > jitter ? unseen : 0);
    if (comparison->changes->len > 0)
        discount_renames(comparison);
}

static void conclude(struct comparison *comparison)
{
    const struct change *suspect = NULL;
    struct change *total = &comparison->total;
    bool regressed = total->regressed;
    bool surely_regressed = total->regressed && total->settled;
    bool all_settled = total->settled;
    for (guint index = 0; index < comparison->changes->len; index++) {
        const struct change *change = &g_array_index(comparison->changes, struct change, index);
        regressed |= change->regressed;
        surely_regressed |= change->regressed && change->settled;
        all_settled &= change->settled;
        suspect = !suspect && change->suspect ? change : suspect;
    }
    total->suspect |= total->doubtful && is_far_above_limit(&comparison->criteria, total);
    /* `compare` could have run more pairs, so an unsettled total is undecided there, and no pass. */
    total->suspect |= comparison->design.paired && comparison->criteria.gated && !total->settled && !regressed;
    suspect = total->suspect && (!suspect || comparison->criteria.normalize) ? total : suspect;
    comparison->verdict = regressed ? VERDICT_REGRESSION : suspect ? VERDICT_UNDECIDED : VERDICT_PASS;
    comparison->settled = surely_regressed || all_settled;
    comparison->suspect = regressed ? NULL : suspect;
}

bool comparison_judge(struct comparison *comparison, double share, GError **error)
{
    tally_runs(comparison);
    struct change *total = &comparison->total;
    *total = change_of(comparison, TOTAL_FUNCTION);
    if (!has_enough_samples(comparison)) {
        comparison->verdict = VERDICT_TOO_FEW_SAMPLES;
        return true;
    }
    if (!check_losses(comparison, error))
        return false;

    if (comparison->criteria.normalize)
        comparison->speed = normalize(comparison, change_amount(total) < 0 && total->values.p_value < FASTER_P_VALUE);
    for (uint32_t function = 0; function < function_table_count(comparison->functions); function++) {
        struct change change = change_of(comparison, function);
        g_array_append_val(comparison->changes, change);
    }
    comparison->tests = count_tests(comparison, least_growth(comparison)) / share;
    test_changes(comparison);
    /* The total is never scaled, so it is the one row that a slower machine shows in. */
    if (comparison->criteria.normalize && total->regressed) {
        total->regressed = false;
        total->doubtful = total->suspect = true;
    }
    blame_order(comparison);
    conclude(comparison);
    return true;
}

enum sequential_result sequential_look(struct comparison *comparison, GError **error)
{
    guint pairs = comparison->runs[SIDE_BASE]->len;
    guint due = FIRST_LOOK;
    guint earlier = 0;
    for (; due < pairs; earlier++)
        due = MAX(due + 1, (guint)(due * LOOK_SPACING));
    if (due != pairs)
        return LOOK_NOT_DUE;
    if (earlier >= EARLY_LOOKS)
        return sequential_finish(comparison, error) ? LOOK_FINAL : LOOK_FAILED;
    if (!comparison_judge(comparison, 0.5 / EARLY_LOOKS, error))
        return LOOK_FAILED;
    return comparison->settled ? LOOK_FINAL : LOOK_UNCLEAR;
}

bool sequential_finish(struct comparison *comparison, GError **error)
{
    return comparison_judge(comparison, 0.5, error);
}
