/* The file that defines a method, found as Ruby finds the method: through the tables of a class's ancestors. */
#include "walk/objects/ivars.h"

enum {
    MAX_BATCHES = 64, /* of NAMES_A_BATCH places, in all of their tables */
};

/* Gives an enum search_result. */
WALK_LOCAL_STEP int walk_seek_word(walk_ref ref, uint64_t word)
{
    for (uint32_t step = 0; step < NAMES_A_BATCH; step++) {
        uint64_t serial = walk_next_name(ref);
        if (serial == NO_MORE_NAMES)
            return SEARCH_ENDED;
        if (walk_word_of_serial(ref, serial) == word)
            return SEARCH_FOUND;
    }
    return SEARCH_ON;
}

/* Opens the table of the class in `cursor`, and moves that on to the next ancestor. */
WALK_LOCAL_STEP int walk_open_methods(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t class = walk->cursor;
    if (!is_pointer(class))
        return 0;
    uint64_t table =
        peek(walk, layout_has(layout->class_methods) ? class + layout->class_methods
                                                     : extension_of(walk, class) + layout->class_ext_methods);
    walk->cursor = superclass_of(walk, class);
    open_id_table(walk, table);
    return 1;
}

/* Of a method made by `def`, or by define_method from a block. */
WALK_LOCAL_STEP uint64_t walk_path_of_method(walk_ref ref, uint64_t method_entry)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    if (!walk_load_method(ref, method_entry))
        return 0;
    uint64_t iseq = 0;
    if (loaded_definition_type(walk) == layout->definition_type_iseq)
        iseq = body_word(walk, layout->definition_iseq);
    else if (loaded_definition_type(walk) == layout->definition_type_proc)
        iseq = iseq_of_proc(walk, body_word(walk, layout->definition_proc));
    if (!walk_load_body(ref, iseq))
        return 0;
    /* One string when the path is the real path, else both in an array. */
    uint64_t path = body_word(walk, layout->body_path);
    uint64_t as_given = walk_array_entry(ref, path, 0);
    return as_given ? as_given : path;
}

WALK_STEP uint64_t walk_method_file(walk_ref ref, uint64_t object, uint64_t word)
{
    struct walk *walk = step_walk(ref);
    uint64_t name = walk_word_of_string(ref, walk_ivar(ref, object, word));
    if (name <= WORD_OTHER || !layout_has(walk->build.layout.definition_iseq))
        return 0;
    walk->cursor = peek(walk, object + walk->build.layout.object_class);
    int search = SEARCH_ENDED;
    for (uint32_t batch = 0; batch < MAX_BATCHES && search != SEARCH_FOUND; batch++) {
        if (search == SEARCH_ENDED && !walk_open_methods(ref))
            return 0;
        search = walk_seek_word(ref, name);
    }
    return search == SEARCH_FOUND ? walk_path_of_method(ref, walk_name_value(ref)) : 0;
}
