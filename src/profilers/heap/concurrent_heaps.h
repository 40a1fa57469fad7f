/* Chooses the heaps of one period that existed at the same moment, so that their total is memory that was in use.
 *
 * A process adds its heap when it ends, or else at the period's end. Those that still run always count. Of the others:
 *  1. A forked child leaves out what it inherited, if an ancestor outlived it.
 *  2. One is left out if an ancestor or descendant went on without it, and holds at least half as much. An ancestor
 *     went on if it still runs, or has collected since; a descendant, if it ended later.
 *  3. Of the rest, those count that ran together at the moment when they held the most, unless running processes that
 *     were started after it hold more than a tenth as much. */
#pragma once

#include "sample/profile_builder.h"
#include "sample/stats.h"

/* A tracked object, as it is entered. */
struct live_sample {
    row_id origin;
    uint32_t age;
    bool inherited;
    uint32_t bytes;  /* of one object; 0 without sizes */
    uint64_t weight; /* the objects that it stands for */
    double variance; /* what it adds to that of their number */
};

struct process_heap {
    struct growth growth;   /* its tracked figures and their variances are added up from the samples */
    struct image_id parent; /* all zeros unless it was forked */
    uint64_t collected_ns;  /* when its last GC was */
    uint64_t ended_ns;      /* NEVER_NS if it still runs */
    bool parent_runs;
    bool oom_victim; /* then its rows are credited at once, for the report of its death */
    const char *title;
    GArray *samples; /* of struct live_sample */
};

struct concurrent_heaps;

struct concurrent_heaps *concurrent_heaps_new(void);
void concurrent_heaps_free(struct concurrent_heaps *heaps);

/* Takes the array. Beyond `room` samples of ended processes, the earliest are dropped, except the largest. */
void concurrent_heaps_add(struct concurrent_heaps *heaps, struct profile_builder *builder,
                          const struct process_heap *heap, size_t room);

/* Call it before the builder's profile is taken. Credits the heaps that count, and lists them in the stats. */
void concurrent_heaps_close(struct concurrent_heaps *heaps, struct profile_builder *builder, struct stats *stats);
