/* A request has no name until it is routed, and a short one may never be sampled again. So the object of a request that
 * is sampled without a name is remembered, and a later sample of any of the process's threads reads it once more.
 *
 * By then it may be garbage. Until the next sweep begins, garbage is whole. During that sweep an object is still itself
 * if it is old or its page has not been swept, so each one on the path is checked for that. */
#include "walk/heap/pages.h"
#include "walk/labels/labels.h"

enum {
    MAX_TRIES = 32, /* for a request that may be waiting, on another thread, to be routed */
    COMPACTIONS_SHIFT = 40,
};

/* The collector counts a collection as its marking starts. Any compaction makes the result another by far. */
WALK_INLINE uint64_t sweeps_begun(const struct walk *walk, bool at_least)
{
    const struct ruby_layout *layout = &walk->build.layout;
    bool before_sweep = gc_mode_of(walk) == layout->gc_mode_marking ||
                        (at_least && gc_flag(walk, layout->gc_running) && gc_mode_of(walk) != layout->gc_mode_sweeping);
    return (walk->vm.collections.compactions << COMPACTIONS_SHIFT) + walk->vm.collections.all - before_sweep;
}

WALK_STEP int walk_is_intact(walk_ref ref, uint64_t object)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    return !is_pointer(object) || is_old(layout, peek(walk, object)) ||
           (layout_has(layout->page_before_sweep) &&
            (peek_bits(walk, page_of(walk, object), layout->page_before_sweep) & 1));
}

/* Processes share the tables, and CPUs write to them with no lock. */
WALK_INLINE uint64_t check_of(const struct walk *walk, const struct unnamed_request *request)
{
    return mix(mix(mix(mix(walk->salt, request->frame), request->object), request->sweeps), request->method);
}

WALK_INLINE uint64_t own_slot(const struct walk *walk)
{
    return (mix(walk->salt, walk->thread.ec) >> 32) % UNNAMED_SLOTS;
}

WALK_INLINE struct unnamed_request *slot_at(struct unnamed_requests *table, uint64_t slot)
{
    OPAQUE(slot);
    return &table->slots[slot % UNNAMED_SLOTS];
}

/* The fiber's own slot comes first, since this sample may need it. The others take turns. */
WALK_INLINE uint64_t next_slot(struct walk *walk, uint64_t used)
{
    uint64_t slot = own_slot(walk);
    if (used >> slot & 1)
        return slot;
    for (uint32_t step = 0; step < UNNAMED_SLOTS; step++)
        if (used >> (++walk->labels.slot % UNNAMED_SLOTS) & 1)
            break;
    return walk->labels.slot % UNNAMED_SLOTS;
}

WALK_STEP uint32_t walk_choose_unnamed(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    struct label_search *labels = &walk->labels;
    struct unnamed_requests *table = platform_unnamed_requests(walk);
    const struct label_program *program = platform_label_program(walk);
    if (!table || !program)
        return 0;

    labels->slot = (uint32_t)next_slot(walk, table->used);
    struct unnamed_request request = *slot_at(table, labels->slot);
    uint64_t id = request_id(request.frame, request.object);
    uint64_t sweeps = sweeps_begun(walk, false) - request.sweeps;
    if (request.check != check_of(walk, &request) || sweeps > 1 || request.tries >= MAX_TRIES ||
        id == walk->sample.trace.frames.request.id) {
        table->used &= ~(1ULL << labels->slot);
        return 0;
    }
    slot_at(table, labels->slot)->tries++;
    walk->sample.trace.frames.late = (struct frame_request){id, request.frame, KEY_NONE};
    labels->frame.self = request.object;
    labels->pass.late = 1;
    labels->pass.after_gc = (uint32_t)sweeps;
    return ruled_method(program, request.method)->endpoint_steps;
}

WALK_STEP int walk_settle_unnamed(walk_ref ref, uint32_t tried)
{
    struct walk *walk = step_walk(ref);
    struct frame_labels *found = &walk->sample.trace.frames;
    struct unnamed_requests *table = platform_unnamed_requests(walk);
    if (!table)
        return 1;

    /* A request of this stack that is not the present one has ended, and will get no other name. */
    bool ended = found->late.frame >= walk->stack.values_start && found->late.frame < walk->stack.end_frame;
    if (tried && (found->late.endpoint_key || ended))
        table->used &= ~(1ULL << walk->labels.slot % UNNAMED_SLOTS);
    if (!found->late.endpoint_key)
        found->late = (struct frame_request){0};
    if (request_lacks_name(walk)) {
        struct unnamed_request request = {found->request.frame, found->object, sweeps_begun(walk, true),
                                          .method = walk->labels.pass.method};
        request.check = check_of(walk, &request);
        *slot_at(table, own_slot(walk)) = request;
        table->used |= 1ULL << own_slot(walk);
    }
    return 1;
}
