#include "holders/scan/scanner.h"

struct scanner *scanner_new(const struct heap_target *target, struct graph *graph)
{
    struct read_budget *budget = graph->budget;
    struct scanner *scanner = g_new(struct scanner, 1);
    struct blocks *blocks = blocks_new(target->memory, target->process ? ruby_process_pid(target->process) : 0, budget);
    struct walk *walk = walker_new(&target->build, target->bias, &blocks->memory);
    *scanner = (struct scanner){
        .graph = graph,
        .blocks = blocks,
        .walk = walk,
        .layout = &walk->build.layout,
        .variables = target->variables,
        .kinds_by_class = number_map_new(budget),
        .shape_names = number_map_new(budget),
        .names = VECTOR_OF(uint32_t, budget),
        .data_types = number_map_new(budget),
        .wrappers = VECTOR_OF(uint32_t, budget),
        .fibers = VECTOR_OF(uint64_t, budget),
        .keys = VECTOR_OF(uint32_t, budget),
        .stack_copy = VECTOR_OF(uint8_t, budget),
    };
    vector_push(&scanner->names, 0);
    walk_open(walk);
    return scanner;
}

void scanner_free(struct scanner *scanner)
{
    walker_free(scanner->walk);
    blocks_free(scanner->blocks);
    number_map_clear(&scanner->kinds_by_class);
    number_map_clear(&scanner->shape_names);
    vector_clear(&scanner->names);
    number_map_clear(&scanner->data_types);
    vector_clear(&scanner->wrappers);
    vector_clear(&scanner->fibers);
    vector_clear(&scanner->keys);
    vector_clear(&scanner->stack_copy);
    g_free(scanner);
}

/* An address has 56 bits at most, and is a multiple of 8. */
static uint64_t kind_key(uint64_t class, uint32_t type, uint32_t imemo)
{
    return class << 6 ^ imemo << 5 ^ type;
}

/* A singleton class is not remembered, since another class may soon have its slot. */
static uint32_t add_kind(struct scanner *scanner, uint64_t class, uint32_t type, uint32_t imemo)
{
    struct graph *graph = scanner->graph;
    class = graph_node_at(graph, class) ? walk_real_class(scanner->walk, class) : 0;
    uint32_t kind = number_map_get(&scanner->kinds_by_class, kind_key(class, type, imemo));
    if (kind || scanner->blocks->missed)
        return kind;
    kind = (uint32_t)graph->kinds.length;
    *(struct kind *)vector_add(&graph->kinds, 1) = (struct kind){class, graph_node_at(graph, class), type, imemo, 0};
    number_map_set(&scanner->kinds_by_class, kind_key(class, type, imemo), kind);
    return kind;
}

static inline uint32_t kind_of(struct scanner *scanner, uint64_t class, uint32_t type, uint32_t imemo)
{
    uint32_t kind = number_map_get(&scanner->kinds_by_class, kind_key(class, type, imemo));
    return kind ? kind : add_kind(scanner, class, type, imemo);
}

static void scan_contents(struct scanner *scanner, const struct object *object, uint32_t type)
{
    const struct ruby_layout *layout = scanner->layout;
    if (type == layout->type_array)
        scan_array(scanner, object);
    else if (type == layout->type_hash)
        scan_hash(scanner, object);
    else if (type == layout->type_struct)
        scan_struct(scanner, object);
    else if (type == layout->type_data)
        scan_data(scanner, object);
    else if (type == layout->type_file)
        refer_to_struct(scanner, VIA_INTERNAL, slot_word(object, layout->file_pointer), layout->file_size);
    else if (type == layout->type_symbol)
        refer_as(scanner, VIA_PART, slot_word(object, layout->symbol_text));
    else if (type == layout->type_rational || type == layout->type_complex)
        refer_to_slot(scanner, VIA_INTERNAL, object, layout->object_embedded, layout->object_embedded + 2 * WORD);
    else if (type == layout->type_regexp || type == layout->type_match)
        refer_to_slot(scanner, VIA_INTERNAL, object, layout->object_embedded,
                      type == layout->type_match ? layout->match_size : WALK_SLOT_BYTES);
}

/* Gives its size. */
static uint64_t scan_object(struct scanner *scanner, struct object *object)
{
    const struct ruby_layout *layout = scanner->layout;
    struct walk *walk = scanner->walk;
    uint32_t type = (uint32_t)object->flags & layout->type_mask;
    if (type == layout->type_imemo) {
        object->kind = kind_of(scanner, 0, type, user_bits(layout, object->flags, 0) & IMEMO_TYPE_MASK);
        scan_imemo(scanner, object);
        walk->faults = 0;
        bool may_own = is_imemo(layout, object->flags, layout->imemo_fields);
        uint64_t table_bytes = may_own ? walk_owned_bytes(walk, object->address) : 0;
        return object->slot_bytes + (walk->faults ? 0 : table_bytes);
    }

    uint64_t class = slot_word(object, layout->object_class);
    object->kind = kind_of(scanner, type == layout->type_iclass ? 0 : class, type, 0);
    if (!object->kind)
        return 0;
    if (class != graph_kind(scanner->graph, object->kind)->class)
        refer_as(scanner, type == layout->type_iclass ? VIA_CODE : VIA_CLASS, class);
    if (type == layout->type_class || type == layout->type_module || type == layout->type_iclass) {
        scan_class(scanner, object);
        return object->slot_bytes;
    }

    walk->faults = 0;
    uint64_t owned_bytes = walk_owned_bytes(walk, object->address);
    owned_bytes = walk->faults ? 0 : owned_bytes;
    refer_as(scanner, VIA_PART, walk->heap.shared_root);
    if (type == layout->type_object) {
        scan_object_ivars(scanner, object);
    } else {
        scan_generic_ivars(scanner, object);
        if (type != layout->type_string)
            scan_contents(scanner, object, type);
    }
    return object->slot_bytes + owned_bytes;
}

/* Gives its summary. */
static uint32_t scan_slot(struct scanner *scanner, const struct heap_page *page, uint32_t node)
{
    const struct ruby_layout *layout = scanner->layout;
    struct blocks *blocks = scanner->blocks;
    struct object object = {
        .node = node,
        .address = page->start + (uint64_t)(node - page->first_node) * page->slot_bytes,
        .slot_bytes = page->slot_bytes,
    };
    object.slot = blocks_view(blocks, object.address, object.slot_bytes);
    object.flags = object.slot ? slot_word(&object, 0) : 0;
    scanner->saw_moved |= has_type(layout, object.flags, layout->type_moved);
    if (has_type(layout, object.flags, 0) || has_type(layout, object.flags, layout->type_zombie))
        return 0;

    uint8_t copy[MAX_SLOT_BYTES];
    struct known_bytes known = blocks->known;
    if (known.size == 0) {
        object.slot = memcpy(copy, object.slot, object.slot_bytes);
        blocks->known = (struct known_bytes){object.address, object.slot_bytes, copy};
    }
    uint64_t bytes = scan_object(scanner, &object);
    blocks->known = known;
    return blocks->missed ? 0 : graph_summarize(scanner->graph, object.kind, bytes);
}

struct reading scanner_read(struct scanner *scanner, const struct heap_page *page, uint32_t node)
{
    struct vector *edges = &scanner->graph->edges;
    size_t first_edge = scanner->first_edge = edges->length;
    scanner->frame = scanner->written_frame = scanner->written_label = 0;
    scanner->witness.address = 0;
    scanner->unfinished = scanner->blocks->missed = false;

    struct reading result = {.summary = KIND_UNKNOWN << SUMMARY_SIZE_BITS};
    if (page)
        result.summary = scan_slot(scanner, page, node);
    else if (node == NODE_ROOTS)
        scan_roots(scanner);
    else
        scan_native_memory(scanner);

    if (edges->length > UINT32_MAX)
        scanner->graph->budget->work_left = 0;
    if (scanner->blocks->missed || scanner->unfinished || edges->length > UINT32_MAX)
        edges->length = first_edge;
    /* The searches then go through a large collection's elements with few misses of the CPU's cache. */
    if (edges->length - first_edge > LONG_RUN)
        graph_order_edges(scanner->graph, first_edge);
    if (edges->length > first_edge) {
        VECTOR_AT(*edges, uint32_t, edges->length - 1) |= EDGE_IS_LAST;
        result.edges = (uint32_t)first_edge;
        if (edges->length + EDGES_AHEAD > edges->capacity)
            vector_reserve(edges, edges->length + EDGES_AHEAD);
    }
    return result;
}
