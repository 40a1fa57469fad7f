/* Ticks of the CPU clock in processes that are not walked. They are how a Ruby that nobody announced is noticed. */
#include "core/ring.h"
#include "core/tasks.h"
#include "shared/sampling/backoff.h"

enum {
    MAX_QUIET_NS =
        1000 * 1000 * 1000, /* between reports of an ignored process that keeps mapping code, as a JIT does */
    MAX_GENERATIONS = 8,
};

/* The report that calls for an examination is urgent. The ticks until then must not crowd out forks and exits. */
static __always_inline void report_unexamined(struct task_struct *task, const struct process_entry *entry, bool urgent)
{
    struct process_record record = process_record_of(RECORD_UNEXAMINED, entry);
    record.header.tid = visible_tid(task);
    if (urgent)
        ring_send_vital(&record, sizeof(record), true);
    else if (!ring_send(&record, sizeof(record), false))
        __sync_fetch_and_add(&state.lost_unexamined, 1);
}

/* Whether its nearest ancestor with an entry is a target. If so, its own fork found the table full. */
static __always_inline bool descends_from_target(struct task_struct *task)
{
    for (uint32_t generation = 0; generation < MAX_GENERATIONS; generation++) {
        task = BPF_CORE_READ(task, real_parent);
        uint32_t pid = visible_pid(task);
        const struct process_entry *ancestor = bpf_map_lookup_elem(&processes, &pid);
        if (ancestor || !pid)
            return ancestor && ancestor->followed;
    }
    return false;
}

static __always_inline void add_unknown_process(struct task_struct *task, uint32_t pid)
{
    /* A task that is exiting has had its entry removed, and must not get another. */
    if (BPF_CORE_READ(task, flags) & (PF_KTHREAD | PF_EXITING))
        return;
    bool followed = state.lost_processes && descends_from_target(task);
    if (!followed && !settings.discover_processes)
        return;
    struct process_entry entry = {
        .image = {.born_ns = clock_now(), .pid = pid},
        .code_pages = BPF_CORE_READ(task, mm, exec_vm),
        .state = PROCESS_UNEXAMINED,
        .followed = followed,
    };
    if (add_process(&entry, BPF_NOEXIST))
        report_unexamined(task, &entry, true);
    else if (state.lost_processes)
        __sync_fetch_and_add(&state.lost_unexamined, 1);
}

/* Any program may load Ruby as a library, at any time. */
static __always_inline void watch_for_new_code(struct task_struct *task, struct process_entry *entry)
{
    uint64_t now_ns = clock_now();
    uint64_t code_pages = BPF_CORE_READ(task, mm, exec_vm);
    if (code_pages == entry->code_pages || now_ns < entry->quiet_until_ns)
        return;
    entry->quiet_until_ns = backoff_until(entry->image.born_ns, now_ns, MAX_QUIET_NS);
    entry->code_pages = code_pages;
    report_unexamined(task, entry, true);
}

__noinline int discover_process(uint32_t pid)
{
    struct task_struct *task = current_task();
    struct process_entry *entry = bpf_map_lookup_elem(&processes, &pid);
    if (!entry)
        add_unknown_process(task, pid);
    else if (entry->state == PROCESS_UNEXAMINED)
        report_unexamined(task, entry, false);
    else if (entry->state == PROCESS_IGNORED)
        watch_for_new_code(task, entry);
    return 0;
}
