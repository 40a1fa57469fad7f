/* Finds the frames that have rules, and labels a sample from them. */
#include "walk/frames/ruled_frames.h"
#include "walk/labels/labels.h"
#include "walk/objects/known_names.h"

WALK_STEP uint64_t walk_method_hash(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct text *texts = walk->description.texts;
    uint64_t owner = walk_hash_text(ref, texts[TEXT_OWNER].start, texts[TEXT_OWNER].length);
    return mix(mix(owner, walk->description.flags & FRAME_SINGLETON),
               walk_hash_text(ref, texts[TEXT_NAME].start, texts[TEXT_NAME].length));
}

WALK_STEP uint32_t walk_match_rules(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct label_program *program = platform_label_program(walk);
    if (!program || !(program->name_lengths >> (walk->description.texts[TEXT_NAME].length % 64) & 1))
        return 0;
    uint64_t hash = walk_method_hash(ref);
    for (uint32_t number = 1; number < LABEL_MAX_METHODS; number++)
        if (ruled_method(program, number)->hash == hash)
            return number;
    return 0;
}

/* Takes a noted frame by its rank from the leaf, and gives the first of its steps, or 0. */
WALK_INLINE uint32_t take_ruled_frame(struct walk *walk, const struct label_program *program, uint32_t rank,
                                      bool for_endpoint)
{
    uint32_t count = walk->labels.frame_count;
    uint32_t dropped = rank >= INNER_FRAMES && count > WALK_RULED_FRAMES ? count - WALK_RULED_FRAMES : 0;
    walk->labels.frame = *noted_frame(walk, rank + dropped);
    const struct ruled_method *method = ruled_method(program, walk->labels.frame.method);
    return for_endpoint ? method->endpoint_steps : method->label_steps;
}

/* Takes the next frame, and gives the first of its steps, 0 if it has none, or -1 after the last. */
WALK_LOCAL_STEP int walk_next_run(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    uint32_t kept = walk->labels.frame_count < WALK_RULED_FRAMES ? walk->labels.frame_count : WALK_RULED_FRAMES;
    const struct label_program *program = platform_label_program(walk);
    const struct frame_request *request = &walk->sample.trace.frames.request;
    /* Nothing inside a request that has its name can change it. */
    if (request->id && request->endpoint_key && walk->labels.turn < kept)
        walk->labels.turn = kept;
    uint32_t turn = walk->labels.turn++;
    if (!program || turn >= (program->has_label_steps ? 2 * kept : kept))
        return -1;
    /* The outermost frame names the request, and the innermost gives each other label. */
    return (int)take_ruled_frame(walk, program, turn < kept ? kept - 1 - turn : turn - kept, turn < kept);
}

WALK_STEP int walk_labels(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    struct label_search *labels = &walk->labels;
    uint64_t process = 1ULL << (walk->salt >> 58);
    if (labels->frame_count)
        labels->processes |= process;
    /* A stored layout may be older than what is read here. */
    if (!(labels->processes & process) || !layout_has(walk->build.layout.body_local_table) ||
        !layout_has(walk->build.layout.hash_small_pairs))
        return 0;

    walk->items_searched = 0;
    __builtin_memset(&labels->pass, 0, sizeof(labels->pass));
    walk->hash.question = walk->hash.learnt = labels->turn = 0;
    for (uint32_t turn = 0; turn < 2 * WALK_RULED_FRAMES; turn++) {
        int first = walk_next_run(ref);
        if (first < 0)
            break;
        walk_run_steps(ref, (uint32_t)first);
    }
    const struct unnamed_requests *unnamed = platform_unnamed_requests(walk);
    uint32_t first = unnamed && RARELY(unnamed->used) ? walk_choose_unnamed(ref) : 0;
    if (first)
        walk_run_steps(ref, first);
    return RARELY(first || request_lacks_name(walk)) ? walk_settle_unnamed(ref, first) : 1;
}
