/* A pause runs from gc_enter to gc_exit. Those set and clear the during_gc flag, so the sites are the instructions that
 * follow a store of that bit; bpf/gc/gc.c ignores the stores that turn out to be to other structs. The USDT probes,
 * where a build has them, miss incremental steps. */
#include "ruby/sites/sites.h"

#include "ruby/sites/gc_code.h"

enum {
    MAX_SITES = 64,
    MAX_BITS_CHANGED = 4, /* the compiler merges the stores of neighbouring flags */
    MAX_UNTIL_STORE = 12, /* instructions between changing a register's bit and storing it */
};

static bool changes_bit(const struct instruction *instruction, uint32_t bit)
{
    return (instruction->changed_bits >> bit & 1) && __builtin_popcount(instruction->changed_bits) <= MAX_BITS_CHANGED;
}

static bool writes_flags(const struct instruction *instruction, enum effect effect, uint32_t offset)
{
    return instruction_accesses(instruction, effect, offset) && instruction->offset == offset &&
           instruction->width <= sizeof(uint32_t);
}

static void add_site(const struct elf_file *file, const struct listing_entry *place, GArray *sites)
{
    struct gc_site site = {0};
    if (!place || !elf_file_offset_of(file, place->address, &site.offset))
        return;
    for (guint index = 0; index < sites->len; index++)
        if (g_array_index(sites, struct gc_site, index).offset == site.offset)
            return;
    site.trap = instruction_trap(&place->instruction);
    g_array_append_val(sites, site);
}

static void search_function(const struct elf_file *file, const struct listing *function, uint32_t flag_bit,
                            GArray *sites)
{
    uint32_t until_store = 0;
    bool sets_flag = false;
    for (uint32_t position = 0; position < function->count; position++) {
        const struct instruction *instruction = &function->entries[position].instruction;
        bool changes = changes_bit(instruction, flag_bit % 8);
        sets_flag = changes ? instruction->sets_bits : sets_flag;
        if ((changes && writes_flags(instruction, EFFECT_UPDATE, flag_bit / 8)) ||
            (until_store > 0 && writes_flags(instruction, EFFECT_STORE, flag_bit / 8) &&
             instruction->value != REGISTER_ZERO)) {
            /* A pause begins with a call to the event hooks, which is indirect in a build without a PLT. */
            add_site(file, listing_probe_after(function, position, sets_flag), sites);
        }
        if (changes && instruction->effect != EFFECT_UPDATE)
            until_store = MAX_UNTIL_STORE;
        else if (until_store > 0)
            until_store--;
        if (sites->len > MAX_SITES)
            return;
    }
}

GArray *gc_sites_find(struct ruby_binary *binary, const struct ruby_layout *layout)
{
    GArray *sites = g_array_new(FALSE, FALSE, sizeof(struct gc_site));
    if (!layout_has(layout->gc_count))
        return sites;
    struct gc_code code = gc_code_read(binary);
    uint32_t offset = layout->gc_running / 8;
    g_autoptr(GArray) guesses = insn_scan_guesses_new();
    insn_scan_fields(&code.block, ACCESS_UPDATE, offset, guesses);
    insn_scan_fields(&code.block, ACCESS_NARROW_STORE, offset, guesses);
    g_autoptr(GPtrArray) functions = gc_code_functions(&code, guesses);
    for (guint index = 0; index < functions->len; index++)
        search_function(binary->file, functions->pdata[index], layout->gc_running, sites);
    if (sites->len > MAX_SITES)
        g_array_set_size(sites, 0);
    gc_code_clear(&code);
    return sites;
}
