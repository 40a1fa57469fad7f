/* The pages of Ruby's heap, and what their structs say of their slots. */
#include "holders/read/reader.h"

enum {
    PAGES_AT_ONCE = 256,
    LISTINGS = 4,
    SMALLEST_PAGE_BYTES = 4096,
    LARGEST_PAGE_BYTES = 64 * 1024,
    PAGE_WORK_BYTES = 256,
};

struct slot_bits {
    uint32_t first;
    uint32_t step;
};

static size_t bitmap_bytes(const struct ruby_layout *layout)
{
    uint32_t slot_bytes = layout_has(layout->page_slot_reciprocal) ? WALK_SMALLEST_SLOT_BYTES : WALK_SLOT_BYTES;
    return (layout->page_alignment / slot_bytes / 64 + 1) * (size_t)WORD;
}

size_t page_facts_bytes(const struct ruby_layout *layout)
{
    return MAX(layout->page_mark_bits, layout->page_old_bits) + bitmap_bytes(layout);
}

bool pages_are_known(const struct ruby_layout *layout)
{
    uint32_t alignment = layout->page_alignment;
    return layout_has(layout->gc_pages) && layout_has(layout->page_before_sweep) && alignment >= SMALLEST_PAGE_BYTES &&
           alignment <= LARGEST_PAGE_BYTES && (alignment & (alignment - 1)) == 0 &&
           page_facts_bytes(layout) <= MAX_FACTS_BYTES;
}

static uint64_t fact(const struct ruby_layout *layout, const uint8_t *facts, uint64_t offset)
{
    return copied_at(facts, page_facts_bytes(layout), offset);
}

/* Which bits of a page's bitmaps are its slots': see page_bit. */
static struct slot_bits slot_bits_of(const struct ruby_layout *layout, const struct heap_page *page)
{
    if (layout_has(layout->page_slot_reciprocal))
        return (struct slot_bits){0, 1};
    return (struct slot_bits){(uint32_t)(page->start & (layout->page_alignment - 1)) / WALK_SLOT_BYTES,
                              page->slot_bytes / WALK_SLOT_BYTES};
}

/* A page's slots end within it, and none is smaller than a bit stands for, so their bits are within the bitmap. */
static bool slot_bit(const uint8_t *bitmap, struct slot_bits bits, uint32_t slot)
{
    uint32_t bit = bits.first + slot * bits.step;
    return bitmap[bit / 8] >> bit % 8 & 1;
}

static struct heap_page page_of_facts(const struct ruby_layout *layout, const uint8_t *facts, uint64_t descriptor)
{
    return (struct heap_page){
        .descriptor = descriptor,
        .start = fact(layout, facts, layout->page_start),
        .slot_count = (uint16_t)fact(layout, facts, layout->page_total_slots),
        .slot_bytes = layout_has(layout->page_slot_size) ? (uint16_t)fact(layout, facts, layout->page_slot_size)
                                                         : WALK_SLOT_BYTES,
    };
}

bool page_facts_match(const struct ruby_layout *layout, const uint8_t *facts, const struct heap_page *page)
{
    struct heap_page now = page_of_facts(layout, facts, page->descriptor);
    return now.start == page->start && now.slot_count == page->slot_count && now.slot_bytes == page->slot_bytes;
}

bool page_awaits_sweep(const struct ruby_layout *layout, const uint8_t *facts)
{
    uint32_t bit = layout->page_before_sweep;
    return bit / 8 < layout->page_mark_bits && (facts[bit / 8] >> bit % 8 & 1);
}

bool page_has_marked(const struct ruby_layout *layout, const uint8_t *facts, const struct heap_page *page,
                     uint32_t slot)
{
    return slot_bit(facts + layout->page_mark_bits, slot_bits_of(layout, page), slot);
}

/* Where the list is, or 0. */
static uint64_t find_list(struct walk *walk, uint64_t objspace, uint64_t *count)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t list = peek(walk, objspace + layout->gc_pages);
    *count = peek(walk, layout->pages_in_darray ? list + layout->darray_length : objspace + layout->gc_page_count);
    return list && layout->pages_in_darray ? list + layout->darray_header_size : list;
}

struct facts_copy {
    uint8_t bytes[PAGES_AT_ONCE][MAX_FACTS_BYTES];
    struct memory_span spans[PAGES_AT_ONCE];
};

static void read_facts(struct reader *reader, const uint64_t *descriptors, size_t count, struct facts_copy *copy)
{
    for (size_t index = 0; index < count; index++)
        copy->spans[index] = (struct memory_span){descriptors[index], copy->bytes[index],
                                                  page_facts_bytes(reader->scanner->layout), false};
    bulk_memory_read(reader->scanner->blocks->bulk, copy->spans, count);
}

static void add_page(struct reader *reader, uint64_t descriptor, const uint8_t *facts)
{
    const struct ruby_layout *layout = reader->scanner->layout;
    struct graph *graph = reader->graph;
    struct heap_page page = page_of_facts(layout, facts, descriptor);
    const struct heap_page *known = graph_page_at(graph, page.start);
    if (!(known && page_facts_match(layout, facts, known)) && read_budget_spend(graph->budget, layout->page_alignment))
        graph_add_page(graph, page);
}

/* The list is in the order of addresses. A new page moves those after it up, so none is missed by going on to the
 * list's latest end. False if one may have been, since the list moved or shrank. */
static bool list_once(struct reader *reader, uint64_t objspace, struct facts_copy *copy)
{
    struct read_budget *budget = reader->graph->budget;
    uint64_t count, list = find_list(reader->walk, objspace, &count);
    bool whole = true;
    for (uint64_t done = 0, part; done < count && read_budget_holds(budget); done += part) {
        uint64_t descriptors[PAGES_AT_ONCE], last_list = list, last_count = count;
        part = MIN(count - done, PAGES_AT_ONCE);
        if (!read_budget_spend(budget, part * PAGE_WORK_BYTES) ||
            !blocks_read_now(reader->scanner->blocks, list + done * WORD, descriptors, part * WORD))
            return false;
        list = find_list(reader->walk, objspace, &count);
        whole &= list == last_list && count >= last_count;
        read_facts(reader, descriptors, part, copy);
        for (size_t index = 0; index < part; index++)
            if (copy->spans[index].read)
                add_page(reader, descriptors[index], copy->bytes[index]);
        reader->page_bytes += part * reader->scanner->layout->page_alignment;
    }
    return whole;
}

void pages_list(struct reader *reader)
{
    g_autofree struct facts_copy *copy = g_new(struct facts_copy, 1);
    bool whole = false;
    for (uint32_t listing = 0; listing < LISTINGS && !whole; listing++) {
        g_autoptr(GArray) objspaces = walker_objspaces(reader->walk);
        reader->page_bytes = 0;
        whole = true;
        for (guint index = 0; index < objspaces->len; index++)
            whole &= list_once(reader, g_array_index(objspaces, uint64_t, index), copy);
    }
}

static void note_page_survivors(struct reader *reader, const struct heap_page *page, const uint8_t *facts, bool may_add)
{
    const struct ruby_layout *layout = reader->scanner->layout;
    struct slot_bits bits = slot_bits_of(layout, page);
    struct node *nodes = graph_node(reader->graph, page->first_node);
    for (uint32_t slot = 0, count = page->slot_count; slot < count; slot++) {
        if (!facts || !slot_bit(facts + layout->page_old_bits, bits, slot))
            nodes[slot].state &= ~NODE_OLD;
        else if (may_add && node_stamp(&nodes[slot]) != STAMP_MIXED)
            nodes[slot].state |= NODE_OLD;
    }
}

/* At the start, or after a major marking. If that was the first since the start, whatever it made old has been there
 * throughout. */
void pages_note_survivors(struct reader *reader, bool may_add)
{
    const struct vector *pages = &reader->graph->pages;
    g_autofree struct facts_copy *copy = g_new(struct facts_copy, 1);
    for (size_t done = 0, part; done < pages->length; done += part) {
        const struct heap_page *first = &VECTOR_AT(*pages, struct heap_page, done);
        uint64_t descriptors[PAGES_AT_ONCE];
        part = MIN(pages->length - done, PAGES_AT_ONCE);
        for (size_t index = 0; index < part; index++)
            descriptors[index] = first[index].descriptor;
        read_facts(reader, descriptors, part, copy);
        for (size_t index = 0; index < part; index++) {
            bool same =
                copy->spans[index].read && page_facts_match(reader->scanner->layout, copy->bytes[index], &first[index]);
            note_page_survivors(reader, &first[index], same ? copy->bytes[index] : NULL, may_add);
        }
    }
}
