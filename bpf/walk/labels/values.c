/* Runs the steps of the rules on one frame. */
#include "walk/frames/locals.h"
#include "walk/labels/labels.h"
#include "walk/objects/hashes.h"
#include "walk/objects/ivars.h"

/* What a step came to. */
enum outcome {
    STEP_FAILED,
    STEP_DONE,
    RUN_ENDED,
};

/* The interrupted code may not have filled the top frame in yet, which only user space can tell. */
WALK_INLINE uint64_t root_of_path(walk_ref ref, struct walk *walk, const struct label_step *step)
{
    struct label_search *labels = &walk->labels;
    if (RARELY(labels->pass.late))
        return step->operand ? labels->frame.self : 0;
    bool is_self = step->operation == STEP_SELF;
    if (RARELY(labels->frame.address == walk->stack.top_frame)) {
        walk->sample.trace.frames.from_top_frame |= (uint8_t)(1U << labels->label % 8);
        walk->sample.trace.frames.from_top_locals |= (uint8_t)((uint32_t)!is_self << labels->label % 8);
    }
    if (is_self) {
        labels->holder = labels->frame.address + walk->build.layout.frame_self;
        return labels->frame.self;
    }
    /* A value's paths mostly begin at the variable that the start has read. */
    if (step->operand && labels->start_value)
        return labels->start_value;
    uint64_t depth = local_depth(ref, walk, labels->frame.iseq, step->word);
    labels->holder = labels->frame.ep - depth * WORD;
    uint64_t value = depth ? peek(walk, labels->holder) : 0;
    if (step->operand)
        labels->start_value = value;
    return value;
}

/* A String that a program's source gave is frozen, or was made from a Symbol and is US-ASCII. What a server or a router
 * cuts from a request is neither. */
WALK_INLINE bool is_literal(const struct ruby_layout *layout, uint64_t flags)
{
    return !has_type(layout, flags, layout->type_string) || (flags & layout->flag_frozen) ||
           encoding_of(layout, flags) == ENCODING_US_ASCII;
}

WALK_INLINE uint64_t class_of(walk_ref ref, struct walk *walk, uint64_t object)
{
    uint64_t class = peek(walk, object + walk->build.layout.object_class);
    uint64_t flags = flags_of(walk, class);
    if (RARELY(!is_real_class(&walk->build.layout, flags)))
        return walk_real_class(ref, class);
    walk->labels.flags = flags;
    return class;
}

/* Gives 0 where the path ends. */
WALK_INLINE uint64_t follow(walk_ref ref, struct walk *walk, const struct label_step *step)
{
    uint64_t value = walk->labels.value;
    walk->labels.flags = 0;
    switch (step->operation) {
    case STEP_SELF:
    case STEP_LOCAL:
        return root_of_path(ref, walk, step);
    case STEP_IVAR:
        return walk_ivar(ref, value, step->word);
    case STEP_INDEX:
        return walk_array_entry(ref, value, step->word);
    case STEP_CLASS:
        return is_pointer(value) ? class_of(ref, walk, value) : 0;
    case STEP_LITERAL:
        walk->labels.flags = flags_of(walk, value);
        return is_literal(&walk->build.layout, walk->labels.flags) ? value : 0;
    default:
        return 0;
    }
}

/* The outermost request or job holds. One of its own kind inside it, such as a mounted app, may only give it the name
 * that it lacks. A task holds only until something inside it starts. */
WALK_INLINE enum outcome enter(struct walk *walk, uint32_t kind)
{
    struct label_search *labels = &walk->labels;
    struct frame_labels *found = &walk->sample.trace.frames;
    if (!is_pointer(labels->value))
        return STEP_FAILED;
    if (labels->pass.late)
        return STEP_DONE;

    uint64_t attempt = mix(labels->value, labels->steps_hash);
    if (RARELY(found->request.id)) {
        labels->may_name = kind == labels->pass.kind && !found->request.endpoint_key && attempt != labels->pass.attempt;
    } else {
        labels->may_name = 1;
        found->request.endpoint_key = KEY_NONE;
        if (kind != WORK_TASK) {
            found->request.id = request_id(labels->frame.address, labels->value);
            found->request.frame = labels->frame.address;
            found->holder = labels->holder;
            found->object = labels->value;
            labels->pass.kind = kind;
            labels->pass.method = labels->frame.method;
        }
    }
    labels->pass.attempt = attempt;
    return STEP_DONE;
}

WALK_INLINE uint64_t *key_of_label(struct walk *walk)
{
    struct frame_labels *found = &walk->sample.trace.frames;
    uint64_t index = (uint64_t)walk->labels.label - 1;
    OPAQUE(index);
    if (index < MAX_OWN_LABELS)
        return &found->keys[index];
    return walk->labels.pass.late ? &found->late.endpoint_key : &found->request.endpoint_key;
}

WALK_INLINE enum outcome begin_value(struct walk *walk, const struct label_step *step)
{
    struct label_search *labels = &walk->labels;
    uint32_t kind = walk->sample.header.kind;
    if (step->operation == STEP_ON_WAITS && kind && kind != RECORD_WAIT)
        return STEP_FAILED;
    labels->label = step->operand;
    labels->piece_count = 0;
    labels->key = mix(mix(walk->salt, RECORD_LABEL), step->operand);
    if (step->operand)
        return *key_of_label(walk) ? STEP_FAILED : STEP_DONE;
    return labels->may_name && (walk->tracers & TRACE_ENDPOINTS) ? STEP_DONE : RUN_ENDED;
}

WALK_INLINE enum outcome end_value(struct walk *walk, uint64_t key)
{
    struct frame_labels *found = &walk->sample.trace.frames;
    if (!key)
        return STEP_FAILED;
    *key_of_label(walk) = key;
    if (walk->labels.label)
        return STEP_DONE;
    if (!walk->labels.pass.late)
        found->named_by_start = walk->labels.frame.address == found->request.frame;
    return RUN_ENDED;
}

WALK_INLINE enum outcome add_text(struct walk *walk, const struct label_step *step)
{
    *piece_at(walk, walk->labels.piece_count++) = (struct label_piece){step->word, step->operand};
    walk->labels.key = mix(walk->labels.key, step->word);
    return STEP_DONE;
}

WALK_INLINE const struct label_step *present_step(struct walk *walk)
{
    const struct label_program *program = platform_label_program(walk);
    uint64_t index = walk->labels.step;
    OPAQUE(index);
    return program ? &program->steps[index % LABEL_MAX_STEPS] : NULL;
}

WALK_INLINE enum outcome arrive(walk_ref ref, struct walk *walk, uint64_t value)
{
    walk->labels.value = value;
    return value && (USUALLY(!walk->labels.pass.after_gc) || walk_is_intact(ref, value)) ? STEP_DONE : STEP_FAILED;
}

WALK_INLINE enum outcome take_step(walk_ref ref, struct walk *walk, const struct label_step *step)
{
    struct label_search *labels = &walk->labels;
    if (step->operation <= STEP_ON_WAITS)
        labels->on_failure = step->next;
    switch (step->operation) {
    case STEP_END:
        return RUN_ENDED;
    case STEP_START:
        labels->may_name = labels->pass.late;
        labels->label = 0;
        labels->steps_hash = step->word;
        return STEP_DONE;
    case STEP_VALUE:
    case STEP_ON_WAITS:
        return begin_value(walk, step);
    case STEP_ENTER:
        return enter(walk, step->operand);
    case STEP_EMIT:
        return end_value(walk, USUALLY(held_near(walk, labels->key) == LABEL_EPOCH)
                                   ? labels->key
                                   : walk_send_pieces(ref, step->operand));
    case STEP_TEXT:
        return add_text(walk, step);
    case STEP_PIECE:
        return walk_add_piece(ref, labels->value) ? STEP_DONE : STEP_FAILED;
    case STEP_KEY:
    case STEP_SOURCE_FILE:
        labels->flags = 0;
        return arrive(ref, walk, labels->searched);
    default:
        return arrive(ref, walk, follow(ref, walk, step));
    }
}

/* Gives the operation of the next step, which is STEP_END once the run is over. */
WALK_LOCAL_STEP uint32_t walk_take_step(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct label_step *step = present_step(walk);
    if (!step)
        return STEP_END;
    walk->faults = 0;
    enum outcome outcome = take_step(ref, walk, step);
    walk->labels.step = outcome == STEP_DONE ? walk->labels.step + 1 : walk->labels.on_failure;
    step = outcome == RUN_ENDED ? NULL : present_step(walk);
    if (!step)
        return STEP_END;
    walk->labels.word = step->word;
    return step->operation;
}

/* The searches are made from here, since they need one more level of calls than a step has. */
WALK_STEP int walk_run_steps(walk_ref ref, uint32_t first)
{
    struct walk *walk = step_walk(ref);
    struct label_search *labels = &walk->labels;
    labels->step = first;
    labels->may_name = 1;
    labels->start_value = 0;
    for (uint32_t taken = 0; first && taken < LABEL_MAX_RUN; taken++) {
        uint32_t next = walk_take_step(ref);
        if (next == STEP_END)
            break;
        if (next == STEP_KEY)
            labels->searched = walk_hash_value(ref, labels->value, labels->word);
        else if (RARELY(next == STEP_SOURCE_FILE))
            labels->searched = walk_method_file(ref, labels->value, labels->word);
    }
    return 1;
}
