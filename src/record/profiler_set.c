#include "record/profiler_set.h"

#include "profilers/alloc/alloc_profiler.h"
#include "profilers/cpu/cpu_profiler.h"
#include "profilers/crash/crash_profiler.h"
#include "profilers/gc/gc_profiler.h"
#include "profilers/heap/heap_profiler.h"
#include "profilers/wall/wall_profiler.h"

/* They are called in this order. The CPU profiler gives the others a timed row, and the allocation profiler gives the
 * heap its totals. */
static const struct profiler *const PROFILERS[] = {
    &CPU_PROFILER, &ALLOC_PROFILER, &HEAP_PROFILER, &WALL_PROFILER, &GC_PROFILER, &CRASH_PROFILER,
};
G_STATIC_ASSERT(G_N_ELEMENTS(PROFILERS) <= MAX_PROFILERS);

void profiler_set_start(struct profiler_set *set, const struct profiler_context *context)
{
    *set = (struct profiler_set){.context = context};
    for (size_t index = 0; index < G_N_ELEMENTS(PROFILERS); index++) {
        const struct profiler *profiler = PROFILERS[index];
        if (profiler->is_wanted && !profiler->is_wanted(context->options))
            continue;
        set->profilers[set->count] = profiler;
        set->states[set->count++] = profiler->start ? profiler->start(context) : NULL;
    }
}

void profiler_set_stop(struct profiler_set *set)
{
    for (size_t index = 0; index < set->count; index++)
        if (set->profilers[index]->stop)
            set->profilers[index]->stop(set->states[index]);
    set->count = 0;
}

uint64_t profiler_set_tick(const struct profiler_set *set, uint64_t now_ns)
{
    uint64_t next_ns = NEVER_NS;
    for (size_t index = 0; index < set->count; index++) {
        uint64_t due_ns =
            set->profilers[index]->tick ? set->profilers[index]->tick(set->states[index], now_ns) : NEVER_NS;
        next_ns = MIN(next_ns, due_ns);
    }
    return next_ns;
}

void profiler_set_before_flush(const struct profiler_set *set, uint64_t now_ns)
{
    for (size_t index = 0; index < set->count; index++)
        if (set->profilers[index]->before_flush)
            set->profilers[index]->before_flush(set->states[index], now_ns);
}

void profiler_set_close_period(const struct profiler_set *set, uint64_t now_ns)
{
    for (size_t index = 0; index < set->count; index++)
        if (set->profilers[index]->close_period)
            set->profilers[index]->close_period(set->states[index], now_ns);
}
