/* A method's local variables, by name. They stand below its environment, in the order of its iseq's table. */
#include "walk/frames/locals.h"

#include "walk/objects/known_names.h"

enum {
    MAX_LOCALS = 64
};

WALK_STEP uint64_t walk_local_depth(walk_ref ref, uint64_t iseq, uint64_t word)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t key = local_key(walk, iseq, word);
    uint64_t depth = recall_near(ref, walk, key);
    if (depth || !iseq)
        return depth == NO_LOCAL ? 0 : depth;

    uint64_t body = peek(walk, iseq + layout->iseq_body);
    uint64_t names = peek(walk, body + layout->body_local_table);
    uint64_t count = peek32(walk, body + layout->body_local_count);
    for (uint64_t index = 0; index < MAX_LOCALS && index < count && !walk->faults; index++) {
        if (walk_word_of_serial(ref, serial_of_name(layout, peek(walk, names + index * WORD))) == word) {
            depth = count - index - 1 + sizeof(struct environment) / WORD;
            break;
        }
    }
    if (!walk->faults)
        walk_remember(ref, key, depth ? depth : NO_LOCAL);
    return depth;
}
