#include "agent/processes/look_plan.h"

#include "util/clock.h"

#include <glib.h>

#define UNIT_NS (20 * MILLISECOND_NS) /* looks are at multiples of it, so that one waking serves many */
#define IDLE_GAP_NS (500 * MILLISECOND_NS)
#define LONGEST_LEAD_NS (250 * MILLISECOND_NS)   /* the gap between drains of the ring */
#define TRACER_START_CPU_NS (5 * MILLISECOND_NS) /* Datadog.configure takes 10 ms, once its gem is loaded */

enum {
    AGE_DIVISOR = 4
};

bool look_plan_take(struct look_plan *plan, const struct look *look)
{
    bool is_first = plan->by_ns == 0;
    bool is_idle = !is_first && !look->awaits_id && look->cpu_ns == plan->seen_cpu_ns;
    uint64_t gap_ns = MAX(look->age_ns / AGE_DIVISOR, is_idle ? IDLE_GAP_NS : 0);
    plan->by_ns = ((look->now_ns + gap_ns) / UNIT_NS + 1) * UNIT_NS;
    plan->from_ns = plan->by_ns - MIN(gap_ns / 2, LONGEST_LEAD_NS);
    plan->seen_cpu_ns = look->cpu_ns;

    /* The kernel reports variables too, so one that has hardly run is read only when its age has doubled. */
    uint64_t used_ns = look->cpu_ns - plan->read_cpu_ns;
    bool may_have_changed = used_ns >= TRACER_START_CPU_NS || look->awaits_id || look->age_ns >= 2 * plan->read_age_ns;
    if (!is_first && (used_ns == 0 || !may_have_changed))
        return false;
    plan->read_cpu_ns = look->cpu_ns;
    plan->read_age_ns = look->age_ns;
    return true;
}
