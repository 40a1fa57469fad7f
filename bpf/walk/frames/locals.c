/* A method's local variables, by name. They stand below its environment, in the order of its iseq's table. */
#include "walk/objects/known_names.h"

enum {
    MAX_LOCALS = 64,
    NO_LOCAL = 1, /* within the environment's own words */
    CACHED_LOCAL = 0x6c636c73,
};

WALK_STEP uint64_t walk_local_depth(walk_ref ref, uint64_t iseq, uint64_t word)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    /* An iseq's slot is seldom used again, and then for the same method only if that is loaded again. */
    uint64_t key = mix(mix(mix(mix(walk->salt, CACHED_LOCAL), iseq), word), walk->vm.old_epoch);
    uint64_t depth = walk_recall_near(ref, key);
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
