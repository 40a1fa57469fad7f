#include "ruby/vm/vm_globals.h"

#include "walk/objects/shapes.h"
#include "walk/objects/tables.h"

enum {
    NAMED_BYTES = 64, /* searched from a symbol, which may be of a struct that holds the word sought */
    SEARCH_BLOCK_BYTES = 16 * 1024,
    MAX_SEARCHED_BYTES = 16 * 1024 * 1024, /* Ruby's variables take under 1 MiB */
    MAX_EARLY_SYMBOLS = 2048,
    MAX_EARLY_SHAPES = 32, /* the shapes that Ruby makes before any object */
    MAX_TABLE_POWER = 40,
    MIN_PAGE_BYTES = 4096,
    ADDRESS_BITS = 48, /* Linux gives wider addresses only to a program that asks for them */
};

/* Most words that are not zero point into the binary itself, at tables and functions. */
static bool could_point_to_heap(const struct ruby_image *image, uint64_t value)
{
    const struct elf_outline *outline = elf_file_outline(image->binary->file);
    const struct elf_segment *first = &outline->segments[0];
    const struct elf_segment *last = &outline->segments[outline->segment_count - 1];
    uint64_t address = value - image->bias;
    return value >= MAX_MEMBER_OFFSET && value >> ADDRESS_BITS == 0 && value % WORD == 0 &&
           (address < first->address || address >= last->address + last->size);
}

static uint64_t search_block(const struct ruby_image *image, uint64_t start, size_t size, variable_test accept,
                             void *context)
{
    uint64_t words[SEARCH_BLOCK_BYTES / WORD];
    if (!memory_read(image->memory, image->bias + start, words, size))
        return 0;
    for (size_t index = 0; index < size / WORD; index++)
        if (could_point_to_heap(image, words[index]) && accept(context, start + index * WORD, words[index]))
            return start + index * WORD;
    return 0;
}

uint64_t vm_globals_search_variables(const struct ruby_image *image, uint64_t named, variable_test accept,
                                     void *context)
{
    const struct elf_outline *outline = elf_file_outline(image->binary->file);
    uint64_t searched = 0;
    uint64_t found = named ? search_block(image, named, NAMED_BYTES, accept, context) : 0;
    for (guint index = 0; index < outline->segment_count && !found; index++) {
        const struct elf_segment *segment = &outline->segments[index];
        for (uint64_t at = -segment->address % WORD;
             segment->writable && at < segment->size && searched < MAX_SEARCHED_BYTES && !found;
             at += SEARCH_BLOCK_BYTES, searched += SEARCH_BLOCK_BYTES)
            found = search_block(image, segment->address + at, MIN(SEARCH_BLOCK_BYTES, segment->size - at), accept,
                                 context);
    }
    return found;
}

/* The tests that follow get the walk as their context. */

static bool is_vm(void *context, G_GNUC_UNUSED uint64_t address, uint64_t value)
{
    struct walk *walk = context;
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t thread = peek(walk, value + layout->vm_main_thread);
    uint64_t ec = thread ? peek(walk, thread + layout->thread_ec) : 0;
    return ec && peek(walk, thread + layout->thread_vm) == value && peek(walk, ec + layout->ec_thread) == thread;
}

uint64_t vm_globals_find_vm_pointer(const struct ruby_image *image, struct walk *walk)
{
    uint64_t named = elf_file_symbol(image->binary->file, "ruby_current_vm_ptr");
    if (named)
        return peek(walk, image->bias + named) ? named : 0;
    return vm_globals_search_variables(image, 0, is_vm, walk);
}

/* An operator's serial number is its character. */
static bool is_symbol_table(void *context, uint64_t address, uint64_t value)
{
    struct walk *walk = context;
    walk->build.globals.symbol_table = address;
    return (layout_has(walk->build.layout.symbol_chunks) || walk_array_entry(walk, value, 0)) &&
           walker_string_is(walk, walk_symbol_name(walk, '+'), "+") &&
           walker_string_is(walk, walk_symbol_name(walk, '~'), "~");
}

static uint32_t serial_of(struct walk *walk, const char *name)
{
    for (uint32_t serial = walk->build.layout.id_last_operator; serial < MAX_EARLY_SYMBOLS; serial++)
        if (walker_string_is(walk, walk_symbol_name(walk, serial), name))
            return serial;
    return 0;
}

/* The variable is a pointer to the tree, or else its member that points to the list. That list is mapped by itself, and
 * starts with the root, which has no name and no parent. */
static bool leads_to_shapes(void *context, uint64_t address, uint64_t value)
{
    struct walk *walk = context;
    const struct ruby_layout *layout = &walk->build.layout;
    if (!layout->shape_tree_is_pointer && value % MIN_PAGE_BYTES != 0)
        return false;
    uint64_t variable = layout->shape_tree_is_pointer ? address : address - layout->shape_tree_list;
    uint64_t tree = layout->shape_tree_is_pointer ? value : walk->bias + variable;
    uint64_t root = layout_has(layout->shape_tree_root) ? peek(walk, tree + layout->shape_tree_root) : value;
    bool found = root && root != tree && peek(walk, tree + layout->shape_tree_list) == root &&
                 peek32(walk, root + layout->shape_parent) == no_shape(layout) &&
                 peek(walk, root + layout->shape_name) == 0;
    walk->build.globals.shape_tree = found ? variable : 0;
    return found;
}

static void find_shapes(const struct ruby_image *image, struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    const char *name = layout->shape_tree_is_pointer ? "rb_shape_tree_ptr" : "rb_shape_tree";
    if (layout_has(layout->shape_tree_list))
        vm_globals_search_variables(image, elf_file_symbol(image->binary->file, name), leads_to_shapes, walk);

    /* Knowing the too-complex shape's number spares the walker a look at the shape of every object. */
    uint64_t list = layout_has(layout->shape_type_complex) ? shape_list(walk) : 0;
    for (uint32_t id = 1; list && id < MAX_EARLY_SHAPES && !walk->build.globals.complex_shape; id++)
        if ((uint8_t)peek(walk, list + (uint64_t)id * layout->shape_size + layout->shape_type) ==
            layout->shape_type_complex)
            walk->build.globals.complex_shape = id;
}

static bool is_table(void *context, G_GNUC_UNUSED uint64_t address, uint64_t table)
{
    struct walk *walk = context;
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t powers = table_powers(walk, table);
    uint64_t entry_power = power_in(powers, layout->table_entry_power);
    return entry_power < MAX_TABLE_POWER && power_in(powers, layout->table_bin_power) == entry_power + 1 &&
           peek(walk, table + layout->table_entries) &&
           peek(walk, table + layout->table_bound) <= UINT64_C(1) << entry_power;
}

/* The table is empty as Ruby boots, and so looks like many others. But rb_free_generic_ivar begins by loading it. */
static uint64_t find_generic_ivars(const struct ruby_image *image, struct walk *walk)
{
    if (!layout_has(walk->build.layout.generic_ivar_values) || !layout_has(walk->build.layout.table_entry_power))
        return 0;
    uint64_t named = ruby_symbol_of_either(image->binary->file, "generic_iv_tbl_", "generic_iv_tbl");
    return named ? named : vm_globals_search_loads(image, "rb_free_generic_ivar", is_table, walk);
}

static void find_constants(const struct elf_file *file, struct vm_globals *globals)
{
    const struct elf_outline *outline = elf_file_outline(file);
    if (outline->segment_count == 0)
        return;
    globals->constant_start = globals->constant_end = outline->segments[0].address;
    for (guint index = 0; index < outline->segment_count; index++) {
        const struct elf_segment *segment = &outline->segments[index];
        if (segment->writable)
            break;
        globals->constant_end = segment->address + segment->file_size;
    }
}

bool vm_globals_complete(const struct ruby_image *image, struct walk *walk, GError **error)
{
    struct ruby_build *build = &walk->build;
    find_constants(image->binary->file, &build->globals);
    uint64_t symbols = ruby_symbol_of_either(image->binary->file, "ruby_global_symbols", "global_symbols");
    if (!vm_globals_search_variables(image, symbols, is_symbol_table, walk))
        return fail_as(error, ERROR_MISMATCH, "its table of symbols was not found");
    if (layout_has(build->layout.frame_stale_iseq))
        build->globals.zjit_entry = elf_file_symbol(image->binary->file, "rb_zjit_entry");
    if (build->globals.zjit_entry && !layout_has(build->layout.jit_frame_iseq))
        return fail_as(error, ERROR_MISMATCH, "ZJIT's frames cannot be read");
    walk_open(walk);
    find_shapes(image, walk);
    build->globals.generic_ivars = find_generic_ivars(image, walk);
    if (layout_has(build->layout.class_path))
        return true;

    build->globals.class_path_serial = serial_of(walk, "__classpath__");
    build->globals.attached_serial = serial_of(walk, "__attached__");
    return (build->globals.class_path_serial && build->globals.attached_serial) ||
           fail_as(error, ERROR_MISMATCH, "the symbols that name its classes were not found");
}
