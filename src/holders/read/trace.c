/* Follows the edges from the roots, and reads again, in waves, the objects that the sweep's copies cannot vouch for. */
#include "holders/read/reader.h"

#include "util/clock.h"

#include <stdlib.h>

#define FRESH_TICK_NS MILLISECOND_NS

enum {
    READS_ALONE = 4, /* of an object whose buffer moves as it is read */
    CHECKED_EVERY = 1 << 16,
};

/* All hold nodes. */
struct trace {
    struct reader *reader;
    struct graph *graph;
    uint32_t stamp;          /* of the last wave */
    struct vector ready;     /* reached, with edges that are still to be followed */
    struct vector wave;      /* to be read next */
    struct vector sources;   /* whose edges lead to young objects in the wave */
    struct vector read;      /* the last wave */
    size_t followed;         /* of those that are ready */
    struct vector constants; /* not nodes: see check_constants */
};

static bool same_stamp(uint32_t first, uint32_t second)
{
    return first == second && first >= FIRST_STAMP;
}

static void request(struct trace *trace, uint32_t number)
{
    struct node *node = graph_node(trace->graph, number);
    if (!(node->state & NODE_REQUESTED))
        vector_push(&trace->wave, number);
    node->state |= NODE_REACHED | NODE_REQUESTED;
}

G_ALWAYS_INLINE static inline void reach(struct trace *trace, uint32_t number)
{
    struct node *node = graph_node(trace->graph, number);
    if (node->state & NODE_REACHED)
        return;
    if (!node_stamp(node)) {
        request(trace, number);
        return;
    }
    node->state |= NODE_REACHED;
    uint32_t class = node_class(trace->graph, node);
    if (node->edges || (class && !(graph_node(trace->graph, class)->state & NODE_REACHED)))
        vector_push(&trace->ready, number);
}

static void cut(struct trace *trace, const struct edge *edge)
{
    edge_cut(edge);
    trace->reader->changed += label_step(edge->label) < VIA_FIRST_LOOSE;
}

static bool is_sound(const struct graph *graph, uint32_t stamp, const struct edge *edge)
{
    const struct node *target = graph_node(graph, edge->target);
    return (target->state & NODE_OLD) || (same_stamp(stamp, node_stamp(target)) && !(target->state & NODE_REQUESTED));
}

/* An old object can be read again at any time, and its present edges are better than doubtful ones of the sweep. */
static bool needs_reading_again(const struct graph *graph, uint32_t number)
{
    const struct node *source = graph_node(graph, number);
    if ((source->state & (NODE_OLD | NODE_READ_AGAIN)) == NODE_OLD)
        for (struct edge edge = graph_edges(graph, number); edge_next(&edge);)
            if (!is_sound(graph, node_stamp(source), &edge))
                return true;
    return false;
}

static bool is_constant(const struct edge *edge)
{
    return label_step(edge->label) == VIA_CONSTANT && edge->target;
}

static void set_confirmed(struct graph *graph, uint32_t number, uint32_t bit)
{
    for (struct edge edge = graph_edges(graph, number); edge_next(&edge);) {
        struct node *target = graph_node(graph, edge.target);
        target->state = (target->state & ~NODE_CONFIRMED) | bit;
    }
}

/* Between these two, NODE_NONE may hold the present edges of one node. The first gives the length to go back to. */
static size_t begin_reading_again(struct trace *trace)
{
    if (trace->reader->scanner->blocks->count > MAX_BLOCKS / 2)
        blocks_forget(trace->reader->scanner->blocks);
    return trace->graph->edges.length;
}

static void end_reading_again(struct graph *graph, size_t length)
{
    graph_node(graph, NODE_NONE)->edges = 0;
    graph->edges.length = length;
}

/* Cuts the edges into the wave, and the constants, that the source no longer has. */
static void confirm(struct trace *trace, uint32_t number)
{
    struct graph *graph = trace->graph;
    struct scanner *scanner = trace->reader->scanner;
    size_t length = begin_reading_again(trace);
    graph_node(graph, NODE_NONE)->edges =
        scanner_read(scanner, number < FIRST_SLOT_NODE ? NULL : graph_page_of(graph, number), number).edges;
    set_confirmed(graph, NODE_NONE, NODE_CONFIRMED);
    for (struct edge edge = graph_edges(graph, number); edge_next(&edge);) {
        uint32_t state = graph_node(graph, edge.target)->state;
        if (!(state & (NODE_OLD | NODE_CONFIRMED)) && ((state & NODE_REQUESTED) || is_constant(&edge)))
            cut(trace, &edge);
    }
    set_confirmed(graph, NODE_NONE, 0);
    end_reading_again(graph, length);
}

static bool next_firm_edge(struct edge *edge)
{
    while (edge_next(edge))
        if (label_step(edge->label) < VIA_FIRST_LOOSE)
            return true;
    return false;
}

/* Whether its slot still has an object of that kind with those edges, apart from loose ones and those that were cut. */
static bool is_unchanged(struct trace *trace, uint32_t number)
{
    struct graph *graph = trace->graph;
    size_t length = begin_reading_again(trace);
    struct node present;
    bool same = batch_read_alone(trace->reader, number, &present) &&
                node_kind(graph, &present) == node_kind(graph, graph_node(graph, number));
    graph_node(graph, NODE_NONE)->edges = present.edges;
    struct edge before = graph_edges(graph, number), now = graph_edges(graph, NODE_NONE);
    while (same && next_firm_edge(&before))
        same = next_firm_edge(&now) && now.label == before.label && (!before.target || now.target == before.target);
    same = same && !next_firm_edge(&now);
    end_reading_again(graph, length);
    return same;
}

/* Code refers to the values of constants too, and often reaches them first, but paths are named after the constants.
 * `trace->constants` has the places of such edges, since reading may move the array. */
static void check_constants(struct trace *trace, uint32_t owner)
{
    struct graph *graph = trace->graph;
    blocks_forget(trace->reader->scanner->blocks);
    for (size_t index = 0; index < trace->constants.length && read_budget_holds(graph->budget); index++) {
        uint32_t place = VECTOR_AT(trace->constants, uint32_t, index);
        if (!is_unchanged(trace, VECTOR_AT(graph->edges, uint32_t, place) & ~EDGE_IS_LAST))
            cut(trace,
                &(struct edge){.word = &VECTOR_AT(graph->edges, uint32_t, place), .label = label_of(VIA_CONSTANT, 0)});
    }
    trace->constants.length = 0;
    blocks_forget(trace->reader->scanner->blocks);
    confirm(trace, owner);
}

static void follow(struct trace *trace, uint32_t number)
{
    struct graph *graph = trace->graph;
    const struct node *source = graph_node(graph, number);
    if (needs_reading_again(graph, number)) {
        request(trace, number);
        return;
    }
    bool requests = false;
    if (node_class(graph, source))
        reach(trace, node_class(graph, source));
    for (struct edge edge = graph_edges(graph, number); edge_next(&edge);) {
        uint32_t state = graph_node(graph, edge.target)->state;
        if (is_sound(graph, node_stamp(source), &edge)) {
            reach(trace, edge.target);
        } else if (!edge.target || (state & (NODE_REACHED | NODE_REQUESTED)) == NODE_REACHED) {
            if (is_constant(&edge))
                vector_push(&trace->constants, (uint32_t)(edge.word - (uint32_t *)graph->edges.items));
            else
                cut(trace, &edge);
        } else {
            request(trace, edge.target);
            requests = true;
        }
    }
    if (trace->constants.length > 0)
        check_constants(trace, number);
    if (requests)
        vector_push(&trace->sources, number);
}

static void read_alone(struct trace *trace, uint32_t number)
{
    struct node result;
    bool whole = false;
    for (uint32_t attempt = 0; attempt < READS_ALONE && !whole; attempt++) {
        blocks_forget(trace->reader->scanner->blocks);
        whole = batch_read_alone(trace->reader, number, &result);
    }
    struct node *node = graph_node(trace->graph, number);
    trace->reader->changed += !whole;
    *node = (struct node){result.summary, whole ? result.edges : 0, node->state};
}

static int by_number(const void *first, const void *second)
{
    return (*(const uint32_t *)first > *(const uint32_t *)second) -
           (*(const uint32_t *)first < *(const uint32_t *)second);
}

static void read_wave(struct trace *trace)
{
    struct reader *reader = trace->reader;
    uint32_t *nodes = trace->wave.items;
    size_t count = trace->wave.length;
    qsort(nodes, count, sizeof(*nodes), by_number);
    if (monotonic_ns() - reader->now.time_ns > FRESH_TICK_NS)
        collector_tick(reader);
    if (nodes[0] >= FIRST_SLOT_NODE)
        batch_read(reader, nodes, count, NULL, NULL);
    for (size_t index = 0; index < count && read_budget_holds(trace->graph->budget); index++) {
        const struct node *node = graph_node(trace->graph, nodes[index]);
        if (nodes[index] < FIRST_SLOT_NODE || (!node_stamp(node) && !node_is_free(node)))
            read_alone(trace, nodes[index]);
    }
    trace->stamp = collector_tick(reader);

    blocks_forget(reader->scanner->blocks);
    for (size_t index = 0; index < trace->sources.length && read_budget_holds(trace->graph->budget); index++) {
        uint32_t source = VECTOR_AT(trace->sources, uint32_t, index);
        if (!same_stamp(node_stamp(graph_node(trace->graph, source)), trace->stamp))
            confirm(trace, source);
    }
    trace->sources.length = 0;
    for (size_t index = 0; index < count; index++) {
        struct node *node = graph_node(trace->graph, nodes[index]);
        node->state = (node->state & NODE_OLD) | NODE_REACHED | NODE_READ_AGAIN | trace->stamp;
    }
}

/* Until a young object is waiting to be read. */
static void follow_ready(struct trace *trace)
{
    struct vector *ready = &trace->ready;
    while (trace->sources.length == 0 && trace->followed < ready->length) {
        uint32_t *next = &VECTOR_AT(*ready, uint32_t, trace->followed);
        size_t left = ready->length - trace->followed;
        if (trace->followed >= MAX(left, CHECKED_EVERY)) {
            next = memmove(ready->items, next, left * sizeof(*next));
            ready->length = left;
            trace->followed = 0;
        }
        if (++trace->followed % CHECKED_EVERY == 0) {
            collector_tick(trace->reader);
            if (!reader_may_go_on(trace->reader))
                return;
        }
        graph_prefetch(trace->graph, next, left);
        follow(trace, *next);
    }
}

/* A wave's edges are followed at once, so that little can change before the next. */
static void trace_from(struct trace *trace, uint32_t root)
{
    graph_node(trace->graph, root)->state = NODE_OLD;
    request(trace, root);
    while (trace->wave.length > 0 && reader_may_go_on(trace->reader)) {
        read_wave(trace);
        struct vector read = trace->wave;
        trace->wave = trace->read;
        trace->wave.length = 0;
        trace->read = read;
        for (size_t index = 0; index < read.length; index++)
            follow(trace, VECTOR_AT(read, uint32_t, index));
        follow_ready(trace);
    }
}

static uint64_t count_unreached(const struct graph *graph)
{
    uint64_t count = 0;
    for (uint32_t number = FIRST_SLOT_NODE; number < graph->nodes.length; number++)
        count += node_stamp(graph_node(graph, number)) && !(graph_node(graph, number)->state & NODE_REACHED);
    return count;
}

void trace_heap(struct reader *reader)
{
    struct vector empty = VECTOR_OF(uint32_t, reader->graph->budget);
    struct trace trace = {reader, reader->graph, STAMP_MIXED, empty, empty, empty, empty, 0, empty};
    trace_from(&trace, NODE_ROOTS);
    reader->scanner->unreached = count_unreached(reader->graph);
    trace_from(&trace, NODE_NATIVE);
    vector_clear(&trace.ready);
    vector_clear(&trace.wave);
    vector_clear(&trace.sources);
    vector_clear(&trace.read);
    vector_clear(&trace.constants);
}
