/* From Ruby 4.1, the allocator moves a cursor through runs of free slots, called regions, and takes those from a page:
 *
 *     region = page->free_region;            slot = cursor;
 *     cursor = region, end = region->end;    if (slot is past the end) slot = refill();
 *     page->free_slots = 0;                  slot->flags = flags;
 *     page->free_region = NULL;              slot->klass = class;
 *
 * A refill's first slot is the region itself. An allocation's site is the store of its flags, where the ways to a slot
 * have met again. A set of registers that hold the same value is a mask, called its holders. */
#include "ruby/sites/bump_sites.h"

#include "binary/code/insn_scan.h"

enum {
    MAX_PATH_LENGTH = 48,
    MAX_PAIR_DISTANCE = 8, /* instructions between the stores of the flags and of the class */
    MAX_REFILL_CALLS = 8,  /* in one function; Ruby has one or two */
    CLASS_OFFSET = sizeof(uint64_t),
};

static const struct instruction *instruction_at(const struct listing *function, uint32_t position)
{
    return &function->entries[position].instruction;
}

static bool accesses(const struct instruction *instruction, enum effect effect, uint32_t holders, uint32_t offset)
{
    return (holders & register_mask(instruction->base)) && instruction->index == REGISTER_NONE &&
           instruction_accesses(instruction, effect, offset);
}

/* Follows jumps and takes no branch. Past the function's end if there is no way on. */
static uint32_t next_position(const struct listing *function, uint32_t position)
{
    uint8_t effect = instruction_at(function, position)->effect;
    return effect == EFFECT_JUMP || effect == EFFECT_RETURN ? function->entries[position].target : position + 1;
}

/* Whether the instruction loads a page's first region, and those after it read the region's end and empty the page. */
static bool takes_page(const struct listing *function, const struct ruby_layout *layout, uint32_t position)
{
    const struct instruction *load = instruction_at(function, position);
    if (!instruction_accesses(load, EFFECT_LOAD, layout->page_free_region))
        return false;
    uint32_t page = instruction_carries(load, register_mask(load->base));
    uint32_t region = register_mask(instruction_word_at(load, layout->page_free_region));
    bool end_read = false, region_cleared = false, count_cleared = false;
    for (uint32_t length = 0;
         page && length < MAX_PATH_LENGTH && (position = next_position(function, position)) < function->count;
         length++) {
        const struct instruction *instruction = instruction_at(function, position);
        end_read |= accesses(instruction, EFFECT_LOAD, region, layout->region_end);
        region_cleared |= accesses(instruction, EFFECT_STORE, page, layout->page_free_region) &&
                          listing_stores_zero(function, position, layout->page_free_region);
        count_cleared |= accesses(instruction, EFFECT_STORE, page, layout->page_free_slots) &&
                         instruction->width == sizeof(uint16_t);
        if (end_read && region_cleared && count_cleared)
            return true;
        page = instruction_carries(instruction, page);
        region = instruction_carries(instruction, region);
    }
    return false;
}

static void add_site(const struct listing *function, uint32_t position, enum site_kind kind, uint32_t holders,
                     GArray *sites)
{
    struct site site = {
        .address = function->entries[position].address,
        .kind = kind,
        .trap = instruction_trap(instruction_at(function, position)),
        .slot_register = (uint16_t)__builtin_ctz(holders),
    };
    g_array_append_val(sites, site);
}

/* At the first emulated instruction of the straight code after the load, or else the first that takes a probe. */
static void add_refill_site(const struct listing *function, uint32_t position, uint32_t holders, GArray *sites)
{
    uint32_t best = 0, best_holders = 0;
    while (holders && listing_runs_on(function, position++)) {
        const struct instruction *instruction = instruction_at(function, position);
        if (instruction->probing == PROBING_EMULATES || (instruction->probing == PROBING_STEPS && !best_holders)) {
            best = position;
            best_holders = holders;
        }
        if (instruction->probing == PROBING_EMULATES)
            break;
        holders = instruction_carries(instruction, holders);
    }
    if (best_holders)
        add_site(function, best, SITE_REFILL, best_holders, sites);
}

bool bump_sites_of_refills(const struct listing *function, const struct ruby_layout *layout, GArray *sites)
{
    guint before = sites->len;
    for (uint32_t position = 0; position < function->count; position++) {
        uint8_t region = instruction_word_at(instruction_at(function, position), layout->page_free_region);
        if (takes_page(function, layout, position))
            add_refill_site(function, position, register_mask(region), sites);
    }
    return sites->len > before;
}

/* The store of the flags into what the call returns, or NO_TARGET. */
static uint32_t flags_store_after(const struct listing *function, uint32_t position)
{
    uint32_t slot = register_mask(instruction_at(function, position)->value);
    for (uint32_t length = 0;
         slot && length < MAX_PATH_LENGTH && (position = next_position(function, position)) < function->count;
         length++) {
        if (accesses(instruction_at(function, position), EFFECT_STORE, slot, 0))
            return position;
        slot = instruction_carries(instruction_at(function, position), slot);
    }
    return NO_TARGET;
}

/* A compiler may give the fast path its own copy of the two stores, from the same registers. */
static bool is_copy_of(const struct listing *function, uint32_t position, const struct instruction *flags_store)
{
    const struct instruction *store = instruction_at(function, position);
    uint32_t slot = register_mask(store->base);
    if (!accesses(store, EFFECT_STORE, slot, 0) || store->value != flags_store->value ||
        store->width != flags_store->width)
        return false;
    for (uint32_t near = position - MIN(position, MAX_PAIR_DISTANCE);
         near <= position + MAX_PAIR_DISTANCE && near < function->count; near++)
        if (accesses(instruction_at(function, near), EFFECT_STORE, slot, CLASS_OFFSET))
            return true;
    return false;
}

static uint32_t first_flags_store(const struct listing *function, const GArray *refills, uint32_t *position)
{
    for (; *position < function->count; ++*position) {
        const struct instruction *call = instruction_at(function, *position);
        if (call->effect != EFFECT_CALL || call->base != REGISTER_BIAS || call->indirect ||
            !insn_scan_is_among(refills, (uint64_t)call->offset))
            continue;
        uint32_t store = flags_store_after(function, *position);
        if (store != NO_TARGET)
            return store;
    }
    return NO_TARGET;
}

void bump_sites_of_allocations(const struct listing *function, const GArray *refills, GArray *sites)
{
    uint32_t store;
    for (uint32_t call = 0, calls = 0;
         calls < MAX_REFILL_CALLS && (store = first_flags_store(function, refills, &call)) != NO_TARGET;
         call++, calls++)
        for (uint32_t position = 0; position < function->count; position++)
            if (position == store || is_copy_of(function, position, instruction_at(function, store)))
                add_site(function, position, SITE_ALLOCATION, register_mask(instruction_at(function, position)->base),
                         sites);
}
