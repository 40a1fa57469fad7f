#include "native/unwind.h"

enum {
    WORD_BYTES = 8,
    MAX_JIT_FRAME_BYTES = 4096,
    JIT_SEARCH_WORDS = 24, /* YJIT pushes three registers on entry, and up to a dozen around a call */
};

struct unwinding {
    const struct space *space;
    struct address_range vm_code;
    struct stack_copy copy;
    struct registers registers;
    const struct region *region; /* of the last frame, and so most often of the next */
    uint64_t bias;               /* of that, if `has_bias` */
    bool has_bias;
};

static struct registers registers_of(const struct native_capture *capture)
{
    struct registers registers = {.pc = capture->ip, .known = UINT32_C(1) << DWARF_SP};
    registers.values[DWARF_SP] = capture->sp;
    for (size_t index = 0; index < GENERAL_REGISTERS && !(capture->flags & NATIVE_ONLY_SP); index++) {
#if defined(__x86_64__)
        static const uint8_t NUMBERS[GENERAL_REGISTERS] = {15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5};
        size_t number = NUMBERS[index];
#else
        size_t number = index;
#endif
        registers.values[number] = capture->general[index];
        registers.known |= UINT32_C(1) << number;
    }
    return registers;
}

static bool is_in_vm(const struct unwinding *unwinding, uint64_t address)
{
    return address >= unwinding->vm_code.start && address < unwinding->vm_code.end;
}

static bool enter_region(struct unwinding *unwinding, uint64_t address)
{
    const struct region *region = unwinding->region;
    if (!region || address < region->start || address >= region->end) {
        region = unwinding->region = space_find(unwinding->space, address);
        const struct elf_file *file =
            region && region->module ? module_file(region->module, space_pid(unwinding->space)) : NULL;
        unwinding->has_bias =
            file && elf_file_bias(file, &(struct mapping){region->start, region->end, .offset = region->offset},
                                  &unwinding->bias);
    }
    return unwinding->has_bias;
}

static struct code_site *site_at(struct unwinding *unwinding, uint64_t address, bool is_call)
{
    return enter_region(unwinding, address)
               ? module_site(unwinding->region->module, address - unwinding->bias, is_call, space_pid(unwinding->space))
               : NULL;
}

static bool returns_to_vm(struct unwinding *unwinding, uint64_t address)
{
    const struct code_site *site = is_in_vm(unwinding, address) ? site_at(unwinding, address - 1, true) : NULL;
    return site && site->calls_indirectly;
}

static enum step resume(struct registers *registers, uint64_t pc, uint64_t sp)
{
    registers->pc = pc;
    registers->values[DWARF_SP] = sp;
    registers->known = (registers->known & UINT32_C(1) << DWARF_FP) | UINT32_C(1) << DWARF_SP;
    return STEP_CALLER;
}

/* A JIT's code has no tables. ZJIT keeps a frame pointer, and so does YJIT on arm64; on x86-64 YJIT has only pushed a
 * few registers. Either way its caller must be more of its code, or a call through a pointer in the VM. */
static enum step leave_generated_code(struct unwinding *unwinding)
{
    struct registers *registers = &unwinding->registers;
    uint64_t sp = registers->values[DWARF_SP];
    uint64_t fp = registers->values[DWARF_FP];
    uint64_t word;
    if ((registers->known >> DWARF_FP & 1) && fp - sp < MAX_JIT_FRAME_BYTES &&
        stack_copy_read(&unwinding->copy, fp + WORD_BYTES, &word)) {
        word &= CODE_ADDRESS_MASK;
        if ((returns_to_vm(unwinding, word) || space_is_generated(unwinding->space, word)) &&
            stack_copy_read(&unwinding->copy, fp, &registers->values[DWARF_FP]))
            return resume(registers, word, fp + WORD_BYTES + WORD_BYTES);
    }
#if defined(__x86_64__)
    for (uint32_t step = 0; step < JIT_SEARCH_WORDS && stack_copy_read(&unwinding->copy, sp, &word); step++) {
        sp += WORD_BYTES;
        if (returns_to_vm(unwinding, word))
            return resume(registers, word, sp);
        /* Some library's own generated code, whose callers must not be passed over. */
        if (!is_in_vm(unwinding, word) && space_find(unwinding->space, word))
            break;
    }
#endif
    return STEP_FAILED;
}

static void add_frame(struct machine_stack *stack, const struct unwinding *unwinding, struct code_site *site,
                      uint64_t address)
{
    struct machine_frame *frame = &stack->frames[stack->count++];
    if (!site) {
        *frame = (struct machine_frame){.in_vm = true, .runs_ruby = true};
        return;
    }
    struct native_function *function = site->function;
    bool in_vm = is_in_vm(unwinding, address);
    const struct code_site *callee = stack->count > 1 && frame[-1].in_vm ? frame[-1].site : NULL;
    /* Only one function calls the loop, which is how it is known in a stripped Ruby. */
    if (in_vm && callee && callee->function->role == ROLE_LOOP && !function->named && function->role != ROLE_LOOP)
        function->role = ROLE_RUNNER;
    bool runs_ruby = in_vm ? function->role >= ROLE_RUNNER : function->compiled_ruby;
    *frame = (struct machine_frame){site, unwinding->region, unwinding->bias, in_vm || runs_ruby, runs_ruby};
}

/* Generated code counts as Ruby's only once the VM has been found to be its caller. */
static void drop_unproven_frames(struct machine_stack *stack)
{
    while (stack->count > 0 && !stack->frames[stack->count - 1].site)
        stack->count--;
}

void unwind(struct machine_stack *stack, const struct space *space, const struct native_capture *capture,
            struct address_range vm_code, bool to_root)
{
    struct unwinding unwinding = {
        .space = space,
        .vm_code = vm_code,
        .copy = {capture->stack_start, capture->stack_bytes, capture->stack},
        .registers = registers_of(capture),
    };
    stack->count = 0;
    stack->lost = false;
    stack->knows_loop = is_in_vm(&unwinding, capture->handler) && enter_region(&unwinding, capture->handler) &&
                        module_find_loop(unwinding.region->module, capture->handler - unwinding.bias, space_pid(space));

    enum step step = capture->flags & NATIVE_NO_USER_STACK ? STEP_ROOT : STEP_INTERRUPTED;
    while (step <= STEP_INTERRUPTED && stack->count < UNWIND_MAX_FRAMES) {
        /* A return address may be the first of the next function. */
        uint64_t address = unwinding.registers.pc - (step == STEP_CALLER);
        struct code_site *site = site_at(&unwinding, address, step == STEP_CALLER);
        if (!site && (unwinding.region || !space_is_generated(space, address))) {
            /* A fiber's first function returns to 0. But so does any whose page of the stack could not be read. */
            bool is_first = !unwinding.registers.pc && stack->count > 0 && stack->frames[stack->count - 1].in_vm;
            stack->lost = !unwinding.region && unwinding.registers.pc;
            step = is_first ? STEP_ROOT : STEP_FAILED;
            break;
        }
        add_frame(stack, &unwinding, site, address);
        bool far_enough = !to_root && stack->count > 1 && stack->frames[stack->count - 2].runs_ruby;
        if (site && (far_enough || (!site->rule && site->starts_program)))
            step = STEP_ROOT;
        else
            step =
                site ? cfi_step(site->rule, &unwinding.copy, &unwinding.registers) : leave_generated_code(&unwinding);
    }
    drop_unproven_frames(stack);
    stack->whole = step == STEP_ROOT || (step == STEP_OFF_THE_COPY && (capture->flags & NATIVE_WHOLE_STACK));
}
