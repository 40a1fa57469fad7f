/* Follows the collector through a read. */
#include "holders/read/reader.h"

#include "util/clock.h"

#define LONGEST_COLLECTION_NS (10 * SECOND_NS)

enum {
    POLL_US = 500,
    MOST_STARTS = 3,
    /* A new object in a freed slot cannot be old after this few markings, the one that freed the slot included. */
    MOST_UNSEEN_MARKINGS = 2,
};

static void add_objspace(struct gc_moment *moment, struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    bool marking = gc_mode_of(walk) == layout->gc_mode_marking;
    walk_count_collections(walk);
    moment->fewest_markings += walk->heap.marked.all;
    moment->most_markings += walk->vm.collections.all - marking;
    moment->majors += walk->heap.marked.major;
    moment->majors_begun += walk->vm.collections.major;
    moment->compactions += walk->vm.collections.compactions;
    moment->collecting |= gc_flag(walk, layout->gc_running);
    moment->marking |= marking;
    moment->objspaces = mix(moment->objspaces, walk->vm.objspace);
}

/* The counts of an object space go with it, so when the set of them changes, the sums go on from where they were, as
 * after collections that were not seen. */
static void add_ractors_objspaces(struct reader *reader, struct gc_moment *moment)
{
    struct walk *walk = reader->walk;
    g_autoptr(GArray) objspaces = walker_objspaces(walk);
    for (guint index = 0; index < objspaces->len; index++)
        if (walk_enter_objspace(walk, g_array_index(objspaces, uint64_t, index)))
            add_objspace(moment, walk);
    const struct gc_moment *last = &reader->now;
    struct gc_counts *added = &reader->added;
    if (last->objspaces &&
        (moment->objspaces != last->objspaces || moment->most_markings + added->all < last->fewest_markings))
        *added = (struct gc_counts){.all = last->most_markings + MOST_UNSEEN_MARKINGS + 1 - moment->fewest_markings,
                                    .major = last->majors_begun + 1 - moment->majors,
                                    .compactions = last->compactions - moment->compactions};
    moment->fewest_markings += added->all;
    moment->most_markings += added->all;
    moment->majors += added->major;
    moment->majors_begun += added->major;
    moment->compactions += added->compactions;
}

static void read_moment(struct reader *reader)
{
    struct gc_moment moment = {0};
    reader->gone |= !walk_open(reader->walk);
    if (layout_has(reader->walk->build.layout.ractor_objspace))
        add_ractors_objspaces(reader, &moment);
    else
        add_objspace(&moment, reader->walk);
    moment.time_ns = monotonic_ns();
    reader->now = moment;
}

static void wait_for_collector(struct reader *reader, bool through_marking)
{
    uint64_t deadline_ns = reader->now.time_ns + LONGEST_COLLECTION_NS;
    uint64_t markings = reader->now.most_markings;
    while (reader->is_running && reader->now.collecting && (through_marking || !reader->now.marking) &&
           reader->now.fewest_markings <= markings + 1 && !reader->gone && reader->now.time_ns < deadline_ns) {
        g_usleep(POLL_US);
        read_moment(reader);
    }
}

/* A major marking clears the marks of age as it starts, and without them most objects would be read twice. So they are
 * noted apart from the listing, which takes longer, and again if one began meanwhile. */
void collector_start(struct reader *reader)
{
    read_moment(reader);
    pages_list(reader);
    for (uint32_t count = 0; count < MOST_STARTS; count++) {
        read_moment(reader);
        wait_for_collector(reader, true);
        reader->first = reader->now;
        reader->majors_seen = reader->now.majors;
        pages_note_survivors(reader, true);
        read_moment(reader);
        if (reader->now.majors_begun == reader->first.majors_begun)
            break;
    }
    reader->now = reader->first;
}

/* A compaction comes after a major marking, and is not counted until it ends. */
void collector_finish(struct reader *reader)
{
    read_moment(reader);
    if (reader->now.majors != reader->first.majors || reader->first.collecting)
        wait_for_collector(reader, false);
    read_moment(reader);
}

uint32_t collector_tick(struct reader *reader)
{
    uint64_t before = reader->now.fewest_markings;
    read_moment(reader);
    uint64_t after = reader->now.most_markings;
    if (reader->now.majors > reader->majors_seen && !reader->gone) {
        reader->majors_seen = reader->now.majors;
        pages_note_survivors(reader, after - reader->first.fewest_markings == 1);
        for (uint32_t node = FIRST_SLOT_NODE;
             after - before > MOST_UNSEEN_MARKINGS && node < reader->graph->nodes.length; node++)
            graph_node(reader->graph, node)->state &= ~NODE_OLD;
    }
    uint64_t markings = after - reader->first.fewest_markings;
    return before == after && markings < NODE_STAMP - FIRST_STAMP ? FIRST_STAMP + (uint32_t)markings : STAMP_MIXED;
}

bool collector_has_compacted(const struct reader *reader)
{
    return reader->scanner->saw_moved || reader->now.compactions != reader->first.compactions;
}

bool reader_may_go_on(struct reader *reader)
{
    return !reader->gone && !collector_has_compacted(reader) && read_budget_holds(reader->graph->budget);
}
