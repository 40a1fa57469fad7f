#include "ruby/vm/vm_globals.h"

#include <string.h>

enum {
    WORD = 8,
    MAX_TRACED_INSTRUCTIONS = 64,
    MAX_TRACED_CALLS = 4,
    MAX_MEMBER_OFFSET = 64 * 1024,
    PATH_LOADS = 3, /* the VM, its object space, the count */
    SEARCH_BLOCK_BYTES = 16 * 1024,
    MAX_SEARCHED_BYTES = 16 * 1024 * 1024, /* Ruby's variables take under 1 MiB */
    MAX_EARLY_SYMBOLS = 2048,
    ADDRESS_BITS = 48, /* Linux gives wider addresses only to a program that asks for them */
};

struct load {
    uint64_t address;
    uint64_t value;
};

struct trace {
    const struct ruby_image *image;
    struct machine machine;
    uint64_t ip;
    uint64_t returns[MAX_TRACED_CALLS];
    size_t depth;
    struct load loads[PATH_LOADS]; /* the latest last */
};

static bool trace_load(struct trace *trace, const struct instruction *instruction, GError **error)
{
    struct load load;
    bool known = machine_operand(&trace->machine, instruction, &load.address);
    machine_step(&trace->machine, instruction);
    if (!known)
        return true;
    if (load.address < MAX_MEMBER_OFFSET)
        return fail_as(error, ERROR_NOT_READY, "its VM is not running");
    load.value = memory_word(trace->image->memory, load.address);
    machine_set(&trace->machine, instruction->value, load.value);
    memmove(trace->loads, trace->loads + 1, sizeof(trace->loads) - sizeof(load));
    trace->loads[PATH_LOADS - 1] = load;
    return true;
}

static bool trace_transfer(struct trace *trace, const struct instruction *instruction)
{
    uint64_t target;
    /* The only tests on the way are for a null pointer. */
    if (instruction->effect == EFFECT_BRANCH && !instruction->unless_zero)
        return true;
    if (!machine_operand(&trace->machine, instruction, &target))
        return false;
    if (instruction->effect == EFFECT_CALL) {
        if (trace->depth == MAX_TRACED_CALLS)
            return false;
        trace->returns[trace->depth++] = trace->ip;
    }
    trace->ip = (instruction->indirect ? memory_word(trace->image->memory, target) : target) - trace->image->bias;
    return true;
}

static bool path_from_loads(const struct trace *trace, struct collector_path *path)
{
    uint64_t vm_objspace = trace->loads[1].address - trace->loads[0].value;
    uint64_t gc_count = trace->loads[2].address - trace->loads[1].value;
    *path = (struct collector_path){
        .vm_pointer = trace->loads[0].address - trace->image->bias,
        .vm_objspace = (uint32_t)vm_objspace,
        .gc_count = (uint32_t)gc_count,
    };
    return trace->loads[0].address && vm_objspace < MAX_MEMBER_OFFSET && gc_count < MAX_MEMBER_OFFSET;
}

bool vm_globals_trace_collector(const struct ruby_image *image, struct collector_path *path, GError **error)
{
    struct trace trace = {.image = image, .machine = {.bias = image->bias}};
    trace.ip = elf_file_symbol(image->binary->file, "rb_gc_count");

    struct instruction instruction;
    bool followed = trace.ip != 0;
    for (int step = 0; followed && step < MAX_TRACED_INSTRUCTIONS; step++) {
        if (!code_decode(image->binary->code, trace.ip, &instruction))
            break;
        trace.ip += instruction.length;
        if (instruction.effect == EFFECT_RETURN && trace.depth == 0)
            return path_from_loads(&trace, path) || fail(error, "rb_gc_count does not read what it should");
        if (instruction.effect == EFFECT_RETURN)
            trace.ip = trace.returns[--trace.depth];
        else if (instruction.effect >= EFFECT_CALL)
            followed = trace_transfer(&trace, &instruction);
        else if (instruction.effect != EFFECT_LOAD)
            machine_step(&trace.machine, &instruction);
        else if (!trace_load(&trace, &instruction, error))
            return false;
    }
    return fail(error, "the code of rb_gc_count cannot be followed");
}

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

uint64_t vm_globals_search_variables(const struct ruby_image *image, variable_test accept, void *context)
{
    const struct elf_outline *outline = elf_file_outline(image->binary->file);
    uint64_t searched = 0;
    uint64_t found = 0;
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

struct vm_search {
    const struct memory *memory;
    const struct ruby_layout *layout;
};

static bool is_vm(void *context, uint64_t address, uint64_t value)
{
    (void)address;
    const struct vm_search *search = context;
    uint64_t thread = memory_word(search->memory, value + search->layout->vm_main_thread);
    uint64_t ec = thread ? memory_word(search->memory, thread + search->layout->thread_ec) : 0;
    return ec && memory_word(search->memory, thread + search->layout->thread_vm) == value &&
           memory_word(search->memory, ec + search->layout->ec_thread) == thread;
}

uint64_t vm_globals_find_vm_pointer(const struct ruby_image *image, const struct ruby_layout *layout)
{
    uint64_t named = elf_file_symbol(image->binary->file, "ruby_current_vm_ptr");
    if (named)
        return memory_word(image->memory, image->bias + named) ? named : 0;
    return vm_globals_search_variables(image, is_vm, &(struct vm_search){image->memory, layout});
}

/* An operator's serial number is its character. */
static bool is_symbol_table(void *context, uint64_t address, uint64_t value)
{
    struct ruby_reader *reader = context;
    struct walk *walk = ruby_reader_walk(reader);
    walk->build.globals.symbol_table = address;
    return walk_array_entry(walk, value, 0) && ruby_reader_string_is(reader, walk_symbol_name(walk, '+'), "+") &&
           ruby_reader_string_is(reader, walk_symbol_name(walk, '~'), "~");
}

static uint32_t serial_of(struct ruby_reader *reader, const char *name)
{
    struct walk *walk = ruby_reader_walk(reader);
    for (uint32_t serial = walk->build.layout.id_last_operator; serial < MAX_EARLY_SYMBOLS; serial++)
        if (ruby_reader_string_is(reader, walk_symbol_name(walk, serial), name))
            return serial;
    return 0;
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

bool vm_globals_complete(const struct ruby_image *image, struct ruby_reader *reader, GError **error)
{
    struct ruby_build *build = &ruby_reader_walk(reader)->build;
    find_constants(image->binary->file, &build->globals);
    if (!vm_globals_search_variables(image, is_symbol_table, reader))
        return fail_as(error, ERROR_MISMATCH, "its table of symbols was not found");
    vm_globals_find_shapes(image, build);
    build->globals.generic_ivars = vm_globals_find_generic_ivars(image, &build->layout);
    if (layout_has(build->layout.class_path))
        return true;

    build->globals.class_path_serial = serial_of(reader, "__classpath__");
    build->globals.attached_serial = serial_of(reader, "__attached__");
    return (build->globals.class_path_serial && build->globals.attached_serial) ||
           fail_as(error, ERROR_MISMATCH, "the symbols that name its classes were not found");
}
