/* Until 4.0, Ruby allocates by popping a list of free slots, and refills that list from a page:
 *
 *     slot = list;                      list = page->freelist;
 *     if (slot)                         page->free_slots = 0;
 *         list = slot->next;            page->freelist = NULL;
 *
 * Compilers copy, split and interleave these, so each is recognised by following the loaded slot through the
 * registers. A set of registers that hold the same value is a mask, called its holders. */
#include "ruby/sites/slot_sites.h"

enum {
    MAX_PATH_LENGTH = 40,
    MAX_PATH_BRANCHES = 4, /* Ruby has three: on incremental marking, on its budget, and on the slot */
    MAX_RUN_LENGTH = 24,   /* of straight code in which the parts of a pop or a refill are sought */
};

/* An instruction, and the registers that hold the slot just before it runs. */
struct place {
    uint32_t position;
    uint32_t holders;
};

/* One way through the function from a load that may be of the list. */
struct path {
    struct place at;
    struct place branch; /* the last conditional one */
    struct place since;  /* where that led */
    uint32_t length;
    uint32_t branches;
    bool compared;      /* the slot has been compared with zero since that branch */
    bool compared_more; /* and the next branch depends on more than that */
    bool branch_tests_slot;
    bool tested;
};

static const struct instruction *instruction_at(const struct listing *function, uint32_t position)
{
    return &function->entries[position].instruction;
}

static bool is_field(const struct instruction *instruction, enum effect effect, uint32_t holders)
{
    return instruction->effect == effect && (holders & register_mask(instruction->base)) &&
           instruction->index == REGISTER_NONE;
}

static struct place next_place(const struct listing *function, struct place place)
{
    return (struct place){place.position + 1,
                          instruction_carries(instruction_at(function, place.position), place.holders)};
}

static bool probing_is(const struct listing *function, struct place place, enum probing probing)
{
    return place.holders && instruction_at(function, place.position)->probing == probing;
}

static void add_site(const struct listing *function, struct place place, enum site_kind kind, GArray *sites)
{
    struct site site = {function->entries[place.position].address, kind, (uint16_t)__builtin_ctz(place.holders),
                        instruction_trap(instruction_at(function, place.position))};
    if (sites)
        g_array_append_val(sites, site);
}

/* Whether the instruction loads the slot's successor, and those after it make that the head of a list. */
static bool pops(const struct listing *function, const struct ruby_layout *layout, struct place place)
{
    const struct instruction *load = instruction_at(function, place.position);
    uint32_t next =
        is_field(load, EFFECT_LOAD, place.holders) ? register_mask(instruction_word_at(load, layout->free_next)) : 0;
    for (uint32_t end = place.position + MAX_RUN_LENGTH;
         next && place.position < end && listing_runs_on(function, place.position);) {
        place = next_place(function, place);
        const struct instruction *store = instruction_at(function, place.position);
        if (store->effect == EFFECT_STORE &&
            (next & (register_mask(store->value) | register_mask(store->second_value))))
            return register_mask(store->base) & ~place.holders;
        next = instruction_carries(store, next);
    }
    return false;
}

/* The first emulated instruction in the straight code from `place` on, before the slot is written. */
static bool find_emulated(const struct listing *function, struct place place, struct place *found)
{
    for (uint32_t end = place.position + MAX_RUN_LENGTH; place.position < end; place = next_place(function, place)) {
        if (probing_is(function, place, PROBING_EMULATES)) {
            *found = place;
            return true;
        }
        if (is_field(instruction_at(function, place.position), EFFECT_STORE, place.holders) ||
            !listing_runs_on(function, place.position))
            break;
    }
    return false;
}

/* The test for NULL is the best place, since a hit that does not go on to allocate has no slot. Any other branch, such
 * as that on the budget of incremental marking, may leave a slot untaken, so the probe stands after it if it can. */
static struct place place_for_pop(const struct listing *function, const struct path *path)
{
    struct place found;
    if (path->branch_tests_slot)
        return path->branch;
    if (find_emulated(function, path->since, &found) || find_emulated(function, path->at, &found))
        return found;
    bool shared = function->entries[path->since.position].joined;
    return !shared && probing_is(function, path->since, PROBING_STEPS) ? path->since : path->branch;
}

/* Moves the path past one instruction. Returns whether it forks there, into `taken`. */
static bool advance(const struct listing *function, struct path *path, struct path *taken)
{
    const struct listing_entry *entry = &function->entries[path->at.position];
    const struct instruction *instruction = &entry->instruction;
    struct place here = path->at;
    path->compared |= (here.holders & register_mask(instruction->tested)) != 0;
    path->compared_more |= instruction->tests_more;
    path->at = next_place(function, here);
    path->length++;
    if (instruction->effect == EFFECT_JUMP || instruction->effect == EFFECT_RETURN)
        path->at.position = entry->target;
    if (instruction->effect != EFFECT_BRANCH)
        return false;

    path->branches++;
    path->branch = here;
    path->since = path->at;
    path->branch_tests_slot = path->compared && !path->compared_more;
    path->tested |= path->compared;
    path->compared = path->compared_more = false;
    *taken = *path;
    taken->at.position = taken->since.position = entry->target;
    if (path->branch_tests_slot && instruction->unless_zero)
        *path = *taken;
    return !path->branch_tests_slot;
}

/* Whether what the instruction loads into `slot` is then popped. `sites`, unless NULL, gets one for each way that it
 * is. */
static bool follow_load(const struct listing *function, const struct ruby_layout *layout, uint32_t position,
                        uint8_t slot, GArray *sites)
{
    struct path paths[MAX_PATH_BRANCHES + 2] = {{.at = {position + 1, register_mask(slot)}}};
    uint32_t count = 1;
    bool popped = false;
    while (count > 0) {
        struct path *path = &paths[count - 1];
        if (!path->at.holders || path->at.position >= function->count || path->length > MAX_PATH_LENGTH ||
            path->branches > MAX_PATH_BRANCHES) {
            count--;
        } else if (path->tested && pops(function, layout, path->at)) {
            add_site(function, place_for_pop(function, path), SITE_ALLOCATION, sites);
            popped = true;
            count--;
        } else if (advance(function, path, &paths[count])) {
            count++;
        }
    }
    return popped;
}

/* The registers in which the instruction, a load or a call, leaves the head of a list that is then popped. */
static uint32_t loads_head(const struct listing *function, const struct ruby_layout *layout, uint32_t position,
                           GArray *sites)
{
    const struct instruction *load = instruction_at(function, position);
    if (load->effect != EFFECT_CALL && (load->effect != EFFECT_LOAD || !register_mask(load->base)))
        return 0;
    return (follow_load(function, layout, position, load->value, sites) ? register_mask(load->value) : 0) |
           (follow_load(function, layout, position, load->second_value, sites) ? register_mask(load->second_value) : 0);
}

bool slot_sites_of_allocations(const struct listing *function, const struct ruby_layout *layout, GArray *sites)
{
    uint32_t found = 0;
    for (uint32_t position = 0; position < function->count; position++)
        found |= loads_head(function, layout, position, sites);
    return found;
}

/* If the instruction loads a page's list, and those after it empty the page: the last of those stores. The sweeper
 * empties pages too, but has no use for their lists. */
static bool takes_page(const struct listing *function, const struct ruby_layout *layout, uint32_t position,
                       struct place *last)
{
    const struct instruction *load = instruction_at(function, position);
    if (!instruction_accesses(load, EFFECT_LOAD, layout->page_freelist))
        return false;
    uint32_t page = instruction_carries(load, register_mask(load->base));
    bool list_cleared = false;
    bool count_cleared = false;
    *last = (struct place){position + 1, register_mask(instruction_word_at(load, layout->page_freelist))};
    for (; last->position < position + MAX_RUN_LENGTH && listing_runs_on(function, last->position - 1);
         *last = next_place(function, *last)) {
        const struct instruction *store = instruction_at(function, last->position);
        if (is_field(store, EFFECT_STORE, page)) {
            list_cleared |= listing_stores_zero(function, last->position, layout->page_freelist);
            count_cleared |= store->offset == layout->page_free_slots && store->width == sizeof(uint16_t);
        }
        if (list_cleared && count_cleared)
            return true;
        page = instruction_carries(store, page);
    }
    return false;
}

/* Where a probe may stand after a refill. */
struct refill {
    struct place place;
    bool returns_slot; /* and the place is not emulated, so that a caller may have a better one */
};

/* Some builds make calls after taking the page, and then load the slot again from the list. */
static struct refill follow_refill(const struct listing *function, const struct ruby_layout *layout, struct place place)
{
    struct refill refill = {.place = place};
    uint32_t first = place.position;
    while (place.position < first + MAX_RUN_LENGTH && listing_runs_on(function, place.position) &&
           !is_field(instruction_at(function, place.position), EFFECT_STORE, place.holders)) {
        uint32_t reloaded = loads_head(function, layout, place.position, NULL);
        place = next_place(function, place);
        place.holders |= reloaded;
        if (probing_is(function, place, PROBING_EMULATES))
            return (struct refill){.place = place};
        if (probing_is(function, place, PROBING_STEPS) && (refill.place.position == first || !refill.place.holders))
            refill.place = place;
    }
    const struct instruction *last = instruction_at(function, place.position);
    refill.returns_slot = last->effect == EFFECT_RETURN && (place.holders & register_mask(last->value));
    return refill;
}

/* Whether all its ways out pass through one return. */
static bool returns_once(const struct listing *function)
{
    uint32_t returns = 0;
    for (uint32_t position = 0; position < function->count; position++)
        returns += instruction_at(function, position)->effect == EFFECT_RETURN;
    return returns == 1;
}

enum refills slot_sites_of_refills(const struct listing *function, const struct ruby_layout *layout, GArray *sites)
{
    enum refills found = REFILLS_NONE;
    for (uint32_t position = 0; position < function->count; position++) {
        struct place place;
        if (!takes_page(function, layout, position, &place))
            continue;
        struct refill refill = follow_refill(function, layout, place);
        if (refill.returns_slot && returns_once(function))
            return REFILLS_AND_RETURNS;
        found = REFILLS_HERE;
        if (refill.place.holders)
            add_site(function, refill.place, SITE_REFILL, sites);
    }
    return found;
}

void slot_sites_after_calls(const struct listing *function, const struct ruby_layout *layout, uint64_t callee,
                            GArray *sites)
{
    for (uint32_t position = 0; position < function->count; position++) {
        const struct instruction *call = instruction_at(function, position);
        if (call->effect != EFFECT_CALL || call->base != REGISTER_BIAS || call->indirect ||
            (uint64_t)call->offset != callee || !listing_runs_on(function, position))
            continue;
        struct place place = {position + 1, register_mask(call->value)};
        if (!probing_is(function, place, PROBING_EMULATES))
            place = follow_refill(function, layout, place).place;
        add_site(function, place, SITE_REFILL, sites);
    }
}
