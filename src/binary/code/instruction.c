#include "binary/code/instruction.h"

#if defined(__x86_64__)
#define CALLEE_SAVED UINT32_C(0x3f) /* r15 to r12, rbp and rbx */
#else
#define CALLEE_SAVED UINT32_C(0x3ff80000) /* x19 to x29 */
#endif

bool instruction_accesses(const struct instruction *instruction, enum effect effect, uint32_t offset)
{
    return instruction->effect == effect && register_mask(instruction->base) && instruction->index == REGISTER_NONE &&
           instruction->offset <= offset && offset - instruction->offset < instruction->width;
}

uint8_t instruction_word_at(const struct instruction *instruction, uint32_t offset)
{
    if (instruction->offset == offset && instruction->width >= sizeof(uint64_t))
        return instruction->value;
    bool is_second = instruction->offset == (int64_t)offset - (int64_t)sizeof(uint64_t);
    return is_second ? instruction->second_value : REGISTER_NONE;
}

uint32_t instruction_carries(const struct instruction *instruction, uint32_t holders)
{
    bool copies = instruction->effect == EFFECT_ADDRESS && (holders & register_mask(instruction->base)) &&
                  instruction->index == REGISTER_NONE && instruction->offset == 0;
    holders &= instruction->effect == EFFECT_CALL ? CALLEE_SAVED : ~instruction->clobbers;
    return holders | (copies ? register_mask(instruction->value) : 0);
}

static bool value_of(const struct machine *machine, uint8_t number, uint64_t *value)
{
    if (number == REGISTER_NONE)
        *value = 0;
    else if (number == REGISTER_BIAS)
        *value = machine->bias;
    else if (number < REGISTER_COUNT && (machine->known >> number & 1))
        *value = machine->values[number];
    else
        return false;
    return true;
}

bool machine_operand(const struct machine *machine, const struct instruction *instruction, uint64_t *address)
{
    uint64_t base;
    uint64_t index;
    if (!value_of(machine, instruction->base, &base) || !value_of(machine, instruction->index, &index))
        return false;
    *address = base + index * instruction->scale + (uint64_t)instruction->offset;
    return true;
}

void machine_set(struct machine *machine, uint8_t number, uint64_t value)
{
    if (number >= REGISTER_COUNT)
        return;
    machine->values[number] = value;
    machine->known |= 1U << number;
}

void machine_step(struct machine *machine, const struct instruction *instruction)
{
    uint64_t address;
    bool computes = instruction->effect == EFFECT_ADDRESS && machine_operand(machine, instruction, &address);
    machine->known &= ~instruction->clobbers;
    if (computes)
        machine_set(machine, instruction->value, address);
}
