#include "ruby/sites/gc_code.h"

enum {
    SPAN_BYTES = 192 * 1024, /* on either side */
    MAX_FUNCTION_BYTES = 64 * 1024,
    MAX_DECODED_BYTES = 2 * SPAN_BYTES, /* only functions that overlap could come to more */
};

struct gc_code {
    struct code *decoder;
    struct elf_file *file;
    struct code_block block;
    uint8_t *bytes;
    GHashTable *listings; /* by the function's address */
    size_t decoded_bytes;
};

static bool read_around(struct gc_code *code, const struct elf_file *file, uint64_t landmark)
{
    const struct elf_segment *segment = elf_file_code_segment(file, landmark);
    if (!segment)
        return false;
    uint64_t before = MIN(landmark - segment->address, SPAN_BYTES);
    uint64_t after = MIN(segment->file_size - (landmark - segment->address), SPAN_BYTES);
    code->bytes = g_malloc(before + after);
    code->block = (struct code_block){code->bytes, before + after, landmark - before};
    return elf_file_read(file, code->block.address, code->bytes, code->block.size);
}

struct gc_code *gc_code_new(struct ruby_binary *binary)
{
    g_autoptr(GcCode) code = g_new0(struct gc_code, 1);
    code->decoder = binary->code;
    code->listings = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)listing_free);
    uint64_t landmark = elf_file_symbol(binary->file, "rb_gc_count");
    if (!landmark || !read_around(code, binary->file, landmark))
        return NULL;
    code->file = binary->file;
    return g_steal_pointer(&code);
}

void gc_code_free(struct gc_code *code)
{
    if (!code)
        return;
    g_hash_table_unref(code->listings);
    g_free(code->bytes);
    g_free(code);
}

const struct code_block *gc_code_bytes(const struct gc_code *code)
{
    return &code->block;
}

static struct listing *listing_of(struct gc_code *code, const struct function_range *function)
{
    struct listing *listing = g_hash_table_lookup(code->listings, GSIZE_TO_POINTER(function->address));
    uint64_t start = function->address - code->block.address;
    if (listing || start >= code->block.size || function->size > MIN(code->block.size - start, MAX_FUNCTION_BYTES) ||
        code->decoded_bytes > MAX_DECODED_BYTES)
        return listing;
    listing = listing_new(code->decoder, code->bytes + start, function->size, function->address);
    g_hash_table_insert(code->listings, GSIZE_TO_POINTER(function->address), listing);
    code->decoded_bytes += function->size;
    return listing;
}

GPtrArray *gc_code_functions(struct gc_code *code, const GArray *guesses)
{
    GPtrArray *listings = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    struct function_range function = {0};
    for (guint index = 0; index < guesses->len; index++) {
        uint64_t guess = g_array_index(guesses, uint64_t, index);
        if (guess - function.address < function.size || !elf_file_function_at(code->file, guess, &function))
            continue;
        struct listing *listing = listing_of(code, &function);
        if (listing && listing->count > 0 && g_hash_table_add(seen, listing))
            g_ptr_array_add(listings, listing);
    }
    return listings;
}
