/* Reads every slot once, in the order of addresses. */
#include "holders/read/reader.h"

enum {
    BATCH_BYTES = 256 * 1024, /* stays in the CPU's cache between the copy and the reading */
    MAX_BATCH_PAGES = BATCH_BYTES / BLOCK_BYTES,
};

struct sweep {
    uint8_t bodies[BATCH_BYTES];
    uint8_t facts[MAX_BATCH_PAGES][MAX_FACTS_BYTES];
    struct memory_span spans[2 * MAX_BATCH_PAGES];
    uint32_t nodes[BATCH_BYTES / WALK_SMALLEST_SLOT_BYTES];
    size_t node_count;
};

/* A page's facts are read first: a slot that is swept and filled meanwhile then passes for dead, and is read later. */
static void copy_pages(struct reader *reader, struct sweep *sweep, const struct heap_page *pages, size_t count)
{
    const struct ruby_layout *layout = reader->scanner->layout;
    size_t alignment = layout->page_alignment;
    for (size_t index = 0; index < count; index++) {
        const struct heap_page *page = &pages[index];
        sweep->spans[index] =
            (struct memory_span){page->descriptor, sweep->facts[index], page_facts_bytes(layout), false};
        sweep->spans[count + index] =
            (struct memory_span){page->start & ~(alignment - 1), sweep->bodies + index * alignment,
                                 page->start % alignment + (size_t)page->slot_count * page->slot_bytes, false};
    }
    bulk_memory_read(reader->scanner->blocks->bulk, sweep->spans, count);
    bulk_memory_read(reader->scanner->blocks->bulk, sweep->spans + count, count);
}

/* A page starts with the address of its struct, unless Ruby has freed it. */
static void list_objects(struct reader *reader, struct sweep *sweep, const struct heap_page *page, const uint8_t *facts,
                         const uint8_t *body)
{
    const struct ruby_layout *layout = reader->scanner->layout;
    if (copied_at(body, WORD, 0) != page->descriptor || !page_facts_match(layout, facts, page))
        return;
    bool unswept = page_awaits_sweep(layout, facts);
    const uint8_t *slots = body + (page->start & (layout->page_alignment - 1));
    size_t count = sweep->node_count;
    for (uint32_t slot = 0; slot < page->slot_count; slot++) {
        uint32_t offset = slot * page->slot_bytes;
        if (copied_at(slots + offset, WORD, 0))
            sweep->nodes[count++] = page->first_node + slot;
        /* The bit stands for "dead" until the batch has its stamp. */
        if (unswept && !page_has_marked(layout, facts, page, slot))
            graph_node(reader->graph, page->first_node + slot)->state |= NODE_REQUESTED;
    }
    sweep->node_count = count;
}

/* Meanwhile a page may hold dead objects without saying so. */
static bool is_sweeping(const struct gc_moment *moment)
{
    return moment->collecting && !moment->marking;
}

static void stamp_pages(struct reader *reader, const struct heap_page *pages, size_t count)
{
    bool sweeping = is_sweeping(&reader->now);
    uint32_t stamp = collector_tick(reader);
    sweeping |= is_sweeping(&reader->now);
    for (uint32_t number = pages->first_node; number < pages[count - 1].first_node + pages[count - 1].slot_count;
         number++) {
        struct node *node = graph_node(reader->graph, number);
        if (node->state & NODE_REQUESTED)
            node->state &= NODE_OLD;
        else if (node_stamp(node) && (!sweeping || (node->state & NODE_OLD)))
            node_set_stamp(node, stamp);
    }
}

void sweep_heap(struct reader *reader)
{
    g_autofree struct sweep *sweep = g_new(struct sweep, 1);
    const struct vector *all = &reader->graph->pages;
    size_t alignment = reader->scanner->layout->page_alignment;
    for (size_t done = 0, count; done < all->length && reader_may_go_on(reader); done += count) {
        const struct heap_page *pages = &VECTOR_AT(*all, struct heap_page, done);
        count = MIN(all->length - done, BATCH_BYTES / alignment);
        copy_pages(reader, sweep, pages, count);
        sweep->node_count = 0;
        for (size_t index = 0; index < count; index++)
            if (sweep->spans[index].read && sweep->spans[count + index].read)
                list_objects(reader, sweep, &pages[index], sweep->facts[index], sweep->bodies + index * alignment);
        batch_read(reader, sweep->nodes, sweep->node_count, sweep->bodies, pages);
        stamp_pages(reader, pages, count);
    }
}
