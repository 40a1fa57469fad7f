/* A rule is a few terms, each a register plus a constant, which may then be read from the stack and added to again.
 * That covers what compilers write, and the expressions of PLTs, signal frames and most hand-written assembly. */
#include "native/modules/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

enum {
    BASE_CFA = DWARF_REGISTERS + 1, /* the stack pointer before the call */
    BASE_NONE,
    DWARF_PC = DWARF_REGISTERS, /* on both architectures it follows the general registers */
    MAX_OPERANDS = 8,
};

bool stack_copy_read(const struct stack_copy *stack, uint64_t address, uint64_t *word)
{
    uint64_t offset = address - stack->start;
    if (offset >= stack->size || stack->size - offset < sizeof(*word))
        return false;
    memcpy(word, stack->bytes + offset, sizeof(*word));
    return true;
}

static bool add_to(struct cfi_term *term, uint64_t number)
{
    int32_t *sum = term->read ? &term->addend : &term->offset;
    return !__builtin_add_overflow(*sum, (int64_t)number, sum);
}

static bool read_through(struct cfi_term *term)
{
    bool possible = !term->read && term->base != BASE_NONE;
    term->read = true;
    return possible;
}

/* Only a PLT asks for the pc, and only for its low bits, which loading does not change. */
static bool from_register(struct cfi_term *term, uint64_t number, uint64_t offset, uint64_t address)
{
    bool is_pc = number == DWARF_PC;
    *term = (struct cfi_term){.base = is_pc ? BASE_NONE : (uint8_t)number};
    return (is_pc || number < DWARF_REGISTERS) && add_to(term, is_pc ? offset + address % 4096 : offset);
}

/* For the operations that only push a value. */
static bool operand_of(const Dwarf_Op *op, uint64_t address, struct cfi_term *term)
{
    *term = (struct cfi_term){.base = op->atom == DW_OP_call_frame_cfa ? BASE_CFA : BASE_NONE};
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        return add_to(term, op->atom - (uint64_t)DW_OP_lit0);
    if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
        return add_to(term, op->number);
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return from_register(term, op->atom - (uint64_t)DW_OP_breg0, op->number, address);
    if (op->atom == DW_OP_bregx || op->atom == DW_OP_regx)
        return from_register(term, op->number, op->atom == DW_OP_bregx ? op->number2 : 0, address);
    return op->atom == DW_OP_call_frame_cfa;
}

static bool combine(uint8_t atom, struct cfi_term *left, const struct cfi_term *right)
{
    if (right->base != BASE_NONE)
        return false;
    if (atom == DW_OP_plus || atom == DW_OP_minus)
        return add_to(left, (uint64_t)(atom == DW_OP_plus ? right->offset : -(int64_t)right->offset));
    if (left->base != BASE_NONE)
        return false;
    if (atom == DW_OP_and)
        left->offset &= right->offset;
    else if (atom == DW_OP_ge)
        left->offset = left->offset >= right->offset;
    else
        return atom == DW_OP_shl && right->offset >= 0 && right->offset < 31 &&
               !__builtin_mul_overflow(left->offset, 1 << right->offset, &left->offset);
    return true;
}

static bool reduce(const Dwarf_Op *ops, size_t count, uint64_t address, struct cfi_term *result)
{
    struct cfi_term terms[MAX_OPERANDS];
    size_t depth = 0;
    for (const Dwarf_Op *op = ops; op < ops + count; op++) {
        bool done;
        if (op->atom == DW_OP_deref)
            done = depth > 0 && read_through(&terms[depth - 1]);
        else if (op->atom == DW_OP_plus_uconst)
            done = depth > 0 && add_to(&terms[depth - 1], op->number);
        else if (depth < MAX_OPERANDS && operand_of(op, address, &terms[depth]))
            done = ++depth;
        else
            done = depth-- > 1 && combine(op->atom, &terms[depth - 1], &terms[depth]);
        if (!done)
            return false;
    }
    if (depth == 0)
        return false;
    *result = terms[depth - 1];
    return result->base != BASE_NONE;
}

enum saving {
    SAVED,
    UNTOUCHED,
    UNDEFINED,
    OBSCURE,
};

static enum saving saving_of(Dwarf_Frame *frame, int number, uint64_t address, struct cfi_term *term)
{
    Dwarf_Op room[3];
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_register(frame, number, room, &ops, &count) != 0)
        return OBSCURE;
    if (count == 0)
        return ops ? UNDEFINED : UNTOUCHED;
    bool is_value = ops[count - 1].atom == DW_OP_stack_value;
    if (!reduce(ops, count - is_value, address, term))
        return OBSCURE;
    term->target = (uint8_t)number;
    return is_value || ops[count - 1].atom == DW_OP_regx || read_through(term) ? SAVED : OBSCURE;
}

static bool find_return(Dwarf_Frame *frame, uint64_t address, struct cfi_rule *rule)
{
    int number = dwarf_frame_info(frame, NULL, NULL, &rule->signal);
    enum saving saving = number < 0 ? OBSCURE : saving_of(frame, number, address, &rule->return_address);
    rule->outermost = saving == UNDEFINED;
    rule->return_address.target = 0;
    if (saving == UNTOUCHED)
        rule->return_address = (struct cfi_term){.base = (uint8_t)number};
    return saving != OBSCURE && (saving != UNTOUCHED || number < DWARF_REGISTERS);
}

static bool read_rule(Dwarf_Frame *frame, uint64_t address, struct cfi_rule *rule)
{
    *rule = (struct cfi_rule){.kept = 0};
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_cfa(frame, &ops, &count) != 0 || !reduce(ops, count, address, &rule->cfa) ||
        rule->cfa.base == BASE_CFA || !find_return(frame, address, rule))
        return false;

    for (int number = 0; number < DWARF_REGISTERS; number++) {
        if (!(CALLEE_SAVED_REGISTERS >> number & 1))
            continue;
        /* The ABI keeps these, though libdw's defaults call some of them undefined. */
        enum saving saving = saving_of(frame, number, address, &rule->saved[rule->count]);
        rule->count = (uint8_t)(rule->count + (saving == SAVED));
        rule->kept |= (uint32_t)(saving == UNTOUCHED || saving == UNDEFINED) << number;
    }
    return true;
}

static uint64_t end_of_row_at(Dwarf_CFI *cfi, uint64_t address)
{
    Dwarf_Frame *frame;
    Dwarf_Addr end = 0;
    if (dwarf_cfi_addrframe(cfi, address, &frame) == 0) {
        dwarf_frame_info(frame, NULL, &end, NULL);
        free(frame);
    }
    return end;
}

/* A PLT's rule, which comes to several operations, depends on the address. After DW_CFA_restore_state libdw gives the
 * start of the row that was remembered, so a start counts only if its row has the same end. */
static void find_span(Dwarf_CFI *cfi, Dwarf_Frame *frame, struct address_range *span)
{
    Dwarf_Op *ops;
    size_t count;
    Dwarf_Addr start;
    if (dwarf_frame_cfa(frame, &ops, &count) != 0 || count != 1 ||
        dwarf_frame_info(frame, &start, &span->end, NULL) < 0)
        return;
    if (end_of_row_at(cfi, start) == span->end)
        span->start = start;
}

bool cfi_rule_at(struct elf_file *file, uint64_t address, struct cfi_rule *rule, struct address_range *span)
{
    Dwarf_Frame *frame;
    *span = (struct address_range){address, address + 1};
    if (dwarf_cfi_addrframe(elf_file_cfi(file), address, &frame) != 0)
        return false;
    bool found = read_rule(frame, address, rule);
    find_span(elf_file_cfi(file), frame, span);
    free(frame);
    return found;
}

static bool is_valid(const struct cfi_term *term)
{
    return (term->base < DWARF_REGISTERS || term->base == BASE_CFA) && term->target < DWARF_REGISTERS;
}

bool cfi_rule_is_valid(const struct cfi_rule *rule)
{
    bool valid = rule->count <= CALLEE_SAVED_COUNT && is_valid(&rule->cfa) && is_valid(&rule->return_address);
    for (uint32_t index = 0; valid && index < rule->count; index++)
        valid = is_valid(&rule->saved[index]);
    return valid;
}

static enum step evaluate(const struct cfi_term *term, const struct stack_copy *stack,
                          const struct registers *registers, uint64_t cfa, uint64_t *value)
{
    if (term->base != BASE_CFA && !(registers->known >> term->base & 1))
        return STEP_FAILED;
    uint64_t address = (term->base == BASE_CFA ? cfa : registers->values[term->base]) + (uint64_t)term->offset;
    *value = address;
    if (term->read && !stack_copy_read(stack, address, value))
        return address > stack->start ? STEP_OFF_THE_COPY : STEP_FAILED;
    *value += (uint64_t)term->addend;
    return STEP_CALLER;
}

enum step cfi_step(const struct cfi_rule *rule, const struct stack_copy *stack, struct registers *registers)
{
    if (!rule || rule->outermost)
        return rule ? STEP_ROOT : STEP_FAILED;
    uint64_t cfa;
    uint64_t pc;
    enum step step = evaluate(&rule->cfa, stack, registers, 0, &cfa);
    if (step == STEP_CALLER)
        step = evaluate(&rule->return_address, stack, registers, cfa, &pc);
    if (step != STEP_CALLER)
        return step;
    /* Only a function that has its return address in a register can do without a frame. */
    uint64_t sp = registers->values[DWARF_SP];
    if (!rule->signal && (cfa < sp || (cfa == sp && rule->return_address.read)))
        return STEP_FAILED;

    uint64_t values[CALLEE_SAVED_COUNT];
    uint32_t known = registers->known & rule->kept;
    for (uint32_t index = 0; index < rule->count; index++) {
        const struct cfi_term *term = &rule->saved[index];
        values[index] = 0;
        known |= (uint32_t)(evaluate(term, stack, registers, cfa, &values[index]) == STEP_CALLER) << term->target;
    }
    for (uint32_t index = 0; index < rule->count; index++)
        registers->values[rule->saved[index].target] = values[index];
    registers->values[DWARF_SP] = cfa;
    registers->known = known | UINT32_C(1) << DWARF_SP;
    registers->pc = pc & CODE_ADDRESS_MASK;
    return rule->signal ? STEP_INTERRUPTED : STEP_CALLER;
}
