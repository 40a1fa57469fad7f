/* Times the collector's pauses, from uprobes that stand after each instruction that may change its during_gc flag.
 * The program looks at the flag itself, so a probe in the wrong place costs time but never makes up a pause. */
#include "core/ring.h"
#include "core/sample.h"
#include "core/tasks.h"
#include "walk/reading.h"

/* Whether this step opens a new event, whose stack is then sent. */
static __always_inline bool opens_event(struct process_notes *notes, const struct walk *walk, uint64_t now_ns)
{
    const struct sample_record *sample = &walk->sample;
    uint32_t major = (sample->gc.reasons & walk->build.layout.gc_major_mask) != 0;
    bool opens = !notes->gc_event_ns || now_ns - notes->gc_event_ns > GC_MERGE_NS ||
                 notes->gc_event_tid != sample->header.tid || notes->gc_event_major != major;
    if (opens) {
        notes->gc_event_ns = now_ns;
        notes->gc_event_tid = sample->header.tid;
        notes->gc_event_major = major;
    }
    if (major && sample->gc.phase == GC_IDLE)
        notes->gc_event_ns = 0;
    return opens;
}

int gc_send_step(walk_ref ref, uint64_t end_ns, uint64_t pause_ns, uint32_t traps);

/* A function of its own, so that the record is not on the stack while the walker needs it. */
__noinline int gc_send_step(walk_ref ref, uint64_t end_ns, uint64_t pause_ns, uint32_t traps)
{
    const struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    struct gc_step_record step = {walk->sample.header, end_ns, pause_ns, traps, walk->sample.gc, 0};
    step.header.kind = RECORD_GC_STEP;
    if (!ring_send(&step, sizeof(step), false))
        __sync_fetch_and_add(&state.lost_details, 1);
    return 1;
}

static __always_inline void end_pause(walk_ref ref, struct walk *walk, struct process_entry *process, uint64_t now_ns)
{
    struct process_notes *notes = &process->notes;
    walk_note_gc(ref);
    if (opens_event(notes, walk, now_ns)) {
        if (sample_begin(ref, process->image.pid, RECORD_GC) == SAMPLE_OF_RUBY_THREAD)
            sample_thread(ref);
        walk_note_gc(ref);
        sample_send(ref);
    }
    gc_send_step(ref, now_ns, now_ns - notes->gc_start_ns, notes->gc_traps);
    notes->gc_start_ns = 0;
    notes->gc_traps = 0;
}

/* Where each Ractor has an object space, only the main one's pauses are timed. */
static __always_inline bool is_in_timed_objspace(walk_ref ref, struct walk *walk, uint64_t now_ns)
{
    return !layout_has(walk->build.layout.ractor_objspace) || !has_several_ractors(walk) ||
           (walk_find_thread(ref, current_thread_pointer(), now_ns) && !has_own_objspace(walk));
}

SEC("uprobe")
int on_gc_flag(void *context __attribute__((unused)))
{
    uint64_t now_ns = clock_now();
    uint32_t pid = current_pid();
    struct process_entry *process = bpf_map_lookup_elem(&processes, &pid);
    if (!process || process->state != PROCESS_RUBY)
        return 0;
    walk_ref ref = walk_claim();
    struct walk *walk = walk_of(ref);
    if (!walk) {
        process->notes.gc_start_ns = 0;
        __sync_fetch_and_add(&state.lost_details, 1);
        return 0;
    }

    process->notes.gc_traps++;
    if (sample_open(ref, pid) && is_in_timed_objspace(ref, walk, now_ns)) {
        bool collecting = gc_flag(walk, walk->build.layout.gc_running);
        if (collecting && !process->notes.gc_start_ns)
            process->notes.gc_start_ns = clock_now();
        else if (!collecting && process->notes.gc_start_ns)
            end_pause(ref, walk, process, now_ns);
    }
    walk_release(walk);
    return 0;
}
