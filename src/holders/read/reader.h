/* Reads the graph of a heap that goes on changing.
 *
 * A sweep reads every slot in the order of addresses, which is fast. But an edge is true only if its target's slot held
 * the same object when either end was read, and Ruby reuses a slot after each marking. So each node has a stamp, which
 * counts the markings that had ended when it was read. A trace from the roots then accepts an edge if
 *
 *   - its target is old: it was so at the start, and has survived any major collection since; or
 *   - both ends have the same stamp; or
 *   - its source has it both before and after the target is read again. A target that was reached already is read again
 *     only for a constant, and must be unchanged.
 *
 * Any other edge is cut, and counted. */
#pragma once

#include "holders/scan/scanner.h"

enum {
    STAMP_UNREAD,
    STAMP_MIXED, /* a marking ended meanwhile; it equals no stamp */
    FIRST_STAMP,
};

struct gc_moment {
    uint64_t fewest_markings; /* that have ended; as a collection starts and ends, its state leaves a doubt */
    uint64_t most_markings;
    uint64_t majors; /* whose marking has ended */
    uint64_t majors_begun;
    uint64_t compactions;
    uint64_t objspaces; /* a hash of those whose counts these are the sums of */
    uint64_t time_ns;
    bool collecting;
    bool marking;
};

struct witnessed {
    struct witness witness;
    uint32_t node;
};

struct reader {
    struct graph *graph;
    struct scanner *scanner;
    struct walk *walk; /* reads the process as it is now */
    bool is_running;   /* it is no copy, so its collector can be waited for */

    struct gc_moment first;
    struct gc_moment now;
    struct gc_counts added; /* to those sums, modulo 2^64 */
    uint64_t majors_seen;
    bool gone;

    uint64_t page_bytes; /* of all pages, with or without slots */
    uint64_t changed;    /* references that were cut */

    struct vector waiting;   /* of nodes; for batch.c */
    struct vector witnesses; /* likewise */
};

/* collector.c */
void collector_start(struct reader *reader);    /* lists the pages, and notes what is old */
uint32_t collector_tick(struct reader *reader); /* sets `now`, and gives the stamp of what was read since the last */
void collector_finish(struct reader *reader);   /* waits until it is known whether anything has moved */
bool collector_has_compacted(const struct reader *reader);
bool reader_may_go_on(struct reader *reader);

/* pages.c, which alone knows where Ruby lists its pages. A page's facts are a copy of its struct heap_page. */
enum {
    MAX_FACTS_BYTES = 2048
};
bool pages_are_known(const struct ruby_layout *layout);
size_t page_facts_bytes(const struct ruby_layout *layout);
void pages_list(struct reader *reader); /* adds those that are new */
void pages_note_survivors(struct reader *reader, bool may_add);
bool page_facts_match(const struct ruby_layout *layout, const uint8_t *facts, const struct heap_page *page);
bool page_awaits_sweep(const struct ruby_layout *layout, const uint8_t *facts); /* its unmarked objects are dead */
bool page_has_marked(const struct ruby_layout *layout, const uint8_t *facts, const struct heap_page *page,
                     uint32_t slot);

/* batch.c: reads these nodes, which are in order, and leaves STAMP_MIXED on those that it finishes and STAMP_UNREAD on
 * the rest. `copies` holds the slots of the pages from `first_page` on, each at a multiple of the alignment, or is
 * NULL.
 */
void batch_read(struct reader *reader, const uint32_t *nodes, size_t count, const uint8_t *copies,
                const struct heap_page *first_page);
bool batch_read_alone(struct reader *reader, uint32_t node, struct node *result); /* the graph's node is untouched */

void sweep_heap(struct reader *reader);
void trace_heap(struct reader *reader);

static inline uint32_t node_stamp(const struct node *node)
{
    return node->state & NODE_STAMP;
}

static inline void node_set_stamp(struct node *node, uint32_t stamp)
{
    node->state = (node->state & ~NODE_STAMP) | stamp;
}
