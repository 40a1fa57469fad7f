/* Labels from frames: see shared/label_program.h. A frame is matched with the rules once, as it is described, and its
 * entries in the frame cache then carry the number of its method. So other frames cost nothing. */
#pragma once

#include "walk/reading.h"

enum {
    LABEL_EPOCH = 1 /* a key covers all that its text depends on, so it never goes stale */
};

/* values.c: runs a method's steps on labels.frame. */
int walk_run_steps(walk_ref ref, uint32_t first);

/* texts.c: the first adds what a path has led to, and the second gives the key of all the pieces, or KEY_NONE. */
int walk_add_piece(walk_ref ref, uint64_t value);
uint64_t walk_send_pieces(walk_ref ref, uint32_t most_bytes);

/* late_names.c: the first readies labels.frame to name an earlier sample's request, and gives its steps, or 0. The
 * second takes the result, and remembers this sample's request if it has no name. */
uint32_t walk_choose_unnamed(walk_ref ref);
int walk_settle_unnamed(walk_ref ref, uint32_t tried);
int walk_is_intact(walk_ref ref, uint64_t object); /* after one collection, whether it is still the same object */

WALK_INLINE bool request_lacks_name(const struct walk *walk)
{
    const struct frame_request *request = &walk->sample.trace.frames.request;
    return request->id && !request->endpoint_key && (walk->tracers & TRACE_ENDPOINTS);
}

WALK_INLINE const struct ruled_method *ruled_method(const struct label_program *program, uint64_t number)
{
    OPAQUE(number);
    return &program->methods[number % LABEL_MAX_METHODS];
}

WALK_INLINE uint64_t request_id(uint64_t frame, uint64_t object)
{
    return mix(mix(0, frame), object) | 1;
}

WALK_INLINE struct label_piece *piece_at(struct walk *walk, uint64_t index)
{
    OPAQUE(index);
    return &walk->labels.pieces[index % LABEL_MAX_PIECES];
}
