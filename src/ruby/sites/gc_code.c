#include "ruby/sites/gc_code.h"

enum {
    SPAN_BYTES = 192 * 1024, /* on either side */
    MAX_FUNCTION_BYTES = 64 * 1024,
    MAX_DECODED_BYTES = 2 * SPAN_BYTES, /* only functions that overlap could come to more */
};

struct gc_code gc_code_read(struct ruby_binary *binary)
{
    struct gc_code code = {binary, .listings = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)listing_free)};
    uint64_t middle = elf_file_symbol(binary->file, "rb_gc_count");
    const struct elf_segment *segment = middle ? elf_file_code_segment(binary->file, middle) : NULL;
    if (!segment)
        return code;
    uint64_t before = MIN(middle - segment->address, SPAN_BYTES);
    uint64_t size = before + MIN(segment->file_size - (middle - segment->address), SPAN_BYTES);
    g_autofree uint8_t *bytes = g_malloc(size);
    if (elf_file_read(binary->file, middle - before, bytes, size))
        code.block = (struct code_block){g_steal_pointer(&bytes), size, middle - before};
    return code;
}

void gc_code_clear(struct gc_code *code)
{
    g_hash_table_unref(code->listings);
    g_free((gpointer)code->block.bytes);
}

static struct listing *listing_of(struct gc_code *code, const struct function_range *function)
{
    struct listing *listing = g_hash_table_lookup(code->listings, GSIZE_TO_POINTER(function->address));
    uint64_t start = function->address - code->block.address;
    if (listing || start >= code->block.size || function->size > MIN(code->block.size - start, MAX_FUNCTION_BYTES) ||
        code->decoded_bytes > MAX_DECODED_BYTES)
        return listing;
    listing = listing_new(code->binary->code, code->block.bytes + start, function->size, function->address);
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
        if (guess - function.address < function.size || !elf_file_function_at(code->binary->file, guess, &function))
            continue;
        struct listing *listing = listing_of(code, &function);
        if (listing && listing->count > 0 && g_hash_table_add(seen, listing))
            g_ptr_array_add(listings, listing);
    }
    return listings;
}
