/* The balance of residues and the search for a pattern, on made-up programs and refills. */
#include "shared/balance.h"

#include "support/expect.h"

#include <glib.h>
#include <math.h>

/* One GC cycle of a new process of Ruby 3.4. */
#define FRESH_PAGES 1637, 763, 915, 254, 1637, 1638, 1637, 461, 140, 293, 219, 9, 12, 99

enum {
    FRESH_CYCLE = 9714,
    INTERVAL = 9000,
    MILLION = 1000 * 1000,
    BURST_DELAY = 50 * 1000, /* allocations, from the call */
    SITES = 256,
    OTHER_SITE = 100, /* of no period's */
};

TestSuite(balance, .timeout = TEST_TIMEOUT_SECONDS);

struct model;
typedef uint8_t (*program)(struct model *model, uint64_t index);

/* Does what bpf/alloc/alloc_sampler.c does with a balance. */
struct model {
    struct balance balance;
    GRand *random;
    const uint32_t *pages; /* whose sizes come round again and again; without any, they are random */
    size_t page_count;
    uint32_t period;
    bool without_bursts;

    program site_at;
    uint64_t index;
    uint64_t refills;
    uint64_t due;
    uint64_t burst_at;
    int64_t owed;

    double sites[SITES];
    uint64_t written_off;
    uint32_t bursts;
    uint32_t burst_samples;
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

static void observe(struct model *model, uint64_t index, uint32_t weight)
{
    struct balance *balance = &model->balance;
    uint32_t turn = (uint32_t)(index % PATTERN_LAP);
    uint8_t site = model->site_at(model, index);
    balance_pay(balance, turn, weight);
    model->sites[site] += weight;
    enum finding finding = balance_observe(balance, turn, site, weight > 0);
    if (finding == FINDING_PATTERN_IS_OVER)
        model->written_off += balance_start_again(balance, 0);
    if (finding != FINDING_LOOK_IS_OVER)
        return;
    pattern_choose(&balance->pattern);
    uint32_t denials = 0;
    for (uint32_t witness = 0; witness < PATTERN_WITNESSES; witness++)
        denials += pattern_is_denied_by(&balance->pattern, witness);
    balance_conclude(balance, denials);
}

static void burst(struct model *model)
{
    struct balance *balance = &model->balance;
    model->burst_at = 0;
    model->bursts++;
    for (uint64_t index = model->index + 1; balance->pattern.looking || balance_withheld(balance) >= INTERVAL; index++)
        if (balance->pattern.looking) {
            observe(model, index, 0);
        } else if (balance_is_due(balance, (uint32_t)(index % PATTERN_LAP), INTERVAL)) {
            observe(model, index, INTERVAL);
            model->burst_samples++;
        }
}

static void refill(struct model *model, uint32_t count)
{
    struct balance *balance = &model->balance;
    uint64_t claim = balance_earn(balance, (uint32_t)(model->index % PATTERN_LAP), count, INTERVAL, model->owed);
    model->due += MIN(claim, INTERVAL);
    uint32_t weight = model->due >= INTERVAL ? INTERVAL : 0;
    model->due -= weight;
    model->owed += balance->pattern.modulus ? 0 : (int64_t)count - weight;
    bool checked =
        balance->pattern.modulus && claim < count && g_rand_int(model->random) % (8 * INTERVAL) < count - claim;
    if (weight || checked)
        observe(model, model->index, weight);

    uint32_t turn = g_rand_int(model->random);
    if (!model->without_bursts && balance_calls(balance, turn, INTERVAL))
        model->burst_at = model->index + BURST_DELAY;
    else if (balance_is_hopeless(balance, turn, INTERVAL))
        model->written_off += balance_start_again(balance, balance->vain_looks);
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
        if (model->burst_at && model->index >= model->burst_at)
            burst(model);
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
static const uint32_t stuck[] = {1620, 1560}; /* one residue of 2, 3, 4, 5 or 6 has every refill */

#define ON(sizes) .pages = (sizes), .page_count = G_N_ELEMENTS(sizes)

Test(balance, random_refills_are_shared_out_evenly_and_call_for_no_burst)
{
    for (uint32_t period = 2; period <= 16; period++) {
        g_auto(Model) model = {.period = period};
        run(&model, in_turn, 40);
        cr_expect(worst_error(&model, 0, 40) < 0.06 && model.bursts == 0, "period %u", period);
    }
}

Test(balance, a_residue_that_is_rare_gets_its_share_from_the_refills)
{
    const uint32_t pages[] = {1000, 1000, 1001, 1005};
    g_auto(Model) model = {ON(pages), .period = 2, .without_bursts = true};
    run(&model, in_turn, 40);
    cr_expect_lt(worst_error(&model, 0, 40), 0.05);
}

Test(balance, bursts_make_up_for_residues_that_never_occur)
{
    const uint32_t periods[] = {2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 18, 20, 24, 30};
    for (size_t index = 0; index < G_N_ELEMENTS(periods); index++) {
        uint32_t pages[] = {FRESH_PAGES};
        pages[0] -= FRESH_CYCLE % periods[index];
        g_auto(Model) model = {ON(pages), .period = periods[index]};
        run(&model, in_turn, 40);
        cr_expect_lt(worst_error(&model, 0, 40), 0.1, "%g at period %u", worst_error(&model, 0, 40), model.period);
    }
}

Test(balance, a_branch_does_not_hide_a_pattern)
{
    g_auto(Model) model = {ON(fresh), .period = 6};
    run(&model, with_a_branch, 40);
    cr_expect_lt(worst_error(&model, 1, 40), 0.1, "%g", worst_error(&model, 1, 40));
}

Test(balance, a_program_without_a_short_period_gets_a_few_looks_and_no_weight_from_them)
{
    const program programs[] = {at_one_site, at_random, in_blocks, in_inner_loops};
    for (size_t index = 0; index < G_N_ELEMENTS(programs); index++) {
        g_auto(Model) model = {ON(stuck)};
        run(&model, programs[index], 40);
        cr_expect(model.bursts > 0 && model.bursts < 15, "%u bursts in program %zu", model.bursts, index);
        cr_expect_eq(model.burst_samples + model.written_off, 0, "program %zu", index);
    }
}

Test(balance, a_phase_keeps_its_weight_before_a_pattern_and_after_one)
{
    g_auto(Model) model = {ON(stuck), .period = 6};
    run(&model, at_one_site, 2);
    run(&model, in_turn, 20);
    cr_expect_float_eq(model.sites[OTHER_SITE], 2 * MILLION, 2 * DOUBLING_DEBT * INTERVAL);
    cr_expect_gt(model.burst_samples, 0);

    run(&model, at_one_site, 2);
    cr_expect_float_eq(model.sites[OTHER_SITE], 4 * MILLION, 0.05 * 4 * MILLION);
    double total = (double)model.written_off;
    for (size_t site = 0; site < SITES; site++)
        total += model.sites[site];
    cr_expect_float_eq(total, 24 * MILLION, 2 * DOUBLING_DEBT * INTERVAL);
}

Test(balance, without_bursts_the_residues_that_occur_keep_the_weight_in_its_phase)
{
    g_auto(Model) model = {ON(stuck), .period = 6, .without_bursts = true};
    run(&model, in_turn, 40);
    cr_expect_float_eq(model.sites[0], 40 * MILLION, 2 * DOUBLING_DEBT * INTERVAL);
    run(&model, at_one_site, 1);
    cr_expect_float_eq(model.sites[OTHER_SITE], MILLION, 2 * DOUBLING_DEBT * INTERVAL);
}
