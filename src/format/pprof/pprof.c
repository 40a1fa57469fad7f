/* Protocol buffers that are laid end to end read as one, merged. So the profile goes out as many small messages,
 * straight into the compressor, and is never held in memory a second time. */
#include "format/pprof/pprof.h"

#include "pprof.pb-c.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
    MEMORY_LEVEL = 8,
    BLOCK_BYTES = 64 * 1024,
    MAPPING_ID = 1, /* of all that has no address; the segments follow it */
};

struct encoder {
    ProtobufCBuffer base; /* first, so that protobuf-c's pointer to it is one to the encoder */
    const struct profile *profile;
    z_stream stream;
    GByteArray *plain;
    GByteArray *compressed; /* NULL to leave it plain */
};

static void compress_plain(struct encoder *encoder, int flush)
{
    uint8_t block[BLOCK_BYTES];
    encoder->stream.next_in = encoder->plain->data;
    encoder->stream.avail_in = encoder->plain->len;
    do {
        encoder->stream.next_out = block;
        encoder->stream.avail_out = sizeof(block);
        deflate(&encoder->stream, flush);
        g_byte_array_append(encoder->compressed, block, (guint)sizeof(block) - encoder->stream.avail_out);
    } while (encoder->stream.avail_out == 0);
    g_byte_array_set_size(encoder->plain, 0);
}

static void append(ProtobufCBuffer *base, size_t length, const uint8_t *bytes)
{
    struct encoder *encoder = (struct encoder *)base;
    g_byte_array_append(encoder->plain, bytes, (guint)length);
    if (encoder->compressed && encoder->plain->len >= BLOCK_BYTES)
        compress_plain(encoder, Z_NO_FLUSH);
}

/* Writes a Profile that holds one element of one repeated field. */
#define WRITE_ONE(encoder, field, element) \
    do { \
        Pprof__Profile part = PPROF__PROFILE__INIT; \
        part.n_##field = 1; \
        part.field = &(element); \
        pprof__profile__pack_to_buffer(&part, &(encoder)->base); \
    } while (0)

static Pprof__ValueType value_type_message(struct value_type type)
{
    Pprof__ValueType message = PPROF__VALUE_TYPE__INIT;
    message.name = type.name;
    message.unit = type.unit;
    return message;
}

static void write_header(struct encoder *encoder)
{
    const GArray *types = profile_types(encoder->profile);
    for (guint index = 0; index < types->len; index++) {
        Pprof__ValueType type = value_type_message(g_array_index(types, struct value_type, index));
        Pprof__ValueType *element = &type;
        WRITE_ONE(encoder, types, element);
    }
    const GArray *comments = profile_comments(encoder->profile);
    for (guint index = 0; index < comments->len; index++) {
        int64_t comment = g_array_index(comments, uint32_t, index);
        WRITE_ONE(encoder, comments, comment);
    }

    /* It says that every frame is named already, or pprof would go looking for a binary. */
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    mapping.id = MAPPING_ID;
    mapping.has_functions = mapping.has_files = mapping.has_lines = true;
    Pprof__Mapping *mappings = &mapping;

    const struct profile_header *header = profile_get_header(encoder->profile);
    Pprof__ValueType period_type = value_type_message(header->period_type);
    Pprof__Profile message = PPROF__PROFILE__INIT;
    message.n_mappings = 1;
    message.mappings = &mappings;
    message.start_ns = header->start_ns;
    message.duration_ns = header->duration_ns;
    message.period_type = &period_type;
    message.period = header->period;
    message.default_type = types->len > 0 ? g_array_index(types, struct value_type, header->default_type).name : 0;
    pprof__profile__pack_to_buffer(&message, &encoder->base);
}

static void write_sample(struct encoder *encoder, struct sample sample)
{
    if (profile_sample_is_empty(encoder->profile, &sample))
        return;
    g_autofree uint64_t *locations = g_new(uint64_t, sample.location_count);
    for (size_t index = 0; index < sample.location_count; index++)
        locations[index] = (uint64_t)sample.locations[index] + 1;

    g_autofree Pprof__Label *labels = g_new(Pprof__Label, sample.label_count);
    g_autofree Pprof__Label **label_pointers = g_new(Pprof__Label *, sample.label_count);
    for (size_t index = 0; index < sample.label_count; index++) {
        pprof__label__init(&labels[index]);
        labels[index].key = sample.labels[index].key;
        labels[index].text = sample.labels[index].text;
        labels[index].number = sample.labels[index].number;
        label_pointers[index] = &labels[index];
    }

    Pprof__Sample message = PPROF__SAMPLE__INIT;
    message.n_locations = sample.location_count;
    message.locations = locations;
    message.n_values = profile_types(encoder->profile)->len;
    message.values = (int64_t *)sample.values;
    message.n_labels = sample.label_count;
    message.labels = label_pointers;
    Pprof__Sample *element = &message;
    WRITE_ONE(encoder, samples, element);
}

/* Unless it claims to have functions, pprof looks for the file, and replaces the made-up names. */
static void write_segment(struct encoder *encoder, uint32_t number)
{
    const struct segment *segment = profile_segment(encoder->profile, number);
    Pprof__Mapping message = PPROF__MAPPING__INIT;
    message.id = MAPPING_ID + (uint64_t)number + 1;
    message.start = segment->start;
    message.limit = segment->limit;
    message.offset = segment->offset;
    message.file = segment->file;
    message.build_id = segment->build_id;
    message.has_functions = segment->named != 0;
    Pprof__Mapping *element = &message;
    WRITE_ONE(encoder, mappings, element);
}

static void write_location(struct encoder *encoder, uint32_t number)
{
    const struct location *location = profile_location(encoder->profile, number);
    Pprof__Line line = PPROF__LINE__INIT;
    line.function = (uint64_t)location->function + 1;
    line.line = location->line;
    Pprof__Line *lines = &line;

    Pprof__Location message = PPROF__LOCATION__INIT;
    message.id = (uint64_t)number + 1;
    message.mapping = MAPPING_ID + (uint64_t)location->segment;
    message.address = location->address;
    message.n_lines = 1;
    message.lines = &lines;
    Pprof__Location *element = &message;
    WRITE_ONE(encoder, locations, element);
}

/* No system name: pprof would take a name that equals it for C++, and strip "<main>" as a template's arguments. */
static void write_function(struct encoder *encoder, uint32_t number)
{
    const struct function *function = profile_function(encoder->profile, number);
    Pprof__Function message = PPROF__FUNCTION__INIT;
    message.id = (uint64_t)number + 1;
    message.name = function->name;
    message.file = function->file;
    message.first_line = function->first_line;
    Pprof__Function *element = &message;
    WRITE_ONE(encoder, functions, element);
}

static void write_profile(struct encoder *encoder)
{
    const struct profile *profile = encoder->profile;
    write_header(encoder);
    for (uint32_t number = 0; number < profile_segment_count(profile); number++)
        write_segment(encoder, number);
    for (uint32_t number = 0; number < profile_sample_count(profile); number++)
        write_sample(encoder, profile_sample(profile, number));
    for (uint32_t number = 0; number < profile_location_count(profile); number++)
        write_location(encoder, number);
    for (uint32_t number = 0; number < profile_function_count(profile); number++)
        write_function(encoder, number);
    for (uint32_t number = 0; number < profile_string_count(profile); number++) {
        char *text = (char *)profile_string(profile, number);
        WRITE_ONE(encoder, strings, text);
    }
}

GBytes *pprof_encode_plain(const struct profile *profile)
{
    struct encoder encoder = {.base = {append}, .profile = profile, .plain = g_byte_array_new()};
    write_profile(&encoder);
    return g_byte_array_free_to_bytes(encoder.plain);
}

GBytes *pprof_encode(const struct profile *profile)
{
    g_autoptr(GByteArray) plain = g_byte_array_new();
    struct encoder encoder = {.base = {append}, .profile = profile, .plain = plain, .compressed = g_byte_array_new()};
    /* With these arguments it fails only for want of memory, which GLib's allocator treats as fatal too. */
    if (deflateInit2(&encoder.stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("out of memory");

    write_profile(&encoder);
    compress_plain(&encoder, Z_FINISH);
    deflateEnd(&encoder.stream);
    return g_byte_array_free_to_bytes(encoder.compressed);
}
