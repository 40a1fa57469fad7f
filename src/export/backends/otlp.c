/* OpenTelemetry's profiles over HTTP, by the schema of opentelemetry-proto 1.10 and 1.11: a request for each process,
 * with a Profile for each sample type. */
#include "export/backends/conventions.h"
#include "export/backends/otlp_dictionary.h"
#include "export/backends/protocol.h"
#include "export/backends/thin.h"
#include "format/pprof/message.h"
#include "format/pprof/pprof.h"
#include "profile/labels.h"
#include "util/version.h"

#include <string.h>

/* Before compression. A collector often passes a request on by gRPC, whose servers stop at 4 MiB. */
enum {
    MAX_REQUEST_BYTES = 4 * 1000 * 1000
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

struct encoder {
    const struct payload *payload;
    const struct profile *profile;
    struct dictionary *dictionary;
    GByteArray *value; /* these three are empty between samples */
    GByteArray *packed;
    GByteArray *sample;
};

static void add_value(GByteArray *value, const char *text, bool numeric)
{
    gint64 number;
    if (numeric && g_ascii_string_to_signed(text, 10, G_MININT64, G_MAXINT64, &number, NULL))
        message_add_present_number(value, ANY_NUMBER, number);
    else
        message_add_text(value, ANY_TEXT, text);
}

/* A tag of the user's keeps its name, unless that is taken. */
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

static void add_attribute(struct encoder *encoder, const char *key)
{
    message_add_varint(encoder->packed, dictionary_attribute(encoder->dictionary, key, encoder->value));
    g_byte_array_set_size(encoder->value, 0);
}

static void add_label(struct encoder *encoder, const struct label *label)
{
    const char *ours = profile_string(encoder->profile, label->key);
    const struct renaming *known = NULL;
    for (size_t index = 0; !known && index < G_N_ELEMENTS(LABELS); index++)
        known = strcmp(LABELS[index].ours, ours) == 0 ? &LABELS[index] : NULL;
    if (known && !known->key)
        return;

    if (label->text) {
        add_value(encoder->value, profile_string(encoder->profile, label->text), known && known->numeric);
    } else if (strcmp(ours, LABEL_ROOT_SPAN_ID) == 0) {
        g_autofree char *text = g_strdup_printf(SPAN_ID_FORMAT, (uint64_t)label->number);
        add_value(encoder->value, text, false);
    } else {
        message_add_present_number(encoder->value, ANY_NUMBER, label->number);
    }
    g_autofree char *made = known ? NULL : g_strdelimit(g_strconcat("ruby.", ours, NULL), " ", '_');
    add_attribute(encoder, known ? known->key : made);
}

/* Timed samples are not gathered into one with many values, which Pyroscope would refuse. */
static void write_sample(struct encoder *encoder, const struct sample *sample, int64_t value)
{
    message_add_number(encoder->sample, SAMPLE_STACK, dictionary_stack(encoder->dictionary, sample));
    for (size_t index = 0; index < sample->label_count; index++)
        add_label(encoder, &sample->labels[index]);
    if (encoder->packed->len > 0)
        message_move(encoder->sample, SAMPLE_ATTRIBUTES, encoder->packed);
    message_add_number(encoder->sample, SAMPLE_LINK, dictionary_link(encoder->dictionary, sample));
    message_add_varint(encoder->packed, (uint64_t)value);
    message_move(encoder->sample, SAMPLE_VALUES, encoder->packed);

    const struct label *time = profile_find_label(encoder->profile, sample, LABEL_END_TIMESTAMP);
    if (time) {
        /* The profile's interval is open at its end, which is just where a period's last samples are. */
        int64_t time_ns = MAX(MIN(time->number, encoder->payload->end_ns - 1), encoder->payload->start_ns);
        uint64_t little_endian = GUINT64_TO_LE((uint64_t)time_ns);
        message_add_bytes(encoder->sample, SAMPLE_TIMESTAMPS, &little_endian, sizeof(little_endian));
    }
}

static void add_type(struct encoder *encoder, GByteArray *message, enum field field, const char *name, const char *unit)
{
    message_add_number(encoder->value, TYPE_NAME, dictionary_string(encoder->dictionary, name));
    message_add_number(encoder->value, TYPE_UNIT, dictionary_string(encoder->dictionary, unit));
    message_move(message, field, encoder->value);
}

/* They say what was lost and what was thinned. */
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
    add_attribute(encoder, "pprof.profile.comment");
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
    add_type(encoder, message, PROFILE_TYPE, type->name, type->unit);
    for (uint32_t number = 0; number < profile_sample_count(encoder->profile); number++) {
        struct sample sample = profile_sample(encoder->profile, number);
        if (sample.values[column] == 0)
            continue;
        write_sample(encoder, &sample, sample.values[column]);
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

static GBytes *encode_request(const struct profile *profile, const void *context)
{
    g_autoptr(Dictionary) dictionary = dictionary_new(profile);
    g_autoptr(GByteArray) value = g_byte_array_new();
    g_autoptr(GByteArray) packed = g_byte_array_new();
    g_autoptr(GByteArray) sample = g_byte_array_new();
    struct encoder encoder = {context, profile, dictionary, value, packed, sample};

    g_autoptr(GByteArray) part = g_byte_array_new();
    g_autoptr(GByteArray) resource = g_byte_array_new();
    write_resource(part, encoder.payload);
    message_move(resource, OWNER, part);
    write_scope(&encoder, part);
    message_move(resource, OWNED, part);

    GByteArray *request = g_byte_array_new();
    message_move(request, REQUEST_RESOURCES, resource);
    dictionary_write(dictionary, part);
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
        g_ptr_array_add(upload->bodies, thin_to_fit(profile, &fitting));
    return profile != NULL;
}

const struct protocol OTLP_PROTOCOL = {"/v1development/profiles", MAX_REQUEST_BYTES, encode};
