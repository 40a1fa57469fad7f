/* The search of C's memory for objects that nothing else refers to. A mark function cannot be run from outside, so any
 * word in the blocks that an extension's object leads to counts. So does any word on a machine stack, as it does for
 * Ruby. */
#include "holders/scan/scanner.h"

enum {
    /* The word before a block of glibc's is its size with these flags. */
    CHUNK_FOLLOWS_USED = 1,
    CHUNK_IS_MAPPED = 2,
    CHUNK_FLAGS = 7,
    CHUNK_ALIGNMENT = 16,
    SMALLEST_CHUNK = 32,
    LARGEST_ARENA_CHUNK = 64 << 20,

    GUESSED_BYTES = 256, /* of another allocator's block; the search goes on for as long as it finds objects */
    MOST_GUESSES = 2,    /* such blocks on the way from an object */
    /* A library's own structures go on for ever, and their stale pointers lead to Ruby's buffers and its garbage. */
    MOST_BARREN = 3,
    FREE_WORK = 1 << 20, /* words, to which each object without a holder adds some */
    WORK_AN_OBJECT = 64,
    BLOCK_WORK = 64,
    MAX_MACHINE_STACK_BYTES = 64 << 20,
};

struct native_block {
    uint64_t address;
    uint32_t label;
    uint16_t guesses;
    uint16_t barren; /* the blocks just before it on the way that have no object */
};

struct search {
    struct scanner *scanner;
    struct vector queue; /* of struct native_block */
    struct number_map seen;
    uint64_t work_left;
    bool knows_malloc;
};

uint64_t malloc_bytes(struct scanner *scanner, uint64_t address)
{
    uint64_t header = address % CHUNK_ALIGNMENT == 0 ? peek(scanner->walk, address - WORD) : 0;
    uint64_t size = header & ~(uint64_t)CHUNK_FLAGS;
    if (size < SMALLEST_CHUNK || size % CHUNK_ALIGNMENT != 0 || size > UINT32_MAX)
        return 0;
    if (header & CHUNK_IS_MAPPED)
        return size % BLOCK_BYTES == 0 && address % BLOCK_BYTES == CHUNK_ALIGNMENT ? size - CHUNK_ALIGNMENT : 0;
    uint64_t next = size <= LARGEST_ARENA_CHUNK ? peek(scanner->walk, address - WORD + size) : 0;
    return (next & CHUNK_FOLLOWS_USED) && next > CHUNK_ALIGNMENT && next <= UINT32_MAX ? size - WORD : 0;
}

static bool is_new(struct search *search, uint64_t address)
{
    bool found = number_map_get(&search->seen, address) != 0;
    number_map_set(&search->seen, address, 1);
    return !found;
}

static void add_block(struct search *search, struct native_block block)
{
    if (is_pointer(block.address) && block.address % CHUNK_ALIGNMENT == 0 && block.address > UINT16_MAX &&
        block.address < UINT64_C(1) << 48 && !graph_page_at(search->scanner->graph, block.address) &&
        is_new(search, block.address))
        *(struct native_block *)vector_add(&search->queue, 1) = block;
}

/* Whether it held any object. */
static bool search_words(struct search *search, struct native_block block, uint64_t bytes, bool follows)
{
    struct scanner *scanner = search->scanner;
    bool found = false;
    size_t first_added = search->queue.length;
    if (scanner->blocks->count > MAX_BLOCKS / 2)
        blocks_forget(scanner->blocks);
    uint64_t count = MIN(bytes / WORD, search->work_left);
    search->work_left -= MIN(count + BLOCK_WORK, search->work_left);
    for (struct run run = run_of(block.address, count, WORD); run_next(scanner, &run);) {
        for (size_t index = 0; index < run.count; index++) {
            uint64_t word = run_word(&run, index, 0);
            const struct node *node = graph_node(scanner->graph, graph_node_at(scanner->graph, word));
            found |= !node_is_free(node);
            /* One that is requested was found by this search, which now runs again to confirm that. */
            if (!node_is_free(node) && (node->state & (NODE_REACHED | NODE_REQUESTED)) != NODE_REACHED)
                refer(scanner, block.label, word);
            else if (follows)
                add_block(search,
                          (struct native_block){word, block.label, block.guesses, (uint16_t)(block.barren + 1)});
        }
    }
    for (size_t index = first_added; found && index < search->queue.length; index++)
        VECTOR_AT(search->queue, struct native_block, index).barren = 0;
    return found;
}

static void search_block(struct search *search, struct native_block block)
{
    if (block.barren > MOST_BARREN)
        return;
    uint64_t bytes = malloc_bytes(search->scanner, block.address);
    if (bytes) {
        search_words(search, block, bytes, true);
        return;
    }
    search->work_left -= MIN(BLOCK_WORK, search->work_left);
    if (search->knows_malloc || block.guesses++ >= MOST_GUESSES)
        return;
    while (search_words(search, block, GUESSED_BYTES, true))
        block.address += GUESSED_BYTES;
}

/* The VM's structs lead to its weak tables and its mark stack, which name dead objects too. */
static void search_threads(struct search *search)
{
    struct scanner *scanner = search->scanner;
    const struct ruby_layout *layout = scanner->layout;
    g_autoptr(GArray) threads = walker_threads(scanner->walk);
    is_new(search, scanner->walk->vm.address);
    g_autoptr(GArray) objspaces = walker_objspaces(scanner->walk);
    for (guint index = 0; index < objspaces->len; index++)
        is_new(search, g_array_index(objspaces, uint64_t, index));
    for (guint index = 0; index < threads->len; index++) {
        uint64_t thread = g_array_index(threads, uint64_t, index);
        uint64_t ec = member_at(scanner, thread, layout->thread_ec);
        is_new(search, thread);
        is_new(search, ec);
        is_new(search, member_at(scanner, thread, layout->thread_ractor));
        is_new(search, member_at(scanner, ec, layout->ec_fiber));
    }
}

static void search_all(struct search *search, uint64_t address, uint64_t bytes)
{
    search->work_left = bytes / WORD;
    search_words(search, (struct native_block){address, label_of(VIA_MACHINE_STACK, 0), 0, 0}, bytes, false);
}

/* Ruby saves the stack's end and the registers as a thread gives up the GVL, and the end also as it collects or leaves
 * a fiber. Before Ruby 3.4, the end of a fiber that it has left is in another member. */
static void search_machine_stack(struct search *search, uint64_t fiber)
{
    struct scanner *scanner = search->scanner;
    const struct ruby_layout *layout = scanner->layout;
    uint64_t ec = fiber + layout->fiber_ec;
    uint64_t start = member_at(scanner, ec, layout->ec_machine_stack);
    uint64_t end = member_at(scanner, ec, layout->ec_machine_stack_end);
    end = (end ? end : member_at(scanner, fiber, layout->fiber_machine_end)) & -(uint64_t)WORD;
    if (!member_at(scanner, ec, layout->ec_stack) || !end || start - end > MAX_MACHINE_STACK_BYTES ||
        !is_new(search, end))
        return;
    search_all(search, end, start - end);
    if (layout_has(layout->ec_registers) && layout_has(layout->ec_registers_size))
        search_all(search, ec + layout->ec_registers, layout->ec_registers_size);
}

void scan_native_memory(struct scanner *scanner)
{
    const struct graph *graph = scanner->graph;
    struct search search = {scanner, VECTOR_OF(struct native_block, graph->budget), number_map_new(graph->budget),
                            FREE_WORK + WORK_AN_OBJECT * scanner->unreached,
                            malloc_bytes(scanner, scanner->walk->vm.objspace) > 0};
    search_threads(&search);
    for (size_t index = 0; index < scanner->wrappers.length; index++) {
        uint32_t wrapper = VECTOR_AT(scanner->wrappers, uint32_t, index);
        const struct node *node = graph_node(graph, wrapper);
        if (scanner->blocks->count > MAX_BLOCKS / 2)
            blocks_forget(scanner->blocks);
        if (node->state & NODE_REACHED)
            add_block(&search, (struct native_block){
                                   member_at(scanner, graph_address_of(graph, wrapper), scanner->layout->data_pointer),
                                   label_of(VIA_NATIVE, node_kind(graph, node)), 0, 0});
    }
    for (size_t next = 0; next < search.queue.length && search.work_left > 0 && read_budget_holds(graph->budget);
         next++)
        search_block(&search, VECTOR_AT(search.queue, struct native_block, next));
    for (size_t index = 0; index < scanner->fibers.length && read_budget_holds(graph->budget); index++)
        search_machine_stack(&search, VECTOR_AT(scanner->fibers, uint64_t, index));
    vector_clear(&search.queue);
    number_map_clear(&search.seen);
}
