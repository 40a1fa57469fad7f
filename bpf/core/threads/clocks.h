/* The clocks of threads: see struct thread_clock. */
#pragma once

#include "core/ring.h"
#include "core/tasks.h"
#include "core/threads/handover.h"

/* Gives a thread of the image (pid, born_ns) a clock. One that did not exist before starts out waiting for a CPU. */
int clock_start(uint32_t pid, uint64_t born_ns, uint32_t tid, uint32_t phase_before, uint64_t now_ns);

/* Reports a thread's clock for the last time, if it has one, and drops it. */
int clock_stop(uint32_t tid);

/* The kernel's count of the time that the current task has spent runnable but not running, throttling included. */
static __always_inline uint64_t current_run_delay(void)
{
    struct task_struct *task = current_task();
    return bpf_core_field_exists(task->sched_info) ? CURRENT_READ(task, sched_info.run_delay) : 0;
}

/* The thread's entry. If it has none, it gets one that says what it has been doing. */
static __always_inline struct thread_entry *clock_of(const struct image_id *image, struct task_struct *task,
                                                     uint32_t tid, uint8_t phase, uint64_t now_ns)
{
    struct thread_entry *entry = bpf_map_lookup_elem(&threads, &tid);
    if (entry && entry->image.born_ns == image->born_ns)
        return entry;
    /* Its end has been reported, and it must not get a second clock. */
    if (BPF_CORE_READ(task, flags) & PF_EXITING)
        return NULL;
    clock_start(image->pid, image->born_ns, tid, phase, now_ns);
    return bpf_map_lookup_elem(&threads, &tid);
}

/* The kernel adds a wake-up's delay to its count just after the switch, so it is picked up at the next occasion. */
static __always_inline void clock_note_delay(struct thread_entry *entry)
{
    if (!entry->last_wait_ns)
        return;
    uint64_t delay_ns = current_run_delay() - entry->run_delay_ns;
    entry->clock.delay_ns += delay_ns < entry->last_wait_ns ? delay_ns : entry->last_wait_ns;
    entry->last_wait_ns = 0;
}

/* Puts the running task's clock into its sample, and gives its entry, or NULL. */
static __always_inline struct thread_entry *clock_read(const struct image_id *image, struct sample_record *sample)
{
    struct thread_entry *entry = clock_of(image, current_task(), sample->header.tid, PHASE_RUNNING, sample->time_ns);
    if (!entry)
        return NULL;
    clock_note_delay(entry);
    if (sample->thread_key != KEY_NONE)
        handover_note_running(entry);
    sample->clock = entry->clock;
    return entry;
}
