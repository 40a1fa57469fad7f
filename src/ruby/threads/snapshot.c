#include "ruby/threads/snapshot.h"

#include "proc/maps.h"
#include "proc/sockets.h"
#include "ruby/threads/parked_fibers.h"
#include "util/clock.h"
#include "walk/labels/request_marks.h"
#include "walk/threads/fibers.h"

#include <string.h>

#define JIT_RECHECK_NS (2 * SECOND_NS) /* a large process's mappings take a millisecond to read */

enum {
    MAX_WALKS = 40, /* a running thread changes its stack between reads, so a stack counts once it is seen twice */
    MAX_FIBER_TRIES = 8,
    MAX_LISTED = 1 << 17, /* threads and Ractors, in one pass over the lists */
};

struct thread_reader {
    struct ruby_process *process;
    pid_t pid;
    struct names *names;
    struct walk *walk;
    struct tasks *tasks;
    struct sockets *sockets;
    struct fiber_pool *fibers;
    bool has_jit;
    uint64_t jit_recheck_ns;
};

static void learn(void *context, const struct description *description)
{
    struct thread_reader *reader = context;
    names_learn(reader->names, reader->process, description, sizeof(*description));
}

/* A running frame's line is known only from its registers if a JIT may be running it, so in a process that has
 * generated code it gets none. */
static void drop_jit_line(struct thread_reader *reader)
{
    if (!reader->walk->stack.top.iseq || !walk_holds_gvl(reader->walk))
        return;
    if (!reader->has_jit && monotonic_ns() >= reader->jit_recheck_ns) {
        g_autoptr(Maps) maps = maps_read(reader->pid, NULL);
        reader->has_jit = maps && maps->generated->len > 0;
        reader->jit_recheck_ns = monotonic_ns() + JIT_RECHECK_NS;
    }
    if (reader->has_jit)
        walk_move_top_frame(reader->walk, PC_UNKNOWN);
}

/* `fiber` is 0 for the one that the thread is running. */
static struct thread_snapshot *walk_once(struct thread_reader *reader, uint64_t thread, uint64_t fiber)
{
    struct walk *walk = reader->walk;
    if (!walk_open(walk) || !walk_load_thread(walk, thread))
        return NULL;
    if (fiber)
        walk->thread.ec = fiber + walk->build.layout.fiber_ec;
    uint64_t thread_key = walk_thread_key(walk);
    walk->sample.time_ns = monotonic_ns();
    walk_stack(walk);
    drop_jit_line(reader);
    walk_trace(walk);

    size_t key_bytes = walk->sample.key_count * sizeof(uint64_t);
    struct thread_snapshot *snapshot = g_malloc0(sizeof(*snapshot) + key_bytes + sizeof(uint64_t));
    snapshot->address = thread;
    snapshot->thread_key = thread_key;
    snapshot->has_scheduler = scheduler_of(walk) != 0;
    snapshot->trace = walk->sample.trace;
    snapshot->marked = mark_request(walk, &snapshot->mark);
    snapshot->time_ns = walk->sample.time_ns;
    snapshot->key_count = walk->sample.key_count;
    snapshot->vm_stack = walk->stack.start;
    snapshot->root_pc =
        key_bytes ? walk->stack.end_frame - walk->build.layout.frame_size + walk->build.layout.frame_pc : 0;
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
    return shared +
           (leaves_differ && g_str_equal(names_frame(names, a->keys[0])->name, names_frame(names, b->keys[0])->name));
}

/* Replaces the part that would not hold still with one unknown frame. */
static void keep_root(struct thread_snapshot *snapshot, uint32_t kept)
{
    memmove(snapshot->keys + 1, snapshot->keys + snapshot->key_count - kept, kept * sizeof(uint64_t));
    snapshot->keys[0] = KEY_UNKNOWN;
    snapshot->key_count = kept + 1;
}

static bool in_same_request(const struct trace_facts *one, const struct trace_facts *other)
{
    return one->span_id == other->span_id &&
           memcmp(&one->frames.request, &other->frames.request, sizeof(one->frames.request)) == 0 &&
           memcmp(one->frames.keys, other->frames.keys, sizeof(one->frames.keys)) == 0;
}

static struct thread_snapshot *walk_until_steady(struct thread_reader *reader, uint64_t thread, uint64_t fiber)
{
    g_autofree struct thread_snapshot *best = NULL;
    g_autofree struct thread_snapshot *earlier = walk_once(reader, thread, fiber);
    uint32_t most_shared = 0;

    for (int walks = 1; earlier && walks < MAX_WALKS; walks++) {
        g_autofree struct thread_snapshot *later = walk_once(reader, thread, fiber);
        if (!later)
            return NULL;
        /* The walker tells of an ended request only once. */
        if (!later->trace.ended.root_span_id)
            later->trace.ended = earlier->trace.ended;
        if (!later->trace.frames.late.id)
            later->trace.frames.late = earlier->trace.frames.late;
        uint32_t shared = shared_frames(reader->names, earlier, later);
        bool same_request = in_same_request(&earlier->trace, &later->trace);
        if (shared == earlier->key_count && shared == later->key_count && same_request &&
            (shared == 0 || later->keys[0] != KEY_UNKNOWN))
            return g_steal_pointer(&later);
        if (!best || shared > most_shared) {
            g_free(best);
            best = g_steal_pointer(&earlier);
            most_shared = shared;
            best->trace = (struct trace_facts){0};
            best->marked = same_request ? best->marked : 0;
            if (same_request)
                best->trace.frames = later->trace.frames;
        }
        g_free(earlier);
        earlier = g_steal_pointer(&later);
    }
    if (best && (most_shared == 0 || most_shared < best->key_count || best->keys[0] != KEY_UNKNOWN))
        keep_root(best, most_shared);
    return g_steal_pointer(&best);
}

/* The native thread that runs the loaded one, or 0. */
static pid_t task_of_loaded(struct thread_reader *reader)
{
    const struct ruby_layout *layout = &reader->walk->build.layout;
    uint64_t pthread = native_word(reader->walk, layout->thread_pthread);
    pid_t own_tid = layout_has(layout->thread_tid) ? (pid_t)native_word(reader->walk, layout->thread_tid) : 0;
    return pthread ? tasks_find(reader->tasks, pthread, own_tid) : 0;
}

static void note_task(struct thread_reader *reader, struct thread_snapshot *snapshot)
{
    snapshot->shared = thread_is_shared(reader->walk);
    snapshot->tid = task_of_loaded(reader);
    /* The main thread is the process's first, but for a program that embeds Ruby. */
    if (!snapshot->tid && snapshot->address == main_thread_of(reader->walk))
        snapshot->tid = reader->pid;
}

static void note_activity(struct thread_reader *reader, struct thread_snapshot *snapshot)
{
    pid_t pid = reader->pid;
    note_task(reader, snapshot);
    struct task_activity activity = {.syscall = NO_SYSCALL};
    if (snapshot->tid)
        activity = task_activity_of(pid, snapshot->tid);
    walk_note_wait(reader->walk, activity.syscall, activity.arguments[0], activity.arguments[1], activity.arguments[2]);
    snapshot->running = activity.running;
    snapshot->position = activity.position;
    snapshot->wait = reader->walk->sample.wait;
    snapshot->wait.flags |= activity.uninterruptible ? WAIT_UNINTERRUPTIBLE : 0;
    wait_choose_descriptor(&snapshot->wait, task_descriptor_mode(pid, snapshot->wait.descriptor),
                           task_descriptor_mode(pid, snapshot->wait.other_descriptor));
}

/* The thread may have gone on to another connection since its stack was read, so that is read once more. */
static void note_peer(struct thread_reader *reader, struct thread_snapshot *snapshot)
{
    if (snapshot->running || !mode_is_socket(snapshot->wait.descriptor_mode))
        return;
    struct socket_peer peer = sockets_peer_of(reader->sockets, snapshot->wait.descriptor);
    struct walk *walk = reader->walk;
    if (peer.family != PEER_NONE && walk_stack(walk) && walk->sample.key_count == snapshot->key_count &&
        memcmp(walk->sample.keys, snapshot->keys, snapshot->key_count * sizeof(uint64_t)) == 0)
        snapshot->peer = peer;
}

struct thread_reader *thread_reader_new(struct ruby_process *process, struct names *names, uint32_t max_frames,
                                        uint32_t tracers, const struct label_program *rules, GError **error)
{
    struct walk *walk = ruby_process_walker(process, error);
    if (!walk)
        return NULL;
    pid_t pid = ruby_process_pid(process);
    struct thread_reader *reader = g_new(struct thread_reader, 1);
    *reader = (struct thread_reader){process, pid, names, walk, .tasks = tasks_new(pid), .sockets = sockets_new(pid)};
    reader->fibers = fiber_pool_new(process, walk);
    walker_set_handler(walk, learn, reader);
    walk->max_frames = max_frames;
    walk->tracers = tracers;
    walker_set_label_program(walk, rules);
    return reader;
}

void thread_reader_set_peer_finder(struct thread_reader *reader, struct peer_finder finder)
{
    sockets_set_finder(reader->sockets, finder);
}

void thread_reader_free(struct thread_reader *reader)
{
    if (!reader)
        return;
    fiber_pool_free(reader->fibers);
    tasks_free(reader->tasks);
    sockets_free(reader->sockets);
    walker_free(reader->walk);
    g_free(reader);
}

bool thread_reader_has_thread(struct thread_reader *reader, uint64_t address)
{
    return (reader->walk->vm.address || walk_open(reader->walk)) && walk_load_thread(reader->walk, address);
}

struct thread_snapshot *thread_reader_take_thread(struct thread_reader *reader, uint64_t address, bool walk_busy)
{
    if (!walk_busy && thread_reader_has_thread(reader, address) && walk_holds_gvl(reader->walk)) {
        struct thread_snapshot busy = {.address = address, .unwalked = true};
        note_activity(reader, &busy);
        if (busy.running)
            return g_memdup2(&busy, sizeof(busy));
    }
    struct thread_snapshot *snapshot = walk_until_steady(reader, address, 0);
    if (snapshot) {
        note_activity(reader, snapshot);
        note_peer(reader, snapshot);
    }
    return snapshot;
}

struct fiber_pool *thread_reader_fiber_pool(struct thread_reader *reader)
{
    return reader->fibers;
}

struct walk *thread_reader_walk(struct thread_reader *reader)
{
    return reader->walk;
}

/* NULL if it has moved meanwhile. */
static struct thread_snapshot *walk_parked(struct thread_reader *reader, uint64_t fiber, const struct parking *parking)
{
    g_autofree struct thread_snapshot *snapshot = walk_until_steady(reader, parking->thread, fiber);
    if (!snapshot)
        return NULL;
    note_task(reader, snapshot);
    snapshot->scheduler_caller = parking->caller < snapshot->key_count ? snapshot->keys[parking->caller] : KEY_UNKNOWN;
    snapshot->wait.descriptor_mode = task_descriptor_mode(reader->pid, parking->descriptor);
    if (mode_is_socket(snapshot->wait.descriptor_mode))
        snapshot->peer = sockets_peer_of(reader->sockets, parking->descriptor);
    struct parking after;
    bool held_still = fiber_is_parked(reader->walk, fiber, &after) && memcmp(parking, &after, sizeof(after)) == 0;
    return held_still ? g_steal_pointer(&snapshot) : NULL;
}

/* A wait that ends as it is read is replaced by the fiber's next, so that short waits do not lose their time. */
struct thread_snapshot *thread_reader_take_fiber(struct thread_reader *reader, uint64_t fiber)
{
    struct walk *walk = reader->walk;
    struct parking parking;
    if (!fiber || !(walk->vm.address || walk_open(walk)) || !fiber_is_parked(walk, fiber, &parking))
        return NULL;
    struct thread_snapshot *snapshot = walk_parked(reader, fiber, &parking);
    for (int tries = 1; !snapshot && tries < MAX_FIBER_TRIES; tries++)
        snapshot = fiber_is_parked(walk, fiber, &parking) ? walk_parked(reader, fiber, &parking) : NULL;
    return snapshot;
}

bool thread_reader_list(struct thread_reader *reader, uint32_t known_run, thread_visitor visit, void *context)
{
    struct walk *walk = reader->walk;
    if (!walk_open(walk))
        return false;
    walk_list_threads(walk, true, MAX_LISTED);
    uint32_t run = 0;
    for (int item; (item = walk_next_thread(walk, run >= known_run)) != LIST_END && !walk->list.broken;) {
        struct listed_thread thread = {walk->thread.address, thread_word(walk, walk->build.layout.thread_proc),
                                       thread_is_shared(walk)};
        if (item != LIST_DEAD_THREAD)
            run = item == LIST_THREAD && visit(context, reader, &thread) ? run + 1 : 0;
    }
    return !walk->list.broken;
}

uint64_t thread_reader_block_of(struct thread_reader *reader, const struct listed_thread *thread)
{
    struct walk *walk = reader->walk;
    uint64_t data = thread->proc ? peek(walk, thread->proc + walk->build.layout.data_pointer) : 0;
    return data ? peek(walk, data + walk->build.layout.proc_iseq) : 0;
}

struct thread_snapshot *thread_reader_take_task(struct thread_reader *reader, pid_t tid, uint64_t likely)
{
    struct walk *walk = reader->walk;
    if (!walk_open(walk))
        return NULL;
    if (likely && (tid == reader->pid || (walk_load_thread(walk, likely) && task_of_loaded(reader) == tid)))
        return thread_reader_take_thread(reader, likely, true);
    walk_list_threads(walk, true, MAX_LISTED);
    for (int item; (item = walk_next_thread(walk, false)) != LIST_END;)
        if (item == LIST_THREAD && task_of_loaded(reader) == tid)
            return thread_reader_take_thread(reader, walk->thread.address, true);
    return NULL;
}

GPtrArray *thread_reader_take_all(struct thread_reader *reader, GError **error)
{
    if (!walk_open(reader->walk)) {
        fail_as(error, ERROR_NOT_READY, "the VM of process %d is not running", reader->pid);
        return NULL;
    }
    GPtrArray *snapshots = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) threads = walker_threads(reader->walk);
    for (guint index = 0; index < threads->len; index++) {
        struct thread_snapshot *snapshot =
            thread_reader_take_thread(reader, g_array_index(threads, uint64_t, index), true);
        if (snapshot)
            g_ptr_array_add(snapshots, snapshot);
    }
    return snapshots;
}

GPtrArray *ruby_snapshot(struct ruby_process *process, struct names *names, uint32_t max_frames, GError **error)
{
    g_autoptr(ThreadReader) reader = thread_reader_new(process, names, max_frames, 0, NULL, error);
    return reader ? thread_reader_take_all(reader, error) : NULL;
}
