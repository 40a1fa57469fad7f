/* The parts of threads.c that every sample runs, which are inlined where it begins. */
#pragma once

#include "walk/frame_cache.h"

enum {
    /* A pthread id is the thread pointer on x86-64, and a struct's length below it on arm64. */
    PTHREAD_MAX_BYTES = 4096,
};

WALK_INLINE bool load_thread(struct walk *walk, uint64_t thread)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (RARELY(!is_pointer(thread) ||
               !read_at_most(walk, thread, walk->thread.copy, layout->thread_size, WALK_STRUCT_BYTES)))
        return false;
    walk->thread.address = thread;
    walk->thread.ec = thread_word(walk, layout->thread_ec);
    /* Ruby keeps a finished thread's native thread for the next one, so the dead must not match. */
    return thread_word(walk, layout->thread_vm) == walk->vm.address && thread_status(walk) != layout->status_killed;
}

/* Of a thread pointer or a pthread id. No two threads have theirs in one page. */
WALK_INLINE uint64_t native_key(const struct walk *walk, uint64_t address)
{
    return mix(walk->salt, address / PTHREAD_MAX_BYTES);
}

WALK_INLINE uint64_t loaded_pthread(struct walk *walk)
{
    return native_word(walk, walk->build.layout.thread_pthread);
}

WALK_INLINE bool has_thread_pointer(uint64_t pthread, uint64_t thread_pointer)
{
    return pthread && thread_pointer - pthread < PTHREAD_MAX_BYTES;
}

/* Loads the Ruby thread that this walk last found on the native one, if it is still there. */
WALK_INLINE bool load_last_thread(struct walk *walk, uint64_t thread_pointer)
{
    return load_thread(walk, held_near(walk, native_key(walk, thread_pointer))) &&
           has_thread_pointer(loaded_pthread(walk), thread_pointer);
}

WALK_INLINE uint64_t key_of_thread(const struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    return mix(mix(mix(~walk->salt, walk->thread.address), thread_word(walk, layout->thread_name)),
               thread_word(walk, layout->thread_proc));
}

/* walk_thread_key, without a call for a thread that this walk has met since the last collection. */
WALK_INLINE uint64_t announce_thread(walk_ref ref, struct walk *walk)
{
    uint64_t key = key_of_thread(walk);
    return RARELY(held_near(walk, key) != walk->vm.young_epoch) ? walk_thread_key(ref) : key;
}
