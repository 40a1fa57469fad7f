/* Copies what names a frame, by the rules of Ruby 3.4's backtraces: a rescue, an ensure or an eval is named as the
 * code around it, a block by its depth and its method, and a method with its owner if that has a permanent name. */
#include "walk/frame_cache.h"

enum {
    FIXNUM_BYTES = 8,
    PATH_INDEX = 0,
    REAL_PATH_INDEX = 1,
};

/* A string may share the bytes in another's slot, and those are cleared when that one moves. No name ends with NUL. */
WALK_LOCAL_STEP int walk_copy_name(walk_ref ref, uint64_t string, uint32_t slot)
{
    struct walk *walk = step_walk(ref);
    uint32_t start = walk->description.byte_count;
    if (!walk_copy_string(ref, follow_move(walk, string), slot))
        return 0;
    uint64_t last = (uint64_t)walk->description.byte_count - 1;
    OPAQUE(last);
    if (last >= start && last < sizeof(walk->description.bytes) && !walk->description.bytes[last])
        walk->faults = 1;
    return 1;
}

WALK_STEP int walk_load_body(walk_ref ref, uint64_t iseq)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;

    uint8_t *copy = walk->body_copy;
    /* In Ruby 3.2 and 3.3, the iseq of a file that is being compiled is zeroed memory from malloc. */
    bool is_object = walk->frame.pc || !iseq || iseq != walk->frame.iseq || flags_of(walk, iseq);
    if (is_object ? !is_imemo(layout, load_slot(walk, iseq), layout->imemo_iseq)
                  : !read_into(walk, iseq, copy, WALK_SLOT_BYTES))
        return 0;
    uint64_t last = layout_has(layout->body_attributes) ? layout->body_attributes : layout->body_line_count;
    if (last < layout->body_local)
        last = layout->body_local;
    return read_at_most(walk, body_word(walk, layout->iseq_body), copy, last + WORD, WALK_STRUCT_BYTES);
}

/* The file and first line of the loaded body. */
WALK_LOCAL_STEP int walk_describe_place(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;

    walk->description.first_line = layout->body_first_line_size == FIXNUM_BYTES
                                       ? (int32_t)(body_word(walk, layout->body_first_line) >> 1)
                                       : (int32_t)body_int(walk, layout->body_first_line);

    /* One string when the path is the real path, else both in an array. */
    uint64_t path = follow_move(walk, body_word(walk, layout->body_path));
    if (walk_copy_name(ref, path, TEXT_PATH))
        return 1;
    walk_copy_name(ref, walk_array_entry(ref, path, REAL_PATH_INDEX), TEXT_REAL_PATH);
    return walk_copy_name(ref, walk_array_entry(ref, path, PATH_INDEX), TEXT_PATH);
}

WALK_STEP int walk_describe_owner(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;

    uint64_t owner = follow_move(walk, walk->method.owner);
    uint64_t flags = flags_of(walk, owner);
    if (has_type(layout, flags, layout->type_class) && (flags & layout->flag_singleton)) {
        walk->description.flags |= FRAME_SINGLETON;
        owner = follow_move(walk, walk_attached_object(ref, owner));
        flags = flags_of(walk, owner);
    }
    uint64_t path = walk_class_path(ref, owner);
    walk->naming.may_get_name =
        !path && (has_type(layout, flags, layout->type_class) || has_type(layout, flags, layout->type_module));
    if (walk->naming.may_get_name) {
        uint64_t key = owner_key(walk, walk->method.owner);
        struct anonymous_owner *anonymous = anonymous_owner_at(walk, key);
        anonymous->address = walk_name_witness(ref, owner);
        anonymous->word = peek(walk, anonymous->address);
        anonymous->key = walk->faults ? 0 : mix(key, epoch_of_method(walk));
    }
    return !path || walk_copy_name(ref, path, TEXT_OWNER);
}

WALK_LOCAL_STEP int walk_describe_c_method(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    if (!walk->frame.method_entry)
        return 0;
    const struct ruby_layout *layout = &walk->build.layout;

    walk->description.flags |= FRAME_C_METHOD;
    walk->description.address = walk->method.function;

    return walk_copy_name(ref, walk_symbol_name(ref, serial_of_name(layout, walk->method.id)), TEXT_NAME);
}

/* One step from the loaded body toward the scope that gives it its name. Gives an enum search_result. */
WALK_LOCAL_STEP int walk_climb_scope(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;

    walk->items_searched++;
    uint32_t type = body_int(walk, layout->body_type);
    if (type == layout->iseq_type_block) {
        walk->description.flags |= FRAME_BLOCK;
        walk->description.block_depth++;
    } else if (type == layout->iseq_type_plain) {
        walk->description.flags |= FRAME_BLOCK;
    } else if (type != layout->iseq_type_rescue && type != layout->iseq_type_ensure && type != layout->iseq_type_eval) {
        return SEARCH_FOUND;
    }

    walk->naming.in_eval |= type == layout->iseq_type_eval;
    uint64_t parent = body_word(walk, layout->body_parent);
    if (!parent)
        return SEARCH_FOUND;
    return walk_load_body(ref, parent) ? SEARCH_ON : SEARCH_ENDED;
}

WALK_LOCAL_STEP int walk_describe_label(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;

    int climb = SEARCH_ON;
    for (uint32_t depth = 0; depth < WALK_MAX_NESTING && climb == SEARCH_ON; depth++)
        climb = walk_climb_scope(ref);
    return climb == SEARCH_FOUND && walk_copy_name(ref, body_word(walk, layout->body_label), TEXT_NAME);
}

WALK_INLINE bool describe_ruby_frame(walk_ref ref, struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;

    if (!walk_load_body(ref, walk->frame.iseq))
        return false;
    if (layout_has(layout->attribute_c_trace) && (body_int(walk, layout->body_attributes) & layout->attribute_c_trace))
        return walk_describe_c_method(ref);

    uint32_t type = body_int(walk, layout->body_type);
    if (type == layout->iseq_type_rescue || type == layout->iseq_type_ensure)
        walk->description.flags |= FRAME_HANDLER;
    if (!walk_describe_place(ref))
        return false;
    if (!walk->frame.pc && type != layout->iseq_type_method && type != layout->iseq_type_block) {
        /* A file that is being loaded has its path for a label, or none. */
        uint64_t label = body_word(walk, layout->body_label);
        return walk_copy_name(ref, label ? label : body_word(walk, layout->body_path), TEXT_NAME);
    }
    walk_describe_lines(ref);
    return walk_describe_label(ref);
}

/* Gives the epoch that the description holds for, and withdraws the method's stamp if the frame may not last as long as
 * the method. */
WALK_INLINE uint64_t lifetime(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    bool old = !walk->frame.method_entry || is_old(layout, walk->method.flags);

    if (walk->naming.in_eval)
        walk->method.stamp = 0;
    if (!walk->method.stamp && walk->frame.iseq)
        old = old && is_old(layout, peek(walk, walk->frame.iseq));
    return old ? walk->vm.old_epoch : walk->vm.young_epoch;
}

WALK_STEP uint64_t walk_describe_frame(walk_ref ref)
{
    struct walk *walk = step_walk(ref);

    walk_begin_description(ref, RECORD_FRAME);
    walk->naming.in_eval = 0;
    walk->faults = walk->frame.method_entry && walk->method.unread;
    if (walk->faults)
        return 0;
    if (!(walk->frame.iseq ? describe_ruby_frame(ref, walk) : walk_describe_c_method(ref)))
        return 0;
    bool owned = walk->frame.method_entry &&
                 ((walk->description.flags & FRAME_C_METHOD) ||
                  body_int(walk, walk->build.layout.body_type) == walk->build.layout.iseq_type_method);
    if (owned && !walk_describe_owner(ref))
        return 0;

    if (owned && !walk->naming.in_eval && !(walk->description.flags & (FRAME_BLOCK | FRAME_HANDLER)))
        walk->naming.rule = walk_match_rules(ref);

    uint64_t epoch = lifetime(walk);
    return walk->faults ? 0 : epoch;
}

WALK_STEP int walk_describe_block(walk_ref ref, uint64_t proc)
{
    struct walk *walk = step_walk(ref);
    /* In a thread started from C the same word holds a function, which is no T_DATA object. */
    return walk_load_body(ref, iseq_of_proc(walk, proc)) && walk_describe_place(ref);
}
