/* The pages of Ruby's heap, and what their structs say of their slots. */
#include "holders/read/reader.h"

enum {
    PAGES_AT_ONCE = 256,
    LISTINGS = 4, /* Ruby may move the list as it is read */
    SMALLEST_PAGE_BYTES = 4096,
    LARGEST_PAGE_BYTES = 64 * 1024,
    PAGE_WORK_BYTES = 256,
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

/* See page_bit. */
static bool slot_bit(const struct ruby_layout *layout, const uint8_t *facts, uint32_t bitmap, uint64_t address)
{
    uint32_t bit = (uint32_t)(address & (layout->page_alignment - 1)) / WALK_SLOT_BYTES;
    if (layout_has(layout->page_slot_reciprocal))
        bit = (uint32_t)(address - fact(layout, facts, layout->page_start)) /
              MAX((uint16_t)fact(layout, facts, layout->page_slot_size), 1U);
    return bit / 8 < bitmap_bytes(layout) && (facts[bitmap + bit / 8] >> bit % 8 & 1);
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

bool page_has_marked(const struct ruby_layout *layout, const uint8_t *facts, uint64_t address)
{
    return slot_bit(layout, facts, layout->page_mark_bits, address);
}

/* Where the list is, or 0. */
static uint64_t find_list(struct walk *walk, uint64_t *count)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t list = peek(walk, walk->vm.objspace + layout->gc_pages);
    *count =
        peek(walk, layout->pages_in_darray ? list + layout->darray_length : walk->vm.objspace + layout->gc_page_count);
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

static void add_page(struct reader *reader, uint64_t descriptor, const uint8_t *facts, bool notes_old)
{
    const struct ruby_layout *layout = reader->scanner->layout;
    struct graph *graph = reader->graph;
    struct heap_page page = page_of_facts(layout, facts, descriptor);
    const struct heap_page *known = graph_page_at(graph, page.start);
    uint32_t first = (uint32_t)graph->nodes.length;
    if ((known && page_facts_match(layout, facts, known)) ||
        !read_budget_spend(graph->budget, layout->page_alignment) || !graph_add_page(graph, page))
        return;
    for (uint32_t slot = 0; notes_old && slot < page.slot_count; slot++)
        if (slot_bit(layout, facts, layout->page_old_bits, page.start + (uint64_t)slot * page.slot_bytes))
            graph_node(graph, first + slot)->state = NODE_OLD;
}

void pages_list(struct reader *reader, bool notes_old)
{
    const struct ruby_layout *layout = reader->scanner->layout;
    struct read_budget *budget = reader->graph->budget;
    g_autofree struct facts_copy *copy = g_new(struct facts_copy, 1);
    uint64_t count, list = find_list(reader->walk, &count), last_list = 0;
    for (uint32_t listing = 0; list != last_list && listing < LISTINGS; listing++) {
        uint64_t descriptors[PAGES_AT_ONCE];
        reader->page_bytes = 0;
        for (uint64_t done = 0, part; done < count && read_budget_holds(budget); done += part) {
            part = MIN(count - done, PAGES_AT_ONCE);
            if (!read_budget_spend(budget, part * PAGE_WORK_BYTES) ||
                !blocks_read_now(reader->scanner->blocks, list + done * WORD, descriptors, part * WORD))
                break;
            read_facts(reader, descriptors, part, copy);
            for (size_t index = 0; index < part; index++)
                if (copy->spans[index].read)
                    add_page(reader, descriptors[index], copy->bytes[index], notes_old);
            reader->page_bytes += part * layout->page_alignment;
        }
        last_list = list;
        list = find_list(reader->walk, &count);
    }
}

static void note_page_survivors(struct reader *reader, const struct heap_page *page, const uint8_t *facts, bool may_add)
{
    const struct ruby_layout *layout = reader->scanner->layout;
    for (uint32_t slot = 0; slot < page->slot_count; slot++) {
        struct node *node = graph_node(reader->graph, page->first_node + slot);
        if (!facts || !slot_bit(layout, facts, layout->page_old_bits, page->start + (uint64_t)slot * page->slot_bytes))
            node->state &= ~NODE_OLD;
        else if (may_add && node_stamp(node) != STAMP_MIXED)
            node->state |= NODE_OLD;
    }
}

/* After a major marking. If it was the first marking since the start, whatever it made old has been there throughout.
 */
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
