/* None of these variables is exported, so each is known by what it points to, whether or not the binary is stripped. */
#include "holders/scan/target.h"

#include "proc/procfs.h"
#include "ruby/vm/vm_globals.h"
#include "walk/objects/ivars.h"
#include "walk/objects/tables.h"

enum {
    CHECKED_PLACES = 64,
    FEWEST_GLOBALS = 20, /* Ruby defines about 40 */
    MOST_GLOBALS = 1 << 24,
    CHECKED_HANDLERS = 8,
};

static bool is_table_of_globals(void *context, G_GNUC_UNUSED uint64_t address, uint64_t table)
{
    struct walk *walk = context;
    const struct ruby_layout *layout = &walk->build.layout;
    walk->faults = walk->items_searched = 0;
    uint32_t capacity = peek32(walk, table + layout->id_table_capacity);
    uint32_t count = peek32(walk, table + layout->id_table_count);
    if (count < FEWEST_GLOBALS || count > capacity || capacity > MOST_GLOBALS || (capacity & (capacity - 1)))
        return false;
    open_id_table(walk, table);
    for (uint32_t place = 0; place < CHECKED_PLACES; place++) {
        uint64_t serial = walk_next_name(walk);
        if (serial == NO_MORE_NAMES)
            break;
        if (serial <= layout->id_last_operator)
            continue;
        walk_begin_description(walk, RECORD_FRAME);
        return serial_of_id(layout, peek(walk, walk_name_value(walk) + layout->global_id)) == serial &&
               walk_copy_string(walk, walk_symbol_name(walk, serial), TEXT_NAME) && walk->description.byte_count > 0 &&
               walk->description.bytes[0] == '$';
    }
    return false;
}

/* at_exit adds a function of Ruby's, and a Proc. */
static bool is_list_of_exit_handlers(void *context, G_GNUC_UNUSED uint64_t address, uint64_t handler)
{
    struct walk *walk = context;
    const struct ruby_layout *layout = &walk->build.layout;
    for (uint32_t count = 0; count < CHECKED_HANDLERS && is_pointer(handler); count++) {
        walk->faults = 0;
        uint64_t value = peek(walk, handler + layout->exit_handler_value);
        if (walk_in_binary(walk, peek(walk, handler + layout->exit_handler_function)) &&
            has_type(layout, flags_of(walk, value), layout->type_data) &&
            walker_string_is(walk, walk_class_path(walk, peek(walk, value + layout->object_class)), "Proc"))
            return true;
        handler = peek(walk, handler + layout->exit_handler_next);
    }
    return false;
}

/* From Ruby 4.0 on, each value in the table of generic ivars has its key in place of a class. */
static bool is_table_of_fields(void *context, G_GNUC_UNUSED uint64_t address, uint64_t table)
{
    struct walk *walk = context;
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t powers = table_powers(walk, table);
    if (power_in(powers, layout->table_bin_power) != power_in(powers, layout->table_entry_power) + 1)
        return false;
    walk->faults = walk->items_searched = 0;
    open_table(walk, table);
    for (uint32_t place = 0; place < CHECKED_PLACES && walk_next_name(walk) != NO_MORE_NAMES; place++) {
        uint64_t fields = walk_name_value(walk);
        if (is_imemo(layout, flags_of(walk, fields), layout->imemo_fields) &&
            peek(walk, fields + layout->object_class) == peek(walk, walk->names.item + layout->table_entry_key))
            return true;
    }
    return false;
}

struct heap_target heap_target_of(struct ruby_process *process, const struct memory *memory)
{
    pid_t pid = ruby_process_pid(process);
    struct heap_target target = {
        .build = ruby_process_binary(process)->build,
        .bias = ruby_process_bias(process),
        .memory = memory,
        .size_bytes = procfs_rss(pid) + ((uint64_t)procfs_numbers(pid, "status", "VmSwap:").at[0] << 10),
        .process = process,
    };
    g_autoptr(Memory) cached = memory_cached(memory);
    g_autoptr(Walk) walk = walker_new(&target.build, target.bias, cached);
    struct ruby_image image = {ruby_process_binary(process), cached, target.bias};
    walk_open(walk);
    uint64_t globals = vm_globals_search_variables(&image, 0, is_table_of_globals, walk);
    uint64_t handlers = vm_globals_search_variables(&image, 0, is_list_of_exit_handlers, walk);
    target.variables.globals = globals ? target.bias + globals : 0;
    target.variables.exit_handlers = handlers ? target.bias + handlers : 0;
    if (layout_has(target.build.layout.imemo_fields))
        target.build.globals.generic_ivars = vm_globals_search_variables(&image, 0, is_table_of_fields, walk);
    return target;
}
