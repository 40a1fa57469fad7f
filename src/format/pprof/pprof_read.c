/* Reads pprof, from this profiler or any other. Its parts may come in any order and refer to each other, so the file is
 * passed over once for each kind of part, from the strings up to the samples. Every reference is checked. */
#include "format/pprof/compression.h"
#include "format/pprof/fields.h"
#include "format/pprof/foreign.h"
#include "format/pprof/pprof.h"
#include "format/pprof/pruning.h"
#include "format/pprof/wire.h"
#include "profile/comments.h"
#include "profile/labels.h"
#include "util/text.h"

#include <inttypes.h>
#include <string.h>

#define NOT_PPROF "it is truncated, corrupt or not a pprof profile; give a file such as `record` writes to a .pb.gz"

#define UNFOLDS_TOO_FAR \
    "it unfolds past the limit of 1,024 times its size plus 64 MiB; if you trust it, decompress it first"

enum {
    MAX_ELEMENT_BYTES = 1024 * 1024, /* of one string, sample or location */
    MAX_PARTS = 1 << 24,             /* of any one kind */
    MAX_COMMENTS = 1 << 20,
    /* A location's inlined calls multiply its frames, so a small file could fill memory. */
    SPARE_FRAMES = 1 << 22,
    FRAMES_PER_BYTE = 8,
    MAX_NAME_BYTES = 128 * 1024, /* of a function or its file */

    /* What a file unfolds to is counted in bytes: these, and each text as often as it is referred to. pprof_encode
     * stores at most 230 bytes or frames in a byte. */
    UNFOLDED_PER_BYTE = 1024,
    FRAME_BYTES = 4, /* in a stack; an inflated byte counts the same */
    VALUE_BYTES = 8,
    LABEL_BYTES = 16,
    LOCATION_BYTES = 256, /* with its rows in a report */
};

/* The profile's locations for one of the file's: several, where calls were inlined. */
struct span {
    uint32_t first;
    uint32_t count; /* at least 1 */
};

/* Values by the file's ids. */
struct id_table {
    GArray *dense; /* while ids count up from 1, as they usually do */
    GHashTable *sparse;
};

static struct id_table id_table_new(guint value_size)
{
    return (struct id_table){g_array_new(FALSE, FALSE, value_size), g_hash_table_new_full(NULL, NULL, NULL, g_free)};
}

static void id_table_clear(struct id_table *table)
{
    g_array_unref(table->dense);
    g_hash_table_unref(table->sparse);
}

typedef struct id_table IdTable;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(IdTable, id_table_clear)

/* NULL if it has none. */
static void *id_table_get(const struct id_table *table, uint64_t id, size_t value_size)
{
    return id - 1 < table->dense->len ? table->dense->data + (id - 1) * value_size
                                      : g_hash_table_lookup(table->sparse, GSIZE_TO_POINTER(id));
}

static void id_table_add(struct id_table *table, uint64_t id, const void *value, size_t value_size)
{
    if (id == table->dense->len + 1)
        g_array_append_vals(table->dense, value, 1);
    else
        g_hash_table_insert(table->sparse, GSIZE_TO_POINTER(id), g_memdup2(value, value_size));
}

struct decoder {
    struct profile *profile;
    struct wire file;
    struct wire parts[PROFILE_DEFAULT_TYPE + 1]; /* by a field's number: from the first such field to the last */
    GArray *strings;                             /* the profile's number for each of the file's */
    GHashTable *mappings;                        /* id → struct segment */
    struct id_table *functions;                  /* of struct function */
    struct id_table *spans;                      /* of struct span */
    GArray *frames;                              /* that the spans refer to */
    uint32_t *stack;                             /* these two are of the sample that is being read */
    GArray *labels;
    uint32_t drop_frames; /* these two are strings */
    uint32_t keep_frames;
    const bool *dropped;                    /* by function; NULL if none is */
    uint64_t magnitudes[PROFILE_MAX_TYPES]; /* so that no sum of values can overflow */
    uint64_t frames_left;
    uint64_t bytes_left; /* to unfold to */
    const char *problem; /* the first */
};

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

static uint32_t string_at(struct decoder *decoder, uint64_t index)
{
    if (index >= decoder->strings->len)
        return reject(decoder, "it refers to a string that it lacks, so it is damaged" ASK_FOR_ANOTHER);
    uint32_t string = g_array_index(decoder->strings, uint32_t, index);
    return unfold(decoder, profile_string_length(decoder->profile, string)) ? string : 0;
}

static int32_t line_number(uint64_t line)
{
    return (int32_t)CLAMP((int64_t)line, INT32_MIN, INT32_MAX);
}

/* `packed` is for repeated numbers, which may also come one to a field. */
static struct wire contents_of(struct decoder *decoder, const struct wire_field *field, bool packed)
{
    if (field->type != WIRE_DELIMITED && !(packed && field->type == WIRE_VARINT))
        reject(decoder, NOT_PPROF);
    return (struct wire){field->bytes, field->bytes + field->length};
}

G_ALWAYS_INLINE static inline bool next_field(struct decoder *decoder, struct wire *message, struct wire_field *field)
{
    return !decoder->problem && message->at != message->end &&
           (wire_next(message, field) || reject(decoder, NOT_PPROF));
}

static inline bool next_number(struct decoder *decoder, struct wire *packed, uint64_t *number)
{
    return !decoder->problem && packed->at != packed->end &&
           (wire_varint(packed, number) || reject(decoder, NOT_PPROF));
}

/* In each of pprof's inner messages the fields up to some number are varints. One that is absent is 0. */
struct numbers {
    uint64_t of[MAPPING_HAS_LINES + 1];
};

static struct numbers numbers_in(struct decoder *decoder, const struct wire_field *message, enum pprof_field last)
{
    struct numbers numbers = {0};
    struct wire wire = contents_of(decoder, message, false);
    for (struct wire_field field; next_field(decoder, &wire, &field);)
        if (field.number <= last && (field.type == WIRE_VARINT || reject(decoder, NOT_PPROF)))
            numbers.of[field.number] = field.value;
    return numbers;
}

static void take_string(struct decoder *decoder, const struct wire_field *field)
{
    if (field->type != WIRE_DELIMITED)
        return;
    const char *bytes = (const char *)field->bytes;
    g_autofree char *text =
        g_utf8_validate_len(bytes, field->length, NULL) ? NULL : text_from_bytes(bytes, field->length);
    uint32_t number = text ? profile_add_string(decoder->profile, text)
                           : profile_add_sized_string(decoder->profile, bytes, field->length);
    g_array_append_val(decoder->strings, number);
}

static struct value_type value_type_in(struct decoder *decoder, const struct wire_field *message)
{
    struct numbers type = numbers_in(decoder, message, VALUE_TYPE_UNIT);
    return (struct value_type){string_at(decoder, type.of[VALUE_TYPE_NAME]),
                               string_at(decoder, type.of[VALUE_TYPE_UNIT])};
}

static void take_type(struct decoder *decoder, const struct wire_field *message)
{
    struct profile *profile = decoder->profile;
    struct value_type type = value_type_in(decoder, message);
    if (profile_types(profile)->len >= PROFILE_MAX_TYPES)
        reject(decoder, "it has over " G_STRINGIFY(PROFILE_MAX_TYPES) " sample types");
    else
        profile_add_type(profile, profile_string(profile, type.name), profile_string(profile, type.unit));
}

static void take_mapping(struct decoder *decoder, const struct wire_field *message)
{
    struct numbers from = numbers_in(decoder, message, MAPPING_HAS_LINES);
    struct segment segment = {string_at(decoder, from.of[MAPPING_FILE]),
                              string_at(decoder, from.of[MAPPING_BUILD_ID]),
                              from.of[MAPPING_START],
                              from.of[MAPPING_LIMIT],
                              from.of[MAPPING_OFFSET],
                              from.of[MAPPING_HAS_FUNCTIONS] || from.of[MAPPING_HAS_FILES] ||
                                  from.of[MAPPING_HAS_LINES]};
    g_hash_table_insert(decoder->mappings, GSIZE_TO_POINTER(from.of[MAPPING_ID]), g_memdup2(&segment, sizeof(segment)));
}

static void take_function(struct decoder *decoder, const struct wire_field *message)
{
    struct numbers from = numbers_in(decoder, message, FUNCTION_FIRST_LINE);
    struct function function = {
        .name = string_at(decoder, from.of[from.of[FUNCTION_NAME] ? FUNCTION_NAME : FUNCTION_SYSTEM_NAME]),
        .file = string_at(decoder, from.of[FUNCTION_FILE]),
        .first_line = line_number(from.of[FUNCTION_FIRST_LINE]),
    };
    struct function *earlier = id_table_get(decoder->functions, from.of[FUNCTION_ID], sizeof(function));
    if (earlier)
        *earlier = function;
    else
        id_table_add(decoder->functions, from.of[FUNCTION_ID], &function, sizeof(function));
}

/* A frame keeps its address unless it has a line, which says more. `mapping` may be NULL. */
static void add_frame(struct decoder *decoder, const struct function *function, int32_t line,
                      const struct segment *mapping, uint64_t address)
{
    size_t name_bytes = profile_string_length(decoder->profile, function->name);
    size_t file_bytes = profile_string_length(decoder->profile, function->file);
    if (MAX(name_bytes, file_bytes) > MAX_NAME_BYTES)
        reject(decoder, "it has a function whose name or file is over 128 KiB");
    unfold(decoder, LOCATION_BYTES + name_bytes + file_bytes);
    uint32_t frame = mapping && mapping->file && address && line == 0
                         ? profile_add_code_location(decoder->profile, function, mapping, address)
                         : profile_add_numbered_location(decoder->profile, function, line);
    g_array_append_val(decoder->frames, frame);
}

static void take_location(struct decoder *decoder, const struct wire_field *message)
{
    struct numbers location = numbers_in(decoder, message, LOCATION_ADDRESS);
    const struct segment *mapping =
        g_hash_table_lookup(decoder->mappings, GSIZE_TO_POINTER(location.of[LOCATION_MAPPING]));
    size_t lines = 0;
    struct wire_field field;
    for (struct wire wire = contents_of(decoder, message, false); next_field(decoder, &wire, &field);)
        lines += field.number == LOCATION_LINES;
    uint64_t address = lines <= 1 ? location.of[LOCATION_ADDRESS] : 0; /* inlined calls have none of their own */

    struct span span = {.first = decoder->frames->len};
    for (struct wire wire = contents_of(decoder, message, false); next_field(decoder, &wire, &field);) {
        if (field.number != LOCATION_LINES)
            continue;
        struct numbers line = numbers_in(decoder, &field, LINE_NUMBER);
        const struct function *function = id_table_get(decoder->functions, line.of[LINE_FUNCTION], sizeof(*function));
        if (function)
            add_frame(decoder, function, line_number(line.of[LINE_NUMBER]), mapping, address);
        else if (line.of[LINE_FUNCTION] != 0)
            reject(decoder, "it refers to a function that it lacks, so it is damaged" ASK_FOR_ANOTHER);
    }
    if (decoder->frames->len == span.first) {
        g_autofree char *name = g_strdup_printf("0x%" PRIx64, location.of[LOCATION_ADDRESS]);
        struct function unnamed = {profile_add_string(decoder->profile, name), mapping ? mapping->file : 0, 0};
        add_frame(decoder, &unnamed, 0, mapping, address);
    }
    span.count = decoder->frames->len - span.first;
    id_table_add(decoder->spans, location.of[LOCATION_ID], &span, sizeof(span));
}

/* Both of these add to what the sample has so far, and give how many it has then. */
static size_t add_frames(struct decoder *decoder, struct wire ids, size_t depth)
{
    for (uint64_t id; next_number(decoder, &ids, &id);) {
        const struct span *span = id_table_get(decoder->spans, id, sizeof(*span));
        if (!span)
            return reject(decoder, "it refers to a location that it lacks, so it is damaged" ASK_FOR_ANOTHER);
        if (span->count > PPROF_MAX_DEPTH - depth)
            return reject(decoder, "it has a stack of over " G_STRINGIFY(PPROF_MAX_DEPTH) " frames");
        const uint32_t *frame = &g_array_index(decoder->frames, uint32_t, span->first), *end = frame + span->count;
        do
            decoder->stack[depth++] = *frame++;
        while (frame < end);
    }
    return depth;
}

static size_t add_values(struct decoder *decoder, struct wire packed, int64_t *values, size_t count)
{
    for (uint64_t value; next_number(decoder, &packed, &value); count++) {
        if (count >= profile_types(decoder->profile)->len)
            continue;
        values[count] = (int64_t)value;
        decoder->magnitudes[count] += values[count] < 0 ? -value : value;
        if (decoder->magnitudes[count] > PROFILE_MAX_TOTAL)
            reject(decoder, "its values add up to over 2^62");
    }
    return count;
}

/* A key's first unit goes into a comment. A number in another becomes text, so that it is not taken for one in that. */
static struct label label_in(struct decoder *decoder, const struct wire_field *message)
{
    struct profile *profile = decoder->profile;
    struct numbers from = numbers_in(decoder, message, LABEL_UNIT);
    struct label label = {string_at(decoder, from.of[LABEL_KEY]), string_at(decoder, from.of[LABEL_TEXT]),
                          (int64_t)from.of[LABEL_NUMBER]};
    const char *unit = from.of[LABEL_UNIT] ? profile_string(profile, string_at(decoder, from.of[LABEL_UNIT])) : "";
    if (label.text || !*unit)
        return label;
    const char *key = profile_string(profile, label.key);
    const char *first = comments_label_unit(profile, key);
    if (first ? strcmp(first, unit) == 0 : !strchr(key, '=') && profile_comment_count(profile) < MAX_COMMENTS) {
        if (!first)
            profile_add_comment(profile, COMMENT_LABEL_UNIT "%s=%s", key, unit);
        return label;
    }
    g_autofree char *text = g_strdup_printf("%" PRId64 " %s", label.number, unit);
    return profile_text_label(profile, key, text);
}

static void take_sample(struct decoder *decoder, const struct wire_field *message)
{
    int64_t values[PROFILE_MAX_TYPES];
    size_t value_count = 0;
    size_t depth = 0;
    GArray *labels = g_array_set_size(decoder->labels, 0);
    struct wire wire = contents_of(decoder, message, false);
    for (struct wire_field field; next_field(decoder, &wire, &field);) {
        if (field.number == SAMPLE_LOCATIONS) {
            depth = add_frames(decoder, contents_of(decoder, &field, true), depth);
        } else if (field.number == SAMPLE_VALUES) {
            value_count = add_values(decoder, contents_of(decoder, &field, true), values, value_count);
        } else if (field.number == SAMPLE_LABELS) {
            struct label label = label_in(decoder, &field);
            g_array_append_val(labels, label);
        }
    }
    if (value_count != profile_types(decoder->profile)->len)
        reject(decoder, "a sample does not have one value for each type" ASK_FOR_ANOTHER);
    if (depth > decoder->frames_left)
        reject(decoder, "its stacks unfold to over 8 frames for each of its bytes, or 2^30 in all");
    if (decoder->problem ||
        !unfold(decoder, depth * FRAME_BYTES + value_count * VALUE_BYTES + (size_t)labels->len * LABEL_BYTES))
        return;
    decoder->frames_left -= depth;
    size_t cut = decoder->dropped ? pruning_depth(decoder->profile, decoder->dropped, decoder->stack, depth) : 0;
    profile_add_sample(decoder->profile,
                       &(struct sample){decoder->stack + cut, depth - cut, (const struct label *)(void *)labels->data,
                                        labels->len, values});
}

static void take_comments(struct decoder *decoder, const struct wire_field *field)
{
    struct wire packed = contents_of(decoder, field, true);
    for (uint64_t index; next_number(decoder, &packed, &index);) {
        if (profile_comment_count(decoder->profile) >= MAX_COMMENTS)
            reject(decoder, "it has over 2^20 comments");
        else
            profile_add_numbered_comment(decoder->profile, string_at(decoder, index));
    }
}

static void take_all(struct decoder *decoder, enum pprof_field number,
                     void (*take)(struct decoder *, const struct wire_field *))
{
    struct wire wire = decoder->parts[number];
    for (struct wire_field field; next_field(decoder, &wire, &field);)
        if (field.number == number)
            take(decoder, &field);
}

/* Before anything is built, so that what is refused has taken no memory. */
static void check_framing(struct decoder *decoder)
{
    uint32_t counts[PROFILE_DEFAULT_TYPE + 1] = {0};
    struct wire wire = decoder->file;
    const uint8_t *start = wire.at;
    for (struct wire_field field; next_field(decoder, &wire, &field); start = wire.at) {
        size_t kind = field.number < G_N_ELEMENTS(counts) ? field.number : 0;
        decoder->parts[kind] = (struct wire){counts[kind] ? decoder->parts[kind].at : start, wire.at};
        if (field.length > MAX_ELEMENT_BYTES)
            reject(decoder, "it has a string or a sample of over 1 MiB");
        if (++counts[kind] > MAX_PARTS)
            reject(decoder, "it has over 2^24 samples, strings or other parts; record shorter periods");
    }
}

/* Gives the name of the default type. */
static const char *take_header(struct decoder *decoder)
{
    struct profile_header *header = profile_header(decoder->profile);
    const char *default_type = "";
    struct wire wire = decoder->file;
    for (struct wire_field field; next_field(decoder, &wire, &field);) {
        if (field.number == PROFILE_START) {
            header->start_ns = (int64_t)MIN(field.value, PROFILE_MAX_TOTAL - 1);
        } else if (field.number == PROFILE_DURATION) {
            header->duration_ns = field.value < PROFILE_MAX_TOTAL ? (int64_t)field.value : 0;
        } else if (field.number == PROFILE_PERIOD) {
            header->period = (int64_t)field.value;
        } else if (field.number == PROFILE_DEFAULT_TYPE) {
            default_type = profile_string(decoder->profile, string_at(decoder, field.value));
        } else if (field.number == PROFILE_PERIOD_TYPE) {
            header->period_type = value_type_in(decoder, &field);
        } else if (field.number == PROFILE_DROP_FRAMES) {
            decoder->drop_frames = string_at(decoder, field.value);
        } else if (field.number == PROFILE_KEEP_FRAMES) {
            decoder->keep_frames = string_at(decoder, field.value);
        } else if (field.number == PROFILE_COMMENTS) {
            take_comments(decoder, &field);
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

/* Each step that a pattern may take counts as a byte that is unfolded. */
static bool *find_dropped(struct decoder *decoder)
{
    const struct profile *profile = decoder->profile;
    if (!decoder->drop_frames || decoder->problem ||
        !unfold(decoder, (uint64_t)profile_function_count(profile) * PRUNING_STEPS))
        return NULL;
    bool too_slow = false;
    bool *dropped = pruning_find(profile, profile_string(profile, decoder->drop_frames),
                                 profile_string(profile, decoder->keep_frames), &too_slow);
    if (too_slow)
        reject(decoder, "its drop_frames or keep_frames takes too long to match; apply them with `pprof -proto`");
    return dropped;
}

static const char *decode(struct profile *profile, const uint8_t *data, size_t size, uint64_t *bytes_left)
{
    g_autoptr(GArray) strings = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GHashTable) mappings = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_auto(IdTable) functions = id_table_new(sizeof(struct function));
    g_auto(IdTable) spans = id_table_new(sizeof(struct span));
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autofree uint32_t *stack = g_new(uint32_t, PPROF_MAX_DEPTH);
    g_autoptr(GArray) labels = g_array_new(FALSE, FALSE, sizeof(struct label));
    struct decoder decoder = {profile,
                              {data, data + size},
                              {{0}},
                              strings,
                              mappings,
                              &functions,
                              &spans,
                              frames,
                              stack,
                              labels,
                              .frames_left = MIN(SPARE_FRAMES + (uint64_t)size * FRAMES_PER_BYTE, PPROF_MAX_BYTES),
                              .bytes_left = *bytes_left};

    check_framing(&decoder);
    take_all(&decoder, PROFILE_STRINGS, take_string);
    if (strings->len == 0 || g_array_index(strings, uint32_t, 0) != 0)
        return decoder.problem ? decoder.problem : NOT_PPROF;
    take_all(&decoder, PROFILE_TYPES, take_type);
    const char *default_type = take_header(&decoder);
    take_all(&decoder, PROFILE_MAPPINGS, take_mapping);
    take_all(&decoder, PROFILE_FUNCTIONS, take_function);
    take_all(&decoder, PROFILE_LOCATIONS, take_location);
    g_autofree bool *dropped = find_dropped(&decoder);
    decoder.dropped = dropped;
    take_all(&decoder, PROFILE_SAMPLES, take_sample);
    profile_header(profile)->default_type = choose_default_type(profile, default_type);
    *bytes_left = decoder.bytes_left;
    return decoder.problem;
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
    if (size == 0 || foreign_check((const char *)data, size, error))
        fail(error, "%s", problem);
    return NULL;
}

struct profile *pprof_decode(GBytes *bytes, GError **error)
{
    return decode_within(bytes, &(uint64_t){UINT64_MAX}, error);
}

struct profile *pprof_decode_file(GBytes *bytes, uint64_t *spare_bytes, GError **error)
{
    uint64_t bytes_left = *spare_bytes + (uint64_t)g_bytes_get_size(bytes) * UNFOLDED_PER_BYTE;
    struct profile *profile = decode_within(bytes, &bytes_left, error);
    *spare_bytes = MIN(*spare_bytes, bytes_left);
    if (profile)
        profile_header(profile)->file_bytes = g_bytes_get_size(bytes);
    return profile;
}
