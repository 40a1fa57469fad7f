/* Which Ruby thread a native thread is running.
 *
 * The kernel knows a task's thread pointer, and Ruby knows each thread's pthread id, which every libc derives from
 * it. Matching the two works on every Ruby, for threads outside the GVL too, and does not depend on how a build
 * reaches its thread-local variables. The match is remembered and checked again on each use. */
#include "walk/frame_cache.h"

enum {
    /* A pthread id is the thread pointer on x86-64, and a struct's length below it on arm64. */
    PTHREAD_MAX_BYTES = 4096,
    LIST_PREVIOUS = WORD, /* in a list node, after the pointer to the next */
    SEARCH_BATCH = 128,
    /* A native thread that was not Ruby's is compared with the newest threads each time, and with all at intervals
     * that grow with its age. Before Ruby 2.7 a thread may run before its creator has put it on the list. */
    NEWEST_THREADS = 4,
    FULL_SEARCH_INTERVAL_NS = 100 * 1000 * 1000,
    FULL_SEARCH_SHARE_OF_AGE = 8,
    CACHED_THREAD = 1,
    CACHED_NEXT_SEARCH = 2,
    CACHED_FIRST_SEARCH = 3,
};

enum search {
    SEARCH_ENDED,
    SEARCH_ON,
    SEARCH_FOUND
};

int walk_try_thread(walk_ref ref, uint64_t thread);
int walk_search_batch(walk_ref ref, uint64_t head, uint32_t count);
int walk_search_list(walk_ref ref, uint64_t head, uint32_t count);
int walk_search_next_ractor(walk_ref ref, uint32_t threads_each);

WALK_STEP int walk_load_thread(walk_ref ref, uint64_t thread)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    const struct ruby_layout *layout = &walk->build.layout;

    if (!is_pointer(thread) || !read_at_most(walk, thread, walk->thread_copy, layout->thread_size, WALK_STRUCT_BYTES))
        return 0;
    walk->thread = thread;
    walk->ec = thread_word(walk, layout->thread_ec);
    /* Ruby keeps a finished thread's native thread for the next one, so the dead must not match. */
    return thread_word(walk, layout->thread_vm) == walk->vm && thread_status(walk) != layout->status_killed;
}

/* Of a thread pointer or a pthread id. No two threads have theirs in one page. */
WALK_INLINE uint64_t native_key(const struct walk *walk, uint64_t address)
{
    return mix(walk->salt, address / PTHREAD_MAX_BYTES);
}

/* Loads the thread, and tells whether it is on the native thread sought. If not, it is remembered for its own, so that
 * one search of a long list spares the rest theirs. */
WALK_STEP int walk_try_thread(walk_ref ref, uint64_t thread)
{
    struct walk *walk = walk_of(ref);
    if (!walk || !walk_load_thread(ref, thread))
        return 0;
    const struct ruby_layout *layout = &walk->build.layout;

    uint64_t pthread = thread_word(walk, layout->thread_pthread);
    if (layout_has(layout->thread_native)) {
        uint64_t native = thread_word(walk, layout->thread_native);
        if (!native)
            return 0; /* a parked M:N thread */
        pthread = peek(walk, native + layout->thread_pthread);
    }
    if (walk->thread_pointer - pthread < PTHREAD_MAX_BYTES)
        return 1;
    walk_remember(ref, mix(native_key(walk, pthread), CACHED_THREAD), thread);
    return 0;
}

/* Goes backward from the node in `cursor`, since new threads are at the end. */
WALK_STEP int walk_search_batch(walk_ref ref, uint64_t head, uint32_t count)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return SEARCH_ENDED;

    for (uint32_t step = 0; step < SEARCH_BATCH && step < count; step++) {
        walk->cursor = peek(walk, walk->cursor + LIST_PREVIOUS);
        if (!walk->cursor || walk->cursor == head)
            return SEARCH_ENDED;
        if (walk_try_thread(ref, walk->cursor - walk->build.layout.thread_node))
            return SEARCH_FOUND;
    }
    return count > SEARCH_BATCH ? SEARCH_ON : SEARCH_ENDED;
}

WALK_STEP int walk_search_list(walk_ref ref, uint64_t head, uint32_t count)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;

    walk->cursor = head;
    int search = SEARCH_ON;
    for (uint32_t batch = 0; batch < WALK_MAX_THREADS / SEARCH_BATCH && search == SEARCH_ON; batch++) {
        if (walk->search_budget < SEARCH_BATCH && count > SEARCH_BATCH)
            break;
        search = walk_search_batch(ref, head, count);
        if (search == SEARCH_ON)
            walk->search_budget -= SEARCH_BATCH;
    }
    return search == SEARCH_FOUND;
}

WALK_STEP int walk_search_next_ractor(walk_ref ref, uint32_t threads_each)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return SEARCH_ENDED;
    const struct ruby_layout *layout = &walk->build.layout;

    walk->ractor_cursor = peek(walk, walk->ractor_cursor);
    if (!walk->ractor_cursor || walk->ractor_cursor == walk->vm + layout->vm_ractors)
        return SEARCH_ENDED;
    uint64_t ractor = walk->ractor_cursor - layout->ractor_node;
    /* An M:N thread that is on a native thread is nearly always the one that its Ractor is running. */
    uint64_t running = peek(walk, ractor + layout->ractor_running_ec);
    if (running && walk_try_thread(ref, peek(walk, running + layout->ec_thread)))
        return SEARCH_FOUND;
    return walk_search_list(ref, ractor + layout->ractor_threads, threads_each) ? SEARCH_FOUND : SEARCH_ON;
}

WALK_INLINE bool search_all(walk_ref ref, struct walk *walk, uint32_t threads_each)
{
    const struct ruby_layout *layout = &walk->build.layout;
    walk->search_budget = WALK_MAX_THREADS;
    if (!layout_has(layout->vm_ractors))
        return walk_search_list(ref, walk->vm + layout->vm_threads, threads_each);

    walk->ractor_cursor = walk->vm + layout->vm_ractors;
    int search = SEARCH_ON;
    for (uint32_t step = 0; step < WALK_MAX_RACTORS && search == SEARCH_ON; step++)
        search = walk_search_next_ractor(ref, threads_each);
    return search == SEARCH_FOUND;
}

WALK_INLINE void put_off_search(walk_ref ref, uint64_t key, uint64_t now_ns)
{
    uint64_t first_ns = walk_recall(ref, mix(key, CACHED_FIRST_SEARCH));
    if (!first_ns)
        walk_remember(ref, mix(key, CACHED_FIRST_SEARCH), now_ns);
    uint64_t pause_ns = first_ns ? (now_ns - first_ns) / FULL_SEARCH_SHARE_OF_AGE : 0;
    walk_remember(ref, mix(key, CACHED_NEXT_SEARCH),
                  now_ns + (pause_ns < FULL_SEARCH_INTERVAL_NS ? pause_ns : FULL_SEARCH_INTERVAL_NS));
}

WALK_STEP int walk_find_thread(walk_ref ref, uint64_t thread_pointer, uint64_t now_ns)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    const struct ruby_layout *layout = &walk->build.layout;

    /* arm64 saves the pointer only at a context switch, which a new program's first thread may not have had. */
    if (!thread_pointer)
        return walk_load_thread(ref, peek(walk, walk->vm + layout->vm_main_thread));

    walk->thread_pointer = thread_pointer;
    uint64_t key = native_key(walk, thread_pointer);
    if (walk->last_thread_key == key && walk_try_thread(ref, walk->last_thread))
        return 1;
    uint64_t last = walk_recall(ref, mix(key, CACHED_THREAD));
    walk->last_thread_key = key;
    walk->last_thread = last;
    if (last && walk_try_thread(ref, last))
        return 1;

    bool full = last || now_ns >= walk_recall(ref, mix(key, CACHED_NEXT_SEARCH));
    if (search_all(ref, walk, full ? WALK_MAX_THREADS : NEWEST_THREADS))
        return walk_remember(ref, mix(key, CACHED_THREAD), walk->thread);
    if (full)
        put_off_search(ref, key, now_ns);
    return 0;
}

WALK_STEP uint64_t walk_thread_key(walk_ref ref)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return KEY_NONE;
    const struct ruby_layout *layout = &walk->build.layout;

    uint64_t name = thread_word(walk, layout->thread_name);
    uint64_t proc = thread_word(walk, layout->thread_proc);
    uint64_t key = mix(mix(mix(~walk->salt, walk->thread), name), proc);
    if (find_hot(walk, key))
        return key;

    walk_begin_description(ref, RECORD_THREAD);
    walk->description.address = walk->thread;
    if (layout_has(layout->thread_dedicated) && !(thread_bits(walk, layout->thread_dedicated) & 1))
        walk->description.flags |= THREAD_SHARED;
    if (walk->thread == peek(walk, walk->vm + layout->vm_main_thread))
        walk->description.flags |= THREAD_MAIN;

    bool named = name == layout->nil || walk_copy_string(ref, name, TEXT_NAME);
    walk_describe_block(ref, proc);
    /* For what cannot be read now, as during compaction, user space keeps the description that it already has. */
    bool read = named && !walk->faults;
    walk->description.flags |= read ? 0 : FRAME_PAGED_OUT;
    return walk_send_description(ref, key, read ? walk->young_epoch : 0, 0) ? key : KEY_NONE;
}
