#include "holders/graph/graph.h"

#include "shared/walk.h"

#include <string.h>

enum {
    BUCKETS = 2048,     /* of a run of targets; among 10 million nodes, those of one bucket take 60 kB */
    TARGETS_A_JUMP = 8, /* a run that changes its bucket less often than this is in order already */
};

struct graph *graph_new(uint32_t page_alignment, struct read_budget *budget)
{
    struct graph *graph = g_new(struct graph, 1);
    *graph = (struct graph){
        .budget = budget,
        .nodes = VECTOR_OF(struct node, budget),
        .edges = VECTOR_OF(uint32_t, budget),
        .kinds = VECTOR_OF(struct kind, budget),
        .large_summaries = VECTOR_OF(struct large_summary, budget),
        .frames = interner_new(),
        .pages = VECTOR_OF(struct heap_page, budget),
        .page_numbers = number_map_new(budget),
        .page_shift = (unsigned int)__builtin_ctz(page_alignment),
        .lowest_address = UINT64_MAX,
    };
    vector_add(&graph->nodes, FIRST_SLOT_NODE);
    vector_add(&graph->edges, 1);
    vector_reserve(&graph->edges, 1 + EDGES_AHEAD);
    vector_add(&graph->kinds, KIND_UNKNOWN + 1);
    return graph;
}

void graph_free(struct graph *graph)
{
    if (!graph)
        return;
    vector_clear(&graph->nodes);
    vector_clear(&graph->edges);
    vector_clear(&graph->kinds);
    vector_clear(&graph->large_summaries);
    interner_free(graph->frames);
    vector_clear(&graph->pages);
    number_map_clear(&graph->page_numbers);
    g_free(graph);
}

bool graph_add_page(struct graph *graph, struct heap_page page)
{
    uint64_t last = page.start + (uint64_t)page.slot_count * page.slot_bytes - 1;
    if (page.slot_count == 0 || page.slot_bytes < WALK_SMALLEST_SLOT_BYTES || page.slot_bytes > MAX_SLOT_BYTES ||
        (page.start | page.slot_bytes) % 8 != 0 || last >> graph->page_shift != page.start >> graph->page_shift ||
        graph->nodes.length + page.slot_count > MAX_NODES)
        return false;
    page.first_node = (uint32_t)graph->nodes.length;
    page.reciprocal = UINT32_MAX / page.slot_bytes + 1;
    vector_add(&graph->nodes, page.slot_count);
    *(struct heap_page *)vector_add(&graph->pages, 1) = page;
    number_map_set(&graph->page_numbers, page.start >> graph->page_shift, (uint32_t)graph->pages.length);
    graph->lowest_address = MIN(graph->lowest_address, page.start);
    graph->highest_address = MAX(graph->highest_address, last);
    return true;
}

uint32_t graph_add_large_summary(struct graph *graph, uint32_t kind, uint64_t bytes)
{
    struct vector *summaries = &graph->large_summaries;
    if (summaries->length == SUMMARY_IS_APART) {
        graph->budget->work_left = 0;
        return 0;
    }
    uint32_t size = bytes < SIZE_IN_KIB ? (uint32_t)bytes : (uint32_t)MIN(bytes >> 10, SIZE_IN_KIB - 1) | SIZE_IN_KIB;
    *(struct large_summary *)vector_add(summaries, 1) = (struct large_summary){kind, size};
    return (uint32_t)(summaries->length - 1) | SUMMARY_IS_APART;
}

/* One pass of a counting sort, by the upper bits, through the room after the last edge. The result depends on the
 * targets alone, so that two reads of one object can be compared. */
static void order_run(struct vector *edges, size_t first_word, size_t count, uint32_t all_bits)
{
    unsigned int shift = g_bit_storage(all_bits / BUCKETS);
    size_t places[BUCKETS] = {0}, jumps = 0;
    const uint32_t *targets = &VECTOR_AT(*edges, uint32_t, first_word);
    for (size_t index = 0; index < count; index++) {
        places[targets[index] >> shift]++;
        jumps += index > 0 && (targets[index] ^ targets[index - 1]) >> shift;
    }
    if (jumps < count / TARGETS_A_JUMP)
        return;
    for (size_t bucket = 0, before = 0; bucket < BUCKETS; bucket++) {
        before += places[bucket];
        places[bucket] = before - places[bucket];
    }
    vector_reserve(edges, edges->length + count);
    uint32_t *run = &VECTOR_AT(*edges, uint32_t, first_word), *spare = &VECTOR_AT(*edges, uint32_t, edges->length);
    for (size_t index = 0; index < count; index++)
        spare[places[run[index] >> shift]++] = run[index];
    memcpy(run, spare, count * sizeof(*run));
}

void graph_order_edges(struct graph *graph, size_t first_word)
{
    struct vector *edges = &graph->edges;
    for (size_t start = first_word, end; start < edges->length; start = end + 1) {
        uint32_t all_bits = 0;
        for (end = start; end < edges->length && !(VECTOR_AT(*edges, uint32_t, end) & EDGE_IS_LABEL); end++)
            all_bits |= VECTOR_AT(*edges, uint32_t, end);
        if (end - start >= LONG_RUN)
            order_run(edges, start, end - start, all_bits);
    }
}

const struct heap_page *graph_page_of(const struct graph *graph, uint32_t node)
{
    const struct heap_page *page = graph->pages.items;
    for (size_t count = graph->pages.length; count > 1; count -= count / 2)
        page += page[count / 2].first_node <= node ? count / 2 : 0;
    return page;
}

uint64_t graph_address_of(const struct graph *graph, uint32_t node)
{
    const struct heap_page *page = graph_page_of(graph, node);
    return page->start + (uint64_t)(node - page->first_node) * page->slot_bytes;
}
