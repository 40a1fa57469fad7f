/* See buffer_sampler.h. */
#include "alloc/buffer_sampler.h"
#include "alloc/object_report.h"
#include "core/tasks.h"
#include "walk/frames/environment.h"
#include "walk/objects/slot.h"

enum {
    DOUBLING_SECONDS = 3,
    NEEDED_DOUBLINGS = 6, /* to an interval of 1 MiB, from which on the samples may spend the plan's most_ppm */
    MAX_DOUBLINGS = 16,
    OWNERLESS_A_DOUBLING = 4, /* samples */
    MOST_OWNERLESS_DOUBLINGS = 6,
    CALLER_FRAMES = 3,           /* the top two may be C methods, as in String.new */
    CALLER_MEMORY = 2048,        /* requests, at which their counts are halved */
    RARE_CALLER = 8,             /* makes under one request in this many */
    SCANNED_CHUNKS = 2,          /* of the machine stack; jemalloc's frames and a hash's take over 1 KiB */
    MOST_SWEEPS = 2,             /* in one call of malloc: it may finish one collection, and run another */
    MOST_ROUNDING_BYTES = 32,    /* a terminator, and glibc's header and alignment */
    CLEARED_ARRAY_CAPACITY = 32, /* twice ARY_DEFAULT_SIZE, a macro */
    MOST_GROWTH = 4,             /* of a buffer in one request; Ruby's own doubles it at most */
    NO_CANDIDATE = MAX_OWNER_CANDIDATES,
};

static __always_inline struct owner_candidate *candidate_at(struct pending_buffer *pending, uint64_t index)
{
    OPAQUE(index);
    return &pending->candidates[index % MAX_OWNER_CANDIDATES];
}

static __always_inline struct ownerless_size *ownerless_at(struct buffer_state *buffers, uint64_t bytes)
{
    uint64_t place = mix(0, bytes) >> 32;
    OPAQUE(place);
    return &buffers->ownerless[place % RECENT_SIZES];
}

/* C libraries ask for a few sizes again and again, as SQLite does for each statement, and no object owns those. Such a
 * size is sampled less and less, until a sample of it has an owner. */
static __always_inline uint64_t ownerless_odds(const struct ownerless_size *size, uint64_t bytes)
{
    uint32_t doublings = size->bytes == bytes ? size->samples / OWNERLESS_A_DOUBLING : 0;
    return 1ULL << (doublings < MOST_OWNERLESS_DOUBLINGS ? doublings : MOST_OWNERLESS_DOUBLINGS);
}

/* In a flood, a rare caller is sampled as often as if it made 1 / RARE_CALLER of the requests. The weight is the
 * inverse of the chance whatever the hash is, so one from another thread's frames only loses this gain. */
__noinline uint64_t buffer_odds_for_caller(walk_ref ref, uint64_t odds)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap || !heap->buffers.callers.context)
        return odds;
    const struct ruby_layout *layout = &walk->build.layout;
    struct recent_callers *callers = &heap->buffers.callers;
    uint64_t frame = peek(walk, callers->context + layout->ec_frame);
    uint64_t hash = 0;
    for (uint64_t depth = 0; depth < CALLER_FRAMES; depth++)
        hash = mix(hash, peek(walk, frame + depth * layout->frame_size + layout->frame_pc));
    walk->faults = 0;
    if (++callers->total >= CALLER_MEMORY) {
        callers->total /= 2;
        for (uint32_t index = 0; index < CALLER_BUCKETS; index++)
            callers->requests[index] /= 2;
    }
    uint64_t place = hash >> 32;
    OPAQUE(place);
    uint64_t lower = odds * RARE_CALLER * ++callers->requests[place % CALLER_BUCKETS] / callers->total + 1;
    return lower < odds ? lower : odds;
}

/* A request is sampled with a chance of its bytes over the interval. That starts at LARGE_OBJECT_BYTES, and doubles for
 * each DOUBLING_SECONDS of the share by which the budget is overdrawn. */
__noinline uint32_t buffer_draw(walk_ref ref, uint32_t tier, uint64_t bytes, uint64_t now_ns)
{
    const struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    const struct malloc_plan *plan = malloc_plan_of(walk);
    uint64_t index = tier;
    OPAQUE(index);
    if (!heap || !plan || !bytes || index >= MALLOC_TIERS)
        return 0;
    uint64_t scale = plan->windows[index].scale;
    struct budget *budget = &heap->buffers.budget;
    uint64_t doubling_ns = (uint64_t)budget_earnings_ns(plan->share_ppm, DOUBLING_SECONDS * 1000000000ULL);
    budget_earn_more_in_debt(budget, plan->earned_ppm, plan->most_ppm, NEEDED_DOUBLINGS * doubling_ns, now_ns);
    uint64_t doublings = doubling_ns && budget->balance_ns < 0 ? (uint64_t)-budget->balance_ns / doubling_ns : 0;
    uint64_t interval = (uint64_t)LARGE_OBJECT_BYTES << (doublings < MAX_DOUBLINGS ? doublings : MAX_DOUBLINGS);
    heap->buffers.interval_bytes = interval;
    uint64_t odds = interval > bytes ? interval / bytes : 1;
    if (plan->windows[index].duty < FULL_DUTY)
        odds = buffer_odds_for_caller(ref, odds);
    struct ownerless_size *size = ownerless_at(&heap->buffers, bytes);
    odds *= plan->share_ppm ? ownerless_odds(size, bytes) : 1;
    if (odds > 1 && bpf_get_prandom_u32() % odds != 0)
        return 0;
    *size = (struct ownerless_size){(uint32_t)bytes, size->bytes == bytes ? size->samples + 1 : 1};
    return (uint32_t)((odds * scale + bpf_get_prandom_u32() % FULL_DUTY) / FULL_DUTY);
}

/* Of its class and the next words, where a String or an Array has its length, its capacity and its pointer. */
static __always_inline uint32_t digest_of(const struct object_copy *copy)
{
    return (uint32_t)(mix(mix(mix(mix(0, copy->words[1]), copy->words[2]), copy->words[3]), copy->words[4]) >>
                      (64 - SLOT_DIGEST_BITS));
}

/* Adds the object to the candidates, with its buffer as walk_buffer_bytes has just found it. */
__noinline int buffer_add_candidate(walk_ref ref, uint64_t object, uint64_t bytes)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap)
        return 0;
    struct object_copy copy;
    copy_object(walk, object, &copy);
    /* A new object may have its capacity before it has its buffer. */
    *candidate_at(&heap->buffers.pending, heap->buffers.pending.count++) = (struct owner_candidate){
        .address = object,
        .buffer = walk->heap.buffer,
        .bytes = walk->heap.buffer ? (uint32_t)bytes : 0,
        .has_own_buffer = walk->heap.owner == object,
        .was_empty = !copy.words[2],
        .digest = digest_of(&copy) % (1U << SLOT_DIGEST_BITS),
    };
    return 1;
}

/* Tells whether there is room for more. */
__noinline int buffer_consider(walk_ref ref, uint64_t word)
{
    struct walk *walk = walk_of(ref);
    uint64_t object = walk_slot_at(ref, word);
    if (!walk || !object || !type_has_buffer(&walk->build.layout, walk_object_type(ref, object)))
        return 1;
    struct heap_state *heap = heap_of(walk);
    if (!heap || heap->buffers.pending.count >= MAX_OWNER_CANDIDATES)
        return 0;
    struct pending_buffer *pending = &heap->buffers.pending;
    for (uint32_t index = 0; index < MAX_OWNER_CANDIDATES; index++)
        if (index < pending->count && pending->candidates[index].address == object)
            return 1;
    return buffer_add_candidate(ref, object, walk_buffer_bytes(ref, object));
}

/* The words that are in body_copy. */
__noinline int buffer_consider_words(walk_ref ref, uint32_t count)
{
    const struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    for (uint32_t index = 0; index < WALK_STRUCT_BYTES / WORD && index < count; index++)
        if (!buffer_consider(ref, body_word(walk, index * WORD)))
            return 0;
    return 1;
}

__noinline int buffer_is_in_extension(walk_ref ref)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t ep = peek(walk, peek(walk, walk->thread.ec + layout->ec_frame) + layout->frame_ep);
    struct environment top;
    return read_into(walk, environment_start(ep), &top, sizeof(top)) &&
           (top.flags & layout->env_magic_mask) == layout->env_magic_cfunc && walk_load_method(ref, top.method_entry) &&
           walk->method.function && !walk_in_binary(walk, walk->method.function);
}

__noinline int buffer_note_candidates(walk_ref ref)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    __builtin_memset(walk->blocks, 0, sizeof(walk->blocks));
    const struct sampled_registers *registers = user_registers();
    bpf_probe_read_kernel(walk->body_copy, sizeof(registers->general), registers->general);
    buffer_consider_words(ref, GENERAL_REGISTERS);
    uint64_t top = BPF_CORE_READ((const struct pt_regs *)(const void *)registers, sp);
    for (uint64_t chunk = 0; chunk < SCANNED_CHUNKS; chunk++)
        if (read_into(walk, top + chunk * WALK_STRUCT_BYTES, walk->body_copy, WALK_STRUCT_BYTES))
            buffer_consider_words(ref, WALK_STRUCT_BYTES / WORD);
    return 1;
}

/* How far the candidate's buffer is from the request's size, or UINT64_MAX if it is not one that is large and has moved
 * or changed size. A buffer that realloc has moved has passed a site of another tier, and is that one's to sample. */
__noinline uint64_t buffer_misfit(walk_ref ref, uint32_t index)
{
    const struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap || index >= heap->buffers.pending.count)
        return UINT64_MAX;
    struct pending_buffer *pending = &heap->buffers.pending;
    const struct owner_candidate *candidate = candidate_at(pending, index);
    uint64_t bytes = walk_buffer_bytes(ref, candidate->address);
    bool moved = walk->heap.buffer != candidate->buffer;
    bool fits =
        moved ? pending->tier != TIER_GROWN : bytes != candidate->bytes && walk->heap.owner == candidate->address;
    if (!fits || !walk->heap.buffer || bytes < LARGE_OBJECT_BYTES)
        return UINT64_MAX;
    uint64_t misfit = bytes > pending->request_bytes ? bytes - pending->request_bytes : pending->request_bytes - bytes;
    /* After a sweep that was not seen, the slot may hold another object. */
    return pending->sweeps >= SWEEPS_UNSEEN && misfit > bytes / 4 ? UINT64_MAX : misfit;
}

/* Whether the candidate has had the buffer, which is freed by now. */
__noinline int buffer_was_freed(walk_ref ref, uint32_t index, uint32_t in_sweep)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap || index >= heap->buffers.pending.count)
        return 0;
    const struct ruby_layout *layout = &walk->build.layout;
    struct pending_buffer *pending = &heap->buffers.pending;
    const struct owner_candidate *candidate = candidate_at(pending, index);
    struct object_copy copy;
    uint64_t flags = copy_object(walk, candidate->address, &copy);
    bool has_changed = digest_of(&copy) != candidate->digest;
    /* A sweep that was not seen may have freed the object. An extension also asks for memory of its own, so there the
     * object must have been new, or have had a buffer to outgrow. */
    if (pending->sweeps >= SWEEPS_UNSEEN)
        return candidate->address && has_changed &&
               (!pending->in_extension || candidate->was_empty ||
                (candidate->has_own_buffer && candidate->bytes < pending->request_bytes &&
                 candidate->bytes >= pending->request_bytes / MOST_GROWTH));
    /* `clear` leaves an Array with a small buffer, and a String embedded with the capacity still in its slot. A new
     * String has that before its buffer too, so in a sweep that the request may have caused, the slot must differ. */
    if (has_type(layout, flags, layout->type_array))
        return has_changed && !(flags & layout->array_is_embedded) && object_word(&copy, layout->array_length) == 0 &&
               object_word(&copy, layout->array_capacity) == CLEARED_ARRAY_CAPACITY;
    return has_type(layout, flags, layout->type_string) && !(flags & layout->string_on_heap) &&
           (has_changed || !in_sweep) &&
           pending->request_bytes - object_word(&copy, layout->string_capacity) <= MOST_ROUNDING_BYTES;
}

/* Gives the index of the best candidate, or NO_CANDIDATE. */
__noinline uint32_t buffer_find_owner(walk_ref ref)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return NO_CANDIDATE;
    /* The misfit and the index are kept together in the map, so that the verifier need not follow each outcome. */
    volatile uint64_t *best = &walk->cursor;
    *best = UINT64_MAX;
    for (uint32_t index = 0; index < MAX_OWNER_CANDIDATES; index++) {
        uint64_t misfit = buffer_misfit(ref, index);
        if (misfit < *best / MAX_OWNER_CANDIDATES)
            *best = misfit * MAX_OWNER_CANDIDATES + index;
    }
    return *best == UINT64_MAX ? NO_CANDIDATE : *best % MAX_OWNER_CANDIDATES;
}

/* A large buffer that stays in place has had its chance to be tracked. It gets another once it is a certainty. */
static __always_inline bool is_to_be_tracked(const struct walk *walk, struct buffer_state *buffers,
                                             const struct owner_candidate *candidate)
{
    bool is_new = walk->heap.buffer != candidate->buffer || candidate->bytes < LARGE_OBJECT_BYTES;
    if (buffers->pending.weight > 1)
        return is_new;
    uint64_t hash = mix(mix(0, walk->heap.owner), walk->heap.buffer);
    uint64_t place = hash >> 32;
    OPAQUE(place);
    uint64_t *tracked = &buffers->tracked[place % RECENT_BUFFERS];
    is_new |= *tracked != hash;
    *tracked = hash;
    return is_new;
}

/* Of the pending request, which then no longer counts as one without an owner. */
static __always_inline void begin_report(struct walk *walk, struct buffer_state *buffers, uint64_t bytes)
{
    const struct pending_buffer *pending = &buffers->pending;
    ownerless_at(buffers, pending->request_bytes)->samples = 0;
    walk->heap.object = (struct object_record){
        .stack_key = pending->stack_key, .place = pending->tier, .weight = pending->weight, .bytes = (uint32_t)bytes};
}

/* It counts with the request's size, and not in the live heap. After a sweep that was not seen it has no class, since
 * the slot may hold another object. */
static __always_inline bool report_freed(walk_ref ref, struct walk *walk, struct buffer_state *buffers, bool in_sweep)
{
    struct pending_buffer *pending = &buffers->pending;
    for (uint32_t index = 0; index < MAX_OWNER_CANDIDATES && pending->tier != TIER_GROWN; index++) {
        if (!buffer_was_freed(ref, index, in_sweep))
            continue;
        uint64_t object = candidate_at(pending, index)->address;
        begin_report(walk, buffers, pending->request_bytes);
        if (pending->sweeps >= SWEEPS_UNSEEN)
            object_send_as(walk, pending->stack_key);
        else
            object_send(ref, walk, object, peek(walk, object));
        return true;
    }
    return false;
}

/* Tells whether the request was reported. */
static __always_inline bool report_owner(walk_ref ref, struct walk *walk, struct buffer_state *buffers, bool in_sweep)
{
    struct pending_buffer *pending = &buffers->pending;
    uint32_t index = pending->count ? buffer_find_owner(ref) : NO_CANDIDATE;
    if (index == NO_CANDIDATE)
        return pending->count && report_freed(ref, walk, buffers, in_sweep);
    const struct owner_candidate *candidate = candidate_at(pending, index);
    uint64_t bytes = walk_buffer_bytes(ref, candidate->address);
    /* A buffer that is resized allocates only what it adds. A hash's copy starts out with the original's table. */
    uint64_t flags = peek(walk, candidate->address);
    bool is_copy = has_type(&walk->build.layout, flags, walk->build.layout.type_hash) && candidate->bytes == bytes;
    bool resized = candidate->has_own_buffer && candidate->bytes >= LARGE_OBJECT_BYTES && !is_copy;
    uint64_t counted = resized ? candidate->bytes : 0;
    begin_report(walk, buffers, bytes > counted ? bytes - counted : 0);
    object_send(ref, walk, candidate->address, flags);

    if (settings.heap_every && settings.heap_sizes && is_to_be_tracked(walk, buffers, candidate))
        live_objects_track(ref, walk->heap.owner, walk->heap.object.origin, pending->weight, (uint32_t)bytes);
    return true;
}

__noinline int buffer_settle(walk_ref ref)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap)
        return 0;
    report_owner(ref, walk, &heap->buffers, false);
    heap->buffers.pending.count = 0;
    return 1;
}

__noinline int buffer_drop_if_unmarked(walk_ref ref, uint32_t index)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap || index >= heap->buffers.pending.count)
        return 0;
    struct owner_candidate *candidate = candidate_at(&heap->buffers.pending, index);
    if (!is_beyond_sweep(walk, candidate->address) &&
        !page_bit(walk, page_of(walk, candidate->address), walk->build.layout.page_mark_bits, candidate->address))
        candidate->address = 0;
    return 1;
}

__noinline int buffer_settle_before_sweep(walk_ref ref)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap)
        return 0;
    struct pending_buffer *pending = &heap->buffers.pending;
    if (report_owner(ref, walk, &heap->buffers, true) || ++pending->sweeps > MOST_SWEEPS)
        pending->count = 0;
    for (uint32_t index = 0; index < MAX_OWNER_CANDIDATES; index++)
        if (!buffer_drop_if_unmarked(ref, index))
            break;
    return 1;
}
