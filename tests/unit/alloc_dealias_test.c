/* The correction for short loops, on made-up programs and refills. */
#include "shared/sampling/alloc_dealias.h"

#include "support/expect.h"

#include <glib.h>
#include <math.h>

/* One GC cycle of a new process of Ruby 3.4. */
#define FRESH_PAGES 1637, 763, 915, 254, 1637, 1638, 1637, 461, 140, 293, 219, 9, 12, 99

enum {
    FRESH_CYCLE = 9714,
    INTERVAL = 9000,
    MILLION = 1000 * 1000,
    TRACE_DELAY = 50 * 1000, /* allocations, from the request */
    SITES = 256,
    OTHER_SITE = 100, /* of no period's */
};

TestSuite(dealias, .timeout = TEST_TIMEOUT_SECONDS);

struct model;
typedef uint8_t (*program)(struct model *model, uint64_t index);

/* Does what bpf/alloc/alloc_sampler.c does. */
struct model {
    struct dealias dealias;
    GRand *random;
    const uint32_t *pages; /* whose sizes come round again and again; without any, they are random */
    size_t page_count;
    uint32_t period;
    bool without_traces;

    program site_at;
    uint64_t index;
    uint64_t refills;
    int64_t until_sample;
    uint64_t trace_at;

    double sites[SITES];
    uint32_t traces;
    uint32_t traced_samples;
};

static void model_clear(struct model *model)
{
    g_clear_pointer(&model->random, g_rand_free);
}

typedef struct model Model;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Model, model_clear)

static uint8_t in_turn(struct model *model, uint64_t index)
{
    return (uint8_t)(index % model->period);
}

static uint8_t at_one_site(G_GNUC_UNUSED struct model *model, G_GNUC_UNUSED uint64_t index)
{
    return OTHER_SITE;
}

static uint8_t at_random(struct model *model, G_GNUC_UNUSED uint64_t index)
{
    return (uint8_t)g_rand_int_range(model->random, 0, 4);
}

static uint8_t in_blocks(G_GNUC_UNUSED struct model *model, uint64_t index)
{
    return index % 151 < 90;
}

static uint8_t in_inner_loops(G_GNUC_UNUSED struct model *model, uint64_t index)
{
    return (uint8_t)(index % 1001 % 2 + (index % 1001 < 500 ? 0 : 2));
}

static uint8_t with_a_branch(struct model *model, uint64_t index)
{
    return index % model->period == 0 && g_rand_boolean(model->random) ? OTHER_SITE : in_turn(model, index);
}

/* As when a GC changes the keys of young frames in the middle of the first search. */
static uint8_t with_new_keys(struct model *model, uint64_t index)
{
    bool early = model->traces == 0 || (model->traces == 1 && index < model->index + SEARCH_LENGTH / 2);
    return (uint8_t)(in_turn(model, index) + (early ? OTHER_SITE : 0));
}

static void trace(struct model *model)
{
    model->trace_at = 0;
    model->traces++;
    for (uint64_t index = model->index + 1; model->dealias.traps_wanted; index++) {
        if (!dealias_wants_sample(&model->dealias, index, INTERVAL))
            continue;
        uint8_t site = model->site_at(model, index);
        uint32_t weight = dealias_weigh_traced(&model->dealias, index, site, INTERVAL);
        model->sites[site] += weight;
        model->traced_samples += weight > 0;
    }
}

static void refill(struct model *model, uint32_t count)
{
    model->until_sample -= count;
    if (model->until_sample >= 0)
        return;
    model->until_sample += g_rand_int_range(model->random, INTERVAL * 7 / 8, INTERVAL * 9 / 8 + 1);
    uint8_t site = model->site_at(model, model->index);
    model->sites[site] += dealias_weigh_refill(&model->dealias, model->index, site, INTERVAL);
    if (!model->without_traces && dealias_plan_trace(&model->dealias, model->index, INTERVAL))
        model->trace_at = model->index + TRACE_DELAY;
}

static void run(struct model *model, program site_at, uint64_t millions)
{
    if (!model->random)
        model->random = g_rand_new_with_seed(TEST_SEED);
    model->site_at = site_at;
    for (uint64_t end = model->index + millions * MILLION; model->index < end; model->refills++) {
        uint32_t count = model->pages ? model->pages[model->refills % model->page_count]
                                      : (uint32_t)g_rand_int_range(model->random, 1, 1638);
        model->index += count;
        refill(model, count);
        if (model->trace_at && model->index >= model->trace_at)
            trace(model);
    }
}

/* The largest relative error of the period's sites, from `first` on. */
static double worst_error(const struct model *model, uint32_t first, uint64_t millions)
{
    double worst = 0;
    for (uint32_t site = first; site < model->period; site++)
        worst = MAX(worst, fabs(model->sites[site] * model->period / (double)(millions * MILLION) - 1));
    return worst;
}

static const uint32_t fresh[] = {FRESH_PAGES};
static const uint32_t stuck[] = {1620, 1560}; /* one phase of 2, 3, 4, 5 or 6 has every refill */

#define ON(sizes) .pages = (sizes), .page_count = G_N_ELEMENTS(sizes)

Test(dealias, random_refills_are_shared_out_evenly_with_few_traced_samples)
{
    for (uint32_t period = 2; period <= 16; period++) {
        g_auto(Model) model = {.period = period};
        run(&model, in_turn, 40);
        cr_expect(worst_error(&model, 0, 40) < 0.06 && model.traced_samples < 40 * MILLION / INTERVAL / 8,
                  "%g and %u at period %u", worst_error(&model, 0, 40), model.traced_samples, period);
    }
}

Test(dealias, a_phase_that_is_rare_gets_its_share)
{
    const uint32_t pages[] = {1000, 1000, 1001, 1005};
    g_auto(Model) model = {ON(pages), .period = 2};
    run(&model, in_turn, 40);
    cr_expect_lt(worst_error(&model, 0, 40), 0.05);
}

Test(dealias, full_traces_make_up_for_phases_without_refills)
{
    for (uint32_t period = 2; period <= LONGEST_PERIOD; period++) {
        uint32_t pages[] = {FRESH_PAGES};
        pages[0] -= FRESH_CYCLE % period;
        g_auto(Model) model = {ON(pages), .period = period};
        run(&model, in_turn, 40);
        /* Samples from before the search stay where they fell, which weighs most in the longest periods. */
        double limit = period <= 24 || period == 30 ? 0.1 : 0.12;
        cr_expect_lt(worst_error(&model, 0, 40), limit, "%g at period %u", worst_error(&model, 0, 40), model.period);
    }
}

Test(dealias, a_branch_does_not_hide_a_pattern)
{
    g_auto(Model) model = {ON(fresh), .period = 6};
    run(&model, with_a_branch, 40);
    cr_expect_lt(worst_error(&model, 1, 40), 0.1, "%g", worst_error(&model, 1, 40));
}

Test(dealias, a_search_that_finds_every_phase_varying_is_repeated)
{
    g_auto(Model) model = {ON(stuck), .period = 30};
    run(&model, with_new_keys, 40);
    cr_expect_lt(worst_error(&model, 0, 40), 0.2, "%g", worst_error(&model, 0, 40));
}

Test(dealias, a_program_without_a_short_period_gets_a_few_searches_and_no_weight_from_them)
{
    const program programs[] = {at_one_site, at_random, in_blocks, in_inner_loops};
    for (size_t index = 0; index < G_N_ELEMENTS(programs); index++) {
        g_auto(Model) model = {ON(stuck)};
        run(&model, programs[index], 40);
        cr_expect(model.traces > 0 && model.traces < 15, "%u traces in program %zu", model.traces, index);
        cr_expect_eq(model.traced_samples + dealias_withheld(&model.dealias), 0, "program %zu", index);
    }
}

Test(dealias, other_work_keeps_its_weight_before_a_loop_and_after_one)
{
    g_auto(Model) model = {ON(stuck), .period = 6};
    run(&model, at_one_site, 2);
    run(&model, in_turn, 20);
    cr_expect_float_eq(model.sites[OTHER_SITE], 2 * MILLION, 8 * INTERVAL);
    cr_expect_gt(model.traced_samples, 0);

    run(&model, at_one_site, 2);
    cr_expect_float_eq(model.sites[OTHER_SITE], 4 * MILLION, 0.05 * 4 * MILLION);
    double total = (double)dealias_withheld(&model.dealias);
    for (size_t site = 0; site < SITES; site++)
        total += model.sites[site];
    cr_expect_float_eq(total, 24 * MILLION, 8 * INTERVAL);
}

Test(dealias, without_full_traces_every_refill_keeps_its_weight)
{
    g_auto(Model) model = {ON(stuck), .period = 6, .without_traces = true};
    run(&model, in_turn, 40);
    cr_expect_float_eq(model.sites[0], 40 * MILLION, 8 * INTERVAL);
    run(&model, at_one_site, 1);
    cr_expect_float_eq(model.sites[OTHER_SITE], MILLION, 8 * INTERVAL);
}
