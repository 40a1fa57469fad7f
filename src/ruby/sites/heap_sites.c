#include "ruby/sites/sites.h"

#include "ruby/sites/bump_sites.h"
#include "ruby/sites/gc_code.h"
#include "ruby/sites/slot_sites.h"

enum {
    MAX_SITES = 256,
    MAX_PARTS = 4,        /* each costs a pass over the code, and a real build has one at most */
    MAX_UNTIL_STORE = 32, /* instructions between loading a counter and storing it */
};

struct search {
    struct gc_code code;
    const struct ruby_layout *layout;
    GArray *sites;
};

static void add_site(struct search *search, uint64_t address, enum site_kind kind, uint16_t trap)
{
    struct site site = {.address = address, .kind = kind, .trap = trap};
    if (address)
        g_array_append_val(search->sites, site);
}

static void add_site_after(struct search *search, const struct listing *function, uint32_t position,
                           enum site_kind kind)
{
    const struct listing_entry *place = listing_probe_after(function, position, false);
    if (place)
        add_site(search, place->address, kind, instruction_trap(&place->instruction));
}

static GPtrArray *functions_that_may_refill(struct search *search)
{
    const struct code_block *bytes = &search->code.block;
    g_autoptr(GArray) guesses = insn_scan_guesses_new();
    insn_scan_fields(bytes, ACCESS_NARROW_STORE, search->layout->page_free_slots, guesses);
    insn_scan_keep_near(bytes, ACCESS_STORE, search->layout->page_freelist, guesses);
    insn_scan_keep_near(bytes, ACCESS_LOAD, search->layout->page_freelist, guesses);
    return gc_code_functions(&search->code, guesses);
}

static GPtrArray *callers_of(struct search *search, const GArray *callees)
{
    g_autoptr(GArray) guesses = insn_scan_guesses_new();
    if (callees->len <= MAX_SITES)
        insn_scan_calls(&search->code.block, callees, guesses);
    return gc_code_functions(&search->code, guesses);
}

/* A function that refills but does not allocate is a part of the slow paths that was not inlined. */
static void search_around_part(struct search *search, uint64_t part, enum refills refills, GArray *slow_paths)
{
    g_autoptr(GArray) callees = g_array_append_val(insn_scan_guesses_new(), part);
    g_autoptr(GPtrArray) callers = callers_of(search, callees);
    for (guint index = 0; index < callers->len; index++) {
        const struct listing *caller = callers->pdata[index];
        if (refills == REFILLS_AND_RETURNS)
            slot_sites_after_calls(caller, search->layout, part, search->sites);
        slot_sites_of_allocations(caller, search->layout, search->sites);
        g_array_append_val(slow_paths, caller->entries[0].address);
    }
}

/* A slow path refills the list and pops it, and every copy of the fast path calls a slow one. */
static void search_allocator(struct search *search)
{
    g_autoptr(GPtrArray) functions = functions_that_may_refill(search);
    g_autoptr(GArray) slow_paths = insn_scan_guesses_new();
    uint32_t parts = 0;
    for (guint index = 0; index < functions->len; index++) {
        const struct listing *function = functions->pdata[index];
        enum refills refills = slot_sites_of_refills(function, search->layout, search->sites);
        if (refills == REFILLS_HERE && slot_sites_of_allocations(function, search->layout, search->sites))
            g_array_append_val(slow_paths, function->entries[0].address);
        else if (refills != REFILLS_NONE && parts++ < MAX_PARTS)
            search_around_part(search, function->entries[0].address, refills, slow_paths);
    }
    g_autoptr(GPtrArray) fast_paths = callers_of(search, slow_paths);
    for (guint index = 0; index < fast_paths->len; index++)
        slot_sites_of_allocations(fast_paths->pdata[index], search->layout, search->sites);
}

/* The function that refills is never inlined, and each copy of the fast path calls it. */
static void search_bump_allocator(struct search *search)
{
    g_autoptr(GArray) guesses = insn_scan_guesses_new();
    insn_scan_fields(&search->code.block, ACCESS_NARROW_STORE, search->layout->page_free_slots, guesses);
    g_autoptr(GPtrArray) functions = gc_code_functions(&search->code, guesses);
    g_autoptr(GArray) refills = insn_scan_guesses_new();
    for (guint index = 0; index < functions->len; index++) {
        const struct listing *function = functions->pdata[index];
        if (bump_sites_of_refills(function, search->layout, search->sites))
            g_array_append_val(refills, function->entries[0].address);
    }
    g_autoptr(GPtrArray) callers = callers_of(search, refills);
    for (guint index = 0; index < callers->len; index++)
        bump_sites_of_allocations(callers->pdata[index], refills, search->sites);
}

/* Whether the straight code that leads to a store loads the same field. */
static bool was_loaded(const struct listing *function, uint32_t store, uint32_t offset)
{
    for (uint32_t position = store; position-- > 0 && store - position <= MAX_UNTIL_STORE;) {
        const struct instruction *instruction = &function->entries[position].instruction;
        if (instruction_accesses(instruction, EFFECT_LOAD, offset))
            return true;
        if (instruction->effect == EFFECT_CALL || instruction->effect == EFFECT_JUMP)
            break;
    }
    return false;
}

/* Whether it writes the collector's mode. That rules out a function that clears another struct's field at the offset of
 * gc_pooled_slots. */
static bool changes_mode(const struct listing *function, const struct ruby_layout *layout)
{
    for (uint32_t position = 0; position < function->count; position++) {
        const struct instruction *instruction = &function->entries[position].instruction;
        if (instruction->width <= sizeof(uint32_t) &&
            (instruction_accesses(instruction, EFFECT_STORE, layout->gc_mode / 8) ||
             instruction_accesses(instruction, EFFECT_UPDATE, layout->gc_mode / 8)))
            return true;
    }
    return false;
}

/* Whether the store clears the field. Vector registers are not traced, so a wide store counts unless the field was
 * loaded first, as it would be for an addition. */
static bool clears(const struct listing *function, uint32_t store, uint32_t offset)
{
    const struct instruction *instruction = &function->entries[store].instruction;
    if (!instruction_accesses(instruction, EFFECT_STORE, offset) || instruction->width < sizeof(uint64_t))
        return false;
    return listing_stores_zero(function, store, offset) ||
           (instruction->width > sizeof(uint64_t) && instruction->value == REGISTER_OTHER &&
            !was_loaded(function, store, offset));
}

static bool caller_changes_mode(struct search *search, const struct listing *function)
{
    g_autoptr(GArray) callees = g_array_append_val(insn_scan_guesses_new(), function->entries[0].address);
    g_autoptr(GPtrArray) callers = callers_of(search, callees);
    for (guint index = 0; index < callers->len; index++)
        if (changes_mode(callers->pdata[index], search->layout))
            return true;
    return false;
}

/* Returns whether the function has a site. */
static bool add_sweep_sites(struct search *search, const struct listing *function)
{
    guint before = search->sites->len;
    for (uint32_t position = 0; position < function->count; position++)
        if (clears(function, position, search->layout->gc_pooled_slots))
            add_site_after(search, function, position, SITE_SWEEP);
    return search->sites->len > before;
}

/* The count of pooled slots is only ever added to, or cleared. At -O2 that may be done by a function of its own. */
static void search_sweep(struct search *search)
{
    g_autoptr(GArray) guesses = insn_scan_guesses_new();
    insn_scan_fields(&search->code.block, ACCESS_STORE, search->layout->gc_pooled_slots, guesses);
    g_autoptr(GPtrArray) functions = gc_code_functions(&search->code, guesses);
    bool found = false;
    for (guint index = 0; index < functions->len; index++)
        if (changes_mode(functions->pdata[index], search->layout))
            found |= add_sweep_sites(search, functions->pdata[index]);
    for (guint index = 0; !found && index < MIN(functions->len, MAX_PARTS); index++)
        if (caller_changes_mode(search, functions->pdata[index]))
            found = add_sweep_sites(search, functions->pdata[index]);
}

static bool loads(const struct listing *function, uint32_t offset)
{
    for (uint32_t position = 0; position < function->count; position++)
        if (instruction_accesses(&function->entries[position].instruction, EFFECT_LOAD, offset))
            return true;
    return false;
}

/* Only gc_marks_finish sets the limit of old objects, after a full marking. It also reads the count of collections. */
static void search_major(struct search *search)
{
    uint32_t offset = search->layout->gc_old_limit;
    g_autoptr(GArray) guesses = insn_scan_guesses_new();
    insn_scan_fields(&search->code.block, ACCESS_STORE, offset, guesses);
    g_autoptr(GPtrArray) functions = gc_code_functions(&search->code, guesses);
    for (guint index = 0; index < functions->len; index++) {
        const struct listing *function = functions->pdata[index];
        if (!loads(function, search->layout->gc_count))
            continue;
        /* On the store itself, since the path of a minor collection joins right after it. */
        for (const struct listing_entry *each = function->entries; each < function->entries + function->count; each++)
            if (instruction_accesses(&each->instruction, EFFECT_STORE, offset))
                add_site(search, each->address, SITE_MAJOR, instruction_trap(&each->instruction));
    }
}

/* A page's bitmaps lie at such offsets too, and are changed for every page, but never by adding one. */
static bool increments(const struct listing *function, uint32_t store, uint32_t offset)
{
    const struct instruction *instruction = &function->entries[store].instruction;
    if (instruction->width != sizeof(uint64_t))
        return false;
    if (instruction_accesses(instruction, EFFECT_UPDATE, offset))
        return instruction->adds_one;
    if (!instruction_accesses(instruction, EFFECT_STORE, offset) || !was_loaded(function, store, offset))
        return false;
    const struct instruction *source = listing_source_of(function, store, instruction->value);
    return source && source->adds_one;
}

static void search_compaction(struct search *search)
{
    uint32_t offset = search->layout->gc_compact_count;
    const struct code_block *bytes = &search->code.block;
    g_autoptr(GArray) guesses = insn_scan_guesses_new();
    insn_scan_fields(bytes, ACCESS_STORE, offset, guesses);
    insn_scan_keep_near(bytes, ACCESS_LOAD, offset, guesses);
    insn_scan_fields(bytes, ACCESS_UPDATE, offset, guesses);
    g_autoptr(GPtrArray) functions = gc_code_functions(&search->code, guesses);
    for (guint index = 0; index < functions->len; index++) {
        const struct listing *function = functions->pdata[index];
        for (uint32_t position = 0; position < function->count; position++)
            if (increments(function, position, offset))
                add_site_after(search, function, position, SITE_COMPACTED);
    }
}

static int compare_sites(const void *a, const void *b)
{
    const struct site *left = a;
    const struct site *right = b;
    if (left->kind != right->kind)
        return left->kind < right->kind ? -1 : 1;
    return (left->address > right->address) - (left->address < right->address);
}

static void drop_duplicates(GArray *sites)
{
    g_array_sort(sites, compare_sites);
    struct site *all = (struct site *)sites->data;
    guint kept = 0;
    for (guint index = 0; index < sites->len; index++)
        if (kept == 0 || compare_sites(&all[kept - 1], &all[index]) != 0)
            all[kept++] = all[index];
    g_array_set_size(sites, kept);
}

GArray *heap_sites_find(struct ruby_binary *binary, const struct ruby_layout *layout)
{
    GArray *sites = g_array_new(FALSE, FALSE, sizeof(struct site));
    bool knows_slots = layout_has(layout->page_free_region)
                           ? layout_has(layout->region_end)
                           : layout_has(layout->free_next) && layout_has(layout->page_freelist);
    if (!knows_slots || !layout_has(layout->page_free_slots) || !layout_has(layout->gc_pooled_slots))
        return sites;

    struct search search = {gc_code_read(binary), layout, sites};
    if (layout_has(layout->page_free_region))
        search_bump_allocator(&search);
    else
        search_allocator(&search);
    search_sweep(&search);
    if (layout_has(layout->gc_old_limit) && !layout_has(layout->ractor_objspace))
        search_major(&search);
    /* Ruby 2.7 counts a compaction as it starts. It clears this cache once references have been updated. */
    if (layout->compact_counts_first)
        add_site(&search, elf_file_symbol(binary->file, "rb_clear_constant_cache"), SITE_COMPACTED, TRAP_STEPPED);
    else if (layout_has(layout->gc_compact_count))
        search_compaction(&search);
    add_site(&search, elf_file_symbol(binary->file, "ruby_sig_finalize"), SITE_FINISH, TRAP_STEPPED);
    gc_code_clear(&search.code);
    drop_duplicates(sites);
    if (sites->len > MAX_SITES)
        g_array_set_size(sites, 0);
    return sites;
}
