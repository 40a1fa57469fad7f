/* Arrays, strings and symbols. */
#include "walk/objects/slot.h"

enum {
    WORDS_A_SYMBOL = 2, /* its name, then the symbol itself */
};

WALK_STEP uint64_t walk_array_entry(walk_ref ref, uint64_t array, uint64_t index)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;

    struct object_copy copy;
    uint64_t flags = copy_object(walk, array, &copy);
    if (!has_type(layout, flags, layout->type_array))
        return 0;

    uint64_t length = object_word(&copy, layout->array_length);
    uint64_t entries = object_word(&copy, layout->array_pointer);
    if (flags & layout->array_is_embedded) {
        length = (flags & layout->array_length_mask) >> (layout->array_length_shift % 64);
        entries = array + layout->array_embedded;
    }
    return index < length ? peek(walk, entries + index * WORD) : 0;
}

/* From Ruby 4.1 a chunk, and later the list of chunks too, is a T_DATA object. This gives its struct, or 0. */
WALK_INLINE uint64_t data_of(struct walk *walk, uint64_t object)
{
    const struct ruby_layout *layout = &walk->build.layout;
    struct object_copy copy;
    if (!has_type(layout, copy_object(walk, object, &copy), layout->type_data))
        return 0;
    return object_word(&copy, layout->data_type) & DATA_EMBEDDED ? object + layout->data_pointer
                                                                 : object_word(&copy, layout->data_pointer);
}

WALK_LOCAL_STEP uint64_t walk_chunk_in_directory(walk_ref ref, uint64_t chunks, uint64_t index)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t directory = data_of(walk, chunks);
    return directory && index < peek(walk, directory + layout->symbol_chunk_count)
               ? peek(walk, peek(walk, directory + layout->symbol_chunks) + index * WORD)
               : 0;
}

WALK_LOCAL_STEP uint64_t walk_name_in_darray(walk_ref ref, uint64_t chunk, uint64_t index)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t darray = data_of(walk, chunk);
    uint64_t entry = darray + layout->darray_header_size + index * layout->symbol_entry_size;
    return darray ? peek(walk, entry + layout->symbol_entry_name) : 0;
}

WALK_STEP uint64_t walk_symbol_name(walk_ref ref, uint64_t serial)
{
    struct walk *walk = step_walk(ref);
    uint64_t chunks = peek(walk, walk->bias + walk->build.globals.symbol_table);
    uint64_t chunk = layout_has(walk->build.layout.symbol_chunks)
                         ? walk_chunk_in_directory(ref, chunks, serial / SYMBOLS_A_CHUNK)
                         : walk_array_entry(ref, chunks, serial / SYMBOLS_A_CHUNK);
    return layout_has(walk->build.layout.symbol_entry_name)
               ? walk_name_in_darray(ref, chunk, serial % SYMBOLS_A_CHUNK)
               : walk_array_entry(ref, chunk, serial % SYMBOLS_A_CHUNK * WORDS_A_SYMBOL);
}

WALK_INLINE int append_text(struct walk *walk, struct text *text, uint64_t address, uint64_t length)
{
    struct description *description = &walk->description;
    uint64_t start = description->byte_count;
    OPAQUE(start);
    if (start > (uint64_t)TEXT_SLOTS * TEXT_MAX_BYTES)
        return 0;

    text->cut = length > TEXT_MAX_BYTES;
    OPAQUE(length);
    if (length > TEXT_MAX_BYTES)
        length = TEXT_MAX_BYTES;
    text->start = (uint16_t)start;
    text->length = (uint16_t)length;

    if (!platform_read(walk, address, description->bytes + start, (uint32_t)length)) {
        description->byte_count += text->length;
    } else if (walk_in_binary(walk, address)) {
        /* Ruby's own labels point into its binary, whose pages a forked child has not faulted in. */
        text->address = address - walk->bias;
    } else {
        walk->faults = 1;
        return 0;
    }
    text->present = 1;
    return 1;
}

WALK_STEP int walk_copy_string(walk_ref ref, uint64_t string, uint32_t slot)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;

    struct object_copy copy;
    uint64_t flags = copy_object(walk, string, &copy);
    if (!has_type(layout, flags, layout->type_string))
        return 0;

    uint64_t length = object_word(&copy, layout->string_length);
    uint64_t bytes = object_word(&copy, layout->string_pointer);
    if (!(flags & layout->string_on_heap)) {
        bytes = string + layout->string_embedded;
        length = layout_has(layout->string_embedded_length)
                     ? object_word(&copy, layout->string_embedded_length)
                     : (flags & layout->string_length_mask) >> (layout->string_length_shift % 64);
    }

    uint64_t index = slot;
    OPAQUE(index);
    struct text *text = &walk->description.texts[index % TEXT_SLOTS];
    text->encoding = encoding_of(layout, flags);
    return append_text(walk, text, bytes, length);
}
