#include "profilers/alloc/gc_storm.h"

#include "util/clock.h"

#define MEASURED_NS (500 * MILLISECOND_NS) /* at least */
#define BEGINNING_SHARE 0.4                /* of the target */
#define ENDING_SHARE 0.15                  /* far lower, since in a storm the count is known only as of a window */

enum {
    PROGRAM_NS = 1500,   /* at a sweep with no tracked objects */
    AWAITED_MINORS = 32, /* an object is old after 3, unless it lacks write barriers and no old one refers to it */
};

void gc_storm_measure(struct gc_storm *storm, uint64_t collections, uint32_t trap_ns, double target, uint64_t now_ns)
{
    if (storm->since_ns && now_ns < storm->since_ns + MEASURED_NS)
        return;
    if (storm->since_ns && collections >= storm->collections) {
        double load =
            (double)(collections - storm->collections) * (trap_ns + PROGRAM_NS) / (double)(now_ns - storm->since_ns);
        storm->load = storm->is_on ? (storm->load + load) / 2 : load;
        storm->is_on = target > 0 && storm->load > target * (storm->is_on ? ENDING_SHARE : BEGINNING_SHARE);
    }
    storm->since_ns = now_ns;
    storm->collections = collections;
}

void gc_storm_add_costs(const struct gc_storm *storm, struct cycle *cycle, uint64_t window_ns)
{
    if (!storm->is_on)
        return;
    cycle->cost_ns += (uint64_t)(storm->load * (double)window_ns);
    cycle->attach_ns *= 2;
}

bool gc_storm_awaits_minors(struct gc_storm *storm, const struct heap_state *heap)
{
    if (!storm->last_sampled)
        storm->last_sampled = heap->seen.all;
    bool is_pending = heap->buffers.pending.count && !heap->buffers.pending.outlasts_minors;
    for (size_t index = 0; index < MAX_PENDING; index++)
        is_pending |= heap->pending[index].address != 0;
    bool has_young = heap->count > heap->old_count && !heap->young_outlast_minors;
    return is_pending || (has_young && heap->seen.all < storm->last_sampled + AWAITED_MINORS);
}
