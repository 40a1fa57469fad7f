/* Finding the table in which built-in objects keep their instance variables. It is empty as Ruby boots, and so looks
 * like many others. But an exported function begins by loading it. */
#include "ruby/vm/vm_globals.h"

enum {
    MAX_INSTRUCTIONS = 96, /* read from the start of a function */
    MAX_FUNCTIONS = 8,     /* that one, and those that it calls where nothing was inlined */
    MAX_POWER = 40,
};

struct search {
    const struct ruby_image *image;
    const struct ruby_layout *layout;
    uint64_t functions[MAX_FUNCTIONS];
    size_t count;
};

static bool is_table(const struct search *search, uint64_t table)
{
    const struct memory *memory = search->image->memory;
    const struct ruby_layout *layout = search->layout;
    uint8_t entry_power = (uint8_t)memory_word(memory, table + layout->table_entry_power / 8);
    uint8_t bin_power = (uint8_t)memory_word(memory, table + layout->table_bin_power / 8);
    return entry_power < MAX_POWER && bin_power == entry_power + 1 &&
           memory_word(memory, table + layout->table_entries) &&
           memory_word(memory, table + layout->table_bound) <= UINT64_C(1) << entry_power;
}

static uint64_t search_function(struct search *search, uint64_t ip)
{
    const struct ruby_image *image = search->image;
    struct machine machine = {.bias = image->bias};
    struct instruction instruction;
    for (int step = 0; step < MAX_INSTRUCTIONS && code_decode(image->binary->code, ip, &instruction); step++) {
        uint64_t address;
        bool known = machine_operand(&machine, &instruction, &address);
        if (known && instruction.effect == EFFECT_LOAD && is_table(search, memory_word(image->memory, address)))
            return address - image->bias;
        if (known && instruction.effect == EFFECT_CALL && !instruction.indirect && search->count < MAX_FUNCTIONS)
            search->functions[search->count++] = address - image->bias;
        machine_step(&machine, &instruction);
        ip += instruction.length;
    }
    return 0;
}

uint64_t vm_globals_find_generic_ivars(const struct ruby_image *image, const struct ruby_layout *layout)
{
    if (layout_has(layout->imemo_fields) || !layout_has(layout->table_entry_power))
        return 0;
    struct search search = {image, layout, {elf_file_symbol(image->binary->file, "rb_free_generic_ivar")}, 1};
    uint64_t found = 0;
    for (size_t index = 0; index < search.count && search.functions[index] && !found; index++)
        found = search_function(&search, search.functions[index]);
    return found;
}
