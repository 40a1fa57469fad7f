/* The CPU sampler, on a CPU-clock perf event of every CPU. It takes the stacks of page faults too. */
#include "core/faults.h"
#include "core/interruption.h"
#include "core/native.h"
#include "core/sample.h"
#include "core/tasks.h"
#include "core/threads/clocks.h"
#include "core/threads/gvl.h"
#include "core/threads/request_clocks.h"

/* core/processes/discovery.c: for a tick in a process that is not being walked. */
int discover_process(uint32_t pid);

/* Gives how many ticks this one stands for, or 0 to pass over it. Every tick is counted in some sample, and the gaps
 * vary so that they cannot keep step with the program. */
static __always_inline uint32_t weigh_tick(struct process_entry *entry)
{
    uint32_t stride = entry->pace.stride;
    if (USUALLY(stride <= 1 && entry->notes.ticks == 0))
        return 1;
    __sync_fetch_and_add(&entry->notes.ticks, 1);
    uint32_t ticks = entry->notes.ticks;
    if (ticks < entry->notes.ticks_due && ticks < 2 * stride)
        return 0;
    __sync_fetch_and_add(&entry->notes.ticks, -ticks);
    entry->notes.ticks_due = stride > 1 ? stride - stride / 2 + bpf_get_prandom_u32() % (stride | 1) : 0;
    return (int32_t)ticks > 0 ? ticks : 0;
}

static __always_inline void sample_cpu(void *context, struct process_entry *entry)
{
    walk_ref ref = walk_for_interrupts();
    uint32_t weight = settings.ticks ? weigh_tick(entry) : 0;
    int begun = weight ? sample_begin(ref, entry->image.pid, RECORD_CPU) : SAMPLE_NOT_BEGUN;
    struct walk *walk = bpf_map_lookup_elem(&walks, &ref);
    if (begun == SAMPLE_NOT_BEGUN || !walk)
        return;

    walk->sample.weight = weight;
    bool clocked = is_clocked(entry);
    struct thread_entry *thread = clocked ? clock_read(&entry->image, &walk->sample) : NULL;
    if (begun == SAMPLE_OF_RUBY_THREAD) {
        sample_interrupted_thread(ref, walk);
        if (thread)
            request_clock_sample(ref, &walk->sample, thread);
        if (clocked && walk_holds_gvl(ref))
            walk->sample.flags |= SAMPLE_HOLDS_GVL;
    }
    native_request(context, walk);
    if (sample_send(ref) && (walk->sample.flags & SAMPLE_HOLDS_GVL))
        gvl_sample_waiters(ref);
}

/* The kernel runs no other program of a perf event on this CPU meanwhile, and does not schedule. */
static __always_inline void sample_fault(uint64_t address)
{
    uint32_t choice = fault_choose(address);
    if (choice)
        fault_sample(walk_for_interrupts(), address, choice);
}

static __always_inline void sample_range(void)
{
    uint64_t address = settings.faults ? fault_find_range() : 0;
    uint32_t choice = address ? fault_choose_range(address, FAULT_ON_OLD_RANGE) : 0;
    if (RARELY(choice))
        fault_sample(walk_for_interrupts(), address, choice);
}

SEC("perf_event")
int on_cpu_clock(struct perf_sample *context)
{
    if (RARELY(is_fault(context))) {
        sample_fault(context->address);
        return 0;
    }
    uint32_t pid = current_pid();
    if (!pid || pid == settings.own_pid)
        return 0;

    struct process_entry *entry = bpf_map_lookup_elem(&processes, &pid);
    if (entry && entry->state == PROCESS_RUBY) {
        sample_cpu(context, entry);
        sample_range();
    } else if (entry || settings.discover_processes || state.lost_processes) {
        discover_process(pid);
    }
    return 0;
}
