/* What the VM knows of why a thread is not running. src/ruby/threads/state.c draws the conclusion. */
#include "shared/syscalls.h"
#include "walk/reading.h"

enum {
    MAX_QUEUE_STEPS = 64,
    SET_WORD_BITS = 64,
    MAX_SET_WORDS = 256, /* of a select(2), for 16,384 descriptors */
};

/* Older Rubies use the same node for another list too, so being linked is not enough. A thread that has just joined
 * is at the end of the queue. */
WALK_LOCAL_STEP int walk_is_queued(walk_ref ref, uint64_t head)
{
    struct walk *walk = step_walk(ref);
    uint64_t own = walk->thread.address + walk->build.layout.thread_queue_node;
    uint64_t node = thread_word(walk, walk->build.layout.thread_queue_node);
    for (uint32_t step = 0; step < MAX_QUEUE_STEPS && node && node != own; step++) {
        if (node == head)
            return 1;
        node = peek(walk, node);
    }
    return 0;
}

WALK_INLINE uint32_t thread_flags(const struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    return (thread_status(walk) == layout->status_runnable ? WAIT_RUNNABLE : 0) |
           (thread_word(walk, layout->thread_locking_mutex) ? WAIT_FOR_MUTEX : 0) |
           (thread_word(walk, layout->thread_outside_gvl) ? WAIT_OUTSIDE_GVL : 0) |
           (layout_has(layout->thread_native) && !thread_word(walk, layout->thread_native) ? WAIT_PARKED : 0);
}

WALK_INLINE int32_t descriptor_waited_on(struct walk *walk, enum syscall_kind kind, uint64_t argument)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (kind == SYSCALL_ON_DESCRIPTOR)
        return (int32_t)argument;
    /* Ruby puts the caller's descriptor first, before any of its own. */
    if (kind == SYSCALL_POLL && argument)
        return (int32_t)peek32(walk, argument);
    /* An M:N thread leaves the waiting to the VM's timer thread. */
    if (layout_has(layout->thread_parked_for) && (thread_bits(walk, (uint64_t)layout->thread_parked_for * 8) &
                                                  (layout->parked_for_reading | layout->parked_for_writing)))
        return (int32_t)thread_bits(walk, (uint64_t)layout->thread_parked_on * 8);
    return NO_DESCRIPTOR;
}

/* Notes the lowest of `bits`, unless two are noted already. Gives those that are left. */
WALK_INLINE uint64_t note_descriptor(struct wait_facts *wait, uint64_t index, uint64_t bits)
{
    if (!bits || wait->other_descriptor != NO_DESCRIPTOR)
        return bits;
    uint64_t below = ~bits & (bits - 1);
    OPAQUE(below); /* or the compiler would count trailing zeros, which BPF cannot */
    wait->other_descriptor = wait->descriptor;
    wait->descriptor = (int32_t)(index * SET_WORD_BITS + (uint64_t)__builtin_popcountll(below));
    return bits & (bits - 1);
}

/* Notes the descriptors in one word of both sets. Gives 0 at a third. */
WALK_LOCAL_STEP int walk_note_set_word(walk_ref ref, uint64_t reading, uint64_t writing, uint64_t index)
{
    struct walk *walk = step_walk(ref);
    struct wait_facts *wait = &walk->sample.wait;
    uint64_t bits =
        (reading ? peek(walk, reading + index * WORD) : 0) | (writing ? peek(walk, writing + index * WORD) : 0);
    return !note_descriptor(wait, index, note_descriptor(wait, index, bits));
}

WALK_LOCAL_STEP int walk_note_selected(walk_ref ref, uint32_t count, uint64_t reading, uint64_t writing)
{
    struct walk *walk = step_walk(ref);
    for (uint64_t index = 0; index < MAX_SET_WORDS && walk_note_set_word(ref, reading, writing, index); index++)
        if ((index + 1) * SET_WORD_BITS >= count)
            return 1;
    walk->sample.wait.descriptor = walk->sample.wait.other_descriptor = NO_DESCRIPTOR;
    return 0;
}

WALK_INLINE uint64_t gvl_holder_of(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    return peek(walk, layout_has(layout->gvl_holder) ? gvl_of(walk) + layout->gvl_holder
                                                     : walk->vm.address + layout->vm_running_thread);
}

WALK_STEP int walk_holds_gvl(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    return !thread_word(walk, walk->build.layout.thread_outside_gvl) && gvl_holder_of(walk) == walk->thread.address;
}

WALK_STEP int walk_note_wait(walk_ref ref, int32_t syscall, uint64_t first, uint64_t second, uint64_t third)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    struct wait_facts *wait = &walk->sample.wait;
    enum syscall_kind kind = syscall_kind_of(syscall);

    uint64_t gvl = gvl_of(walk);
    wait->syscall = syscall;
    wait->descriptor = kind == SYSCALL_SELECT ? NO_DESCRIPTOR : descriptor_waited_on(walk, kind, first);
    wait->other_descriptor = NO_DESCRIPTOR;
    if (kind == SYSCALL_SELECT)
        walk_note_selected(ref, (uint32_t)first, second, third);
    wait->flags = thread_flags(walk);
    wait->gvl_holder = gvl_holder_of(walk);
    if ((kind == SYSCALL_FUTEX && first - gvl < layout->gvl_size) ||
        (layout_has(layout->gvl_queue) && kind != SYSCALL_POLL && kind != SYSCALL_ON_DESCRIPTOR &&
         walk_is_queued(ref, gvl + layout->gvl_queue)))
        wait->flags |= WAIT_FOR_GVL;
    else if (wait->gvl_holder == walk->thread.address && layout_has(layout->gvl_holder))
        wait->flags |= WAIT_HOLDS_GVL;
    return 1;
}
