/* Copies the machine stack straight into the ring. A reservation must have a constant size, so there are a few sizes;
 * the part of one that is not used is never touched. */
#include "core/native.h"
#include "core/tasks.h"
#include "shared/sampling/backoff.h"
#include "walk/reading.h"

#define KIB UINT64_C(1024)

enum {
    CHUNK_BYTES = 4096, /* no page is smaller */
    MAX_WAKING_GAP_NS = 1000 * 1000 * 1000,
};

struct plan {
    uint64_t start;
    uint64_t stack_bytes;
    uint64_t sample_bytes;
    uint32_t flags;
};

int native_should_wake(walk_ref ref);

/* User space must see a process's new libraries while it lives. A JIT changes the count all the time, so wakings are
 * spaced by the process's age. */
__noinline int native_should_wake(walk_ref ref)
{
    struct walk *walk = walk_of(ref);
    if (!settings.native || !walk)
        return 0;
    struct process_entry *entry = bpf_map_lookup_elem(&processes, &walk->sample.header.image.pid);
    uint64_t code_pages = BPF_CORE_READ(current_task(), mm, exec_vm);
    uint64_t now_ns = walk->sample.time_ns;
    if (!entry || entry->notes.code_pages == code_pages || now_ns < entry->notes.code_quiet_until_ns)
        return 0;
    entry->notes.code_pages = code_pages;
    entry->notes.code_quiet_until_ns = backoff_until(entry->image.born_ns, now_ns, MAX_WAKING_GAP_NS);
    return 1;
}

static __always_inline uint64_t lesser(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* The frames end at the nearest of three things above them: the VM's stack, which a thread or a fiber keeps on its
 * machine stack; a thread's control block; and the main thread's arguments. One that lies below wraps around. */
static __always_inline void plan_copy(const struct walk *walk, struct plan *plan)
{
    struct task_struct *task = current_task();
    uint64_t start = BPF_CORE_READ((const struct pt_regs *)user_registers(), sp) - NATIVE_RED_ZONE_BYTES;
    uint64_t arguments = BPF_CORE_READ(task, mm, start_stack);
    uint64_t bytes = lesser(arguments - start, current_thread_pointer() - start);
    if (walk->sample.thread_key != KEY_NONE)
        bytes = lesser(bytes, walk->stack.start - start);
    plan->start = start;
    plan->stack_bytes = arguments ? lesser(bytes, NATIVE_MAX_STACK_BYTES) : 0;
    plan->flags = !arguments ? NATIVE_NO_USER_STACK : bytes <= NATIVE_MAX_STACK_BYTES ? NATIVE_WHOLE_STACK : 0;
}

/* Ruby's bytecode is threaded: an instruction is the address of its code in the interpreter's loop. */
static __always_inline uint64_t some_handler(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (!walk->sample.key_count)
        return 0;
    uint64_t pc = peek(walk, walk->stack.end_frame - layout->frame_size + layout->frame_pc);
    return pc ? peek(walk, pc) : 0;
}

static __always_inline void fill_head(struct walk *walk, const struct plan *plan, struct native_capture *capture)
{
    const struct sampled_registers *registers = user_registers();
    bpf_probe_read_kernel(capture->general, sizeof(capture->general), registers->general);
    bpf_probe_read_kernel(&capture->ip, sizeof(capture->ip), &registers->ip);
    capture->sp = plan->start + NATIVE_RED_ZONE_BYTES;
    capture->handler = some_handler(walk);
    capture->code_pages = BPF_CORE_READ(current_task(), mm, exec_vm);
    capture->stack_start = plan->start;
    capture->stack_bytes = (uint32_t)plan->stack_bytes;
    capture->flags = plan->flags;

    uint64_t bytes = walk->cursor;
    OPAQUE(bytes);
    if (bytes > sizeof(capture->kernel))
        bytes = 0;
    bpf_probe_read_kernel(capture->kernel, (uint32_t)bytes, walk->stack.window);
    capture->kernel_count = (uint32_t)(bytes / WORD);
}

/* A large buffer on the stack leaves pages that were never touched, and one such page fails a whole read. Then the
 * pages are read one by one, from a start that is moved down to a page's. */
static __always_inline void fill_stack(const struct plan *plan, struct native_capture *capture, uint32_t room)
{
    uint64_t bytes = plan->stack_bytes;
    OPAQUE(bytes);
    if (bytes > room || bpf_probe_read_user(capture->stack, (uint32_t)bytes, (const void *)plan->start) == 0)
        return;
    uint64_t before = plan->start % CHUNK_BYTES;
    capture->stack_start -= before;
    capture->stack_bytes += (uint32_t)before;
    for (uint32_t at = 0; at <= room && at < capture->stack_bytes; at += CHUNK_BYTES)
        bpf_probe_read_user(capture->stack + at, CHUNK_BYTES, (const void *)(capture->stack_start + at));
}

/* Both rooms are constants. The last quarter of the ring is left to samples without a native part. */
static __always_inline int send_in(struct walk *walk, const struct plan *plan, uint32_t sample_room,
                                   uint32_t stack_room, bool urgent)
{
    uint64_t size = sample_room + sizeof(struct native_capture) + stack_room + CHUNK_BYTES;
    uint64_t used = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
    uint64_t sample_bytes = plan->sample_bytes;
    OPAQUE(sample_bytes);
    if (sample_bytes > sample_room || used + size > settings.ring_bytes - settings.ring_bytes / 4)
        return 0;
    struct sample_record *sample = bpf_ringbuf_reserve(&ring, size, 0);
    if (!sample)
        return 0;
    bpf_probe_read_kernel(sample, (uint32_t)sample_bytes, &walk->sample);
    sample->native_offset = sample_room;
    struct native_capture *capture = (void *)((uint8_t *)sample + sample_room);
    fill_head(walk, plan, capture);
    fill_stack(plan, capture, stack_room);
    bpf_ringbuf_submit(sample, urgent || used > settings.wake_bytes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
    return 1;
}

__noinline int native_send(walk_ref ref)
{
    struct walk *walk = walk_of(ref);
    if (!settings.native || !walk)
        return 0;
    struct plan plan;
    plan_copy(walk, &plan);
    plan.sample_bytes = offsetof(struct sample_record, keys) + (uint64_t)walk->sample.key_count * WORD;
    bool urgent = native_should_wake(ref) || (walk->sample.flags & SAMPLE_IS_URGENT);

    if (plan.sample_bytes <= 2 * KIB && plan.stack_bytes <= 8 * KIB)
        return send_in(walk, &plan, 2 * KIB, 8 * KIB, urgent);
    if (plan.sample_bytes <= 4 * KIB && plan.stack_bytes <= 24 * KIB)
        return send_in(walk, &plan, 4 * KIB, 24 * KIB, urgent);
    if (plan.sample_bytes <= 8 * KIB && plan.stack_bytes <= 56 * KIB)
        return send_in(walk, &plan, 8 * KIB, 56 * KIB, urgent);
    return send_in(walk, &plan, sizeof(struct sample_record), NATIVE_MAX_STACK_BYTES, urgent);
}
