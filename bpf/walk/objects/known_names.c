/* See known_names.h. */
#include "walk/objects/known_names.h"

enum {
    SPELLING_WORDS = 5,
    DATADOG_PREFIX_WORDS = 2,
    CACHED_WORD = 0x776f7264,
};

static const union {
    char text[SPELLING_WORDS * WORD];
    uint64_t words[SPELLING_WORDS];
} SPELLINGS[WORD_COUNT] = {
    [WORD_DATADOG_CONTEXT] = {"datadog_context_"},
    [WORD_OTEL_STORAGE] = {"__opentelemetry_context_storage__"},
    [WORD_OTEL_FIRST_STORAGE] = {"__opentelemetry_context__"},
    [WORD_CURRENT_SPAN] = {"current-span"},
    [WORD_SERVER] = {"server"},
    [WORD_CONSUMER] = {"consumer"},
    [WORD_WEB] = {"web"},
    [WORD_PROXY] = {"proxy"},
    [WORD_WORKER] = {"worker"},
    [IVAR_ACTIVE_SPAN] = {"@active_span"},
    [IVAR_ACTIVE_TRACE] = {"@active_trace"},
    [IVAR_CONTEXT] = {"@context"},
    [IVAR_DATADOG_SPAN] = {"@datadog_span"},
    [IVAR_DATADOG_TRACE] = {"@datadog_trace"},
    [IVAR_ENTRIES] = {"@entries"},
    [IVAR_ID] = {"@id"},
    [IVAR_KIND] = {"@kind"},
    [IVAR_NAME] = {"@name"},
    [IVAR_OTEL_CONTEXT] = {"@opentelemetry_context"},
    [IVAR_OTEL_VALUES] = {"@otel_values"},
    [IVAR_PARENT_SPAN_ID] = {"@parent_span_id"},
    [IVAR_REMOTE] = {"@remote"},
    [IVAR_RESOURCE] = {"@resource"},
    [IVAR_ROOT_SPAN] = {"@root_span"},
    [IVAR_SPAN_ID] = {"@span_id"},
    [IVAR_TRACE_ID] = {"@trace_id"},
    [IVAR_TYPE] = {"@type"},
};

WALK_INLINE bool is_spelled(const struct walk *walk, uint32_t word)
{
    uint32_t length = word == WORD_DATADOG_CONTEXT ? DATADOG_PREFIX_WORDS : SPELLING_WORDS;
    uint64_t difference = 0;
    for (uint32_t index = 0; index < length; index++)
        difference |= copied_word(walk, index) ^ SPELLINGS[word].words[index];
    return difference == 0;
}

WALK_STEP uint64_t walk_hash_text(walk_ref ref, uint32_t start, uint32_t length)
{
    struct walk *walk = step_walk(ref);
    const struct label_program *program = platform_label_program(walk);
    uint64_t first = start;
    OPAQUE(first);
    if (first > (uint64_t)TEXT_SLOTS * TEXT_MAX_BYTES)
        return 0;
    uint64_t hash = mix(program ? program->seed : 0, ~(uint64_t)length);
    for (uint32_t offset = 0; offset < LABEL_MAX_NAME_BYTES; offset += WORD) {
        uint64_t word = unaligned_word(&walk->description.bytes[first + offset]);
        uint64_t left = length - offset;
        OPAQUE(left);
        if (left < WORD)
            return mix(hash, word & ((1ULL << left * 8) - 1));
        hash = mix(hash, word);
    }
    return hash;
}

WALK_INLINE uint64_t word_of_copy(walk_ref ref, struct walk *walk)
{
    for (uint32_t word = WORD_OTHER + 1; word < WORD_COUNT; word++)
        if (copied_word(walk, 0) == SPELLINGS[word].words[0] && is_spelled(walk, word))
            return word;
    return walk_hash_text(ref, 0, walk->description.byte_count);
}

#ifndef __bpf__
uint64_t walk_word_of_copy(walk_ref ref)
{
    return word_of_copy(ref, ref);
}
#endif

WALK_STEP uint64_t walk_word_of_string(walk_ref ref, uint64_t string)
{
    struct walk *walk = step_walk(ref);
    if (!copy_padded(ref, walk, RECORD_ENDPOINT, string, SPELLING_WORDS * WORD))
        return walk->faults || walk->description.texts[TEXT_NAME].address ? WORD_UNREAD : WORD_OTHER;
    return word_of_copy(ref, walk);
}

/* A symbol that has been used as a name is never collected, so the answer holds for good. */
WALK_STEP uint64_t walk_word_of_serial(walk_ref ref, uint64_t serial)
{
    struct walk *walk = step_walk(ref);
    if (!serial)
        return WORD_OTHER;
    uint64_t key = mix(mix(walk->salt, CACHED_WORD), serial);
    uint64_t known = walk_recall(ref, key);
    if (known)
        return known;

    walk->faults = 0;
    uint64_t name = walk_symbol_name(ref, serial);
    uint64_t word = walk->faults ? WORD_UNREAD : walk_word_of_string(ref, name);
    walk->faults = word == WORD_UNREAD;
    walk_remember(ref, key, word);
    return word;
}

WALK_STEP uint64_t walk_word_of_key(walk_ref ref, uint64_t key)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    if (is_static_symbol(layout, key))
        return ~walk_word_of_serial(ref, serial_of_symbol(layout, key));
    return has_type(layout, flags_of(walk, key), layout->type_symbol)
               ? ~walk_word_of_string(ref, peek(walk, key + layout->symbol_text))
               : walk_word_of_string(ref, key);
}
