/* OpenTelemetry's profiles over HTTP, by the schema of opentelemetry-proto 1.10 and 1.11: a request for each process,
 * with a Profile for each sample type. They share the request's dictionary, whose tables are interners of encoded
 * messages. An entry is added when a sample first needs it, and index 0 stands for none. */
#include "export/backends/conventions.h"
#include "export/backends/protocol.h"
#include "export/backends/thin.h"
#include "format/pprof/message.h"
#include "format/pprof/pprof.h"
#include "format/pprof/wire.h"
#include "profile/labels.h"
#include "util/interner.h"
#include "util/version.h"

#include <string.h>

#define NO_ATTRIBUTE UINT32_MAX
#define BUILD_ID_KEY "process.executable.build_id.gnu"
#define FRAME_TYPE_KEY "profile.frame.type"

enum {
    /* Before compression. A collector often passes a request on by gRPC, whose servers stop at 4 MiB. */
    MAX_REQUEST_BYTES = 4 * 1000 * 1000,
    TRACE_ID_BYTES = 16,
};

/* The dictionary's tables, by their field numbers. */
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
    REQUEST_RESOURCES = 1,
    REQUEST_DICTIONARY = 2,
    OWNER = 1, /* a ResourceProfiles' resource, or a ScopeProfiles' scope */
    OWNED = 2, /* and its scopes, or its profiles */
    RESOURCE_ATTRIBUTES = 1,
    SCOPE_NAME = 1,
    SCOPE_VERSION = 2,
    PAIR_KEY = 1,
    PAIR_VALUE = 2,
    ANY_TEXT = 1,
    ANY_NUMBER = 3,
    ANY_ARRAY = 5,
    ARRAY_VALUES = 1,
    PROFILE_TYPE = 1,
    PROFILE_SAMPLES = 2,
    PROFILE_START = 3,
    PROFILE_DURATION = 4,
    PROFILE_PERIOD_TYPE = 5,
    PROFILE_PERIOD = 6,
    PROFILE_ID = 7,
    PROFILE_ATTRIBUTES = 11,
    TYPE_NAME = 1,
    TYPE_UNIT = 2,
    SAMPLE_STACK = 1,
    SAMPLE_ATTRIBUTES = 2,
    SAMPLE_LINK = 3,
    SAMPLE_VALUES = 4,
    SAMPLE_TIMESTAMPS = 5,
    STACK_LOCATIONS = 1,
    MAPPING_START = 1,
    MAPPING_LIMIT = 2,
    MAPPING_OFFSET = 3,
    MAPPING_FILE = 4,
    MAPPING_ATTRIBUTES = 5,
    LOCATION_MAPPING = 1,
    LOCATION_ADDRESS = 2,
    LOCATION_LINES = 3,
    LOCATION_ATTRIBUTES = 4,
    LINE_FUNCTION = 1,
    LINE_NUMBER = 2,
    FUNCTION_NAME = 1,
    FUNCTION_FILE = 3,
    FUNCTION_FIRST_LINE = 4,
    LINK_TRACE_ID = 1,
    LINK_SPAN_ID = 2,
    ATTRIBUTE_KEY = 1,
    ATTRIBUTE_VALUE = 2,
    RESPONSE_PARTIAL_SUCCESS = 1,
    PARTIAL_REJECTED = 1,
    ERROR_MESSAGE = 2, /* of a partial success, and of a failure's Status */
};

struct renaming {
    const char *ours;
    const char *key; /* NULL if it is no attribute */
    bool numeric;    /* by the conventions, though it is text here */
};

/* Any other label gets "ruby." and underscores. A title may be a command line, which must not leave the host. */
static const struct renaming LABELS[] = {
    {LABEL_THREAD_ID, "thread.id", true},   {LABEL_THREAD_NAME, "thread.name", false},
    {LABEL_VM_TYPE, "ruby.vm_type", false}, {LABEL_PID, NULL, false},
    {LABEL_PROCESS_NAME, NULL, false},      {LABEL_CONTAINER_ID, NULL, false},
    {LABEL_END_TIMESTAMP, NULL, false},     {LABEL_SPAN_ID, NULL, false},
    {LABEL_TRACE_ID, NULL, false},
};

static const struct conventional_type GC_PAUSES = {TYPE_TIMELINE, "gc_pause", "nanoseconds"};

/* A sample's fields that all its types share. */
struct shared_fields {
    bool is_written;
    uint32_t start; /* in the encoder's `shared` */
    uint32_t length;
    const struct label *time;
};

struct encoder {
    const struct payload *payload;
    const struct profile *profile;
    struct interner *tables[TABLES];
    uint32_t *locations; /* the index in LOCATIONS of each of the profile's, or 0 until it is needed */
    GByteArray *entry;   /* these four are scratch messages, empty between samples */
    GByteArray *value;
    GByteArray *packed;
    GByteArray *sample;
    struct interner *labels;      /* struct label → its index in ATTRIBUTES, or 0 until it is needed */
    GHashTable *stacks;           /* the address of a sample's locations → its index in STACKS */
    struct shared_fields *fields; /* for each sample */
    GByteArray *shared;
};

/* Moves `entry` into the table, and gives its index. */
static uint32_t intern(struct encoder *encoder, enum table table)
{
    GByteArray *entry = encoder->entry;
    uint32_t index = entry->len ? interner_add(encoder->tables[table], entry->data, entry->len) : 0;
    g_byte_array_set_size(entry, 0);
    return index;
}

static uint32_t intern_ids(struct encoder *encoder, const uint8_t trace_id[TRACE_ID_BYTES], int64_t span_id)
{
    uint64_t big_endian = GUINT64_TO_BE((uint64_t)span_id);
    message_add_bytes(encoder->entry, LINK_TRACE_ID, trace_id, TRACE_ID_BYTES);
    message_add_bytes(encoder->entry, LINK_SPAN_ID, &big_endian, sizeof(big_endian));
    return intern(encoder, LINKS);
}

static uint32_t intern_string(struct encoder *encoder, const char *text)
{
    return interner_add(encoder->tables[STRINGS], text, strlen(text));
}

/* Moves the AnyValue in `value` into the table under this key. */
static uint32_t intern_attribute(struct encoder *encoder, const char *key)
{
    message_add_number(encoder->entry, ATTRIBUTE_KEY, intern_string(encoder, key));
    message_move(encoder->entry, ATTRIBUTE_VALUE, encoder->value);
    return intern(encoder, ATTRIBUTES);
}

static void add_attribute(struct encoder *encoder, GByteArray *list, const char *key)
{
    message_add_varint(list, intern_attribute(encoder, key));
}

static uint32_t intern_function(struct encoder *encoder, const struct function *function)
{
    const char *name = profile_string(encoder->profile, function->name);
    const char *file = profile_string(encoder->profile, function->file);
    message_add_number(encoder->entry, FUNCTION_NAME, intern_string(encoder, name));
    message_add_number(encoder->entry, FUNCTION_FILE, intern_string(encoder, file));
    message_add_number(encoder->entry, FUNCTION_FIRST_LINE, function->first_line);
    return intern(encoder, FUNCTIONS);
}

static uint32_t intern_mapping(struct encoder *encoder, const struct segment *segment)
{
    const char *build_id = profile_string(encoder->profile, segment->build_id);
    g_autoptr(GByteArray) attributes = g_byte_array_new();
    if (build_id[0]) {
        message_add_text(encoder->value, ANY_TEXT, build_id);
        add_attribute(encoder, attributes, BUILD_ID_KEY);
    }
    message_add_number(encoder->entry, MAPPING_START, (int64_t)segment->start);
    message_add_number(encoder->entry, MAPPING_LIMIT, (int64_t)segment->limit);
    message_add_number(encoder->entry, MAPPING_OFFSET, (int64_t)segment->offset);
    message_add_number(encoder->entry, MAPPING_FILE,
                       intern_string(encoder, profile_string(encoder->profile, segment->file)));
    message_move(encoder->entry, MAPPING_ATTRIBUTES, attributes);
    return intern(encoder, MAPPINGS);
}

static const char *frame_type_of(const struct profile *profile, uint32_t number)
{
    const char *file = profile_string(profile, profile_function_at(profile, number)->file);
    return strcmp(file, FILE_KERNEL) == 0 ? "kernel" : profile_location(profile, number)->segment ? "native" : "ruby";
}

static uint32_t intern_location(struct encoder *encoder, uint32_t number)
{
    g_autoptr(GByteArray) attributes = g_byte_array_new();
    message_add_text(encoder->value, ANY_TEXT, frame_type_of(encoder->profile, number));
    add_attribute(encoder, attributes, FRAME_TYPE_KEY);
    g_autoptr(GByteArray) line = g_byte_array_new();
    message_add_number(line, LINE_FUNCTION, intern_function(encoder, profile_function_at(encoder->profile, number)));
    const struct location *location = profile_location(encoder->profile, number);
    message_add_number(line, LINE_NUMBER, location->line);
    if (location->segment) {
        uint32_t mapping = intern_mapping(encoder, profile_segment(encoder->profile, location->segment - 1));
        message_add_number(encoder->entry, LOCATION_MAPPING, mapping);
        message_add_number(encoder->entry, LOCATION_ADDRESS, (int64_t)location->address);
    }
    message_move(encoder->entry, LOCATION_LINES, line);
    message_move(encoder->entry, LOCATION_ATTRIBUTES, attributes);
    return intern(encoder, LOCATIONS);
}

static uint32_t intern_stack(struct encoder *encoder, const struct sample *sample)
{
    if (sample->location_count == 0)
        return 0;
    uint32_t stack = GPOINTER_TO_UINT(g_hash_table_lookup(encoder->stacks, sample->locations));
    if (stack)
        return stack;
    g_autofree uint32_t *indexes = g_new(uint32_t, sample->location_count);
    for (size_t depth = 0; depth < sample->location_count; depth++) {
        uint32_t *index = &encoder->locations[sample->locations[depth]];
        if (!*index)
            *index = intern_location(encoder, sample->locations[depth]);
        indexes[depth] = *index;
    }
    message_add_ids(encoder->packed, indexes, sample->location_count, 0);
    message_move(encoder->entry, STACK_LOCATIONS, encoder->packed);
    stack = intern(encoder, STACKS);
    g_hash_table_insert(encoder->stacks, (gpointer)sample->locations, GUINT_TO_POINTER(stack));
    return stack;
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

static uint32_t intern_link(struct encoder *encoder, const struct sample *sample)
{
    const struct label *span = profile_find_label(encoder->profile, sample, LABEL_SPAN_ID);
    const struct label *trace = span ? profile_find_label(encoder->profile, sample, LABEL_TRACE_ID) : NULL;
    uint8_t trace_id[TRACE_ID_BYTES];
    return trace && span->number && read_trace_id(profile_string(encoder->profile, trace->text), trace_id)
               ? intern_ids(encoder, trace_id, span->number)
               : 0;
}

static void add_value(GByteArray *value, const char *text, bool numeric)
{
    gint64 number;
    if (numeric && g_ascii_string_to_signed(text, 10, G_MININT64, G_MAXINT64, &number, NULL))
        message_add_present_number(value, ANY_NUMBER, number);
    else
        message_add_text(value, ANY_TEXT, text);
}

/* A user's tag keeps its name, and is left out if one of the agent's attributes has that name. */
static void write_resource(GByteArray *resource, const struct payload *payload)
{
    g_autoptr(json_t) others = json_object();
    g_autoptr(json_t) attributes = conventional_tags(payload, CONVENTION_OTLP, others);
    if (json_object_get(payload->tags, TAG_POD))
        json_object_set(attributes, "k8s.container.name", json_object_get(payload->tags, TAG_CONTAINER_NAME));
    json_object_set_new(attributes, "process.runtime.name", json_string("ruby"));
    json_object_update_missing(attributes, others);

    g_autoptr(GByteArray) pair = g_byte_array_new();
    g_autoptr(GByteArray) value = g_byte_array_new();
    const char *key;
    json_t *text;
    json_object_foreach (attributes, key, text) {
        add_value(value, json_string_value(text), strcmp(key, OTLP_PID) == 0);
        message_add_text(pair, PAIR_KEY, key);
        message_move(pair, PAIR_VALUE, value);
        message_move(resource, RESOURCE_ATTRIBUTES, pair);
    }
}

/* NO_ATTRIBUTE if it is none. */
static uint32_t intern_label(struct encoder *encoder, const struct label *label)
{
    const char *ours = profile_string(encoder->profile, label->key);
    const struct renaming *known = NULL;
    for (size_t index = 0; !known && index < G_N_ELEMENTS(LABELS); index++)
        known = strcmp(LABELS[index].ours, ours) == 0 ? &LABELS[index] : NULL;
    if (known && !known->key)
        return NO_ATTRIBUTE;

    if (label->text) {
        add_value(encoder->value, profile_string(encoder->profile, label->text), known && known->numeric);
    } else if (strcmp(ours, LABEL_ROOT_SPAN_ID) == 0) {
        g_autofree char *text = g_strdup_printf(SPAN_ID_FORMAT, (uint64_t)label->number);
        add_value(encoder->value, text, false);
    } else {
        message_add_present_number(encoder->value, ANY_NUMBER, label->number);
    }
    g_autofree char *made = known ? NULL : g_strdelimit(g_strconcat("ruby.", ours, NULL), " ", '_');
    return intern_attribute(encoder, known ? known->key : made);
}

static const struct shared_fields *shared_fields_of(struct encoder *encoder, uint32_t number,
                                                    const struct sample *sample)
{
    struct shared_fields *fields = &encoder->fields[number];
    if (fields->is_written)
        return fields;
    *fields = (struct shared_fields){true, encoder->shared->len,
                                     .time = profile_find_label(encoder->profile, sample, LABEL_END_TIMESTAMP)};
    message_add_number(encoder->shared, SAMPLE_STACK, intern_stack(encoder, sample));
    for (const struct label *label = sample->labels; label < sample->labels + sample->label_count; label++) {
        if (label == fields->time)
            continue;
        uint32_t *attribute = interner_value_for(encoder->labels, label, sizeof(*label));
        if (!*attribute)
            *attribute = intern_label(encoder, label);
        if (*attribute != NO_ATTRIBUTE)
            message_add_varint(encoder->packed, *attribute);
    }
    if (encoder->packed->len > 0)
        message_move(encoder->shared, SAMPLE_ATTRIBUTES, encoder->packed);
    message_add_number(encoder->shared, SAMPLE_LINK, intern_link(encoder, sample));
    fields->length = encoder->shared->len - fields->start;
    return fields;
}

/* Timed samples are not gathered into one with many values, which Pyroscope would refuse. One that is
 * `always_timed` and has no time of its own gets the profile's start. */
static void write_sample(struct encoder *encoder, const struct shared_fields *fields, int64_t value, bool always_timed)
{
    if (fields->length > 0)
        g_byte_array_append(encoder->sample, encoder->shared->data + fields->start, fields->length);
    message_add_varint(encoder->packed, (uint64_t)value);
    message_move(encoder->sample, SAMPLE_VALUES, encoder->packed);

    const struct label *time = fields->time;
    if (time || always_timed) {
        /* The profile's interval is open at its end, which is just where a period's last samples are. */
        int64_t time_ns = MAX(MIN(time ? time->number : 0, encoder->payload->end_ns - 1), encoder->payload->start_ns);
        uint64_t little_endian = GUINT64_TO_LE((uint64_t)time_ns);
        message_add_bytes(encoder->sample, SAMPLE_TIMESTAMPS, &little_endian, sizeof(little_endian));
    }
}

static void add_type(struct encoder *encoder, GByteArray *message, enum field field, const char *name, const char *unit)
{
    message_add_number(encoder->value, TYPE_NAME, intern_string(encoder, name));
    message_add_number(encoder->value, TYPE_UNIT, intern_string(encoder, unit));
    message_move(message, field, encoder->value);
}

/* The comments count the samples that were lost or thinned. */
static void add_comments(struct encoder *encoder, GByteArray *message)
{
    if (profile_comment_count(encoder->profile) == 0)
        return;
    g_autoptr(GByteArray) array = g_byte_array_new();
    for (uint32_t index = 0; index < profile_comment_count(encoder->profile); index++) {
        add_value(encoder->value, profile_comment(encoder->profile, index), false);
        message_move(array, ARRAY_VALUES, encoder->value);
    }
    message_move(encoder->value, ANY_ARRAY, array);
    add_attribute(encoder, encoder->packed, "pprof.profile.comment");
    message_move(message, PROFILE_ATTRIBUTES, encoder->packed);
}

/* Nothing for a type that has no samples. */
static void add_profile(struct encoder *encoder, GByteArray *scope, const struct family *family,
                        const struct conventional_type *type)
{
    int column = profile_find_type(encoder->profile, type->ours);
    if (column < 0 || profile_magnitude(encoder->profile, (uint32_t)column) == 0)
        return;
    g_autoptr(GByteArray) message = g_byte_array_new();
    /* Elasticsearch reads this type alone, and stores an event for each timestamp. */
    bool always_timed = strcmp(type->ours, TYPE_CPU_SAMPLES) == 0;
    add_type(encoder, message, PROFILE_TYPE, type->name, type->unit);
    for (uint32_t number = 0; number < profile_sample_count(encoder->profile); number++) {
        struct sample sample = profile_sample(encoder->profile, number);
        if (sample.values[column] == 0)
            continue;
        write_sample(encoder, shared_fields_of(encoder, number, &sample), sample.values[column], always_timed);
        message_move(message, PROFILE_SAMPLES, encoder->sample);
    }
    message_add_fixed64(message, PROFILE_START, (uint64_t)encoder->payload->start_ns);
    message_add_number(message, PROFILE_DURATION, encoder->payload->end_ns - encoder->payload->start_ns);
    add_type(encoder, message, PROFILE_PERIOD_TYPE, family->period_name, family->period_unit);
    message_add_number(message, PROFILE_PERIOD, family_period(family, encoder->profile));
    uint8_t id[UPLOAD_ID_BYTES];
    upload_id(encoder->payload, type->name, id);
    message_add_bytes(message, PROFILE_ID, id, sizeof(id));
    add_comments(encoder, message);
    message_move(scope, OWNED, message);
}

static void write_scope(struct encoder *encoder, GByteArray *scope)
{
    message_add_text(encoder->value, SCOPE_NAME, "rbprof-bpf");
    message_add_text(encoder->value, SCOPE_VERSION, RBPROF_VERSION);
    message_move(scope, OWNER, encoder->value);
    for (const struct family *family = FAMILIES; family < FAMILIES + FAMILY_KINDS; family++)
        for (const struct conventional_type *type = family->types; type->name; type++)
            add_profile(encoder, scope, family, type);
    add_profile(encoder, scope, &FAMILIES[FAMILY_WALL], &GC_PAUSES);
}

/* The first entry of each table is empty, but for a link: some decoders insist on the lengths of its ids. */
static void start_dictionary(struct encoder *encoder)
{
    for (size_t table = MAPPINGS; table < TABLES; table++) {
        encoder->tables[table] = interner_new();
        if (table != LINKS)
            interner_add(encoder->tables[table], "", 0);
    }
    intern_ids(encoder, (const uint8_t[TRACE_ID_BYTES]){0}, 0);
}

/* Writes the tables, and frees them. */
static void finish_dictionary(struct encoder *encoder, GByteArray *dictionary)
{
    for (uint32_t table = MAPPINGS; table < TABLES; table++) {
        for (uint32_t index = 0; index < interner_count(encoder->tables[table]); index++) {
            size_t length;
            const void *entry = interner_get(encoder->tables[table], index, &length);
            message_add_bytes(dictionary, table, entry, length);
        }
        interner_free(encoder->tables[table]);
    }
}

static GBytes *encode_request(const struct profile *profile, const void *payload)
{
    g_autofree uint32_t *locations = g_new0(uint32_t, profile_location_count(profile));
    g_autoptr(GByteArray) entry = g_byte_array_new();
    g_autoptr(GByteArray) value = g_byte_array_new();
    g_autoptr(GByteArray) packed = g_byte_array_new();
    g_autoptr(GByteArray) sample = g_byte_array_new();
    g_autoptr(Interner) labels = interner_new_map(sizeof(uint32_t));
    g_autoptr(GHashTable) stacks = g_hash_table_new(NULL, NULL);
    g_autofree struct shared_fields *fields = g_new0(struct shared_fields, profile_sample_count(profile));
    g_autoptr(GByteArray) shared = g_byte_array_new();
    struct encoder encoder = {payload, profile, {NULL}, locations, entry,  value,
                              packed,  sample,  labels, stacks,    fields, shared};
    start_dictionary(&encoder);

    g_autoptr(GByteArray) part = g_byte_array_new();
    g_autoptr(GByteArray) resource = g_byte_array_new();
    write_resource(part, payload);
    message_move(resource, OWNER, part);
    write_scope(&encoder, part);
    message_move(resource, OWNED, part);

    GByteArray *request = g_byte_array_new();
    message_move(request, REQUEST_RESOURCES, resource);
    finish_dictionary(&encoder, part);
    message_move(request, REQUEST_DICTIONARY, part);
    return g_byte_array_free_to_bytes(request);
}

static bool encode(struct upload *upload, const struct payload *payload, GError **error)
{
    g_autoptr(Profile) profile = pprof_decode(payload->pprof, error);
    struct fitting fitting = {
        .max_encoded_bytes = MAX(upload->destination->max_upload_bytes, MAX_REQUEST_BYTES),
        .max_packed_bytes = upload->limit,
        .fixed_label = LABEL_STATE,
        .encode = encode_request,
        .context = payload,
    };
    upload_add_header(upload, "Content-Type", "application/x-protobuf");
    upload_add_header(upload, "Content-Encoding", "gzip");
    if (profile && profile_sample_count(profile) > 0)
        upload->body = thin_to_fit(profile, &fitting);
    return profile != NULL;
}

/* All zeros if the message has none. */
static struct wire_field field_of(const uint8_t *message, size_t length, enum field number, enum wire_type type)
{
    struct wire_field field;
    for (struct wire wire = {message, length ? message + length : message}; wire_next(&wire, &field);)
        if (field.number == number && field.type == type)
            return field;
    return (struct wire_field){0};
}

/* The specification allows a retry after four statuses, and after no partial success. */
static char *read_answer(struct upload *upload G_GNUC_UNUSED, GBytes *answer, struct outcome *outcome)
{
    struct wire_field holder = {.bytes = g_bytes_get_data(answer, NULL), .length = g_bytes_get_size(answer)};
    int status = outcome->cause;
    if (outcome->kind == OUTCOME_SENT) {
        holder = field_of(holder.bytes, holder.length, RESPONSE_PARTIAL_SUCCESS, WIRE_DELIMITED);
        outcome->partial = field_of(holder.bytes, holder.length, PARTIAL_REJECTED, WIRE_VARINT).value > 0;
        outcome->kind = outcome->partial ? OUTCOME_REFUSED : OUTCOME_SENT;
    } else {
        outcome->kind = status == 429 || (status >= 502 && status <= 504) ? OUTCOME_FAILED : OUTCOME_REFUSED;
    }
    struct wire_field message = field_of(holder.bytes, holder.length, ERROR_MESSAGE, WIRE_DELIMITED);
    if (outcome->partial)
        return g_strdup_printf("%" G_GUINT64_FORMAT " of a process's sample types rejected: %.*s",
                               field_of(holder.bytes, holder.length, PARTIAL_REJECTED, WIRE_VARINT).value,
                               (int)message.length, message.length ? (const char *)message.bytes : "");
    return message.length ? g_strndup((const char *)message.bytes, message.length) : NULL;
}

const struct protocol OTLP_PROTOCOL = {"/v1development/profiles", MAX_REQUEST_BYTES, encode, read_answer, NULL};
