/* Wall time, from the scheduler's switches.
 *
 * Each switch moves a clock on, which is cheap, and keeps the totals exact. A wait's stack is taken as it begins,
 * which is not cheap, and nobody knows yet how long it will last. So a process that waits more often than its budget
 * allows has its waits sampled, at odds that user space is told. The odds are set for each stratum, a system call at
 * one depth of the native stack, so that a rare kind of wait is not drowned by a common one. A skipped wait that
 * turns out long has its stack taken later, by gvl.h or by user space, since a sleeping thread's stack holds still.
 * Each thread has a few waits watched beyond the budget. When those cost too much, the governor turns to polling. */
#include "core/native.h"
#include "core/sample.h"
#include "core/threads/clocks.h"
#include "core/threads/gvl.h"
#include "core/threads/handover.h"
#include "core/threads/request_clocks.h"
#include "walk/reading.h"
#include "wall/descriptors.h"

enum {
    STRATA = 4096,
    LENGTHY_WAIT_NS = 2 * LONG_WAIT_NS, /* to watch the next like it costs less than the chance of a backfill */
    THREAD_WAITS = 8,                   /* that are watched of each thread in THREAD_WINDOW_NS, at least */
    TIMED_SWITCHES = 16,                /* the hook times itself once in this many */
    LONGEST_SWITCH_NS = 20000,          /* a longer timing is of a virtual CPU that stalled, which the others did not */
    DISPATCH_NS = 100,                  /* what it cannot time: the tracepoint's call, and the lookup of the process */
};

struct stratum {
    uint64_t window;
    uint32_t waits[2]; /* in that window and the one before */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, STRATA);
    __type(key, uint32_t);
    __type(value, struct stratum);
} strata SEC(".maps");

static __always_inline uint32_t state_of(struct task_struct *task)
{
    if (bpf_core_field_exists(task->__state))
        return task->__state;
    return (uint32_t)BPF_CORE_READ((struct task_struct___old *)task, state);
}

/* Starts the counts of a new window. */
static __always_inline void roll(uint32_t counts[2], uint64_t window, uint64_t last_window)
{
    counts[1] = window == last_window + 1 ? counts[0] : 0;
    counts[0] = 0;
}

static __always_inline uint32_t larger(const uint32_t counts[2])
{
    return counts[0] > counts[1] ? counts[0] : counts[1];
}

/* One in how many waits like this one are to be watched. It is decided before the draw, as the weights require.
 * It is not inlined, since on Linux 5.10 the hook shares 512 bytes of stack with the walker. */
static __noinline uint32_t odds_of(struct process_entry *process, int32_t call, uint64_t depth, uint64_t now_ns)
{
    struct process_notes *notes = &process->notes;
    uint32_t budget = process->pace.wait_budget;
    uint32_t index = (uint32_t)(mix(mix(process->image.born_ns, depth), (uint32_t)call) >> 32) % STRATA;
    struct stratum *stratum = bpf_map_lookup_elem(&strata, &index);
    if (!stratum || !budget)
        return 1;

    uint64_t window = now_ns / WAIT_WINDOW_NS;
    if (window != notes->wait_window) {
        roll(notes->waits, window, notes->wait_window);
        roll(notes->strata, window, notes->wait_window);
        notes->wait_window = window;
    }
    if (window != stratum->window) {
        roll(stratum->waits, window, stratum->window);
        stratum->window = window;
        notes->strata[0]++;
    }
    notes->waits[0]++;
    stratum->waits[0]++;
    if (larger(notes->waits) <= budget)
        return 1;
    return (uint32_t)((uint64_t)larger(stratum->waits) * larger(notes->strata) / budget) + 1;
}

/* The odds that leave the thread THREAD_WAITS watched waits in a window, among which its skipped time is shared. */
static __always_inline uint32_t thread_odds(struct thread_entry *thread, uint64_t depth, uint64_t now_ns)
{
    uint32_t window = (uint32_t)(now_ns / THREAD_WINDOW_NS);
    if (window != thread->wait_window)
        roll(thread->waits, window, thread->wait_window);
    thread->wait_window = window;
    uint32_t odds = larger(thread->waits) / THREAD_WAITS + 1;
    thread->waits[0]++;
    bool after_lengthy = depth == thread->lengthy_depth;
    thread->depth = depth;
    thread->lengthy_depth = after_lengthy ? 0 : thread->lengthy_depth;
    return after_lengthy || request_wants_a_wait(&thread->request, now_ns) || handover_is_due(thread, depth) ? 1 : odds;
}

/* Gives whether the stack was sent. A thread that ends wakes another, and is often preempted by it. That time is no
 * part of the Ruby code that it ran, so a preemption outside any Ruby frame is watched as a wait. */
static __always_inline bool watch_wait(void *context, struct process_entry *process, struct task_struct *task,
                                       struct thread_entry *thread, bool preempted, uint64_t now_ns)
{
    const struct pt_regs *registers = user_registers();
    uint64_t depth = current_thread_pointer() - CURRENT_READ(registers, sp);
    if (preempted && !handover_is_due(thread, depth))
        return false;
    uint32_t budget_odds = preempted ? UINT32_MAX : odds_of(process, syscall_of(registers), depth, now_ns);
    uint32_t odds = preempted ? 1 : thread_odds(thread, depth, now_ns);
    if (odds > budget_odds)
        odds = budget_odds;
    if (odds > 1 && bpf_get_prandom_u32() % odds != 0)
        return false;

    walk_ref ref = walk_for_interrupts();
    int begun = sample_begin(ref, process->image.pid, RECORD_WAIT);
    struct walk *walk = walk_of(ref);
    if (begun == SAMPLE_NOT_BEGUN || !walk)
        return false;
    struct sample_record *sample = &walk->sample;
    if (begun == SAMPLE_OF_RUBY_THREAD) {
        uint32_t dedicated = walk->build.layout.thread_dedicated;
        thread->serves_ruby = !layout_has(dedicated) || (thread_bits(walk, dedicated) & 1);
        walk_stack(ref);
    }
    handover_note_wait(thread, depth, sample->key_count > 0);
    if (preempted && sample->key_count > 0) {
        /* The flag is sent only once, so the next sample must set it again. */
        if (sample->flags & SAMPLE_IS_URGENT)
            process->notes.seen = 0;
        return false;
    }
    if (begun == SAMPLE_OF_RUBY_THREAD) {
        describe_wait(ref);
        sample->wait.flags |= state_of(task) & TASK_UNINTERRUPTIBLE ? WAIT_UNINTERRUPTIBLE : 0;
        walk_trace(ref);
        request_clock_sample(ref, sample, thread);
        walk_remember(ref, gvl_tid_key(walk, walk->thread.address), thread->tid);
    }
    sample->wait.flags |= preempted ? WAIT_PREEMPTED : 0;
    sample->weight = odds;
    sample->flags |= odds < budget_odds ? SAMPLE_BEYOND_BUDGET : 0;
    sample->clock = thread->clock;
    native_request(context, walk);
    return sample_send(ref);
}

static __always_inline uint64_t end_phase(struct thread_clock *clock, uint8_t phase, uint64_t now_ns)
{
    uint64_t spent_ns = now_ns > clock->phase_start_ns ? now_ns - clock->phase_start_ns : 0;
    uint64_t index = phase;
    OPAQUE(index);
    clock->spent_ns[index % PHASE_COUNT] += spent_ns;
    clock->phase_start_ns += spent_ns;
    return spent_ns;
}

static __always_inline void charge_hook(struct thread_clock *clock, uint64_t since_ns)
{
    if (clock->switches % TIMED_SWITCHES != 0)
        return;
    uint64_t spent_ns = clock_now() - since_ns + DISPATCH_NS;
    clock->hook_ns += (spent_ns < LONGEST_SWITCH_NS ? spent_ns : LONGEST_SWITCH_NS) * TIMED_SWITCHES;
}

static __always_inline uint32_t tid_of(struct task_struct *task)
{
    return settings.pid_namespace == INITIAL_PID_NAMESPACE ? (uint32_t)task->pid : visible_tid(task);
}

static __always_inline struct process_entry *clocked_process(struct task_struct *task)
{
    if (!task->mm)
        return NULL;
    uint32_t pid = settings.pid_namespace == INITIAL_PID_NAMESPACE ? (uint32_t)task->tgid : visible_pid(task);
    struct process_entry *process = bpf_map_lookup_elem(&processes, &pid);
    return is_clocked(process) ? process : NULL;
}

static __always_inline void leave(void *context, struct process_entry *process, struct task_struct *task,
                                  bool preempted)
{
    uint64_t now_ns = clock_now();
    struct thread_entry *thread = clock_of(&process->image, task, tid_of(task), PHASE_RUNNING, now_ns);
    if (!thread)
        return;
    struct thread_clock *clock = &thread->clock;
    clock_note_delay(thread);
    request_clock_leave(thread, now_ns);
    end_phase(clock, clock->phase, now_ns);
    clock->switches++;
    if (!process->notes.files)
        process->notes.files = (uint64_t)BPF_CORE_READ(task, files);

    preempted = preempted || state_of(task) == TASK_RUNNING;
    clock->phase = PHASE_WATCHED;
    if (watch_wait(context, process, task, thread, preempted, now_ns)) {
        thread->run_delay_ns = current_run_delay();
        return; /* the sample carries its own cost */
    }
    clock->phase = preempted ? PHASE_PREEMPTED : PHASE_SKIPPED;
    if (!preempted && !state.skipped_waits)
        state.skipped_waits = 1;
    charge_hook(clock, now_ns);
}

static __always_inline bool was_backfilled(const struct thread_entry *thread, uint64_t now_ns)
{
    uint64_t waited_ns = now_ns - thread->clock.phase_start_ns;
    if (waited_ns < LONG_WAIT_NS && waited_ns < settings.gvl_backfill_ns)
        return false;
    const uint32_t *number = bpf_map_lookup_elem(&backfilled, &thread->tid);
    return number && *number == thread->clock.switches;
}

static __always_inline void arrive(struct process_entry *process, struct task_struct *task)
{
    uint64_t now_ns = clock_now();
    struct thread_entry *thread = clock_of(&process->image, task, tid_of(task), PHASE_SKIPPED, now_ns);
    if (!thread)
        return;
    struct thread_clock *clock = &thread->clock;
    uint8_t phase = clock->phase;
    bool watched = phase == PHASE_WATCHED;
    clock->skipped_waits += phase == PHASE_SKIPPED && clock->switches > 0;
    if (phase == PHASE_SKIPPED && was_backfilled(thread, now_ns))
        phase = PHASE_WATCHED;

    uint64_t spent_ns = end_phase(clock, phase, now_ns);
    if (spent_ns >= LENGTHY_WAIT_NS && phase != PHASE_PREEMPTED)
        thread->lengthy_depth = thread->depth;
    request_clock_arrive(thread, phase == PHASE_WATCHED, now_ns);
    thread->last_wait_ns = watched ? spent_ns : 0;
    if (phase == PHASE_WATCHED || clock->switches == 0)
        clock->woken_ns = now_ns;
    clock->phase = PHASE_RUNNING;
    charge_hook(clock, now_ns);
}

SEC("tp_btf/sched_switch")
int on_switch(uint64_t *arguments)
{
    struct task_struct *previous = (struct task_struct *)arguments[1];
    struct task_struct *next = (struct task_struct *)arguments[2];

    struct process_entry *process = clocked_process(previous);
    if (process)
        leave(arguments, process, previous, (uint8_t)arguments[0]);
    process = clocked_process(next);
    if (process)
        arrive(process, next);
    return 0;
}
