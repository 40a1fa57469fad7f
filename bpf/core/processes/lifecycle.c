/* Follows fork, exec and exit. A child inherits its parent's entry in the kernel, so it has no blind start. */
#include "core/identity.h"
#include "core/ring.h"
#include "core/tasks.h"
#include "core/threads/clocks.h"
#include "shared/signals.h"

enum {
    LONG_LIFE_NS = 500 * 1000 * 1000 /* after a process has begun, user space drains the ring often for this long */
};

static __always_inline void announce(uint32_t kind, const struct process_entry *entry, const struct image_id *parent,
                                     uint32_t ticks_left)
{
    struct process_record record = process_record_of(kind, entry);
    record.ticks_left = ticks_left;
    if (parent)
        record.parent = *parent;
    /* A new program has to be examined before it can be walked. Uprobes and polling do not follow a fork either. */
    bool needs_setting_up = entry->state == PROCESS_UNEXAMINED || entry->state == PROCESS_EXCLUDED ||
                            (entry->state == PROCESS_RUBY &&
                             (settings.time_gc || settings.allocations || settings.faults || entry->pace.polled));
    ring_send_vital(&record, sizeof(record), needs_setting_up);
}

/* Gives whether it needs a clock. This and add_image are not inlined, since a process's entry and a thread's do not
 * fit in 512 bytes of stack together. */
static __noinline bool add_child(const struct process_entry *inherited, uint32_t pid, uint64_t born_ns)
{
    struct process_entry entry = *inherited;
    entry.image = (struct image_id){.born_ns = born_ns, .pid = pid};
    entry.executed = 0;
    entry.notes = (struct process_notes){.parent_pid = inherited->image.pid};
    if (!add_process(&entry, BPF_ANY))
        return false;
    announce(RECORD_FORK, &entry, &inherited->image, 0);
    return is_clocked(&entry);
}

static __noinline void add_image(const struct process_entry *before, uint32_t pid)
{
    struct process_entry entry = {
        .image = {.born_ns = clock_now(), .pid = pid},
        .state = PROCESS_UNEXAMINED,
        .followed = before ? before->followed : 0,
        .executed = 1,
    };
    uint32_t ticks_left = before ? before->notes.ticks : 0;
    if (add_process(&entry, BPF_ANY))
        announce(RECORD_EXEC, &entry, NULL, ticks_left);
}

SEC("tp_btf/sched_process_fork")
int on_fork(uint64_t *arguments)
{
    struct task_struct *parent = (struct task_struct *)arguments[0];
    struct task_struct *child = (struct task_struct *)arguments[1];
    uint32_t parent_pid = visible_pid(parent);
    struct process_entry *inherited = bpf_map_lookup_elem(&processes, &parent_pid);
    if (child->pid != child->tgid) {
        if (is_clocked(inherited))
            clock_start(parent_pid, inherited->image.born_ns, visible_tid(child), PHASE_COUNT, clock_now());
        return 0;
    }
    /* An unexamined parent may turn out to be Ruby, and a child that only waits gets no tick to be found by. */
    if (!inherited || (!inherited->followed && inherited->state == PROCESS_IGNORED))
        return 0;

    identity_report(parent_pid, IDENTITY_RUNNING);
    inherited->notes.forks += child->mm != parent->mm;
    uint32_t pid = visible_pid(child);
    uint64_t born_ns = clock_now();
    if (add_child(inherited, pid, born_ns))
        clock_start(pid, born_ns, pid, PHASE_COUNT, born_ns);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(uint64_t *arguments)
{
    uint32_t pid = visible_pid((struct task_struct *)arguments[0]);
    if (settings.wall)
        clock_stop(pid);
    const struct process_entry *before = bpf_map_lookup_elem(&processes, &pid);
    if (!pid || (!before && !settings.discover_processes))
        return 0;

    identity_report(pid, IDENTITY_EXECUTED);
    add_image(before, pid);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(uint64_t *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[0];
    if (settings.wall)
        clock_stop(visible_tid(task));
    if (task->signal->live.counter != 0)
        return 0;

    uint32_t pid = visible_pid(task);
    const struct process_entry *entry = bpf_map_lookup_elem(&processes, &pid);
    if (!entry)
        return 0;
    identity_report(pid, IDENTITY_RUNNING);
    if (reports_environment && BPF_CORE_READ(task, mm)) /* older kernels have taken its memory by now */
        environment_report(pid, clock_now());
    /* Several threads may each see that none is left. The one that deletes the entry speaks for all. */
    struct process_entry last = *entry;
    if ((int)bpf_map_delete_elem(&processes, &pid) != 0)
        return 0;
    struct process_record record = process_record_of(RECORD_EXIT, &last);
    record.status = (uint32_t)task->exit_code;
    record.oom_victim = task->signal->oom_mm != NULL;
    record.ticks_left = last.notes.ticks;
    bool may_end_recording = last.followed && record.time_ns - last.image.born_ns >= LONG_LIFE_NS;
    ring_send_vital(&record, sizeof(record),
                    may_end_recording ||
                        (last.state == PROCESS_RUBY && signal_leaves_last_stack(fatal_signal_of(record.status))));
    return 0;
}
