#include "ruby/snapshot.h"

#include "target/tasks.h"

#include <string.h>

/* A running thread changes its stack between our reads, so a stack counts only once it has been seen twice. */
enum {
    MAX_WALKS = 40
};

enum {
    MAX_LISTED = 1 << 17,             /* steps along the lists of threads, in one visit */
    LIST_PREVIOUS = sizeof(uint64_t), /* in a list node, after the pointer to the next */
};

struct surveyor {
    struct ruby_process *process;
    struct names *names;
    struct memory *memory;
    struct ruby_reader *reader;
    struct walk *walk;
    struct tasks *tasks;
};

static void learn(void *context, const struct description *description)
{
    struct surveyor *surveyor = context;
    names_learn(surveyor->names, surveyor->process, description, sizeof(*description));
}

static struct thread_snapshot *walk_once(struct surveyor *surveyor, uint64_t thread)
{
    struct walk *walk = surveyor->walk;
    if (!walk_open(walk) || !walk_load_thread(walk, thread))
        return NULL;
    uint64_t thread_key = walk_thread_key(walk);
    walk_stack(walk);
    ruby_reader_drop_jit_line(surveyor->reader, ruby_process_pid(surveyor->process));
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

static struct thread_snapshot *walk_until_steady(struct surveyor *surveyor, uint64_t thread)
{
    g_autofree struct thread_snapshot *best = NULL;
    g_autofree struct thread_snapshot *earlier = walk_once(surveyor, thread);
    uint32_t most_shared = 0;

    for (int walks = 1; earlier && walks < MAX_WALKS; walks++) {
        g_autofree struct thread_snapshot *later = walk_once(surveyor, thread);
        if (!later)
            return NULL;
        /* The walker tells of an ended request only once. */
        if (!later->trace.ended.root_span_id)
            later->trace.ended = earlier->trace.ended;
        uint32_t shared = shared_frames(surveyor->names, earlier, later);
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

static void note_activity(struct surveyor *surveyor, struct thread_snapshot *snapshot)
{
    pid_t pid = ruby_process_pid(surveyor->process);
    uint64_t pthread = ruby_reader_pthread(surveyor->reader);
    snapshot->shared = ruby_reader_is_shared(surveyor->reader);
    snapshot->tid = pthread ? tasks_find(surveyor->tasks, pthread, ruby_reader_tid(surveyor->reader)) : 0;
    /* The main thread is the process's first, but for a program that embeds Ruby. */
    if (!snapshot->tid &&
        snapshot->address ==
            memory_word(surveyor->memory, surveyor->walk->vm + surveyor->walk->build.layout.vm_main_thread))
        snapshot->tid = pid;

    struct task_activity activity = {.syscall = NO_SYSCALL};
    if (snapshot->tid)
        activity = task_activity_of(pid, snapshot->tid);
    walk_note_wait(surveyor->walk, activity.syscall, activity.argument);
    snapshot->running = activity.running;
    snapshot->position = activity.position;
    snapshot->wait = surveyor->walk->sample.wait;
    snapshot->wait.flags |= activity.uninterruptible ? WAIT_UNINTERRUPTIBLE : 0;
    snapshot->wait.descriptor_mode = task_descriptor_mode(pid, snapshot->wait.descriptor);
}

struct surveyor *surveyor_new(struct ruby_process *process, struct names *names, uint32_t max_frames, GError **error)
{
    struct memory *memory = memory_open(ruby_process_pid(process), error);
    if (!memory)
        return NULL;
    struct surveyor *surveyor = g_new(struct surveyor, 1);
    *surveyor = (struct surveyor){.process = process, .names = names, .memory = memory};
    surveyor->tasks = tasks_new(ruby_process_pid(process));
    surveyor->reader =
        ruby_reader_new(&ruby_process_binary(process)->build, ruby_process_bias(process), memory, learn, surveyor);
    surveyor->walk = ruby_reader_walk(surveyor->reader);
    surveyor->walk->max_frames = max_frames;
    return surveyor;
}

void surveyor_free(struct surveyor *surveyor)
{
    if (!surveyor)
        return;
    tasks_free(surveyor->tasks);
    ruby_reader_free(surveyor->reader);
    memory_close(surveyor->memory);
    g_free(surveyor);
}

void surveyor_set_tracers(struct surveyor *surveyor, uint32_t tracers)
{
    surveyor->walk->tracers = tracers;
}

bool surveyor_has_thread(struct surveyor *surveyor, uint64_t address)
{
    return (surveyor->walk->vm || walk_open(surveyor->walk)) && walk_load_thread(surveyor->walk, address);
}

struct thread_snapshot *surveyor_take_thread(struct surveyor *surveyor, uint64_t address, bool walk_busy)
{
    if (!walk_busy && surveyor_has_thread(surveyor, address) && walk_holds_gvl(surveyor->walk)) {
        struct thread_snapshot busy = {.address = address, .unwalked = true};
        note_activity(surveyor, &busy);
        if (busy.running)
            return g_memdup2(&busy, sizeof(busy));
    }
    struct thread_snapshot *snapshot = walk_until_steady(surveyor, address);
    if (snapshot)
        note_activity(surveyor, snapshot);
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
static bool follow_list(struct surveyor *surveyor, uint64_t head, struct listing *listing)
{
    struct walk *walk = surveyor->walk;
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t node = memory_word(surveyor->memory, head + LIST_PREVIOUS);
    for (uint32_t run = 0; node != head && run < listing->known_run; listing->steps_left--) {
        if (!node || !listing->steps_left)
            return false;
        if (!walk_load_thread(walk, node - layout->thread_node)) {
            node = memory_word(surveyor->memory, node + LIST_PREVIOUS);
            continue;
        }
        struct listed_thread thread = {walk->thread, loaded_word(walk, layout->thread_proc),
                                       ruby_reader_is_shared(surveyor->reader)};
        node = loaded_word(walk, layout->thread_node + LIST_PREVIOUS);
        run = listing->visit(listing->context, surveyor, &thread) ? run + 1 : 0;
    }
    return true;
}

bool surveyor_list(struct surveyor *surveyor, uint32_t known_run, thread_visitor visit, void *context)
{
    struct walk *walk = surveyor->walk;
    const struct ruby_layout *layout = &walk->build.layout;
    struct listing listing = {known_run, visit, context, MAX_LISTED};
    if (!walk_open(walk))
        return false;
    if (!layout_has(layout->vm_ractors))
        return follow_list(surveyor, walk->vm + layout->vm_threads, &listing);

    uint64_t head = walk->vm + layout->vm_ractors;
    for (uint64_t node = memory_word(surveyor->memory, head); node != head; node = memory_word(surveyor->memory, node))
        if (!node || !listing.steps_left-- ||
            !follow_list(surveyor, node - layout->ractor_node + layout->ractor_threads, &listing))
            return false;
    return true;
}

uint64_t surveyor_block_of(struct surveyor *surveyor, const struct listed_thread *thread)
{
    const struct ruby_layout *layout = &surveyor->walk->build.layout;
    uint64_t data = thread->proc ? memory_word(surveyor->memory, thread->proc + layout->data_pointer) : 0;
    return data ? memory_word(surveyor->memory, data + layout->proc_iseq) : 0;
}

struct task_search {
    pid_t tid;
    uint64_t thread; /* 0 until it is found */
};

/* Whether the native thread runs the loaded one. */
static bool runs_loaded(struct surveyor *surveyor, pid_t tid)
{
    uint64_t pthread = ruby_reader_pthread(surveyor->reader);
    return pthread && tasks_find(surveyor->tasks, pthread, ruby_reader_tid(surveyor->reader)) == tid;
}

static bool try_thread(void *context, struct surveyor *surveyor, const struct listed_thread *thread)
{
    struct task_search *search = context;
    if (!search->thread && runs_loaded(surveyor, search->tid))
        search->thread = thread->address;
    return search->thread != 0;
}

struct thread_snapshot *surveyor_take_task(struct surveyor *surveyor, pid_t tid, uint64_t likely)
{
    if (!walk_open(surveyor->walk))
        return NULL;
    struct task_search search = {tid, likely};
    if (!likely || (tid != ruby_process_pid(surveyor->process) &&
                    !(surveyor_has_thread(surveyor, likely) && runs_loaded(surveyor, tid)))) {
        search.thread = 0;
        surveyor_list(surveyor, 1, try_thread, &search);
    }
    return search.thread ? surveyor_take_thread(surveyor, search.thread, true) : NULL;
}

GPtrArray *surveyor_take_all(struct surveyor *surveyor, GError **error)
{
    if (!walk_open(surveyor->walk)) {
        fail_as(error, ERROR_NOT_READY, "the VM of process %d is not running", ruby_process_pid(surveyor->process));
        return NULL;
    }
    GPtrArray *snapshots = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) threads = ruby_reader_threads(surveyor->reader);
    for (guint index = 0; index < threads->len; index++) {
        struct thread_snapshot *snapshot =
            surveyor_take_thread(surveyor, g_array_index(threads, uint64_t, index), true);
        if (snapshot)
            g_ptr_array_add(snapshots, snapshot);
    }
    return snapshots;
}

GPtrArray *ruby_snapshot(struct ruby_process *process, struct names *names, uint32_t max_frames, GError **error)
{
    struct surveyor *surveyor = surveyor_new(process, names, max_frames, error);
    GPtrArray *snapshots = surveyor ? surveyor_take_all(surveyor, error) : NULL;
    surveyor_free(surveyor);
    return snapshots;
}
