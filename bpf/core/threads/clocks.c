/* See clocks.h. */
#include "core/threads/clocks.h"
#include "core/threads/request_clocks.h"

__noinline int clock_start(uint32_t pid, uint64_t born_ns, uint32_t tid, uint32_t phase_before, uint64_t now_ns)
{
    struct thread_entry entry = {.image = {.born_ns = born_ns, .pid = pid}, .tid = tid};
    entry.clock.born_ns = entry.clock.phase_start_ns = now_ns;
    entry.clock.phase = (uint8_t)(phase_before == PHASE_COUNT ? PHASE_PREEMPTED : phase_before);
    entry.clock.phase_before = (uint8_t)phase_before;
    if (add_entry(&threads, &tid, &entry, BPF_ANY, &state.lost_threads)) {
        __sync_fetch_and_add(&state.clocks_started, 1);
        return 1;
    }
    struct process_entry *process = bpf_map_lookup_elem(&processes, &entry.image.pid);
    if (process)
        process->notes.lacks_clocks = 1;
    return 0;
}

__noinline int clock_stop(uint32_t tid)
{
    struct thread_entry *entry = bpf_map_lookup_elem(&threads, &tid);
    if (!entry)
        return 0;
    clock_note_delay(entry);
    if (entry->request.object)
        request_clock_turn(tid, 0, true, 0);
    struct thread_end_record record = {
        .header = {.image = entry->image, .kind = RECORD_THREAD_END, .tid = tid},
        .time_ns = clock_now(),
        .clock = entry->clock,
    };
    bpf_map_delete_elem(&threads, &tid);
    bpf_map_delete_elem(&backfilled, &tid);
    ring_send_vital(&record, sizeof(record), false);
    return 1;
}
