/* Reads one object: its kind, its size and what it refers to, as Ruby's own marking would. */
#pragma once

#include "holders/graph/graph.h"
#include "holders/scan/target.h"
#include "holders/store/blocks.h"
#include "walk/reading.h"

#include <string.h>

/* The pointer that led to an object's buffer. If it has changed since, what was read there may be another's. */
struct witness {
    uint64_t address; /* 0 if there is none */
    uint64_t value;
};

struct scanner {
    struct graph *graph;
    struct blocks *blocks;
    struct walk *walk; /* reads through `blocks` */
    const struct ruby_layout *layout;
    struct heap_variables variables;
    bool saw_moved;     /* the heap is being compacted */
    uint64_t unreached; /* objects, before the search of C's memory */

    /* Of the object that is being read. */
    uint32_t frame; /* the number of the frame that the next references are from */
    size_t first_edge;
    uint32_t written_frame;
    uint32_t written_label;
    struct witness witness;
    bool unfinished; /* it must be read again, later and by itself */

    struct number_map kinds_by_class;
    struct number_map shape_names; /* places in `names` */
    struct vector names;           /* runs of a count and that many labels */
    struct number_map data_types;
    struct vector wrappers; /* nodes of C extensions' objects that mark others */
    struct vector fibers;   /* addresses, of those that were read; some stand more than once */
    struct vector keys;     /* nodes; of the hash that is being read */
    struct vector stack_copy;
};

struct object {
    uint32_t node;
    uint32_t kind;
    uint64_t address;
    uint64_t flags;
    const uint8_t *slot;
    uint32_t slot_bytes;
};

/* A node without its state. It is returned in one register. */
struct reading {
    uint32_t summary;
    uint32_t edges;
};

struct scanner *scanner_new(const struct heap_target *target, struct graph *graph);
void scanner_free(struct scanner *scanner);

/* Adds a node's edges to the graph's, and gives the node. `page` is NULL for the roots. Nothing is
 * added if blocks->missed or `unfinished` is then set. */
struct reading scanner_read(struct scanner *scanner, const struct heap_page *page, uint32_t node);

/* The rest is for the files of this folder. */

static inline uint64_t copied_at(const uint8_t *copy, uint64_t size, uint64_t offset)
{
    uint64_t word = 0;
    if (offset + WORD <= size)
        memcpy(&word, copy + offset, WORD);
    return word;
}

static inline uint64_t slot_word(const struct object *object, uint32_t offset)
{
    return copied_at(object->slot, object->slot_bytes, offset);
}

/* 0 if this Ruby has no such member, or `base` is null. */
static inline uint64_t member_at(struct scanner *scanner, uint64_t base, uint32_t offset)
{
    return base && layout_has(offset) ? peek(scanner->walk, base + offset) : 0;
}

static inline uint32_t count_at(struct scanner *scanner, uint64_t base, uint32_t offset)
{
    return base && layout_has(offset) ? peek32(scanner->walk, base + offset) : 0;
}

G_ALWAYS_INLINE static inline void refer_to_node(struct scanner *scanner, uint32_t label, uint32_t target)
{
    struct vector *edges = &scanner->graph->edges;
    if (scanner->frame != scanner->written_frame) {
        vector_push(edges, label_of(VIA_FRAME, scanner->frame) | EDGE_IS_LABEL);
        scanner->written_frame = scanner->frame;
        scanner->written_label = 0;
    }
    if (label != scanner->written_label)
        vector_push(edges, label | EDGE_IS_LABEL);
    scanner->written_label = label;
    vector_push(edges, target);
}

G_ALWAYS_INLINE static inline void refer(struct scanner *scanner, uint32_t label, uint64_t value)
{
    if (!is_pointer(value))
        return;
    uint32_t target = graph_node_at(scanner->graph, value);
    if (target || label_step(label) < VIA_FIRST_LOOSE)
        refer_to_node(scanner, label, target);
}

static inline void refer_as(struct scanner *scanner, enum step step, uint64_t value)
{
    refer(scanner, label_of(step, 0), value);
}

/* Gives the pointer at that address, and keeps it as the witness. */
static inline uint64_t buffer_at(struct scanner *scanner, uint64_t address)
{
    scanner->witness = (struct witness){address, peek(scanner->walk, address)};
    return scanner->witness.value;
}

/* tables.c. for (struct run run = run_of(...); run_next(scanner, &run);) sees the items of an array in parts. Each part
 * lasts until the next read. */
struct run {
    uint64_t address;
    uint64_t left;
    uint32_t item_size;
    const uint8_t *items;
    size_t count;
};

static inline struct run run_of(uint64_t address, uint64_t count, uint32_t item_size)
{
    return (struct run){address, count, item_size, NULL, 0};
}

static inline uint64_t run_word(const struct run *run, size_t index, uint32_t offset)
{
    return copied_at(run->items + index * run->item_size, run->item_size, offset);
}

G_ALWAYS_INLINE static inline bool run_next_at_most(struct scanner *scanner, struct run *run, size_t most)
{
    struct read_budget *budget = scanner->graph->budget;
    if (run->left == 0 || run->item_size == 0 || run->item_size > MAX_VIEW_BYTES)
        return false;
    run->count = MIN(run->left, MIN(most, MAX_VIEW_BYTES / run->item_size));
    size_t size = run->count * run->item_size;
    if (!read_budget_spend(budget, size) || (size > MAX_COPIED_BYTES && !read_budget_holds(budget)))
        return false;
    run->items = blocks_view(scanner->blocks, run->address, size);
    run->address += size;
    run->left -= run->count;
    return run->items != NULL;
}

G_ALWAYS_INLINE static inline bool run_next(struct scanner *scanner, struct run *run)
{
    return run_next_at_most(scanner, run, SIZE_MAX);
}

void refer_to_words(struct scanner *scanner, uint32_t label, uint64_t address, uint64_t count);
void refer_to_struct(struct scanner *scanner, enum step step, uint64_t address, uint32_t size);

static inline void refer_to_slot(struct scanner *scanner, enum step step, const struct object *object, uint32_t start,
                                 uint32_t end)
{
    end = MIN(end, object->slot_bytes);
    refer_to_struct(scanner, step, object->address + start, end - MIN(start, end));
}

/* These call `take`, which may read, for each entry. The key of an id table is a serial number. */
typedef void (*entry_taker)(struct scanner *scanner, enum step step, uint64_t key, uint64_t value);
void each_in_table(struct scanner *scanner, uint64_t table, enum step step, entry_taker take);
void each_in_id_table(struct scanner *scanner, uint64_t table, enum step step, entry_taker take);
void each_in_hash(struct scanner *scanner, uint64_t hash, enum step step, entry_taker take);
void take_value(struct scanner *scanner, enum step step, uint64_t key, uint64_t value);
void take_by_serial(struct scanner *scanner, enum step step, uint64_t serial, uint64_t value);
void take_by_id(struct scanner *scanner, enum step step, uint64_t id, uint64_t value);
void take_by_symbol(struct scanner *scanner, enum step step, uint64_t symbol, uint64_t value);
uint64_t serial_of_any_symbol(struct walk *walk, uint64_t symbol); /* 0 if it has none */

/* collections.c */
void scan_array(struct scanner *scanner, const struct object *array);
void scan_hash(struct scanner *scanner, const struct object *hash);
void scan_struct(struct scanner *scanner, const struct object *object);
void scan_set(struct scanner *scanner, uint64_t table);

/* ivars.c */
void scan_object_ivars(struct scanner *scanner, const struct object *object);
void scan_class_ivars(struct scanner *scanner, const struct object *class, uint64_t extension);
void scan_generic_ivars(struct scanner *scanner, const struct object *object);

/* code.c */
void scan_class(struct scanner *scanner, const struct object *class);
void scan_imemo(struct scanner *scanner, const struct object *imemo);
void scan_call_caches(struct scanner *scanner, uint64_t table);
void scan_block(struct scanner *scanner, uint64_t block);
uint64_t environment_object(struct scanner *scanner, uint64_t ep); /* 0 while it is on a stack */
struct run local_names(struct scanner *scanner, uint64_t iseq);    /* of IDs */

/* data.c */
void scan_data(struct scanner *scanner, const struct object *object);
bool is_typed_data(const struct ruby_layout *layout, const struct object *object);

/* threads.c */
void scan_thread(struct scanner *scanner, uint64_t thread);
void scan_fiber(struct scanner *scanner, uint64_t fiber);

/* roots.c */
void scan_roots(struct scanner *scanner);

/* native.c */
uint64_t malloc_bytes(struct scanner *scanner, uint64_t address); /* 0 unless it is a block of glibc's */
void scan_native_memory(struct scanner *scanner);
