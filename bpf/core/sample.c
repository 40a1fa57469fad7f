/* See sample.h. */
#include "core/sample.h"
#include "core/identity.h"
#include "core/native.h"
#include "core/ring.h"
#include "core/tasks.h"
#include "shared/sampling/backoff.h"
#include "walk/threads/fibers.h"
#include "walk/threads/threads.h"

enum {
    TITLE_EPOCH = 1, /* a title's key covers its whole text, so it never goes stale */
    LINE_BYTES = 64,
    MAX_TITLE_AGE_NS = 50 * 1000 * 1000, /* after which it is read again */
};

/* User space raises it after each write to `builds`, whose indexes are reused, so that every walk copies anew. */
uint32_t builds_added = 0;

uint64_t sample_title_key(walk_ref ref, uint64_t last_key);

__noinline walk_ref walk_claim(void)
{
    for (uint32_t offset = 1; offset < WALKS_A_CPU; offset++) {
        walk_ref ref = walk_for_interrupts() + offset;
        struct walk *walk = walk_of(ref);
        if (!walk)
            break;
        __sync_fetch_and_add(&walk->owner.busy, 1);
        if (*(volatile uint32_t *)&walk->owner.busy == 1)
            return ref;
        walk_release(walk);
    }
    return NO_WALK;
}

/* Servers retitle their workers, which may be gone before user space could look. */
__noinline uint64_t sample_title_key(walk_ref ref, uint64_t last_key)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return KEY_NONE;

    struct task_struct *task = current_task();
    struct mm_struct *mm = CURRENT_READ(task, mm);
    uint64_t start = CURRENT_READ(mm, arg_start);
    uint64_t length = CURRENT_READ(mm, arg_end) - start;

    /* A long title runs on over the environment. With a short environment, the stack may end before that. */
    uint8_t *title = walk->body_copy;
    if (!read_into(walk, start, title, TITLE_MAX_BYTES) && !read_at_most(walk, start, title, length, TITLE_MAX_BYTES))
        return KEY_NONE;

    uint64_t key = reports_identity ? mix(walk->salt, effective_user(task)) : walk->salt;
    for (uint32_t offset = 0; offset < TITLE_MAX_BYTES; offset += WORD)
        key = mix(key, *(const uint64_t *)(const void *)&title[offset]);
    if (key == last_key || walk_recall(ref, key) == TITLE_EPOCH)
        return key;

    walk_begin_description(ref, RECORD_TITLE);
    bpf_probe_read_kernel(walk->description.bytes, TITLE_MAX_BYTES, title);
    walk->description.byte_count = TITLE_MAX_BYTES;
    walk->description.texts[TEXT_NAME].length = (uint16_t)(length < UINT16_MAX ? length : UINT16_MAX);
    return walk_send_description(ref, key, TITLE_EPOCH, 0) ? key : KEY_NONE;
}

static __always_inline uint64_t current_title_key(walk_ref ref, struct walk *walk, struct process_entry *entry,
                                                  uint64_t now_ns)
{
    /* The agent's rules hold for each sample, so none is sent before a change of user or title has been. */
    if (RARELY(reports_identity)) {
        uint64_t key = sample_title_key(ref, entry->notes.title_key);
        if ((key != entry->notes.title_key || key == KEY_NONE) && !identity_report(entry->image.pid, IDENTITY_SAMPLED))
            walk->dropped = 1;
        else
            entry->notes.title_key = key;
    } else if (RARELY(now_ns >= entry->notes.title_until_ns || entry->notes.title_key == KEY_NONE)) {
        entry->notes.title_key = sample_title_key(ref, entry->notes.title_key);
        entry->notes.title_until_ns = backoff_until(entry->image.born_ns, now_ns, MAX_TITLE_AGE_NS);
    }
    return entry->notes.title_key;
}

static __always_inline void prefetch_process(struct walk *walk)
{
    const struct unnamed_requests *unnamed = platform_unnamed_requests(walk);
    if (unnamed)
        prefetch(unnamed);
}

static __always_inline bool bind_process(struct walk *walk, const struct process_entry *entry)
{
    uint32_t index = entry->build;
    uint32_t tag = builds_added * MAX_BUILDS + index;
    if (RARELY(walk->owner.build_tag != tag)) {
        const struct ruby_build *build = bpf_map_lookup_elem(&builds, &index);
        if (!build)
            return false;
        bpf_probe_read_kernel(&walk->build, sizeof(walk->build), build);
        walk->owner.build_tag = tag;
    }
    walk->dropped = 0;
    walk->bias = entry->bias;
    walk->salt = mix(mix(state.key_salt, entry->image.born_ns), entry->image.pid);
    prefetch_process(walk);
    walk->max_frames = settings.max_frames;
    walk->tracers = settings.tracers;
    walk->sample.header.image = entry->image;
    walk->sample.header.tid = current_tid();
    return true;
}

__noinline int sample_open(walk_ref ref, uint32_t pid)
{
    struct walk *walk = walk_of(ref);
    const struct process_entry *entry = bpf_map_lookup_elem(&processes, &pid);
    return walk && entry && bind_process(walk, entry) && walk_open(ref);
}

/* M:N threads take turns without the scheduler, so user space has to be told to go and look. Gives `result`. */
static __always_inline int note_shared_threads(struct walk *walk, struct process_entry *entry, int result)
{
    uint32_t count = walk->build.layout.vm_shared_threads;
    if (settings.wall && layout_has(count) && !(entry->notes.seen & SAMPLE_HAS_SHARED_THREADS) &&
        peek32(walk, walk->vm.address + count)) {
        entry->notes.seen |= SAMPLE_HAS_SHARED_THREADS;
        walk->sample.flags |= SAMPLE_HAS_SHARED_THREADS | SAMPLE_IS_URGENT;
    }
    return result;
}

/* Fibers are parked without the kernel too. */
static __always_inline void note_fiber_scheduler(struct walk *walk, struct process_entry *entry)
{
    if (!settings.wall || !scheduler_of(walk))
        return;
    walk->sample.flags |= SAMPLE_HAS_SCHEDULER | (entry->notes.seen & SAMPLE_HAS_SCHEDULER ? 0 : SAMPLE_IS_URGENT);
    entry->notes.seen |= SAMPLE_HAS_SCHEDULER;
}

static __always_inline void prefetch_bytes(const void *start, uint32_t bytes)
{
    for (uint32_t offset = 0; offset < bytes; offset += LINE_BYTES)
        prefetch((const uint8_t *)start + offset);
}

/* The target has had the caches and the TLB since the last sample. What every sample needs is fetched side by side,
 * where its uses would wait for one line after another. */
static __always_inline void prefetch_walk(struct walk *walk)
{
    const struct label_program *program = platform_label_program(walk);
    prefetch(&walk->sample);
    prefetch(&walk->description);
    prefetch(walk->stack.window);
    prefetch(&walk->stack.frames[WALK_WINDOW_BYTES]);
    prefetch(&walk->jit);
    if (program) {
        prefetch(program);
        prefetch(program->steps);
    }
    prefetch_bytes(walk, offsetof(struct walk, thread));
    prefetch_bytes(&walk->stack, offsetof(struct stack_walk, resumers.spans));
    prefetch_bytes(walk->stack.recent, sizeof(walk->stack.recent));
}

__noinline int sample_begin(walk_ref ref, uint32_t pid, uint32_t kind)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return SAMPLE_NOT_BEGUN;
    uint64_t now_ns = clock_now();
    prefetch_walk(walk);
    struct sample_record *sample = &walk->sample;
    clear_words(sample, offsetof(struct sample_record, keys));
    sample->time_ns = now_ns;
    struct process_entry *entry = bpf_map_lookup_elem(&processes, &pid);
    if (!entry || !bind_process(walk, entry))
        return SAMPLE_NOT_BEGUN;

    sample->header.kind = kind;
    sample->weight = 1;
    sample->title_key = current_title_key(ref, walk, entry, sample->time_ns);
    environment_report_if_due(entry, sample->time_ns);

    /* Before the VM is set up and after it is torn down, all is native code. */
    if (RARELY(!walk_open(ref))) {
        /* In an exit or an exec the address space goes before the process's entry does. */
        sample->flags |= walk->faults && BPF_CORE_READ(current_task(), mm, arg_end) ? SAMPLE_UNREADABLE : 0;
        return SAMPLE_OF_NATIVE_THREAD;
    }
    uint64_t thread_pointer = current_thread_pointer();
    if (RARELY(!load_last_thread(walk, thread_pointer)) && !walk_find_thread(ref, thread_pointer, sample->time_ns))
        return note_shared_threads(walk, entry, SAMPLE_OF_NATIVE_THREAD);
    sample->thread_key = announce_thread(ref, walk);
    note_fiber_scheduler(walk, entry);
    return note_shared_threads(walk, entry, SAMPLE_OF_RUBY_THREAD);
}

static __always_inline void count_loss(const struct sample_record *sample)
{
    if (sample->header.kind == RECORD_FAULT) {
        __sync_fetch_and_add(&state.lost_faults, 1);
        return;
    }
    if (sample->header.kind != RECORD_CPU) {
        __sync_fetch_and_add(sample->header.kind == RECORD_ALLOCATION ? &state.lost_allocations : &state.lost_details,
                             1);
        return;
    }
    uint64_t none = 0;
    bpf_map_update_elem(&losses, &sample->header.image, &none, BPF_NOEXIST);
    uint64_t *count = bpf_map_lookup_elem(&losses, &sample->header.image);
    if (count)
        __sync_fetch_and_add(count, sample->weight);
    __sync_fetch_and_add(&state.lost_samples, sample->weight);
}

__noinline int sample_send(walk_ref ref)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;

    struct sample_record *sample = &walk->sample;
    uint64_t sending_ns = clock_now();
    sample->cost_ns = sending_ns - sample->time_ns + walk->owner.last_send_ns;
    bool urgent = sample->flags & SAMPLE_IS_URGENT;
    uint64_t size = offsetof(struct sample_record, keys) + (uint64_t)sample->key_count * WORD;
    OPAQUE(size);
    bool sent = settings.native && !walk->dropped && (sample->flags & SAMPLE_WANTS_NATIVE) && native_send(ref);
    sent = sent || (!walk->dropped && size <= sizeof(*sample) && ring_send(sample, size, urgent));
    if (RARELY(!sent))
        count_loss(sample);
    walk->owner.last_send_ns = clock_now() - sending_ns;
    return sent;
}

WALK_STEP int platform_emit(walk_ref ref, uint64_t size, uint32_t urgent)
{
    struct walk *walk = walk_of(ref);
    return walk && size <= sizeof(walk->description) && ring_send(&walk->description, size, urgent);
}
