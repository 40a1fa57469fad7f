/* Decoding, with its caches. Capstone runs only in a parser, so the profiler sends it the bytes. */
#include "binary/code/code.h"

#include "binary/code/common_forms.h"
#include "binary/code/decoder.h"

#include <string.h>

enum {
    LONGEST_INSTRUCTION = 15,
    MAX_CACHED = 65536,
    RUN_BYTES = 128,
    BLOCK_BYTES = 1024,
    MAX_BLOCKS = 512,
};

/* A part of the file, with the rest of any instruction that starts in it. */
struct block {
    size_t size;
    uint8_t bytes[BLOCK_BYTES + LONGEST_INSTRUCTION];
};

/* Straight-line code, as far as one question to the parser covers. */
struct run {
    uint64_t address;
    uint64_t size;
    uint8_t bytes[RUN_BYTES];
};

struct code {
    const struct elf_file *file;
    struct parser *parser; /* NULL within one, which needs no cache */

    /* Each holds a struct instruction, whose length is 0 if there is none. */
    GHashTable *by_address;
    GHashTable *by_bytes; /* the key is a run of up to LONGEST_INSTRUCTION bytes */
    GHashTable *blocks;   /* address → struct block */
    bool unanswered;
};

struct code *code_new(const struct elf_file *file, struct parser *parser)
{
    struct code *code = g_new0(struct code, 1);
    code->file = file;
    code->parser = parser;
    code->by_address = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    code->by_bytes = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, g_free);
    code->blocks = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return code;
}

void code_free(struct code *code)
{
    if (!code)
        return;
    g_hash_table_unref(code->by_address);
    g_hash_table_unref(code->by_bytes);
    g_hash_table_unref(code->blocks);
    g_free(code);
}

static uint32_t registers_written(csh handle, const cs_insn *decoded)
{
    cs_regs read;
    cs_regs written;
    uint8_t read_count;
    uint8_t written_count;
    if (cs_regs_access(handle, decoded, read, &read_count, written, &written_count) != CS_ERR_OK)
        return UINT32_MAX;

    uint32_t mask = 0;
    for (uint8_t index = 0; index < written_count; index++) {
        uint8_t number = decoder_register(written[index]);
        if (number < REGISTER_COUNT)
            mask |= 1U << number;
    }
    return mask;
}

static bool disassemble(const uint8_t *bytes, size_t size, uint64_t address, struct instruction *instruction)
{
    /* For the life of the parser's process, which has one thread. */
    static csh handle;
    static cs_insn *decoded;
    if (!decoded && decoder_open(&handle) == CS_ERR_OK) {
        cs_option(handle, CS_OPT_DETAIL, CS_OPT_ON);
        decoded = cs_malloc(handle);
    }
    if (!decoded || !cs_disasm_iter(handle, &bytes, &size, &address, decoded))
        return false;
    *instruction = (struct instruction){
        .length = (uint8_t)decoded->size,
        .clobbers = registers_written(handle, decoded),
        .value = REGISTER_OTHER,
        .second_value = REGISTER_OTHER,
        .tested = REGISTER_NONE,
        .base = REGISTER_OTHER,
        .index = REGISTER_NONE,
    };
    decoder_translate(decoded, instruction);
    instruction->adds_one |= instruction->effect == EFFECT_ADDRESS && instruction->offset == 1;
    return true;
}

/* Gives the instructions up to the first that may go elsewhere. */
static bool answer_with_run(struct job *job, GError **error)
{
    (void)error;
    const struct run *run = job->question;
    struct instruction instruction = {.effect = EFFECT_NONE};
    for (size_t at = 0; instruction.effect < EFFECT_CALL &&
                        disassemble(run->bytes + at, run->size - at, run->address + at, &instruction);
         at += instruction.length)
        job_answer(job, &instruction, sizeof(instruction));
    return true;
}

static GBytes *key_at(const struct run *run, size_t at)
{
    struct run key = {run->address + at, .size = MIN(run->size - at, LONGEST_INSTRUCTION)};
    memcpy(key.bytes, run->bytes + at, key.size);
    return g_bytes_new(&key, offsetof(struct run, bytes) + key.size);
}

/* Gives the first of its instructions, or NULL if the parser has not answered. */
static const struct instruction *cache_run(struct code *code, GHashTable *cache, const struct run *run)
{
    struct parser_request request = {answer_with_run, elf_file_descriptor(code->file), run, .size = sizeof(*run)};
    g_autoptr(GBytes) answer = parser_ask(code->parser, &request, NULL);
    if (!answer)
        return NULL;
    if (g_hash_table_size(cache) >= MAX_CACHED)
        g_hash_table_remove_all(cache);

    gsize size;
    const struct instruction *instructions = g_bytes_get_data(answer, &size);
    size_t count = size / sizeof(*instructions);
    const struct instruction *first = NULL;
    size_t index = 0;
    size_t at = 0;
    do {
        struct instruction *copy = g_new0(struct instruction, 1);
        if (index < count && instructions[index].length <= run->size - at)
            *copy = instructions[index];
        g_hash_table_replace(cache, cache == code->by_bytes ? key_at(run, at) : GSIZE_TO_POINTER(run->address + at),
                             copy);
        first = first ? first : copy;
        at += copy->length ? copy->length : RUN_BYTES;
    } while (++index < count && at < run->size);
    return first;
}

static bool copy_cached(struct code *code, const struct instruction *cached, struct instruction *instruction)
{
    code->unanswered = !cached;
    if (cached)
        *instruction = *cached;
    return cached && cached->length > 0;
}

bool code_decode(struct code *code, uint64_t address, struct instruction *instruction)
{
    const struct instruction *cached = g_hash_table_lookup(code->by_address, GSIZE_TO_POINTER(address));
    if (!cached) {
        struct run run = {.address = address};
        run.size = elf_file_read_some(code->file, address, run.bytes, sizeof(run.bytes));
        if (!code->parser)
            return disassemble(run.bytes, run.size, address, instruction);
        cached = cache_run(code, code->by_address, &run);
    }
    return copy_cached(code, cached, instruction);
}

bool code_decode_bytes(struct code *code, const uint8_t *bytes, size_t size, uint64_t address,
                       struct instruction *instruction)
{
    if (!code->parser)
        return disassemble(bytes, size, address, instruction);
    struct run run = {address, .size = MIN(size, RUN_BYTES)};
    memcpy(run.bytes, bytes, run.size);
    g_autoptr(GBytes) key = key_at(&run, 0);
    const struct instruction *cached = g_hash_table_lookup(code->by_bytes, key);
    return copy_cached(code, cached ? cached : cache_run(code, code->by_bytes, &run), instruction);
}

static const struct block *block_at(struct code *code, uint64_t address)
{
    struct block *block = g_hash_table_lookup(code->blocks, GSIZE_TO_POINTER(address));
    if (block)
        return block;
    if (g_hash_table_size(code->blocks) >= MAX_BLOCKS)
        g_hash_table_remove_all(code->blocks);
    block = g_new(struct block, 1);
    block->size = elf_file_read_some(code->file, address, block->bytes, sizeof(block->bytes));
    g_hash_table_insert(code->blocks, GSIZE_TO_POINTER(address), block);
    return block;
}

bool code_skim(struct code *code, uint64_t address, struct instruction *instruction)
{
    size_t offset = address % BLOCK_BYTES;
    const struct block *block = block_at(code, address - offset);
    code->unanswered = false;
    return (offset < block->size &&
            common_form_decode(block->bytes + offset, block->size - offset, address, instruction)) ||
           code_decode(code, address, instruction);
}

bool code_skim_bytes(struct code *code, const uint8_t *bytes, size_t size, uint64_t address,
                     struct instruction *instruction)
{
    code->unanswered = false;
    return common_form_decode(bytes, size, address, instruction) ||
           code_decode_bytes(code, bytes, size, address, instruction);
}

bool code_went_unanswered(const struct code *code)
{
    return code->unanswered;
}
