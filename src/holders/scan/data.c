/* T_DATA: objects that wrap a C struct, which only a function can mark. Ruby's own are known by their types' names. */
#include "holders/scan/scanner.h"

enum data_type {
    DATA_OPAQUE = 1, /* refers to nothing, or only weakly */
    DATA_CORE,
    DATA_FOREIGN,
    DATA_BLOCK,
    DATA_METHOD,
    DATA_ENUMERATOR,
    DATA_BACKTRACE,
    DATA_QUEUE,
    DATA_SET,
    DATA_TABLE,
    DATA_ID_TABLE,
    DATA_CALL_CACHES,
    DATA_WEAK_KEYS,
    DATA_PINNED,
    DATA_SYMBOLS,
    DATA_SYMBOL_CHUNKS,
    DATA_THREAD,
    DATA_FIBER,
};

static const struct {
    const char *name;
    enum data_type type;
} CORE_TYPES[] = {
    {"proc", DATA_BLOCK},
    {"binding", DATA_BLOCK},
    {"method", DATA_METHOD},
    {"enumerator", DATA_ENUMERATOR},
    {"backtrace", DATA_BACKTRACE},
    {"queue", DATA_QUEUE},
    {"sized_queue", DATA_QUEUE},
    {"Thread::Queue", DATA_QUEUE},
    {"Thread::SizedQueue", DATA_QUEUE},
    {"set", DATA_SET},
    {"autoload", DATA_TABLE},
    {"autoload_table", DATA_TABLE},
    {"VM/marked_id_table", DATA_ID_TABLE},
    {"VM/cc_table", DATA_CALL_CACHES},
    {"weakkeymap", DATA_WEAK_KEYS},
    {"VM/pin_array_list", DATA_PINNED},
    {"symbol_id_entry_list", DATA_SYMBOLS},
    {"symbol_id_entry_directory", DATA_SYMBOL_CHUNKS},
    {"VM/thread", DATA_THREAD},
    {"fiber", DATA_FIBER},
    {"weakmap", DATA_OPAQUE},
    {"mutex", DATA_OPAQUE},
    {"VM", DATA_OPAQUE},
};

enum {
    TYPE_NAME_BYTES = 32,
    /* Macros in Ruby: a bit of `typed_flag` until 3.4, and of `type` after it. */
    EMBEDDED_IN_FLAG = 2,
    MOST_TYPED_FLAG = 3,
    SMALLEST_STRUCT_BYTES = 2 * WORD,
};

bool is_typed_data(const struct ruby_layout *layout, const struct object *object)
{
    if (layout_has(layout->data_is_typed))
        return object->flags & layout->data_is_typed;
    /* From Ruby 4.1, all data is typed. */
    return !layout_has(layout->data_typed_flag) || slot_word(object, layout->data_typed_flag) - 1 < MOST_TYPED_FLAG;
}

static bool is_embedded(const struct ruby_layout *layout, const struct object *object)
{
    return is_typed_data(layout, object) &&
           (layout_has(layout->data_typed_flag) ? slot_word(object, layout->data_typed_flag) & EMBEDDED_IN_FLAG
                                                : slot_word(object, layout->data_type) & DATA_EMBEDDED);
}

static enum data_type read_type(struct scanner *scanner, uint64_t type)
{
    uint64_t name = member_at(scanner, type, scanner->layout->data_type_name);
    bool marks = member_at(scanner, type, scanner->layout->data_type_mark) != 0;
    if (!walk_in_binary(scanner->walk, name))
        return marks ? DATA_FOREIGN : DATA_OPAQUE;
    char text[TYPE_NAME_BYTES + 1] = "";
    read_into(scanner->walk, name, text, TYPE_NAME_BYTES);
    for (size_t index = 0; index < G_N_ELEMENTS(CORE_TYPES); index++)
        if (strcmp(text, CORE_TYPES[index].name) == 0)
            return CORE_TYPES[index].type;
    return marks ? DATA_CORE : DATA_OPAQUE;
}

static enum data_type type_of(struct scanner *scanner, const struct object *object)
{
    const struct ruby_layout *layout = scanner->layout;
    if (!is_typed_data(layout, object))
        return slot_word(object, layout->data_mark) ? DATA_FOREIGN : DATA_OPAQUE;
    uint64_t address = slot_word(object, layout->data_type) & ~(uint64_t)DATA_EMBEDDED;
    enum data_type type = number_map_get(&scanner->data_types, address);
    if (type)
        return type;
    type = read_type(scanner, address);
    if (scanner->blocks->missed)
        return DATA_OPAQUE;
    number_map_set(&scanner->data_types, address, type);
    return type;
}

/* Of a struct that is known only by its size: what is left of the slot, or the block that malloc gave. */
static void scan_unknown(struct scanner *scanner, const struct object *object, uint64_t data, enum step step)
{
    uint64_t bytes = is_embedded(scanner->layout, object)
                         ? object->slot_bytes - MIN(scanner->layout->data_pointer, object->slot_bytes)
                         : malloc_bytes(scanner, data);
    refer_as(scanner, step, data); /* some wrap an object itself */
    if (!graph_node_at(scanner->graph, data))
        refer_to_words(scanner, label_of(step, 0), data, (bytes ? bytes : SMALLEST_STRUCT_BYTES) / WORD);
}

static void scan_pinned(struct scanner *scanner, uint64_t list)
{
    const struct ruby_layout *layout = scanner->layout;
    refer_as(scanner, VIA_PART, member_at(scanner, list, layout->pinned_next));
    refer_to_words(scanner, label_of(VIA_ELEMENT, 0), member_at(scanner, list, layout->pinned_values),
                   member_at(scanner, list, layout->pinned_count));
}

/* An array until Ruby 4.0, and then a ring. */
static void scan_queue(struct scanner *scanner, uint64_t queue)
{
    const struct ruby_layout *layout = scanner->layout;
    if (!layout_has(layout->queue_buffer)) {
        refer_as(scanner, VIA_PART, member_at(scanner, queue, layout->queue_items));
        return;
    }
    uint64_t capacity = member_at(scanner, queue, layout->queue_capacity);
    uint64_t first = MIN(member_at(scanner, queue, layout->queue_first), capacity);
    uint64_t length = MIN(member_at(scanner, queue, layout->queue_length), capacity);
    uint64_t before_end = MIN(length, capacity - first);
    uint64_t ring = buffer_at(scanner, queue + layout->queue_buffer);
    refer_to_words(scanner, label_of(VIA_ELEMENT, 0), ring + first * WORD, before_end);
    refer_to_words(scanner, label_of(VIA_ELEMENT, 0), ring, length - before_end);
}

void scan_data(struct scanner *scanner, const struct object *object)
{
    const struct ruby_layout *layout = scanner->layout;
    uint64_t data =
        is_embedded(layout, object) ? object->address + layout->data_pointer : slot_word(object, layout->data_pointer);
    enum data_type type = is_pointer(data) ? type_of(scanner, object) : DATA_OPAQUE;
    switch (type) {
    case DATA_OPAQUE:
        break;
    case DATA_CORE:
        scan_unknown(scanner, object, data, VIA_INTERNAL);
        break;
    case DATA_FOREIGN:
        scan_unknown(scanner, object, data, VIA_NATIVE);
        if (!scanner->blocks->missed && !is_embedded(layout, object))
            vector_push(&scanner->wrappers, object->node);
        break;
    case DATA_BLOCK:
        scan_block(scanner, data);
        break;
    case DATA_METHOD:
        refer_to_struct(scanner, VIA_INTERNAL, data, layout->bound_method_size);
        break;
    case DATA_ENUMERATOR:
        refer_to_struct(scanner, VIA_INTERNAL, data, layout->enumerator_size);
        break;
    case DATA_BACKTRACE:
        refer_as(scanner, VIA_INTERNAL, member_at(scanner, data, layout->backtrace_strings));
        refer_as(scanner, VIA_INTERNAL, member_at(scanner, data, layout->backtrace_locations));
        break;
    case DATA_QUEUE:
        scan_queue(scanner, data);
        break;
    case DATA_SYMBOL_CHUNKS:
        refer_to_words(scanner, label_of(VIA_ELEMENT, 0), member_at(scanner, data, layout->symbol_chunks),
                       member_at(scanner, data, layout->symbol_chunk_count));
        break;
    case DATA_SYMBOLS:
        refer_to_words(scanner, label_of(VIA_ELEMENT, 0), data + layout->darray_header_size,
                       (uint64_t)SYMBOLS_A_CHUNK * layout->symbol_entry_size / WORD);
        break;
    case DATA_SET:
        scan_set(scanner, data);
        break;
    case DATA_TABLE:
        each_in_table(scanner, data, VIA_CODE, take_value);
        break;
    case DATA_ID_TABLE:
        each_in_id_table(scanner, data, VIA_CODE, take_value);
        break;
    case DATA_CALL_CACHES:
        scan_call_caches(scanner, data);
        break;
    case DATA_WEAK_KEYS:
        each_in_table(scanner, member_at(scanner, data, layout->weak_key_map_table), VIA_ELEMENT, take_value);
        break;
    case DATA_PINNED:
        scan_pinned(scanner, data);
        break;
    case DATA_THREAD:
    case DATA_FIBER:
        /* Stacks change quickly, and take reads that cannot wait. */
        scanner->unfinished |= !scanner->blocks->blocking;
        if (!scanner->unfinished)
            (type == DATA_THREAD ? scan_thread : scan_fiber)(scanner, data);
        break;
    }
}
