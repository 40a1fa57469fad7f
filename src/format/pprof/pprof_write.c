/* Writes pprof. Its parts go to the compressor a block at a time, so a profile is never in memory a second time. */
#include "format/pprof/compression.h"
#include "format/pprof/fields.h"
#include "format/pprof/message.h"
#include "format/pprof/pprof.h"
#include "profile/comments.h"

#define NO_UNIT UINT32_MAX

enum {
    BLOCK_BYTES = 64 * 1024,
    MAX_RATIO = 200,   /* of inflated to stored bytes, at gzip's usual level */
    NAMED_MAPPING = 1, /* the id of the mapping of all that has no address; those of the segments follow it */
};

struct encoder {
    const struct profile *profile;
    struct gzip *gzip;     /* NULL to leave it plain */
    size_t inflated_bytes; /* that it has been given */
    GByteArray *plain;
    GByteArray *element;   /* a message or packed field of Profile, as it is built */
    GByteArray *inner;     /* and one of that element's */
    uint32_t *units;       /* by a label's key: the string of its unit, or NO_UNIT; 0 until it is needed */
    GPtrArray *unit_texts; /* those strings, which follow the profile's */
};

static void compress_past(struct encoder *encoder, guint bytes)
{
    if (!encoder->gzip || encoder->plain->len <= bytes)
        return;
    gzip_add(encoder->gzip, encoder->plain->data, encoder->plain->len);
    encoder->inflated_bytes += encoder->plain->len;
    g_byte_array_set_size(encoder->plain, 0);
}

static void finish_element(struct encoder *encoder, enum pprof_field field)
{
    message_move(encoder->plain, field, encoder->element);
    compress_past(encoder, BLOCK_BYTES);
}

static void write_value_type(struct encoder *encoder, enum pprof_field field, struct value_type type)
{
    message_add_number(encoder->element, VALUE_TYPE_NAME, type.name);
    message_add_number(encoder->element, VALUE_TYPE_UNIT, type.unit);
    finish_element(encoder, field);
}

static void write_header(struct encoder *encoder)
{
    const GArray *types = profile_types(encoder->profile);
    for (guint index = 0; index < types->len; index++)
        write_value_type(encoder, PROFILE_TYPES, g_array_index(types, struct value_type, index));
    const GArray *comments = profile_comments(encoder->profile);
    for (guint index = 0; index < comments->len; index++) {
        message_add_varint(encoder->element, g_array_index(comments, uint32_t, index));
        finish_element(encoder, PROFILE_COMMENTS);
    }

    /* It says that every frame is named already, or pprof would go looking for a binary. */
    message_add_number(encoder->element, MAPPING_ID, NAMED_MAPPING);
    for (enum pprof_field flag = MAPPING_HAS_FUNCTIONS; flag <= MAPPING_HAS_LINES; flag++)
        message_add_number(encoder->element, flag, true);
    finish_element(encoder, PROFILE_MAPPINGS);

    const struct profile_header *header = profile_get_header(encoder->profile);
    message_add_number(encoder->plain, PROFILE_START, header->start_ns);
    message_add_number(encoder->plain, PROFILE_DURATION, header->duration_ns);
    write_value_type(encoder, PROFILE_PERIOD_TYPE, header->period_type);
    message_add_number(encoder->plain, PROFILE_PERIOD, header->period);
    message_add_number(encoder->plain, PROFILE_DEFAULT_TYPE,
                       types->len > 0 ? g_array_index(types, struct value_type, header->default_type).name : 0);
}

/* 0 if it has none. */
static uint32_t unit_of(struct encoder *encoder, uint32_t key)
{
    if (!encoder->units[key]) {
        const char *unit = comments_label_unit(encoder->profile, profile_string(encoder->profile, key));
        encoder->units[key] = unit ? profile_string_count(encoder->profile) + encoder->unit_texts->len : NO_UNIT;
        if (unit)
            g_ptr_array_add(encoder->unit_texts, (gpointer)unit);
    }
    return encoder->units[key] == NO_UNIT ? 0 : encoder->units[key];
}

static void write_sample(struct encoder *encoder, struct sample sample)
{
    if (profile_sample_is_empty(encoder->profile, &sample))
        return;
    message_add_ids(encoder->inner, sample.locations, sample.location_count, 1);
    if (sample.location_count > 0)
        message_move(encoder->element, SAMPLE_LOCATIONS, encoder->inner);
    for (guint type = 0; type < profile_types(encoder->profile)->len; type++)
        message_add_varint(encoder->inner, (uint64_t)sample.values[type]);
    message_move(encoder->element, SAMPLE_VALUES, encoder->inner);
    for (size_t index = 0; index < sample.label_count; index++) {
        message_add_number(encoder->inner, LABEL_KEY, sample.labels[index].key);
        message_add_number(encoder->inner, LABEL_TEXT, sample.labels[index].text);
        message_add_number(encoder->inner, LABEL_NUMBER, sample.labels[index].number);
        if (!sample.labels[index].text)
            message_add_number(encoder->inner, LABEL_UNIT, unit_of(encoder, sample.labels[index].key));
        message_move(encoder->element, SAMPLE_LABELS, encoder->inner);
    }
    finish_element(encoder, PROFILE_SAMPLES);
}

/* Unless it claims to have functions, pprof looks for the file, and replaces the made-up names. */
static void write_segment(struct encoder *encoder, uint32_t number)
{
    const struct segment *segment = profile_segment(encoder->profile, number);
    message_add_number(encoder->element, MAPPING_ID, NAMED_MAPPING + (int64_t)number + 1);
    message_add_number(encoder->element, MAPPING_START, (int64_t)segment->start);
    message_add_number(encoder->element, MAPPING_LIMIT, (int64_t)segment->limit);
    message_add_number(encoder->element, MAPPING_OFFSET, (int64_t)segment->offset);
    message_add_number(encoder->element, MAPPING_FILE, segment->file);
    message_add_number(encoder->element, MAPPING_BUILD_ID, segment->build_id);
    message_add_number(encoder->element, MAPPING_HAS_FUNCTIONS, segment->named != 0);
    finish_element(encoder, PROFILE_MAPPINGS);
}

static void write_location(struct encoder *encoder, uint32_t number)
{
    const struct location *location = profile_location(encoder->profile, number);
    message_add_number(encoder->element, LOCATION_ID, (int64_t)number + 1);
    message_add_number(encoder->element, LOCATION_MAPPING, NAMED_MAPPING + (int64_t)location->segment);
    message_add_number(encoder->element, LOCATION_ADDRESS, (int64_t)location->address);
    message_add_number(encoder->inner, LINE_FUNCTION, (int64_t)location->function + 1);
    message_add_number(encoder->inner, LINE_NUMBER, location->line);
    message_move(encoder->element, LOCATION_LINES, encoder->inner);
    finish_element(encoder, PROFILE_LOCATIONS);
}

/* No system name: pprof would take a name that equals it for C++, and strip "<main>" as a template's arguments. */
static void write_function(struct encoder *encoder, uint32_t number)
{
    const struct function *function = profile_function(encoder->profile, number);
    message_add_number(encoder->element, FUNCTION_ID, (int64_t)number + 1);
    message_add_number(encoder->element, FUNCTION_NAME, function->name);
    message_add_number(encoder->element, FUNCTION_FILE, function->file);
    message_add_number(encoder->element, FUNCTION_FIRST_LINE, function->first_line);
    finish_element(encoder, PROFILE_FUNCTIONS);
}

static GBytes *encode(const struct profile *profile, struct gzip *gzip, size_t *inflated_bytes)
{
    g_autoptr(GByteArray) plain = g_byte_array_new();
    g_autoptr(GByteArray) element = g_byte_array_new();
    g_autoptr(GByteArray) inner = g_byte_array_new();
    g_autofree uint32_t *units = g_new0(uint32_t, profile_string_count(profile));
    g_autoptr(GPtrArray) unit_texts = g_ptr_array_new();
    struct encoder encoder = {profile, gzip, 0, plain, element, inner, units, unit_texts};
    write_header(&encoder);
    for (uint32_t number = 0; number < profile_segment_count(profile); number++)
        write_segment(&encoder, number);
    for (uint32_t number = 0; number < profile_sample_count(profile); number++)
        write_sample(&encoder, profile_sample(profile, number));
    for (uint32_t number = 0; number < profile_location_count(profile); number++)
        write_location(&encoder, number);
    for (uint32_t number = 0; number < profile_function_count(profile); number++)
        write_function(&encoder, number);
    for (uint32_t number = 0; number < profile_string_count(profile); number++) {
        message_add_text(plain, PROFILE_STRINGS, profile_string(profile, number));
        compress_past(&encoder, BLOCK_BYTES);
    }
    for (guint index = 0; index < unit_texts->len; index++)
        message_add_text(plain, PROFILE_STRINGS, unit_texts->pdata[index]);
    compress_past(&encoder, 0);
    *inflated_bytes = encoder.inflated_bytes;
    return gzip ? gzip_finish(gzip) : g_byte_array_free_to_bytes(g_steal_pointer(&plain));
}

GBytes *pprof_encode_plain(const struct profile *profile)
{
    return encode(profile, NULL, &(size_t){0});
}

/* pprof_decode_file refuses a ratio above 256, which a timeline of deep stacks reaches at gzip's usual level. At the
 * fastest level no data passes 230. */
GBytes *pprof_encode(const struct profile *profile)
{
    size_t inflated_bytes;
    g_autoptr(GBytes) file = encode(profile, gzip_new(GZIP_USUAL), &inflated_bytes);
    return inflated_bytes <= MAX_RATIO * g_bytes_get_size(file)
               ? g_steal_pointer(&file)
               : encode(profile, gzip_new(GZIP_FASTEST), &inflated_bytes);
}
