#include "target/decoder.h"

enum {
    LONGEST_INSTRUCTION = 15,
    MAX_CACHED = 65536,
    WINDOW_BYTES = 512,
};

struct code {
    const struct elf_file *file;
    csh handle;
    cs_insn *decoded;  /* NULL if the disassembler is not available */
    GHashTable *cache; /* address → struct instruction, whose length is 0 if there is none */

    /* The last bytes that were read from the file, since an instruction is most often followed by the next. */
    uint64_t window_start;
    size_t window_size;
    uint8_t window[WINDOW_BYTES];
};

struct code *code_new(const struct elf_file *file)
{
    struct code *code = g_new0(struct code, 1);
    code->file = file;
    code->cache = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    if (decoder_open(&code->handle)) {
        cs_option(code->handle, CS_OPT_DETAIL, CS_OPT_ON);
        code->decoded = cs_malloc(code->handle);
    }
    return code;
}

void code_free(struct code *code)
{
    if (!code)
        return;
    if (code->decoded) {
        cs_free(code->decoded, 1);
        cs_close(&code->handle);
    }
    g_hash_table_unref(code->cache);
    g_free(code);
}

static uint32_t registers_written(const struct code *code)
{
    cs_regs read;
    cs_regs written;
    uint8_t read_count;
    uint8_t written_count;
    if (cs_regs_access(code->handle, code->decoded, read, &read_count, written, &written_count) != CS_ERR_OK)
        return UINT32_MAX;

    uint32_t mask = 0;
    for (uint8_t index = 0; index < written_count; index++) {
        uint8_t number = decoder_register(written[index]);
        if (number < REGISTER_COUNT)
            mask |= 1U << number;
    }
    return mask;
}

bool code_decode_bytes(struct code *code, const uint8_t *bytes, size_t size, uint64_t address,
                       struct instruction *instruction)
{
    if (!code->decoded || !cs_disasm_iter(code->handle, &bytes, &size, &address, code->decoded))
        return false;
    *instruction = (struct instruction){
        .length = (uint8_t)code->decoded->size,
        .clobbers = registers_written(code),
        .value = REGISTER_OTHER,
        .second_value = REGISTER_OTHER,
        .tested = REGISTER_NONE,
        .base = REGISTER_OTHER,
        .index = REGISTER_NONE,
    };
    decoder_translate(code->decoded, instruction);
    instruction->adds_one |= instruction->effect == EFFECT_ADDRESS && instruction->offset == 1;
    return true;
}

static bool is_in_window(const struct code *code, uint64_t address)
{
    uint64_t offset = address - code->window_start;
    return offset < code->window_size && code->window_size - offset >= LONGEST_INSTRUCTION;
}

static struct instruction *decode(struct code *code, uint64_t address)
{
    if (!is_in_window(code, address)) {
        code->window_start = address;
        code->window_size = elf_file_read_some(code->file, address, code->window, sizeof(code->window));
    }
    struct instruction *instruction = g_new0(struct instruction, 1);
    if (is_in_window(code, address))
        code_decode_bytes(code, code->window + (address - code->window_start), LONGEST_INSTRUCTION, address,
                          instruction);
    return instruction;
}

bool code_decode(struct code *code, uint64_t address, struct instruction *instruction)
{
    struct instruction *cached = g_hash_table_lookup(code->cache, GSIZE_TO_POINTER(address));
    if (!cached) {
        if (g_hash_table_size(code->cache) >= MAX_CACHED)
            g_hash_table_remove_all(code->cache);
        cached = decode(code, address);
        g_hash_table_insert(code->cache, GSIZE_TO_POINTER(address), cached);
    }
    *instruction = *cached;
    return instruction->length > 0;
}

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
    holders &= instruction->effect == EFFECT_CALL ? decoder_kept_by_calls() : ~instruction->clobbers;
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
