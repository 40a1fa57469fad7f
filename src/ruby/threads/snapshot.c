#include "ruby/threads/snapshot.h"

#include "proc/tasks.h"

#include <string.h>

/* A running thread changes its stack between our reads, so a stack counts only once it has been seen twice. */
enum {
    MAX_WALKS = 40
};

enum {
    MAX_LISTED = 1 << 17,             /* steps along the lists of threads, in one visit */
    LIST_PREVIOUS = sizeof(uint64_t), /* in a list node, after the pointer to the next */
};

struct thread_reader {
    struct ruby_process *process;
    struct names *names;
    struct memory *memory;
    struct ruby_reader *reader;
    struct walk *walk;
    struct tasks *tasks;
};

static void learn(void *context, const struct description *description)
{
    struct thread_reader *thread_reader = context;
    names_learn(thread_reader->names, thread_reader->process, description, sizeof(*description));
}

static struct thread_snapshot *walk_once(struct thread_reader *thread_reader, uint64_t thread)
{
    struct walk *walk = thread_reader->walk;
    if (!walk_open(walk) || !walk_load_thread(walk, thread))
        return NULL;
    uint64_t thread_key = walk_thread_key(walk);
    walk_stack(walk);
    ruby_reader_drop_jit_line(thread_reader->reader, ruby_process_pid(thread_reader->process));
    walk_trace(walk);

    size_t key_bytes = walk->sample.key_count * sizeof(uint64_t);
    struct thread_snapshot *snapshot = g_malloc0(sizeof(*snapshot) + key_bytes + sizeof(uint64_t));
    snapshot->address = thread;
    snapshot->thread_key = thread_key;
    snapshot->trace = walk->sample.trace;
    snapshot->key_count = walk->sample.key_count;
    snapshot->vm_stack = walk->stack_start;
    snapshot->root_pc = key_bytes ? walk->end_frame - walk->build.layout.frame_size + walk->build.layout.frame_pc : 0;
    memcpy(snapshot->keys, walk->sample.keys, key_bytes);
    return snapshot;
}

/* How many frames, from the root, two walks have in common. The leaf's line may move without making it another. */
static uint32_t shared_frames(struct names *names, const struct thread_snapshot *a, const struct thread_snapshot *b)
{
    uint32_t shared = 0;
    while (shared < a->key_count && shared < b->key_count &&
           a->keys[a->key_count - 1 - shared] == b->keys[b->key_count - 1 - shared])
        shared++;
    bool leaves_differ = shared + 1 == a->key_count && shared + 1 == b->key_count;
    return shared + (leaves_differ && names_frame(names, a->keys[0])->name == names_frame(names, b->keys[0])->name);
}

/* Replaces the part that would not hold still with one unknown frame. */
static void keep_root(struct thread_snapshot *snapshot, uint32_t kept)
{
    memmove(snapshot->keys + 1, snapshot->keys + snapshot->key_count - kept, kept * sizeof(uint64_t));
    snapshot->keys[0] = KEY_UNKNOWN;
    snapshot->key_count = kept + 1;
}

static struct thread_snapshot *walk_until_steady(struct thread_reader *thread_reader, uint64_t thread)
{
    g_autofree struct thread_snapshot *best = NULL;
    g_autofree struct thread_snapshot *earlier = walk_once(thread_reader, thread);
    uint32_t most_shared = 0;

    for (int walks = 1; earlier && walks < MAX_WALKS; walks++) {
        g_autofree struct thread_snapshot *later = walk_once(thread_reader, thread);
        if (!later)
            return NULL;
        /* The walker tells of an ended request only once. */
        if (!later->trace.ended.root_span_id)
            later->trace.ended = earlier->trace.ended;
        uint32_t shared = shared_frames(thread_reader->names, earlier, later);
        if (shared == earlier->key_count && shared == later->key_count &&
            earlier->trace.span_id == later->trace.span_id && (shared == 0 || later->keys[0] != KEY_UNKNOWN))
            return g_steal_pointer(&later);
        if (!best || shared > most_shared) {
            g_free(best);
            best = g_steal_pointer(&earlier);
            most_shared = shared;
        }
        g_free(earlier);
        earlier = g_steal_pointer(&later);
    }
    if (best)
        best->trace = (struct trace_facts){0};
    if (best && (most_shared == 0 || most_shared < best->key_count || best->keys[0] != KEY_UNKNOWN))
        keep_root(best, most_shared);
    return g_steal_pointer(&best);
}

static void note_activity(struct thread_reader *thread_reader, struct thread_snapshot *snapshot)
{
    pid_t pid = ruby_process_pid(thread_reader->process);
    uint64_t pthread = ruby_reader_pthread(thread_reader->reader);
    snapshot->shared = ruby_reader_is_shared(thread_reader->reader);
    snapshot->tid = pthread ? tasks_find(thread_reader->tasks, pthread, ruby_reader_tid(thread_reader->reader)) : 0;
    /* The main thread is the process's first, but for a program that embeds Ruby. */
    if (!snapshot->tid &&
        snapshot->address == memory_word(thread_reader->memory,
                                         thread_reader->walk->vm + thread_reader->walk->build.layout.vm_main_thread))
        snapshot->tid = pid;

    struct task_activity activity = {.syscall = NO_SYSCALL};
    if (snapshot->tid)
        activity = task_activity_of(pid, snapshot->tid);
    walk_note_wait(thread_reader->walk, activity.syscall, activity.argument);
    snapshot->running = activity.running;
    snapshot->position = activity.position;
    snapshot->wait = thread_reader->walk->sample.wait;
    snapshot->wait.flags |= activity.uninterruptible ? WAIT_UNINTERRUPTIBLE : 0;
    snapshot->wait.descriptor_mode = task_descriptor_mode(pid, snapshot->wait.descriptor);
}

struct thread_reader *thread_reader_new(struct ruby_process *process, struct names *names, uint32_t max_frames,
                                        GError **error)
{
    struct memory *memory = memory_open(ruby_process_pid(process), error);
    if (!memory)
        return NULL;
    struct thread_reader *thread_reader = g_new(struct thread_reader, 1);
    *thread_reader = (struct thread_reader){.process = process, .names = names, .memory = memory};
    thread_reader->tasks = tasks_new(ruby_process_pid(process));
    thread_reader->reader =
        ruby_reader_new(&ruby_process_binary(process)->build, ruby_process_bias(process), memory, learn, thread_reader);
    thread_reader->walk = ruby_reader_walk(thread_reader->reader);
    thread_reader->walk->max_frames = max_frames;
    return thread_reader;
}

void thread_reader_free(struct thread_reader *thread_reader)
{
    if (!thread_reader)
        return;
    tasks_free(thread_reader->tasks);
    ruby_reader_free(thread_reader->reader);
    memory_close(thread_reader->memory);
    g_free(thread_reader);
}

void thread_reader_set_tracers(struct thread_reader *thread_reader, uint32_t tracers)
{
    thread_reader->walk->tracers = tracers;
}

bool thread_reader_has_thread(struct thread_reader *thread_reader, uint64_t address)
{
    return (thread_reader->walk->vm || walk_open(thread_reader->walk)) &&
           walk_load_thread(thread_reader->walk, address);
}

struct thread_snapshot *thread_reader_take_thread(struct thread_reader *thread_reader, uint64_t address, bool walk_busy)
{
    if (!walk_busy && thread_reader_has_thread(thread_reader, address) && walk_holds_gvl(thread_reader->walk)) {
        struct thread_snapshot busy = {.address = address, .unwalked = true};
        note_activity(thread_reader, &busy);
        if (busy.running)
            return g_memdup2(&busy, sizeof(busy));
    }
    struct thread_snapshot *snapshot = walk_until_steady(thread_reader, address);
    if (snapshot)
        note_activity(thread_reader, snapshot);
    return snapshot;
}

static uint64_t loaded_word(const struct walk *walk, uint32_t offset)
{
    uint64_t word;
    memcpy(&word, walk->thread_copy + offset % WALK_STRUCT_BYTES, sizeof(word));
    return word;
}

struct listing {
    uint32_t known_run;
    thread_visitor visit;
    void *context;
    uint32_t steps_left;
};

/* A thread that leaves the list keeps its links, so the way on from it is sound until it is freed. */
static bool follow_list(struct thread_reader *thread_reader, uint64_t head, struct listing *listing)
{
    struct walk *walk = thread_reader->walk;
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t node = memory_word(thread_reader->memory, head + LIST_PREVIOUS);
    for (uint32_t run = 0; node != head && run < listing->known_run; listing->steps_left--) {
        if (!node || !listing->steps_left)
            return false;
        if (!walk_load_thread(walk, node - layout->thread_node)) {
            node = memory_word(thread_reader->memory, node + LIST_PREVIOUS);
            continue;
        }
        struct listed_thread thread = {walk->thread, loaded_word(walk, layout->thread_proc),
                                       ruby_reader_is_shared(thread_reader->reader)};
        node = loaded_word(walk, layout->thread_node + LIST_PREVIOUS);
        run = listing->visit(listing->context, thread_reader, &thread) ? run + 1 : 0;
    }
    return true;
}

bool thread_reader_list(struct thread_reader *thread_reader, uint32_t known_run, thread_visitor visit, void *context)
{
    struct walk *walk = thread_reader->walk;
    const struct ruby_layout *layout = &walk->build.layout;
    struct listing listing = {known_run, visit, context, MAX_LISTED};
    if (!walk_open(walk))
        return false;
    if (!layout_has(layout->vm_ractors))
        return follow_list(thread_reader, walk->vm + layout->vm_threads, &listing);

    uint64_t head = walk->vm + layout->vm_ractors;
    for (uint64_t node = memory_word(thread_reader->memory, head); node != head;
         node = memory_word(thread_reader->memory, node))
        if (!node || !listing.steps_left-- ||
            !follow_list(thread_reader, node - layout->ractor_node + layout->ractor_threads, &listing))
            return false;
    return true;
}

uint64_t thread_reader_block_of(struct thread_reader *thread_reader, const struct listed_thread *thread)
{
    const struct ruby_layout *layout = &thread_reader->walk->build.layout;
    uint64_t data = thread->proc ? memory_word(thread_reader->memory, thread->proc + layout->data_pointer) : 0;
    return data ? memory_word(thread_reader->memory, data + layout->proc_iseq) : 0;
}

struct task_search {
    pid_t tid;
    uint64_t thread; /* 0 until it is found */
};

/* Whether the native thread runs the loaded one. */
static bool runs_loaded(struct thread_reader *thread_reader, pid_t tid)
{
    uint64_t pthread = ruby_reader_pthread(thread_reader->reader);
    return pthread && tasks_find(thread_reader->tasks, pthread, ruby_reader_tid(thread_reader->reader)) == tid;
}

static bool try_thread(void *context, struct thread_reader *thread_reader, const struct listed_thread *thread)
{
    struct task_search *search = context;
    if (!search->thread && runs_loaded(thread_reader, search->tid))
        search->thread = thread->address;
    return search->thread != 0;
}

struct thread_snapshot *thread_reader_take_task(struct thread_reader *thread_reader, pid_t tid, uint64_t likely)
{
    if (!walk_open(thread_reader->walk))
        return NULL;
    struct task_search search = {tid, likely};
    if (!likely || (tid != ruby_process_pid(thread_reader->process) &&
                    !(thread_reader_has_thread(thread_reader, likely) && runs_loaded(thread_reader, tid)))) {
        search.thread = 0;
        thread_reader_list(thread_reader, 1, try_thread, &search);
    }
    return search.thread ? thread_reader_take_thread(thread_reader, search.thread, true) : NULL;
}

GPtrArray *thread_reader_take_all(struct thread_reader *thread_reader, GError **error)
{
    if (!walk_open(thread_reader->walk)) {
        fail_as(error, ERROR_NOT_READY, "the VM of process %d is not running",
                ruby_process_pid(thread_reader->process));
        return NULL;
    }
    GPtrArray *snapshots = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) threads = ruby_reader_threads(thread_reader->reader);
    for (guint index = 0; index < threads->len; index++) {
        struct thread_snapshot *snapshot =
            thread_reader_take_thread(thread_reader, g_array_index(threads, uint64_t, index), true);
        if (snapshot)
            g_ptr_array_add(snapshots, snapshot);
    }
    return snapshots;
}

GPtrArray *ruby_snapshot(struct ruby_process *process, struct names *names, uint32_t max_frames, GError **error)
{
    struct thread_reader *thread_reader = thread_reader_new(process, names, max_frames, error);
    GPtrArray *snapshots = thread_reader ? thread_reader_take_all(thread_reader, error) : NULL;
    thread_reader_free(thread_reader);
    return snapshots;
}
