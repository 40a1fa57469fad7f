/* The names that the walker looks for in a program. A symbol's number differs between processes, and is not known
 * before the gem that uses it is loaded, so symbols are recognised by their text, once for each process.
 *
 * A word stands for a text. It is one of the numbers below, or else the text's hash, as in label rules. */
#pragma once

#include "walk/reading.h"

enum word {
    WORD_UNREAD,          /* it could not be read this time */
    WORD_OTHER,           /* it is no string */
    WORD_DATADOG_CONTEXT, /* with any ending */
    WORD_OTEL_STORAGE,
    WORD_OTEL_FIRST_STORAGE,
    WORD_CURRENT_SPAN,
    WORD_SERVER,
    WORD_CONSUMER,
    WORD_WEB,
    WORD_PROXY,
    WORD_WORKER,
    IVAR_ACTIVE_SPAN,
    IVAR_ACTIVE_TRACE,
    IVAR_CONTEXT,
    IVAR_DATADOG_SPAN,
    IVAR_DATADOG_TRACE,
    IVAR_ENTRIES,
    IVAR_ID,
    IVAR_KIND,
    IVAR_NAME,
    IVAR_OTEL_CONTEXT,
    IVAR_OTEL_VALUES,
    IVAR_PARENT_SPAN_ID,
    IVAR_REMOTE,
    IVAR_RESOURCE,
    IVAR_ROOT_SPAN,
    IVAR_SPAN_ID,
    IVAR_TRACE_ID,
    IVAR_TYPE,
    WORD_COUNT
};

/* These give a word, and overwrite the walk's description. The second sets `faults` with WORD_UNREAD. */
uint64_t walk_word_of_string(walk_ref ref, uint64_t string);
uint64_t walk_word_of_serial(walk_ref ref, uint64_t serial);
uint64_t walk_word_of_key(walk_ref ref, uint64_t key); /* for a Symbol, the complement of its word */

/* The word of the description's bytes, which have zeros after them up to the longest name above. */
uint64_t walk_word_of_copy(walk_ref ref);

/* Of some of the description's bytes, of which at most LABEL_MAX_NAME_BYTES are read. */
uint64_t walk_hash_text(walk_ref ref, uint32_t start, uint32_t length);

WALK_INLINE bool is_static_symbol(const struct ruby_layout *layout, uint64_t value)
{
    return (uint8_t)value == layout->symbol_tag;
}

WALK_INLINE uint64_t serial_of_symbol(const struct ruby_layout *layout, uint64_t symbol)
{
    return serial_of_name(layout, symbol >> (layout->symbol_id_shift % 64));
}

/* Copies a string into the description as its name, with zeros after it up to `padded` bytes. */
WALK_INLINE bool copy_padded(walk_ref ref, struct walk *walk, uint32_t kind, uint64_t string, uint32_t padded)
{
    walk_begin_description(ref, kind);
    clear_words(walk->description.bytes, padded);
    return walk_copy_string(ref, string, TEXT_NAME) && !walk->description.texts[TEXT_NAME].address;
}

WALK_INLINE uint64_t copied_word(const struct walk *walk, uint32_t index)
{
    return *(const uint64_t *)(const void *)&walk->description.bytes[(uint64_t)index * WORD];
}
