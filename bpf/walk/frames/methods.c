/* Method entries, and the stamps that spare their frames a new description in every epoch.
 *
 * Since Ruby 2.7 each method definition has a serial number that is never used again. While a definition lives, so
 * do its iseq and its blocks', at the same addresses unless the heap is compacted. So a frame whose method entry
 * leads to the same serial number, under the same owner, is the frame that was described. */
#include "walk/frame_cache.h"

WALK_STEP int walk_load_method(walk_ref ref, uint64_t method_entry)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    struct method *method = &walk->method;
    uint8_t *copy = walk->body_copy;

    method->unread = 0;
    method->flags = load_slot(walk, method_entry);
    method->owner = word_in(copy, layout->method_owner, WALK_STRUCT_BYTES);
    if (!is_imemo(layout, method->flags, layout->imemo_method_entry))
        return 0;

    uint64_t last = layout_has(layout->definition_serial) ? layout->definition_serial : layout->definition_id;
    if (!read_at_most(walk, word_in(copy, layout->method_definition, WALK_STRUCT_BYTES), copy, last + WORD,
                      WALK_DEFINITION_BYTES))
        return 0;
    bool in_c = loaded_definition_type(walk) == layout->definition_type_cfunc;
    method->id = word_in(copy, layout->definition_id, WALK_DEFINITION_BYTES);
    method->function = in_c ? word_in(copy, layout->definition_function, WALK_DEFINITION_BYTES) : 0;
    method->stamp = 0;
    if (layout_has(layout->definition_serial)) {
        uint64_t serial = word_in(copy, layout->definition_serial, WALK_DEFINITION_BYTES);
        method->stamp = mix(mix(mix(walk->salt, serial), method->owner), walk->vm.collections.compactions) >> RULE_BITS;
    }
    return 1;
}
