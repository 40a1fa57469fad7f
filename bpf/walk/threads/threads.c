/* Which Ruby thread a native thread is running.
 *
 * The kernel knows a task's thread pointer, and Ruby knows each thread's pthread id, which every libc derives from
 * it. Matching the two works on every Ruby, for threads outside the GVL too, and does not depend on how a build
 * reaches its thread-local variables. The match is remembered and checked again on each use. */
#include "walk/threads/threads.h"

#include "shared/sampling/backoff.h"

enum {
    LIST_PREVIOUS = WORD, /* in a list node, after the pointer to the next */
    SEARCH_BATCH = 128,
    /* A native thread that was not Ruby's is compared with the newest threads each time, and with all at intervals
     * that grow with its age. Before Ruby 2.7 a thread may run before its creator has put it on the list. */
    NEWEST_THREADS = 4,
    FULL_SEARCH_INTERVAL_NS = 100 * 1000 * 1000,
    SHORT_SEARCH_ITEMS = WALK_MAX_RACTORS * (NEWEST_THREADS + 1),
    FULL_SEARCH_ITEMS = 2 * WALK_MAX_THREADS, /* so that one full Ractor does not hide the others */
    CACHED_THREAD = 1,
    CACHED_NEXT_SEARCH = 2,
    CACHED_FIRST_SEARCH = 3,
};

WALK_STEP int walk_load_thread(walk_ref ref, uint64_t thread)
{
    return load_thread(step_walk(ref), thread);
}

WALK_INLINE void open_list(struct walk *walk, uint64_t head)
{
    walk->list.head = head;
    walk->list.next = head ? peek(walk, head + walk->list.link) : 0;
    walk->list.taken = 0;
}

WALK_STEP int walk_list_threads(walk_ref ref, uint32_t newest_first, uint32_t most_items)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    walk->list.ractor = walk->vm.address + layout->vm_ractors;
    walk->list.link = newest_first ? LIST_PREVIOUS : 0;
    walk->list.items_left = most_items;
    walk->list.broken = 0;
    open_list(walk, layout_has(layout->vm_ractors) ? 0 : walk->vm.address + layout->vm_threads);
    return 1;
}

WALK_INLINE int next_ractor(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (!layout_has(layout->vm_ractors))
        return LIST_END;
    walk->list.ractor = peek(walk, walk->list.ractor);
    walk->list.broken |= !walk->list.ractor;
    if (!walk->list.ractor || walk->list.ractor == walk->vm.address + layout->vm_ractors)
        return LIST_END;
    open_list(walk, walk->list.ractor - layout->ractor_node + layout->ractor_threads);
    return LIST_RACTOR;
}

/* A thread that leaves the list keeps its links, so the way on from it is sound until it is freed. */
WALK_STEP int walk_next_thread(walk_ref ref, uint32_t leave_ractor)
{
    struct walk *walk = step_walk(ref);
    struct thread_list *list = &walk->list;
    if (!list->items_left) {
        list->broken = 1;
        return LIST_END;
    }
    list->items_left--;
    if (leave_ractor || list->next == list->head)
        return next_ractor(walk);
    if (!list->next) {
        list->broken = 1;
        return next_ractor(walk);
    }
    uint32_t node = walk->build.layout.thread_node;
    bool alive = walk_load_thread(ref, list->next - node);
    list->next = alive ? thread_word(walk, node + list->link) : peek(walk, list->next + list->link);
    list->taken++;
    return alive ? LIST_THREAD : LIST_DEAD_THREAD;
}

/* Whether the loaded thread is on the native thread sought. If not, it is remembered for its own, so that one search of
 * a long list spares the rest theirs. */
WALK_LOCAL_STEP int walk_match_thread(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    uint64_t pthread = loaded_pthread(walk);
    if (has_thread_pointer(pthread, walk->sought_thread_pointer)) {
        keep_near(walk, native_key(walk, walk->sought_thread_pointer), walk->thread.address);
        return 1;
    }
    if (pthread)
        walk_remember(ref, mix(native_key(walk, pthread), CACHED_THREAD), walk->thread.address);
    return 0;
}

WALK_INLINE bool try_thread(walk_ref ref, uint64_t thread)
{
    return walk_load_thread(ref, thread) && walk_match_thread(ref);
}

/* Gives an enum search_result. */
WALK_LOCAL_STEP int walk_search_next_thread(walk_ref ref, uint32_t threads_each)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    int next = walk_next_thread(ref, walk->list.taken >= threads_each);
    if (next == LIST_END)
        return SEARCH_ENDED;
    if (next != LIST_RACTOR)
        return next == LIST_THREAD && walk_match_thread(ref) ? SEARCH_FOUND : SEARCH_ON;
    /* An M:N thread that is on a native thread is nearly always the one that its Ractor is running. */
    uint64_t running = peek(walk, walk->list.ractor - layout->ractor_node + layout->ractor_running_ec);
    return running && try_thread(ref, peek(walk, running + layout->ec_thread)) ? SEARCH_FOUND : SEARCH_ON;
}

WALK_LOCAL_STEP int walk_search_batch(walk_ref ref, uint32_t threads_each)
{
    int search = SEARCH_ON;
    for (uint32_t step = 0; step < SEARCH_BATCH && search == SEARCH_ON; step++)
        search = walk_search_next_thread(ref, threads_each);
    return search;
}

WALK_LOCAL_STEP int walk_search_threads(walk_ref ref, uint32_t threads_each, uint32_t most_items)
{
    walk_list_threads(ref, true, most_items);
    int search = SEARCH_ON;
    for (uint32_t batch = 0; batch < FULL_SEARCH_ITEMS / SEARCH_BATCH && search == SEARCH_ON; batch++)
        search = walk_search_batch(ref, threads_each);
    return search == SEARCH_FOUND;
}

WALK_INLINE void put_off_search(walk_ref ref, uint64_t key, uint64_t now_ns)
{
    uint64_t first_ns = walk_recall(ref, mix(key, CACHED_FIRST_SEARCH));
    if (!first_ns)
        walk_remember(ref, mix(key, CACHED_FIRST_SEARCH), now_ns);
    walk_remember(ref, mix(key, CACHED_NEXT_SEARCH),
                  backoff_until(first_ns ? first_ns : now_ns, now_ns, FULL_SEARCH_INTERVAL_NS));
}

WALK_STEP int walk_find_thread(walk_ref ref, uint64_t thread_pointer, uint64_t now_ns)
{
    struct walk *walk = step_walk(ref);

    /* arm64 saves the pointer only at a context switch, which a new program's first thread may not have had. */
    if (!thread_pointer)
        return walk_load_thread(ref, main_thread_of(walk));

    walk->sought_thread_pointer = thread_pointer;
    uint64_t key = native_key(walk, thread_pointer);
    if (try_thread(ref, held_near(walk, key)))
        return 1;
    uint64_t last = walk_recall(ref, mix(key, CACHED_THREAD));
    if (last && try_thread(ref, last))
        return 1;

    bool full = last || now_ns >= walk_recall(ref, mix(key, CACHED_NEXT_SEARCH));
    if (walk_search_threads(ref, full ? WALK_MAX_THREADS : NEWEST_THREADS,
                            full ? FULL_SEARCH_ITEMS : SHORT_SEARCH_ITEMS))
        return walk_remember(ref, mix(key, CACHED_THREAD), walk->thread.address);
    if (full)
        put_off_search(ref, key, now_ns);
    return 0;
}

WALK_STEP uint64_t walk_thread_key(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;

    uint64_t name = thread_word(walk, layout->thread_name);
    uint64_t proc = thread_word(walk, layout->thread_proc);
    uint64_t key = key_of_thread(walk);
    if (find_hot(walk, key)) {
        keep_near(walk, key, walk->vm.young_epoch);
        return key;
    }

    walk_begin_description(ref, RECORD_THREAD);
    walk->description.address = walk->thread.address;
    if (thread_is_shared(walk))
        walk->description.flags |= THREAD_SHARED;
    if (walk->thread.address == main_thread_of(walk))
        walk->description.flags |= THREAD_MAIN;

    bool named = name == layout->nil || walk_copy_string(ref, name, TEXT_NAME);
    walk_describe_block(ref, proc);
    /* For what cannot be read now, as during compaction, user space keeps the description that it already has. */
    bool read = named && !walk->faults;
    walk->description.flags |= read ? 0 : FRAME_PAGED_OUT;
    uint64_t epoch = epoch_of(walk, name) == epoch_of(walk, proc) ? epoch_of(walk, proc) : walk->vm.young_epoch;
    return walk_send_description(ref, key, read ? epoch : 0, 0) ? key : KEY_NONE;
}
