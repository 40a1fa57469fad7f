/* Reads many objects with few system calls: see store/blocks.h. */
#include "holders/read/reader.h"

enum {
    GROUP_BLOCKS = MAX_BLOCKS / 4, /* asked for at first; what those lead to takes the rest */
    MOST_ROUNDS = 12,
    OBJECT_WORK_BYTES = 16,
};

struct batch {
    struct reader *reader;
    const uint8_t *copies;
    const struct heap_page *first_page;
    const struct heap_page *page; /* of the last node */
};

/* False if it waits for blocks. */
static bool try_node(struct batch *batch, uint32_t node)
{
    struct reader *reader = batch->reader;
    struct scanner *scanner = reader->scanner;
    struct graph *graph = reader->graph;
    const struct heap_page *page = batch->page;
    if (!page || node - page->first_node >= page->slot_count) {
        page = batch->page = graph_page_of(graph, node);
        uint64_t offset = page->start & ((UINT64_C(1) << graph->page_shift) - 1);
        if (batch->copies)
            scanner->blocks->known = (struct known_bytes){
                page->start, (size_t)page->slot_count * page->slot_bytes,
                batch->copies + ((size_t)(page - batch->first_page) << graph->page_shift) + offset};
    }
    struct reading result = scanner_read(scanner, page, node);
    if (scanner->blocks->missed)
        return false;
    bool finished = !scanner->unfinished && result.summary;
    struct node *stored = graph_node(graph, node);
    stored->summary = result.summary;
    stored->edges = result.edges;
    node_set_stamp(stored, finished ? STAMP_MIXED : STAMP_UNREAD);
    if (scanner->witness.address && scanner->witness.value)
        *(struct witnessed *)vector_add(&reader->witnesses, 1) = (struct witnessed){scanner->witness, node};
    return true;
}

static void finish_waiting(struct batch *batch)
{
    struct vector *waiting = &batch->reader->waiting;
    struct blocks *blocks = batch->reader->scanner->blocks;
    for (uint32_t round = 1; waiting->length > 0; round++) {
        blocks_fetch(blocks);
        blocks->blocking = round >= MOST_ROUNDS;
        size_t left = 0;
        for (size_t index = 0; index < waiting->length; index++)
            if (!try_node(batch, VECTOR_AT(*waiting, uint32_t, index)))
                VECTOR_AT(*waiting, uint32_t, left++) = VECTOR_AT(*waiting, uint32_t, index);
        waiting->length = left;
    }
}

static void check_witnesses(struct reader *reader)
{
    struct blocks *blocks = reader->scanner->blocks;
    blocks->known.size = 0;
    blocks->blocking = false;
    if (reader->witnesses.length == 0)
        return;
    const struct witnessed *first = reader->witnesses.items, *end = first + reader->witnesses.length;
    while (first < end) {
        const struct witnessed *last = first;
        blocks_forget(blocks);
        for (; last < end && blocks->count < MAX_BLOCKS / 2; last++)
            blocks_view(blocks, last->witness.address, WORD);
        blocks_fetch(blocks);
        for (; first < last; first++) {
            const uint8_t *view = blocks_view(blocks, first->witness.address, WORD);
            struct node *node = graph_node(reader->graph, first->node);
            if (!view || memcmp(view, &first->witness.value, WORD) != 0) {
                node_set_stamp(node, STAMP_UNREAD);
                node->edges = 0;
            }
        }
    }
    reader->witnesses.length = 0;
}

void batch_read(struct reader *reader, const uint32_t *nodes, size_t count, const uint8_t *copies,
                const struct heap_page *first_page)
{
    struct blocks *blocks = reader->scanner->blocks;
    struct batch batch = {reader, copies, first_page, NULL};
    read_budget_spend(reader->graph->budget, count * OBJECT_WORK_BYTES);
    for (size_t next = 0; next < count && read_budget_holds(reader->graph->budget);) {
        /* A copy of a buffer must be no older than that of its owner's slot. */
        blocks_forget(blocks);
        blocks->blocking = false;
        for (; next < count && blocks->count < GROUP_BLOCKS; next++)
            if (!try_node(&batch, nodes[next]))
                vector_push(&reader->waiting, nodes[next]);
        finish_waiting(&batch);
    }
    check_witnesses(reader);
    blocks->blocking = true;
}

bool batch_read_alone(struct reader *reader, uint32_t node, struct node *result)
{
    struct scanner *scanner = reader->scanner;
    struct reading reading =
        scanner_read(scanner, node < FIRST_SLOT_NODE ? NULL : graph_page_of(reader->graph, node), node);
    *result = (struct node){reading.summary, reading.edges, 0};
    struct witness witness = scanner->witness;
    return !scanner->unfinished && (!witness.address || peek(reader->walk, witness.address) == witness.value);
}
