/* The names that the walker looks for in a program. A symbol's number differs between processes, and is not known
 * before the gem that uses it is loaded, so symbols are recognised by their text, once for each process. */
#pragma once

#include "walk/reading.h"

enum word {
    WORD_UNREAD, /* it could not be read this time */
    WORD_OTHER,
    WORD_DATADOG_CONTEXT, /* with any ending */
    WORD_OTEL_STORAGE,
    WORD_OTEL_FIRST_STORAGE,
    WORD_CURRENT_SPAN,
    WORD_SERVER,
    WORD_WEB,
    WORD_PROXY,
    WORD_WORKER,
    IVAR_ACTIVE_SPAN,
    IVAR_ACTIVE_TRACE,
    IVAR_CONTEXT,
    IVAR_ENTRIES,
    IVAR_ID,
    IVAR_KIND,
    IVAR_NAME,
    IVAR_OTEL_CONTEXT,
    IVAR_REMOTE,
    IVAR_RESOURCE,
    IVAR_ROOT_SPAN,
    IVAR_SPAN_ID,
    IVAR_TRACE_ID,
    IVAR_TYPE,
    WORD_COUNT
};

/* Both give an enum word, and overwrite the walk's description. The second sets `faults` with WORD_UNREAD. */
int walk_word_of_string(walk_ref ref, uint64_t string);
int walk_word_of_serial(walk_ref ref, uint64_t serial);

/* Copies a string into the description as its name, with zeros after it up to `padded` bytes. */
WALK_INLINE bool copy_padded(walk_ref ref, struct walk *walk, uint32_t kind, uint64_t string, uint32_t padded)
{
    walk_begin_description(ref, kind);
    for (uint32_t offset = 0; offset < padded; offset += WORD)
        *(volatile uint64_t *)(void *)&walk->description.bytes[offset] = 0;
    return walk_copy_string(ref, string, TEXT_NAME) && !walk->description.texts[TEXT_NAME].address;
}

WALK_INLINE uint64_t copied_word(const struct walk *walk, uint32_t index)
{
    return *(const uint64_t *)(const void *)&walk->description.bytes[(uint64_t)index * WORD];
}
