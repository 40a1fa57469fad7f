/* A heap as a graph, in 12 bytes for each slot and 4 to 8 for each reference. A node's number is its slot's place among
 * all slots, so an address leads to its node without a table of objects. */
#pragma once

#include "holders/graph/steps.h"
#include "holders/store/number_map.h"
#include "util/interner.h"

enum {
    NODE_NONE, /* as an edge's target: an object in a page that was not known then, or one that changed */
    NODE_ROOTS,
    NODE_NATIVE, /* refers to what was found by searching C's memory */
    FIRST_SLOT_NODE,
    MAX_NODES = 1 << 30,
    MAX_SLOT_BYTES = 2048,
    EDGES_AHEAD = 32,   /* words; the array of edges always has room for this many more */
    LONG_RUN = 1 << 14, /* of targets */
};

enum {
    KIND_FREE,
    KIND_UNKNOWN, /* of an object that was dead when it was read, of which only the size is known */
};

/* The edges of all nodes are one array of words. A word is a label, which holds for the targets after it, or a target.
 */
#define EDGE_IS_LABEL (UINT32_C(1) << 31)
#define EDGE_IS_LAST (UINT32_C(1) << 30) /* of its node */

/* An object's summary is its kind above its size in bytes, and 0 for a free slot. If they do not fit, it is
 * SUMMARY_IS_APART and a place in the graph's `large_summaries`. */
#define SUMMARY_IS_APART (UINT32_C(1) << 31)
enum {
    SUMMARY_SIZE_BITS = 12
};

struct large_summary {
    uint32_t kind;
    uint32_t size; /* in bytes, or SIZE_IN_KIB and in KiB */
};

#define SIZE_IN_KIB (UINT32_C(1) << 31)

struct node {
    uint32_t summary;
    uint32_t edges; /* where they start; 0 if it has none */
    uint32_t state; /* the bits below and a stamp; once it is claimed, NODE_CLAIMED and its path */
};

#define NODE_CLAIMED (UINT32_C(1) << 31)
#define NODE_REACHED (UINT32_C(1) << 30)
#define NODE_OLD (UINT32_C(1) << 29) /* its slot has held the same object throughout the read */
#define NODE_REQUESTED (UINT32_C(1) << 28)
#define NODE_READ_AGAIN (UINT32_C(1) << 27)
#define NODE_CONFIRMED (UINT32_C(1) << 26)
#define NODE_STAMP ((UINT32_C(1) << 24) - 1) /* when it was read: see read/collector.h */

/* What objects of one class and one type have in common. */
struct kind {
    uint64_t class; /* past singleton classes; 0 if they have none */
    uint32_t class_node;
    uint32_t type;
    uint32_t imemo;
    uint32_t ivar_names; /* before shapes: see scan/ivars.c */
};

struct heap_page {
    uint64_t descriptor; /* Ruby's struct of that name */
    uint64_t start;      /* of its first slot */
    uint32_t first_node;
    uint32_t slot_count;
    uint32_t slot_bytes;
    uint32_t reciprocal; /* 2^32 / slot_bytes, rounded up */
};

struct frame_code {
    uint64_t iseq;
    uint64_t method_entry;
};

struct graph {
    struct read_budget *budget;
    struct vector nodes;
    struct vector edges;
    struct vector kinds;
    struct vector large_summaries;
    struct interner *frames; /* of struct frame_code; VIA_FRAME has their numbers plus 1 */

    struct vector pages;            /* by first_node */
    struct number_map page_numbers; /* plus 1, by an address shifted by page_shift */
    unsigned int page_shift;
    uint64_t lowest_address;
    uint64_t highest_address;
};

/* The alignment is a power of two. */
struct graph *graph_new(uint32_t page_alignment, struct read_budget *budget);
void graph_free(struct graph *graph);

typedef struct graph Graph;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Graph, graph_free)

/* Gives it its nodes, and its addresses if another page had them. False if it is not plausible or there is no room. */
bool graph_add_page(struct graph *graph, struct heap_page page);

uint32_t graph_add_large_summary(struct graph *graph, uint32_t kind, uint64_t bytes); /* for graph_summarize */

/* Puts each long run of targets with one label, from this word to the last, roughly in the order of their nodes. */
void graph_order_edges(struct graph *graph, size_t first_word);

const struct heap_page *graph_page_of(const struct graph *graph, uint32_t node); /* which must be a slot's */
uint64_t graph_address_of(const struct graph *graph, uint32_t node);             /* likewise */

static inline struct node *graph_node(const struct graph *graph, uint32_t node)
{
    return &VECTOR_AT(graph->nodes, struct node, node);
}

static inline struct kind *graph_kind(const struct graph *graph, uint32_t kind)
{
    return &VECTOR_AT(graph->kinds, struct kind, kind);
}

static inline const struct heap_page *graph_page_at(const struct graph *graph, uint64_t address)
{
    uint32_t number = number_map_get(&graph->page_numbers, address >> graph->page_shift);
    return number ? &VECTOR_AT(graph->pages, struct heap_page, number - 1) : NULL;
}

/* NODE_NONE unless a slot starts there. */
static inline uint32_t graph_node_at(const struct graph *graph, uint64_t address)
{
    const struct heap_page *page =
        address >= graph->lowest_address && address <= graph->highest_address ? graph_page_at(graph, address) : NULL;
    if (!page)
        return NODE_NONE;
    uint64_t offset = address - page->start;
    uint64_t slot = offset * page->reciprocal >> 32;
    return slot < page->slot_count && slot * page->slot_bytes == offset ? page->first_node + (uint32_t)slot : NODE_NONE;
}

static inline uint32_t graph_summarize(struct graph *graph, uint32_t kind, uint64_t bytes)
{
    return bytes >> SUMMARY_SIZE_BITS || kind >= SUMMARY_IS_APART >> SUMMARY_SIZE_BITS
               ? graph_add_large_summary(graph, kind, bytes)
               : kind << SUMMARY_SIZE_BITS | (uint32_t)bytes;
}

static inline bool node_is_free(const struct node *node)
{
    return node->summary == 0;
}

static inline struct large_summary large_summary_of(const struct graph *graph, const struct node *node)
{
    return VECTOR_AT(graph->large_summaries, struct large_summary, node->summary & ~SUMMARY_IS_APART);
}

static inline uint32_t node_kind(const struct graph *graph, const struct node *node)
{
    return node->summary & SUMMARY_IS_APART ? large_summary_of(graph, node).kind : node->summary >> SUMMARY_SIZE_BITS;
}

static inline uint64_t node_bytes(const struct graph *graph, const struct node *node)
{
    if (!(node->summary & SUMMARY_IS_APART))
        return node->summary & ((UINT32_C(1) << SUMMARY_SIZE_BITS) - 1);
    uint32_t size = large_summary_of(graph, node).size;
    return size & SIZE_IN_KIB ? (uint64_t)(size & ~SIZE_IN_KIB) << 10 : size;
}

/* Its class's node, or NODE_NONE. */
static inline uint32_t node_class(const struct graph *graph, const struct node *node)
{
    return graph_kind(graph, node_kind(graph, node))->class_node;
}

/* for (struct edge edge = graph_edges(graph, node); edge_next(&edge);) sees each edge, while none is added. */
struct edge {
    const struct node *nodes;
    uint32_t *next;
    uint32_t *word; /* that holds the target */
    uint32_t frame; /* a label, or 0 */
    uint32_t label;
    uint32_t target;
};

static inline struct edge graph_edges(const struct graph *graph, uint32_t node)
{
    uint32_t start = graph_node(graph, node)->edges;
    return (struct edge){.nodes = graph->nodes.items, .next = start ? &VECTOR_AT(graph->edges, uint32_t, start) : NULL};
}

/* The word may be a label, or lie past the last edge. GCC drops a call that only prefetches, unless it is inlined. */
G_ALWAYS_INLINE static inline void prefetch_target(const struct node *nodes, uint32_t word)
{
    __builtin_prefetch(nodes + (word & EDGE_IS_LABEL ? 0 : word & ~EDGE_IS_LAST));
}

/* A search is bound by misses of the CPU's cache. Before it takes the first of `count` nodes, this asks for a later
 * one, for a nearer one's edges, and for a still nearer one's first targets. */
G_ALWAYS_INLINE static inline void graph_prefetch(const struct graph *graph, const uint32_t *queue, size_t count)
{
    enum {
        STRIDE = 24,
        FIRST_WORDS = 6
    };
    const uint32_t *edges = graph->edges.items;
    if (count <= (size_t)3 * STRIDE || !edges)
        return;
    __builtin_prefetch(graph_node(graph, queue[(size_t)3 * STRIDE]));
    __builtin_prefetch(edges + graph_node(graph, queue[(size_t)2 * STRIDE])->edges);
    edges += graph_node(graph, queue[STRIDE])->edges;
    for (size_t index = 1; index < FIRST_WORDS; index++)
        prefetch_target(graph->nodes.items, edges[index]);
}

static inline bool edge_next(struct edge *edge)
{
    if (!edge->next)
        return false;
    uint32_t word;
    while ((word = *edge->next++) & EDGE_IS_LABEL) {
        edge->label = word & ~EDGE_IS_LABEL;
        if (label_step(edge->label) == VIA_FRAME)
            edge->frame = label_number(edge->label) ? edge->label : 0;
    }
    prefetch_target(edge->nodes, edge->next[EDGES_AHEAD - 1]);
    edge->word = edge->next - 1;
    edge->target = word & ~EDGE_IS_LAST;
    if (word & EDGE_IS_LAST)
        edge->next = NULL;
    return true;
}

static inline void edge_cut(const struct edge *edge)
{
    *edge->word &= EDGE_IS_LAST;
}
