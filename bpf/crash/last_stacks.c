/* Last stacks. Each thread of a process that a signal ends passes through the kernel's delivery of it, with its memory
 * still in place.
 *
 * The OOM killer may take that memory first. But its victim is most often the very task that asked for more, and that
 * one's stack is taken earlier still, as the signal is sent. One program serves both tracepoints, since each would
 * take the verifier as long as the sampler does. */
#include "core/interruption.h"
#include "core/sample.h"
#include "shared/signals.h"
#include "walk/reading.h"

struct occasion {
    int32_t signal;
    bool own; /* it was meant for this thread, which is not just going down with the others */
};

/* The third argument of signal_deliver is one of the task's own actions, and that of signal_generate is the target. */
static __always_inline struct occasion occasion_of(struct task_struct *task, int32_t signal, uint64_t third)
{
    if (third - (uint64_t)BPF_CORE_READ(task, sighand) >= bpf_core_type_size(struct sighand_struct)) {
        bool to_itself = BPF_CORE_READ((struct task_struct *)third, signal) == BPF_CORE_READ(task, signal);
        return (struct occasion){signal == SIGNAL_KILL && to_itself ? signal : 0, true};
    }
    /* Whatever ends one thread, even a plain exit, reaches the others as SIGKILL. */
    if (signal == SIGNAL_KILL)
        return (struct occasion){fatal_signal_of((uint32_t)BPF_CORE_READ(task, signal, group_exit_code)), false};
    bool handled = BPF_CORE_READ((struct k_sigaction *)third, sa.sa_handler) != NULL; /* SIG_DFL */
    return (struct occasion){handled ? 0 : signal, true};
}

/* Ruby's handler of a fault reports it and aborts. A signal is blocked during its own handler, and the other is not. */
static __always_inline uint32_t fault_before(struct task_struct *task)
{
    uint64_t blocked = BPF_CORE_READ(task, blocked.sig[0]);
    bool segv = blocked >> (SIGNAL_SEGV - 1) & 1;
    bool bus = blocked >> (SIGNAL_BUS - 1) & 1;
    return segv == bus ? 0 : segv ? SAMPLE_AFTER_SEGV : SAMPLE_AFTER_BUS;
}

SEC("raw_tp")
int on_signal(uint64_t *arguments)
{
    int32_t signal = (int32_t)arguments[0];
    if (!signal_leaves_last_stack(signal))
        return 0;
    struct task_struct *task = current_task();
    uint32_t pid = visible_pid(task);
    const struct process_entry *process = bpf_map_lookup_elem(&processes, &pid);
    if (!process || process->state != PROCESS_RUBY)
        return 0;
    struct occasion occasion = occasion_of(task, signal, arguments[2]);
    walk_ref ref = signal_leaves_last_stack(occasion.signal) ? walk_claim() : NO_WALK;
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;

    int begun = sample_begin(ref, pid, RECORD_LAST);
    if (begun == SAMPLE_OF_RUBY_THREAD) {
        sample_thread(ref);
        note_interruption(ref, walk);
        walk->sample.flags |= walk_holds_gvl(ref) ? SAMPLE_HOLDS_GVL : 0;
    }
    walk->sample.flags |= occasion.own ? SAMPLE_GOT_SIGNAL | fault_before(task) : 0;
    if (begun != SAMPLE_NOT_BEGUN)
        sample_send(ref);
    walk_release(walk);
    return 0;
}
