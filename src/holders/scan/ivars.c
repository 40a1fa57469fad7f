/* Instance variables. They are an array, whose names are in a shape or, before Ruby 3.2, in a table of the class; or
 * else a table by name. */
#include "walk/objects/ivars.h"
#include "holders/scan/scanner.h"

enum {
    MAX_IVARS = 1 << 20,
    SHAPE_WORK_BYTES = 16,
};

static uint32_t *names_at(const struct scanner *scanner, uint32_t place)
{
    return &VECTOR_AT(scanner->names, uint32_t, place);
}

/* The place of a run of that many unnamed ivars, or 0 for an empty one. */
static uint32_t add_names(struct scanner *scanner, uint64_t count)
{
    if (count > MAX_IVARS || scanner->names.length + count >= UINT32_MAX ||
        !read_budget_spend(scanner->graph->budget, count * WORD))
        return 0;
    uint32_t place = (uint32_t)scanner->names.length;
    vector_push(&scanner->names, (uint32_t)count);
    while (count-- > 0)
        vector_push(&scanner->names, label_of(VIA_IVAR, 0));
    return place;
}

static uint64_t next_name(struct walk *walk)
{
    walk->items_searched = 0;
    return walk_next_name(walk);
}

/* A shape that adds no ivar has its parent's count, so of those with one count, the one nearest the root has the name.
 */
static uint32_t read_shape_names(struct scanner *scanner, uint32_t shape_id)
{
    struct walk *walk = scanner->walk;
    walk->faults = 0;
    open_shape(walk, shape_id);
    uint32_t place = 0;
    for (uint64_t serial, depth = 0; (serial = next_name(walk)) != NO_MORE_NAMES; depth++) {
        uint32_t index = (uint32_t)walk_name_value(walk);
        if (depth == 0)
            place = add_names(scanner, (uint32_t)(index + 1));
        if (index < *names_at(scanner, place))
            names_at(scanner, place)[1 + index] = label_of(VIA_IVAR, serial);
        if (depth > 2 * (uint64_t)*names_at(scanner, place) + NAMES_A_BATCH ||
            !read_budget_spend(scanner->graph->budget, SHAPE_WORK_BYTES))
            return 0;
    }
    return walk->faults ? 0 : place;
}

static uint32_t names_of_shape(struct scanner *scanner, uint64_t flags)
{
    uint32_t shape_id = (uint32_t)shape_index(scanner->layout, (uint32_t)(flags >> SHAPE_ID_SHIFT));
    uint32_t place = number_map_get(&scanner->shape_names, shape_id);
    if (place || scanner->blocks->missed)
        return place;
    bool blocking = scanner->blocks->blocking;
    scanner->blocks->blocking = true;
    place = read_shape_names(scanner, shape_id);
    scanner->blocks->blocking = blocking;
    if (place)
        number_map_set(&scanner->shape_names, shape_id, place);
    return place;
}

/* A class's table only grows, in the order of the indexes. */
static uint32_t read_class_names(struct scanner *scanner, const struct kind *kind)
{
    const struct ruby_layout *layout = scanner->layout;
    struct walk *walk = scanner->walk;
    uint64_t table =
        member_at(scanner, member_at(scanner, kind->class, layout->class_ext_pointer), layout->class_ivar_indexes);
    if (member_at(scanner, table, layout->table_bound) <= *names_at(scanner, kind->ivar_names))
        return kind->ivar_names;
    walk->faults = 0;
    open_table(walk, table);
    uint32_t place = add_names(scanner, walk->names.end);
    for (uint64_t serial, index = 0; index < *names_at(scanner, place) && (serial = next_name(walk)) != NO_MORE_NAMES;)
        names_at(scanner, place)[++index] = label_of(VIA_IVAR, serial);
    return walk->faults ? kind->ivar_names : place;
}

static void refer_by_shape(struct scanner *scanner, uint64_t flags, uint64_t values)
{
    const uint32_t *names = names_at(scanner, names_of_shape(scanner, flags));
    for (struct run run = run_of(values, *names++, WORD); run_next(scanner, &run);)
        for (size_t index = 0; index < run.count; index++)
            refer(scanner, *names++, run_word(&run, index, 0));
}

/* False if a value has no name yet. */
static bool refer_by_names(struct scanner *scanner, uint32_t place, uint64_t values, uint32_t count)
{
    const uint32_t *names = names_at(scanner, place);
    bool named = true;
    uint32_t done = 0;
    for (struct run run = run_of(values, count, WORD); run_next(scanner, &run);) {
        for (size_t index = 0; index < run.count; index++, done++) {
            if (done < *names)
                refer(scanner, names[1 + done], run_word(&run, index, 0));
            else
                named &= !is_pointer(run_word(&run, index, 0));
        }
    }
    return named;
}

static void refer_by_class(struct scanner *scanner, const struct object *object, uint64_t values, uint32_t count)
{
    struct kind *kind = graph_kind(scanner->graph, object->kind);
    size_t first_edge = scanner->graph->edges.length;
    if (refer_by_names(scanner, kind->ivar_names, values, count) || scanner->blocks->missed)
        return;
    bool blocking = scanner->blocks->blocking;
    scanner->blocks->blocking = true;
    kind->ivar_names = read_class_names(scanner, kind);
    scanner->blocks->blocking = blocking;
    scanner->graph->edges.length = first_edge;
    scanner->written_label = 0;
    refer_by_names(scanner, kind->ivar_names, values, count);
}

static bool has_complex_shape(const struct scanner *scanner, uint64_t flags)
{
    return is_complex(&scanner->walk->build, (uint32_t)(flags >> SHAPE_ID_SHIFT));
}

static void refer_by_table(struct scanner *scanner, uint64_t table)
{
    if (table && is_id_table(scanner->walk, table))
        each_in_id_table(scanner, table, VIA_IVAR, take_by_serial);
    else
        each_in_table(scanner, table, VIA_IVAR, take_by_id);
}

static bool has_embedded_ivars(const struct ruby_layout *layout, uint64_t flags)
{
    return layout_has(layout->object_on_heap) ? !(flags & layout->object_on_heap) : flags & layout->object_is_embedded;
}

/* Of a T_OBJECT or of an imemo_fields, which is laid out like one. */
static void scan_shaped(struct scanner *scanner, uint64_t address, uint64_t flags)
{
    const struct ruby_layout *layout = scanner->layout;
    bool always_embedded = layout_has(layout->object_fields);
    if (has_complex_shape(scanner, flags))
        refer_by_table(scanner, always_embedded ? address + layout->object_embedded
                                                : buffer_at(scanner, address + layout->object_ivars));
    else if (always_embedded || has_embedded_ivars(layout, flags))
        refer_by_shape(scanner, flags, address + layout->object_embedded);
    else
        refer_by_shape(scanner, flags, buffer_at(scanner, address + layout->object_ivars));
}

/* Ruby 4.0 keeps the ivars of all but a T_OBJECT in an object of their own, which names its owner. */
static void scan_fields(struct scanner *scanner, uint64_t owner, uint64_t fields)
{
    const struct ruby_layout *layout = scanner->layout;
    uint64_t flags = flags_of(scanner->walk, fields);
    if (!is_imemo(layout, flags, layout->imemo_fields)) {
        scanner->unfinished |= is_pointer(fields);
        return;
    }
    scanner->unfinished |= peek(scanner->walk, fields + layout->object_class) != owner;
    refer_as(scanner, VIA_PART, fields);
    scan_shaped(scanner, fields, flags);
}

void scan_object_ivars(struct scanner *scanner, const struct object *object)
{
    const struct ruby_layout *layout = scanner->layout;
    if (is_extended(layout, object->flags))
        scan_fields(scanner, object->address, slot_word(object, layout->object_fields));
    else if (layout_has(layout->shape_size))
        scan_shaped(scanner, object->address, object->flags);
    else if (has_embedded_ivars(layout, object->flags))
        refer_by_class(scanner, object, object->address + layout->object_embedded,
                       (WALK_SLOT_BYTES - layout->object_embedded) / WORD);
    else
        refer_by_class(scanner, object, buffer_at(scanner, object->address + layout->object_ivars),
                       (uint32_t)slot_word(object, layout->object_capacity));
}

void scan_class_ivars(struct scanner *scanner, const struct object *class, uint64_t extension)
{
    const struct ruby_layout *layout = scanner->layout;
    if (layout_has(layout->class_fields))
        scan_fields(scanner, class->address, member_at(scanner, extension, layout->class_fields));
    else if (layout_has(layout->class_ivar_table))
        refer_by_table(scanner, member_at(scanner, extension, layout->class_ivar_table));
    else if (has_complex_shape(scanner, class->flags))
        refer_by_table(scanner, member_at(scanner, extension, layout->class_ivar_values));
    else
        refer_by_shape(scanner, class->flags, buffer_at(scanner, extension + layout->class_ivar_values));
}

/* Ruby 4.0's struct has them after its members, where there is room. */
static uint64_t fields_of(struct scanner *scanner, const struct object *object)
{
    const struct ruby_layout *layout = scanner->layout;
    if (has_type(layout, object->flags, layout->type_data) && is_typed_data(layout, object))
        return slot_word(object, layout->data_fields);
    if (has_type(layout, object->flags, layout->type_struct) && !layout_has(layout->struct_generic_fields))
        return slot_word(object, layout->struct_fields);
    if (!has_type(layout, object->flags, layout->type_struct) || (object->flags & layout->struct_generic_fields))
        return walk_generic_ivars(scanner->walk, object->address);
    uint32_t mask = layout->struct_length_mask;
    uint32_t embedded = object->flags & mask ? (uint32_t)(object->flags & mask) >> __builtin_ctz(mask) : 0;
    return slot_word(object, embedded ? layout->struct_embedded + embedded * WORD : layout->struct_fields);
}

void scan_generic_ivars(struct scanner *scanner, const struct object *object)
{
    const struct ruby_layout *layout = scanner->layout;
    if (layout_has(layout->imemo_fields)) {
        if (shape_index(layout, (uint32_t)(object->flags >> SHAPE_ID_SHIFT)) ||
            has_complex_shape(scanner, object->flags))
            scan_fields(scanner, object->address, fields_of(scanner, object));
        return;
    }
    uint64_t store =
        object->flags & layout->flag_generic_ivars ? walk_generic_ivars(scanner->walk, object->address) : 0;
    if (!store)
        return;
    if (!layout_has(layout->shape_size))
        refer_by_class(scanner, object, store + layout->generic_ivar_values,
                       count_at(scanner, store, layout->generic_ivar_count));
    else if (has_complex_shape(scanner, object->flags))
        refer_by_table(scanner, member_at(scanner, store, layout->generic_ivar_count)); /* in a union with the count */
    else
        refer_by_shape(scanner, object->flags, store + layout->generic_ivar_values);
}
