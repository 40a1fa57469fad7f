/* Finding what no symbol names, by following the machine code of exported functions that read it. */
#include "ruby/vm/vm_globals.h"

#include <string.h>

enum {
    MAX_TRACED_INSTRUCTIONS = 64,
    MAX_TRACED_CALLS = 4,
    PATH_LOADS = 3,        /* the VM, its object space, the count */
    MAX_INSTRUCTIONS = 96, /* searched for a load, from the start of a function */
    MAX_FUNCTIONS = 8,     /* that one, and those that it calls where nothing was inlined */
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

uint64_t vm_globals_search_loads(const struct ruby_image *image, const char *function, variable_test accept,
                                 void *context)
{
    uint64_t functions[MAX_FUNCTIONS] = {elf_file_symbol(image->binary->file, function)};
    for (size_t index = 0, count = 1; index < count && functions[index]; index++) {
        struct machine machine = {.bias = image->bias};
        struct instruction instruction;
        uint64_t ip = functions[index];
        for (int step = 0; step < MAX_INSTRUCTIONS && code_decode(image->binary->code, ip, &instruction); step++) {
            uint64_t address;
            bool known = machine_operand(&machine, &instruction, &address);
            if (known && instruction.effect == EFFECT_LOAD &&
                accept(context, address - image->bias, memory_word(image->memory, address)))
                return address - image->bias;
            if (known && instruction.effect == EFFECT_CALL && !instruction.indirect && count < MAX_FUNCTIONS)
                functions[count++] = address - image->bias;
            machine_step(&machine, &instruction);
            ip += instruction.length;
        }
    }
    return 0;
}
