/* The agent's rules, its names for apps, and its caps on memory and overhead, on a simulated clock. */
#include "agent/config/rules.h"
#include "agent/memory_cap.h"
#include "agent/processes/identity.h"
#include "util/clock.h"

#include "support/expect.h"

TestSuite(agent, .timeout = TEST_TIMEOUT_SECONDS);

static bool add_rule(GPtrArray *rules, const char *text)
{
    return rules_parse_flag(&(struct flag){.target = rules}, text, NULL);
}

static bool included_by(const char *text, const struct candidate *candidate)
{
    g_autoptr(GPtrArray) include = rules_new();
    g_autoptr(GPtrArray) exclude = rules_new();
    cr_assert(add_rule(include, text));
    return rules_admit(include, exclude, candidate);
}

Test(agent, a_cgroup_rule_takes_whole_names_and_the_groups_below)
{
    const struct candidate worker = {.user = NO_USER, .membership = "1:cpu:/old\n0::/system.slice/shop.service/web\n"};
    static const char *const MATCHING[] = {"cgroup=/system.slice", "cgroup=shop.service/",
                                           "cgroup=/*/shop.*",     "cgroup=/sys/fs/cgroup/system.slice",
                                           "cgroup=/old",          "CGroup=/"};
    static const char *const OTHERS[] = {"cgroup=/system", "cgroup=/shop.service", "cgroup=hop.service",
                                         "cgroup=/system.slice/shop.service/web/1"};
    for (size_t index = 0; index < G_N_ELEMENTS(MATCHING); index++)
        cr_expect(included_by(MATCHING[index], &worker), "%s", MATCHING[index]);
    for (size_t index = 0; index < G_N_ELEMENTS(OTHERS); index++)
        cr_expect(!included_by(OTHERS[index], &worker), "%s", OTHERS[index]);
}

Test(agent, a_rule_needs_all_its_conditions_and_exclusion_wins)
{
    g_autoptr(GPtrArray) include = rules_new();
    g_autoptr(GPtrArray) exclude = rules_new();
    g_autoptr(GArray) keys = rule_keys(rules_add(exclude));
    cr_assert(flag_set(&g_array_index(keys, struct flag, 0), "^irb", NULL));
    cr_assert(flag_set(&g_array_index(keys, struct flag, 1), "0", NULL));
    cr_assert(add_rule(include, "command=irb|puma"));
    cr_expect(rules_admit(include, exclude, &(struct candidate){(char *[]){(char[]){"irb"}, NULL}, "irb", 1000, NULL}));
    cr_expect(!rules_admit(include, exclude, &(struct candidate){(char *[]){(char[]){"irb"}, NULL}, "puma", 0, NULL}));
    cr_expect(
        !rules_admit(include, exclude, &(struct candidate){(char *[]){(char[]){"rake"}, NULL}, "rake", 1000, NULL}));
}

Test(agent, an_app_is_named_for_its_folder_above_any_release)
{
    expect_text(identity_of_folder("/srv/shop"), "shop");
    expect_text(identity_of_folder("/srv/shop/current"), "shop");
    expect_text(identity_of_folder("/srv/shop/releases/20260101"), "shop");
    expect_text(identity_of_folder("/"), NULL);
}

/* Each process takes a megabyte that no cut gives back. Gives how many are profiled in the end. */
static uint32_t run_memory_cap(struct memory_cap *cap, uint32_t wanting, uint64_t *now_ns)
{
    static const uint64_t MEGABYTE = 1 << 20;
    for (int second = 0; second < 120; second++) {
        uint32_t processes = MIN(wanting, cap->capacity);
        memory_cap_update(cap, processes * MEGABYTE, 100 * MEGABYTE, processes, *now_ns += SECOND_NS);
    }
    return MIN(wanting, cap->capacity);
}

Test(agent, the_memory_cap_leaves_processes_out_only_while_cuts_are_not_enough)
{
    struct memory_cap cap = {.capacity = UINT32_MAX};
    uint64_t now_ns = SECOND_NS;
    cr_expect(memory_cap_update(&cap, 90, 100, 50, now_ns) && cap.capacity == UINT32_MAX);
    cr_expect(run_memory_cap(&cap, 70, &now_ns) == 70);
    uint32_t kept = run_memory_cap(&cap, 500, &now_ns);
    cr_expect(kept >= 50 && kept < 80, "%u", kept);
    cr_expect(run_memory_cap(&cap, 20, &now_ns) == 20 && cap.capacity == UINT32_MAX);
}
