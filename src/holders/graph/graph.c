#include "holders/graph/graph.h"

#include "shared/walk.h"

struct graph *graph_new(uint32_t page_alignment, struct read_budget *budget)
{
    struct graph *graph = g_new(struct graph, 1);
    *graph = (struct graph){
        .budget = budget,
        .nodes = VECTOR_OF(struct node, budget),
        .edges = VECTOR_OF(uint32_t, budget),
        .kinds = VECTOR_OF(struct kind, budget),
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
