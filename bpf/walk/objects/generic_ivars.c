/* Until Ruby 4.0, an object of a built-in type, such as a Fiber, keeps its ivars in one table for the whole process,
 * under its address. That table can be large, so it is searched as Ruby searches it. */
#include "walk/objects/ivars.h"
#include "walk/objects/tables.h"

enum {
    MAX_PROBES = 32, /* and no table without bins has more entries */
    EMPTY_BIN = 0,
    FIRST_ENTRY_BIN = 2, /* after the mark of a deleted one */
    PERTURBING_SHIFT = 11,
};

WALK_INLINE uint64_t address_hash(uint64_t address)
{
    return (address >> 11 | address << 3) ^ address >> 3;
}

/* 0 if the entry is another key's. */
WALK_LOCAL_STEP uint64_t walk_value_in_entry(walk_ref ref, uint64_t table, uint64_t index, uint64_t key)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t entry = peek(walk, table + layout->table_entries) + index * layout->table_entry_size;
    bool found = index < peek(walk, table + layout->table_bound) &&
                 peek(walk, entry + layout->table_entry_key) == key &&
                 peek(walk, entry + layout->table_entry_hash) == address_hash(key);
    return found ? peek(walk, entry + layout->table_entry_value) : 0;
}

WALK_STEP uint64_t walk_generic_ivars(walk_ref ref, uint64_t object)
{
    struct walk *walk = step_walk(ref);
    if (!walk->build.globals.generic_ivars)
        return 0;
    const struct ruby_layout *layout = &walk->build.layout;

    uint64_t table = peek(walk, walk->bias + walk->build.globals.generic_ivars);
    uint64_t powers = table_powers(walk, table);
    uint64_t bins = table_bins(walk, table, powers);
    uint64_t perturbation = address_hash(object);
    uint64_t bin = perturbation;
    for (uint64_t probe = 0; probe < MAX_PROBES; probe++) {
        uint64_t index = probe;
        if (bins) {
            uint64_t width_power = power_in(powers, layout->table_bin_width_power) % 4;
            bin &= ((uint64_t)1 << (power_in(powers, layout->table_bin_power) % 64)) - 1;
            uint64_t held = 0;
            read_at_most(walk, bins + (bin << width_power), &held, (uint64_t)1 << width_power, sizeof(held));
            if (held == EMPTY_BIN)
                return 0;
            index = held - FIRST_ENTRY_BIN;
            perturbation >>= PERTURBING_SHIFT;
            bin = 5 * bin + perturbation + 1;
        }
        uint64_t value = walk_value_in_entry(ref, table, index, object);
        if (value)
            return value;
    }
    return 0;
}
