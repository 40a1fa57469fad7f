/* When the probe at each sweep may be taken out. */
#include "profilers/alloc/gc_storm.h"
#include "util/clock.h"

#include "support/expect.h"

#define TARGET 0.02
#define TRAP_NS 2500

TestSuite(gc_storm, .timeout = TEST_TIMEOUT_SECONDS);

static bool is_on_after(struct gc_storm *storm, uint64_t collections_a_second, double target, uint32_t seconds)
{
    for (uint32_t second = 0; second < seconds; second++)
        gc_storm_measure(storm, storm->collections + collections_a_second, TRAP_NS, target,
                         storm->since_ns + SECOND_NS);
    return storm->is_on;
}

Test(gc_storm, it_begins_at_thousands_of_collections_a_second_and_ends_at_far_fewer)
{
    struct gc_storm storm = {0};
    cr_expect_not(is_on_after(&storm, 1500, TARGET, 5));
    cr_expect(is_on_after(&storm, 3000, TARGET, 1));
    cr_expect(is_on_after(&storm, 1500, TARGET, 5));
    cr_expect_not(is_on_after(&storm, 100, TARGET, 3));
}

Test(gc_storm, there_is_none_without_a_target)
{
    cr_expect_not(is_on_after(&(struct gc_storm){0}, 100000, 0, 5));
}

Test(gc_storm, minor_collections_are_followed_until_the_tracked_objects_are_old)
{
    struct gc_storm storm = {0};
    g_autofree struct heap_state *heap = g_new0(struct heap_state, 1);
    heap->seen.all = 100;
    heap->pending[0].address = 40;
    cr_expect(gc_storm_awaits_minors(&storm, heap));
    heap->pending[0].address = 0;
    heap->count = 1;
    heap->seen.all += 2;
    cr_expect(gc_storm_awaits_minors(&storm, heap));
    heap->old_count = 1;
    cr_expect_not(gc_storm_awaits_minors(&storm, heap));
}

Test(gc_storm, an_object_that_never_grows_old_is_not_awaited_for_ever)
{
    struct gc_storm storm = {0};
    g_autofree struct heap_state *heap = g_new0(struct heap_state, 1);
    heap->seen.all = heap->count = 1;
    cr_expect(gc_storm_awaits_minors(&storm, heap));
    heap->seen.all = 1000;
    cr_expect_not(gc_storm_awaits_minors(&storm, heap));
}
