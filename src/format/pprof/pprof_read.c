/* Reads pprof, from this profiler or any other. Its parts may come in any order and refer to each other, so the file is
 * passed over once for each kind of part, from the strings up to the samples. Every reference is checked. */
#include "format/pprof/compression.h"
#include "format/pprof/pprof.h"
#include "format/pprof/wire.h"
#include "pprof.pb-c.h"
#include "profile/labels.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdalign.h>

#define NOT_PPROF "it is truncated, corrupt or not a pprof profile; give a file such as `record` writes to a .pb.gz"

#define UNFOLDS_TOO_FAR \
    "it unfolds past the limit of 1,024 times its size plus 64 MiB; if you trust it, decompress it first"

/* Of the message Profile. */
enum field {
    FIELD_TYPES = 1,
    FIELD_SAMPLES = 2,
    FIELD_MAPPINGS = 3,
    FIELD_LOCATIONS = 4,
    FIELD_FUNCTIONS = 5,
    FIELD_STRINGS = 6,
    FIELD_START = 9,
    FIELD_DURATION = 10,
    FIELD_PERIOD_TYPE = 11,
    FIELD_PERIOD = 12,
    FIELD_COMMENTS = 13,
    FIELD_DEFAULT_TYPE = 14,
};

enum {
    ARENA_BYTES = 256 * 1024,
    MAX_ELEMENT_BYTES = 1024 * 1024, /* of one string, sample or location */
    MAX_PARTS = 1 << 24,             /* of any one kind */
    MAX_COMMENTS = 1 << 20,
    /* A location's inlined calls multiply its frames, so a small file could fill memory. */
    SPARE_FRAMES = 1 << 22,
    FRAMES_A_BYTE = 8,
    MAX_NAME_BYTES = 128 * 1024, /* of a function or its file */

    /* What a file unfolds to is counted in bytes: these, and each text as often as it is referred to. At gzip's fastest
     * level, which this profiler uses, a byte stands for at most 230 bytes or frames. */
    UNFOLDED_A_BYTE = 1024,
    FRAME_BYTES = 4, /* in a stack; an inflated byte counts the same */
    VALUE_BYTES = 8,
    LABEL_BYTES = 16,
    LOCATION_BYTES = 256, /* with its rows in a report */
};

/* The profile's locations for one of the file's: several, where calls were inlined. */
struct span {
    uint32_t first;
    uint32_t count;
};

struct decoder {
    struct profile *profile;
    struct wire file;
    GArray *strings;       /* the profile's number for each of the file's */
    GHashTable *mappings;  /* id → struct segment */
    GHashTable *functions; /* id → struct function */
    GHashTable *spans;     /* id → struct span, for ids that are not in `dense_spans` */
    GArray *dense_spans;   /* by id, while ids count up from 1 as they usually do */
    GArray *frames;        /* that the spans refer to */
    GArray *stack;
    GArray *labels;
    uint64_t magnitudes[PROFILE_MAX_TYPES]; /* so that no sum of values can overflow */
    uint64_t frames_left;
    uint64_t bytes_left; /* to unfold to */
    const char *problem;

    ProtobufCAllocator allocator;
    size_t arena_used;
    alignas(max_align_t) uint8_t arena[ARENA_BYTES];
};

/* A million samples would take several million calls of malloc. */
static void *arena_take(void *context, size_t size)
{
    struct decoder *decoder = context;
    size = (size / alignof(max_align_t) + 1) * alignof(max_align_t);
    if (size > ARENA_BYTES - decoder->arena_used)
        return g_malloc(size);
    decoder->arena_used += size;
    return decoder->arena + decoder->arena_used - size;
}

static void arena_give(void *context, void *memory)
{
    struct decoder *decoder = context;
    if ((uintptr_t)memory - (uintptr_t)decoder->arena >= ARENA_BYTES)
        g_free(memory);
}

static bool reject(struct decoder *decoder, const char *problem)
{
    decoder->problem = decoder->problem ? decoder->problem : problem;
    return false;
}

static bool unfold(struct decoder *decoder, uint64_t bytes)
{
    if (bytes > decoder->bytes_left)
        return reject(decoder, UNFOLDS_TOO_FAR);
    decoder->bytes_left -= bytes;
    return true;
}

static uint32_t string_at(struct decoder *decoder, int64_t index)
{
    if (index < 0 || index >= decoder->strings->len)
        return reject(decoder, "it refers to a string that it lacks, so it is damaged" ASK_FOR_ANOTHER);
    uint32_t string = g_array_index(decoder->strings, uint32_t, index);
    return unfold(decoder, profile_string_length(decoder->profile, string)) ? string : 0;
}

static int32_t line_number(int64_t line)
{
    return (int32_t)CLAMP(line, INT32_MIN, INT32_MAX);
}

static void take_type(struct decoder *decoder, const ProtobufCMessage *message)
{
    const Pprof__ValueType *type = (const Pprof__ValueType *)message;
    if (profile_types(decoder->profile)->len >= PROFILE_MAX_TYPES)
        reject(decoder, "it has over " G_STRINGIFY(PROFILE_MAX_TYPES) " sample types");
    else
        profile_add_type(decoder->profile, profile_string(decoder->profile, string_at(decoder, type->name)),
                         profile_string(decoder->profile, string_at(decoder, type->unit)));
}

static void take_period_type(struct decoder *decoder, const ProtobufCMessage *message)
{
    const Pprof__ValueType *type = (const Pprof__ValueType *)message;
    profile_header(decoder->profile)->period_type.name = string_at(decoder, type->name);
    profile_header(decoder->profile)->period_type.unit = string_at(decoder, type->unit);
}

static void take_mapping(struct decoder *decoder, const ProtobufCMessage *message)
{
    const Pprof__Mapping *mapping = (const Pprof__Mapping *)message;
    struct segment known = {string_at(decoder, mapping->file),
                            string_at(decoder, mapping->build_id),
                            mapping->start,
                            mapping->limit,
                            mapping->offset,
                            mapping->has_functions || mapping->has_files || mapping->has_lines};
    g_hash_table_insert(decoder->mappings, GSIZE_TO_POINTER(mapping->id), g_memdup2(&known, sizeof(known)));
}

static void take_function(struct decoder *decoder, const ProtobufCMessage *message)
{
    const Pprof__Function *from = (const Pprof__Function *)message;
    struct function function = {
        .name = string_at(decoder, from->name ? from->name : from->system_name),
        .file = string_at(decoder, from->file),
        .first_line = line_number(from->first_line),
    };
    g_hash_table_insert(decoder->functions, GSIZE_TO_POINTER(from->id), g_memdup2(&function, sizeof(function)));
}

/* A frame keeps its address unless it has a line, which says more. */
static void add_frame(struct decoder *decoder, const Pprof__Location *location, const struct function *function,
                      int64_t line)
{
    size_t name_bytes = profile_string_length(decoder->profile, function->name);
    size_t file_bytes = profile_string_length(decoder->profile, function->file);
    if (MAX(name_bytes, file_bytes) > MAX_NAME_BYTES)
        reject(decoder, "it has a function whose name or file is over 128 KiB");
    unfold(decoder, LOCATION_BYTES + name_bytes + file_bytes);
    const struct segment *mapping = g_hash_table_lookup(decoder->mappings, GSIZE_TO_POINTER(location->mapping));
    bool has_address = mapping && mapping->file && location->address && location->n_lines <= 1 && line == 0;
    uint32_t frame = has_address ? profile_add_code_location(decoder->profile, function, mapping, location->address)
                                 : profile_add_numbered_location(decoder->profile, function, line_number(line));
    g_array_append_val(decoder->frames, frame);
}

static void take_location(struct decoder *decoder, const ProtobufCMessage *message)
{
    const Pprof__Location *location = (const Pprof__Location *)message;
    struct span span = {.first = decoder->frames->len};
    for (size_t index = 0; index < location->n_lines; index++) {
        const Pprof__Line *line = location->lines[index];
        const struct function *function = g_hash_table_lookup(decoder->functions, GSIZE_TO_POINTER(line->function));
        if (function)
            add_frame(decoder, location, function, line->line);
        else if (line->function != 0)
            reject(decoder, "it refers to a function that it lacks, so it is damaged" ASK_FOR_ANOTHER);
    }
    if (decoder->frames->len == span.first) {
        g_autofree char *name = g_strdup_printf("0x%" PRIx64, location->address);
        const struct segment *mapping = g_hash_table_lookup(decoder->mappings, GSIZE_TO_POINTER(location->mapping));
        add_frame(decoder, location,
                  &(struct function){profile_add_string(decoder->profile, name), mapping ? mapping->file : 0, 0}, 0);
    }
    span.count = decoder->frames->len - span.first;
    if (location->id == decoder->dense_spans->len + 1)
        g_array_append_val(decoder->dense_spans, span);
    else
        g_hash_table_insert(decoder->spans, GSIZE_TO_POINTER(location->id), g_memdup2(&span, sizeof(span)));
}

static bool build_stack(struct decoder *decoder, const Pprof__Sample *sample, size_t *depth)
{
    uint32_t *stack = (uint32_t *)(void *)decoder->stack->data;
    const uint32_t *frames = (const uint32_t *)(void *)decoder->frames->data;
    for (size_t index = 0; index < sample->n_locations; index++) {
        uint64_t id = sample->locations[index];
        const struct span *span = id - 1 < decoder->dense_spans->len
                                      ? &g_array_index(decoder->dense_spans, struct span, id - 1)
                                      : g_hash_table_lookup(decoder->spans, GSIZE_TO_POINTER(id));
        if (!span)
            return reject(decoder, "it refers to a location that it lacks, so it is damaged" ASK_FOR_ANOTHER);
        if (span->count > PPROF_MAX_DEPTH - *depth)
            return reject(decoder, "it has a stack of over " G_STRINGIFY(PPROF_MAX_DEPTH) " frames");
        for (uint32_t inlined = 0; inlined < span->count; inlined++)
            stack[(*depth)++] = frames[span->first + inlined];
    }
    if (*depth > decoder->frames_left)
        return reject(decoder, "its stacks unfold to over 8 frames for each of its bytes, or 2^30 in all");
    decoder->frames_left -= *depth;
    return unfold(decoder, *depth * FRAME_BYTES + sample->n_values * VALUE_BYTES + sample->n_labels * LABEL_BYTES);
}

static bool check_values(struct decoder *decoder, const Pprof__Sample *sample)
{
    if (sample->n_values != profile_types(decoder->profile)->len)
        return reject(decoder, "a sample does not have one value for each type" ASK_FOR_ANOTHER);
    for (size_t type = 0; type < sample->n_values; type++) {
        int64_t value = sample->values[type];
        decoder->magnitudes[type] += value < 0 ? -(uint64_t)value : (uint64_t)value;
        if (decoder->magnitudes[type] > PROFILE_MAX_TOTAL)
            return reject(decoder, "its values add up to over 2^62");
    }
    return true;
}

static void take_sample(struct decoder *decoder, const ProtobufCMessage *message)
{
    const Pprof__Sample *sample = (const Pprof__Sample *)message;
    size_t depth = 0;
    if (!check_values(decoder, sample) || !build_stack(decoder, sample, &depth))
        return;
    g_array_set_size(decoder->labels, (guint)sample->n_labels);
    for (size_t index = 0; index < sample->n_labels; index++) {
        const Pprof__Label *label = sample->labels[index];
        g_array_index(decoder->labels, struct label, index) =
            (struct label){string_at(decoder, label->key), string_at(decoder, label->text), label->number};
    }
    profile_add_sample(decoder->profile, &(struct sample){(const uint32_t *)(void *)decoder->stack->data, depth,
                                                          (const struct label *)(void *)decoder->labels->data,
                                                          sample->n_labels, sample->values});
}

static void take_all(struct decoder *decoder, enum field number, const ProtobufCMessageDescriptor *descriptor,
                     void (*take)(struct decoder *, const ProtobufCMessage *))
{
    struct wire wire = decoder->file;
    for (struct wire_field field; !decoder->problem && wire_next(&wire, &field);) {
        if (field.number != number)
            continue;
        decoder->arena_used = 0;
        ProtobufCMessage *message =
            field.bytes ? protobuf_c_message_unpack(descriptor, &decoder->allocator, field.length, field.bytes) : NULL;
        if (message)
            take(decoder, message);
        else
            reject(decoder, NOT_PPROF);
        protobuf_c_message_free_unpacked(message, &decoder->allocator);
    }
}

/* Before anything is built, so that what is refused has taken no memory. */
static void check_framing(struct decoder *decoder)
{
    uint32_t counts[FIELD_DEFAULT_TYPE + 1] = {0};
    struct wire wire = decoder->file;
    for (struct wire_field field; !decoder->problem && wire_next(&wire, &field);) {
        if (field.length > MAX_ELEMENT_BYTES)
            reject(decoder, "it has a string or a sample of over 1 MiB");
        if (++counts[field.number < G_N_ELEMENTS(counts) ? field.number : 0] > MAX_PARTS)
            reject(decoder, "it has over 2^24 samples, strings or other parts; record shorter periods");
    }
    if (wire.at != wire.end)
        reject(decoder, NOT_PPROF);
}

static void take_strings(struct decoder *decoder)
{
    struct wire wire = decoder->file;
    for (struct wire_field field; !decoder->problem && wire_next(&wire, &field);) {
        if (field.number != FIELD_STRINGS || !field.bytes)
            continue;
        g_autofree char *text = text_from_bytes(field.bytes, field.length);
        uint32_t number = profile_add_string(decoder->profile, text);
        g_array_append_val(decoder->strings, number);
    }
    if (decoder->strings->len == 0 || g_array_index(decoder->strings, uint32_t, 0) != 0)
        reject(decoder, NOT_PPROF);
}

static void take_comment(struct decoder *decoder, uint64_t index)
{
    if (profile_comments(decoder->profile)->len >= MAX_COMMENTS)
        reject(decoder, "it has over 2^20 comments");
    else
        profile_add_numbered_comment(decoder->profile, string_at(decoder, (int64_t)index));
}

/* Gives the name of the default type. */
static const char *take_header(struct decoder *decoder)
{
    struct profile_header *header = profile_header(decoder->profile);
    const char *default_type = "";
    struct wire wire = decoder->file;
    for (struct wire_field field; !decoder->problem && wire_next(&wire, &field);) {
        if (field.number == FIELD_START) {
            header->start_ns = (int64_t)MIN(field.value, PROFILE_MAX_TOTAL - 1);
        } else if (field.number == FIELD_DURATION) {
            header->duration_ns = field.value < PROFILE_MAX_TOTAL ? (int64_t)field.value : 0;
        } else if (field.number == FIELD_PERIOD) {
            header->period = (int64_t)field.value;
        } else if (field.number == FIELD_DEFAULT_TYPE) {
            default_type = profile_string(decoder->profile, string_at(decoder, (int64_t)field.value));
        } else if (field.number == FIELD_COMMENTS && field.bytes) {
            struct wire packed = {field.bytes, field.bytes + field.length};
            for (uint64_t index; wire_varint(&packed, &index);)
                take_comment(decoder, index);
        } else if (field.number == FIELD_COMMENTS) {
            take_comment(decoder, field.value);
        }
    }
    if (profile_types(decoder->profile)->len == 0)
        reject(decoder, NOT_PPROF);
    return default_type;
}

/* Where none is named, pprof's rule is the last. Datadog's last is its timeline, which is often empty. */
static uint32_t choose_default_type(const struct profile *profile, const char *name)
{
    int named = profile_find_type(profile, name[0] ? name : TYPE_CPU_TIME);
    if (named >= 0 && (name[0] || profile_magnitude(profile, (uint32_t)named) > 0))
        return (uint32_t)named;
    uint32_t type = MAX(profile_types(profile)->len, 1) - 1;
    while (type > 0 && profile_magnitude(profile, type) == 0)
        type--;
    return type;
}

static const char *decode(struct profile *profile, const uint8_t *data, size_t size, uint64_t *bytes_left)
{
    g_autoptr(GArray) strings = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GHashTable) mappings = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) functions = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) spans = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GArray) dense_spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GArray) stack = g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), PPROF_MAX_DEPTH);
    g_autoptr(GArray) labels = g_array_new(FALSE, FALSE, sizeof(struct label));
    g_autofree struct decoder *decoder = g_new0(struct decoder, 1);
    decoder->profile = profile;
    decoder->file = (struct wire){data, data + size};
    decoder->frames_left = MIN(SPARE_FRAMES + (uint64_t)size * FRAMES_A_BYTE, PPROF_MAX_BYTES);
    decoder->bytes_left = *bytes_left;
    decoder->strings = strings;
    decoder->mappings = mappings;
    decoder->functions = functions;
    decoder->spans = spans;
    decoder->dense_spans = dense_spans;
    decoder->frames = frames;
    decoder->stack = stack;
    decoder->labels = labels;
    decoder->allocator = (ProtobufCAllocator){arena_take, arena_give, decoder};

    check_framing(decoder);
    take_strings(decoder);
    take_all(decoder, FIELD_TYPES, &pprof__value_type__descriptor, take_type);
    take_all(decoder, FIELD_PERIOD_TYPE, &pprof__value_type__descriptor, take_period_type);
    const char *default_type = take_header(decoder);
    take_all(decoder, FIELD_MAPPINGS, &pprof__mapping__descriptor, take_mapping);
    take_all(decoder, FIELD_FUNCTIONS, &pprof__function__descriptor, take_function);
    take_all(decoder, FIELD_LOCATIONS, &pprof__location__descriptor, take_location);
    take_all(decoder, FIELD_SAMPLES, &pprof__sample__descriptor, take_sample);
    profile_header(profile)->default_type = choose_default_type(profile, default_type);
    *bytes_left = decoder->bytes_left;
    return decoder->problem;
}

static struct profile *decode_within(GBytes *bytes, uint64_t *bytes_left, GError **error)
{
    g_autoptr(GBytes) plain = decompress(bytes, MIN(PPROF_MAX_BYTES, *bytes_left / FRAME_BYTES), error);
    if (!plain)
        return NULL;
    gsize size;
    const uint8_t *data = g_bytes_get_data(plain, &size);
    g_autoptr(Profile) profile = profile_new();
    const char *problem = size == 0 ? "it is empty" ASK_FOR_ANOTHER : decode(profile, data, size, bytes_left);
    if (!problem)
        return g_steal_pointer(&profile);
    fail(error, "%s", problem);
    return NULL;
}

struct profile *pprof_decode(GBytes *bytes, GError **error)
{
    return decode_within(bytes, &(uint64_t){UINT64_MAX}, error);
}

struct profile *pprof_decode_file(GBytes *bytes, uint64_t *spare_bytes, GError **error)
{
    uint64_t bytes_left = *spare_bytes + (uint64_t)g_bytes_get_size(bytes) * UNFOLDED_A_BYTE;
    struct profile *profile = decode_within(bytes, &bytes_left, error);
    *spare_bytes = MIN(*spare_bytes, bytes_left);
    if (profile)
        profile_header(profile)->file_bytes = g_bytes_get_size(bytes);
    return profile;
}
