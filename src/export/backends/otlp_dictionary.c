/* A table is an interner of encoded messages. */
#include "export/backends/otlp_dictionary.h"

#include "format/pprof/message.h"
#include "profile/labels.h"
#include "util/interner.h"

#include <string.h>

#define BUILD_ID_KEY "process.executable.build_id.gnu"

/* Each is also the table's field. */
enum table {
    MAPPINGS = 1,
    LOCATIONS = 2,
    FUNCTIONS = 3,
    LINKS = 4,
    STRINGS = 5,
    ATTRIBUTES = 6,
    STACKS = 7,
    TABLES
};

enum field {
    STACK_LOCATIONS = 1,
    MAPPING_START = 1,
    MAPPING_LIMIT = 2,
    MAPPING_OFFSET = 3,
    MAPPING_FILE = 4,
    MAPPING_ATTRIBUTES = 5,
    LOCATION_MAPPING = 1,
    LOCATION_ADDRESS = 2,
    LOCATION_LINES = 3,
    LINE_FUNCTION = 1,
    LINE_NUMBER = 2,
    FUNCTION_NAME = 1,
    FUNCTION_FILE = 3,
    FUNCTION_FIRST_LINE = 4,
    LINK_TRACE_ID = 1,
    LINK_SPAN_ID = 2,
    ATTRIBUTE_KEY = 1,
    ATTRIBUTE_VALUE = 2,
    VALUE_STRING = 1,
};

enum {
    TRACE_ID_BYTES = 16
};

struct dictionary {
    const struct profile *profile;
    struct interner *tables[TABLES];
    uint32_t *locations; /* the index for each of the profile's, or 0 until it is needed */
    GByteArray *entry;   /* these two are empty between calls */
    GByteArray *stack;
};

static uint32_t enter(struct dictionary *dictionary, enum table table)
{
    GByteArray *entry = dictionary->entry;
    uint32_t index = entry->len ? interner_add(dictionary->tables[table], entry->data, entry->len) : 0;
    g_byte_array_set_size(entry, 0);
    return index;
}

static uint32_t enter_link(struct dictionary *dictionary, const uint8_t trace_id[TRACE_ID_BYTES], int64_t span_id)
{
    uint64_t big_endian = GUINT64_TO_BE((uint64_t)span_id);
    message_add_bytes(dictionary->entry, LINK_TRACE_ID, trace_id, TRACE_ID_BYTES);
    message_add_bytes(dictionary->entry, LINK_SPAN_ID, &big_endian, sizeof(big_endian));
    return enter(dictionary, LINKS);
}

/* The first entry of each table is empty, but for a link: some decoders insist on the lengths of its ids. */
struct dictionary *dictionary_new(const struct profile *profile)
{
    struct dictionary *dictionary = g_new(struct dictionary, 1);
    *dictionary = (struct dictionary){
        .profile = profile,
        .locations = g_new0(uint32_t, profile_location_count(profile)),
        .entry = g_byte_array_new(),
        .stack = g_byte_array_new(),
    };
    for (size_t table = MAPPINGS; table < TABLES; table++) {
        dictionary->tables[table] = interner_new();
        if (table != LINKS)
            interner_add(dictionary->tables[table], "", 0);
    }
    enter_link(dictionary, (const uint8_t[TRACE_ID_BYTES]){0}, 0);
    return dictionary;
}

void dictionary_free(struct dictionary *dictionary)
{
    if (!dictionary)
        return;
    for (size_t table = MAPPINGS; table < TABLES; table++)
        interner_free(dictionary->tables[table]);
    g_free(dictionary->locations);
    g_byte_array_unref(dictionary->entry);
    g_byte_array_unref(dictionary->stack);
    g_free(dictionary);
}

uint32_t dictionary_string(struct dictionary *dictionary, const char *text)
{
    return interner_add(dictionary->tables[STRINGS], text, strlen(text));
}

static uint32_t enter_function(struct dictionary *dictionary, const struct function *function)
{
    const char *name = profile_string(dictionary->profile, function->name);
    const char *file = profile_string(dictionary->profile, function->file);
    message_add_number(dictionary->entry, FUNCTION_NAME, dictionary_string(dictionary, name));
    message_add_number(dictionary->entry, FUNCTION_FILE, dictionary_string(dictionary, file));
    message_add_number(dictionary->entry, FUNCTION_FIRST_LINE, function->first_line);
    return enter(dictionary, FUNCTIONS);
}

static uint32_t enter_mapping(struct dictionary *dictionary, const struct segment *segment)
{
    const char *build_id = profile_string(dictionary->profile, segment->build_id);
    g_autoptr(GByteArray) attributes = g_byte_array_new();
    if (build_id[0]) {
        g_autoptr(GByteArray) value = g_byte_array_new();
        message_add_bytes(value, VALUE_STRING, build_id, strlen(build_id));
        message_add_varint(attributes, dictionary_attribute(dictionary, BUILD_ID_KEY, value));
    }
    message_add_number(dictionary->entry, MAPPING_START, (int64_t)segment->start);
    message_add_number(dictionary->entry, MAPPING_LIMIT, (int64_t)segment->limit);
    message_add_number(dictionary->entry, MAPPING_OFFSET, (int64_t)segment->offset);
    message_add_number(dictionary->entry, MAPPING_FILE,
                       dictionary_string(dictionary, profile_string(dictionary->profile, segment->file)));
    message_move(dictionary->entry, MAPPING_ATTRIBUTES, attributes);
    return enter(dictionary, MAPPINGS);
}

static uint32_t enter_location(struct dictionary *dictionary, uint32_t number)
{
    g_autoptr(GByteArray) line = g_byte_array_new();
    message_add_number(line, LINE_FUNCTION,
                       enter_function(dictionary, profile_function_at(dictionary->profile, number)));
    const struct location *location = profile_location(dictionary->profile, number);
    message_add_number(line, LINE_NUMBER, location->line);
    if (location->segment) {
        uint32_t mapping = enter_mapping(dictionary, profile_segment(dictionary->profile, location->segment - 1));
        message_add_number(dictionary->entry, LOCATION_MAPPING, mapping);
        message_add_number(dictionary->entry, LOCATION_ADDRESS, (int64_t)location->address);
    }
    message_move(dictionary->entry, LOCATION_LINES, line);
    return enter(dictionary, LOCATIONS);
}

uint32_t dictionary_stack(struct dictionary *dictionary, const struct sample *sample)
{
    if (sample->location_count == 0)
        return 0;
    for (size_t depth = 0; depth < sample->location_count; depth++) {
        uint32_t *index = &dictionary->locations[sample->locations[depth]];
        if (!*index)
            *index = enter_location(dictionary, sample->locations[depth]);
        message_add_varint(dictionary->stack, *index);
    }
    message_move(dictionary->entry, STACK_LOCATIONS, dictionary->stack);
    return enter(dictionary, STACKS);
}

static bool read_trace_id(const char *text, uint8_t id[TRACE_ID_BYTES])
{
    size_t digits = strspn(text, "0123456789abcdefABCDEF");
    if (digits != (size_t)2 * TRACE_ID_BYTES || text[digits] || strspn(text, "0") == digits)
        return false;
    for (size_t index = 0; index < TRACE_ID_BYTES; index++)
        id[index] = (uint8_t)(g_ascii_xdigit_value(text[2 * index]) << 4 | g_ascii_xdigit_value(text[2 * index + 1]));
    return true;
}

uint32_t dictionary_link(struct dictionary *dictionary, const struct sample *sample)
{
    const struct label *span = profile_find_label(dictionary->profile, sample, LABEL_SPAN_ID);
    const struct label *trace = span ? profile_find_label(dictionary->profile, sample, LABEL_TRACE_ID) : NULL;
    uint8_t trace_id[TRACE_ID_BYTES];
    return trace && span->number && read_trace_id(profile_string(dictionary->profile, trace->text), trace_id)
               ? enter_link(dictionary, trace_id, span->number)
               : 0;
}

uint32_t dictionary_attribute(struct dictionary *dictionary, const char *key, const GByteArray *any_value)
{
    message_add_number(dictionary->entry, ATTRIBUTE_KEY, dictionary_string(dictionary, key));
    message_add_bytes(dictionary->entry, ATTRIBUTE_VALUE, any_value->data, any_value->len);
    return enter(dictionary, ATTRIBUTES);
}

void dictionary_write(const struct dictionary *dictionary, GByteArray *message)
{
    for (uint32_t table = MAPPINGS; table < TABLES; table++) {
        for (uint32_t index = 0; index < interner_count(dictionary->tables[table]); index++) {
            size_t length;
            const void *entry = interner_get(dictionary->tables[table], index, &length);
            message_add_bytes(message, table, entry, length);
        }
    }
}
