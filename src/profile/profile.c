#include "profile/profile.h"

#include "profile/labels.h"
#include "util/interner.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

struct sample_key {
    uint32_t stack;
    uint32_t labels;
};

struct profile {
    struct profile_header header;
    GArray *types;
    GArray *comments;
    GHashTable *comment_values; /* key → the first one's value */
    struct interner *strings;
    struct interner *functions;
    struct interner *locations;
    struct interner *segments;
    struct interner *stacks;
    struct interner *label_sets;
    struct interner *samples; /* of struct sample_key */
    GArray *values;           /* of int64_t: a row for each sample, a column for each type */
};

struct profile *profile_new(void)
{
    struct profile *profile = g_new0(struct profile, 1);
    profile->types = g_array_new(FALSE, FALSE, sizeof(struct value_type));
    profile->comments = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    profile->comment_values = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    profile->values = g_array_new(FALSE, TRUE, sizeof(int64_t));
    profile->strings = interner_new();
    profile->functions = interner_new();
    profile->locations = interner_new();
    profile->segments = interner_new();
    profile->stacks = interner_new();
    profile->label_sets = interner_new();
    profile->samples = interner_new();
    profile_add_string(profile, "");
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    g_array_unref(profile->types);
    g_array_unref(profile->comments);
    g_hash_table_unref(profile->comment_values);
    g_array_unref(profile->values);
    interner_free(profile->strings);
    interner_free(profile->functions);
    interner_free(profile->locations);
    interner_free(profile->segments);
    interner_free(profile->stacks);
    interner_free(profile->label_sets);
    interner_free(profile->samples);
    g_free(profile);
}

struct profile_header *profile_header(struct profile *profile)
{
    return &profile->header;
}

uint32_t profile_add_type(struct profile *profile, const char *name, const char *unit)
{
    struct value_type type = {.name = profile_add_string(profile, name)};
    type.unit = profile_add_string(profile, unit);
    size_t before = profile->types->len;
    g_array_append_val(profile->types, type);
    g_array_set_size(profile->values, profile_sample_count(profile) * profile->types->len);
    for (size_t row = profile_sample_count(profile); row-- > 0;) {
        int64_t *values = &g_array_index(profile->values, int64_t, 0);
        memmove(values + row * (before + 1), values + row * before, before * sizeof(*values));
        values[row * (before + 1) + before] = 0;
    }
    return (uint32_t)before;
}

void profile_add_comment(struct profile *profile, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *comment = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    profile_add_numbered_comment(profile, profile_add_string(profile, comment));
}

void profile_add_numbered_comment(struct profile *profile, uint32_t string)
{
    g_array_append_val(profile->comments, string);
    const char *text = profile_string(profile, string);
    const char *equals = strchr(text, '=');
    g_autofree char *key = equals ? g_strndup(text, (size_t)(equals - text)) : NULL;
    if (key && !comment_of(profile, key))
        g_hash_table_insert(profile->comment_values, g_steal_pointer(&key), (gpointer)(equals + 1));
}

const char *comment_of(const struct profile *profile, const char *key)
{
    return g_hash_table_lookup(profile->comment_values, key);
}

uint32_t profile_add_string(struct profile *profile, const char *text)
{
    return interner_add_text(profile->strings, text);
}

uint32_t profile_add_sized_string(struct profile *profile, const char *text, size_t length)
{
    return interner_add(profile->strings, text, length);
}

uint32_t profile_add_location(struct profile *profile, const char *name, const char *file, int32_t first_line,
                              int32_t line)
{
    struct function function = {.name = profile_add_string(profile, name), .first_line = first_line};
    function.file = profile_add_string(profile, file);
    return profile_add_numbered_location(profile, &function, line);
}

uint32_t profile_add_function(struct profile *profile, const struct function *function)
{
    return interner_add(profile->functions, function, sizeof(*function));
}

uint32_t profile_add_line(struct profile *profile, uint32_t function, int32_t line)
{
    struct location location = {.function = function, .line = line};
    return interner_add(profile->locations, &location, sizeof(location));
}

uint32_t profile_add_numbered_location(struct profile *profile, const struct function *function, int32_t line)
{
    return profile_add_line(profile, profile_add_function(profile, function), line);
}

uint32_t profile_add_code_location(struct profile *profile, const struct function *function,
                                   const struct segment *segment, uint64_t address)
{
    struct location location = {.function = profile_add_function(profile, function),
                                .segment = interner_add(profile->segments, segment, sizeof(*segment)) + 1,
                                .address = address};
    return interner_add(profile->locations, &location, sizeof(location));
}

struct label profile_text_label(struct profile *profile, const char *key, const char *text)
{
    struct label label = {.key = profile_add_string(profile, key)};
    label.text = profile_add_string(profile, text);
    return label;
}

struct label profile_number_label(struct profile *profile, const char *key, int64_t number)
{
    return (struct label){.key = profile_add_string(profile, key), .number = number};
}

static void make_room_for_values(struct profile *profile)
{
    guint length = interner_count(profile->samples) * profile->types->len;
    if (length > profile->values->len)
        g_array_set_size(profile->values, length);
}

static void add_values(struct profile *profile, uint32_t row, const int64_t *values)
{
    for (guint column = 0; values && column < profile->types->len; column++)
        profile_add_value(profile, row, column, values[column]);
}

static uint32_t add_labelled(struct profile *profile, uint32_t stack, const struct label *labels, size_t label_count)
{
    struct sample_key key = {stack, interner_add(profile->label_sets, labels, label_count * sizeof(*labels))};
    uint32_t row = interner_add(profile->samples, &key, sizeof(key));
    make_room_for_values(profile);
    return row;
}

uint32_t profile_add_sample(struct profile *profile, const struct sample *sample)
{
    uint32_t stack =
        interner_add(profile->stacks, sample->locations, sample->location_count * sizeof(*sample->locations));
    uint32_t row = add_labelled(profile, stack, sample->labels, sample->label_count);
    add_values(profile, row, sample->values);
    return row;
}

uint32_t profile_add_relabelled(struct profile *profile, uint32_t sample, const struct label *labels,
                                size_t label_count)
{
    const struct sample_key *key = interner_get(profile->samples, sample, NULL);
    return add_labelled(profile, key->stack, labels, label_count);
}

void profile_add_samples(struct profile *profile, const struct sample *samples, size_t count, uint32_t *numbers)
{
    G_STATIC_ASSERT(PROFILE_SAMPLE_BATCH <= INTERNER_BATCH);
    if (count == 0)
        return;
    struct interner_key keys[PROFILE_SAMPLE_BATCH];
    uint32_t stacks[PROFILE_SAMPLE_BATCH], label_sets[PROFILE_SAMPLE_BATCH];
    struct sample_key sample_keys[PROFILE_SAMPLE_BATCH];
    for (size_t index = 0; index < count; index++)
        keys[index] = (struct interner_key){samples[index].locations, samples[index].location_count * sizeof(uint32_t)};
    interner_add_batch(profile->stacks, keys, count, stacks);
    for (size_t index = 0; index < count; index++)
        keys[index] = (struct interner_key){samples[index].labels, samples[index].label_count * sizeof(struct label)};
    interner_add_batch(profile->label_sets, keys, count, label_sets);
    for (size_t index = 0; index < count; index++) {
        sample_keys[index] = (struct sample_key){stacks[index], label_sets[index]};
        keys[index] = (struct interner_key){&sample_keys[index], sizeof(*sample_keys)};
    }
    interner_add_batch(profile->samples, keys, count, numbers);
    make_room_for_values(profile);
    for (size_t index = 0; index < count; index++)
        add_values(profile, numbers[index], samples[index].values);
}

void profile_add_value(struct profile *profile, uint32_t sample, uint32_t type, int64_t value)
{
    g_array_index(profile->values, int64_t, (size_t)sample * profile->types->len + type) += value;
}

/* Sets of labels stay distinct, and so keep their numbers. */
bool profile_label_all(struct profile *profile, struct label label)
{
    g_autoptr(Interner) sets = interner_new();
    g_autoptr(GArray) set = g_array_new(FALSE, FALSE, sizeof(struct label));
    for (uint32_t number = 0; number < interner_count(profile->label_sets); number++) {
        size_t bytes;
        const struct label *labels = interner_get(profile->label_sets, number, &bytes);
        for (size_t index = 0; index < bytes / sizeof(label); index++)
            if (labels[index].key == label.key)
                return false;
        g_array_append_vals(g_array_set_size(set, 0), labels, (guint)(bytes / sizeof(label)));
        g_array_append_val(set, label);
        interner_add(sets, set->data, set->len * sizeof(label));
    }
    interner_free(profile->label_sets);
    profile->label_sets = g_steal_pointer(&sets);
    return true;
}

const struct profile_header *profile_get_header(const struct profile *profile)
{
    return &profile->header;
}

const GArray *profile_types(const struct profile *profile)
{
    return profile->types;
}

const GArray *profile_comments(const struct profile *profile)
{
    return profile->comments;
}

uint32_t profile_comment_count(const struct profile *profile)
{
    return profile->comments->len;
}

uint32_t profile_string_count(const struct profile *profile)
{
    return interner_count(profile->strings);
}

uint32_t profile_function_count(const struct profile *profile)
{
    return interner_count(profile->functions);
}

uint32_t profile_location_count(const struct profile *profile)
{
    return interner_count(profile->locations);
}

uint32_t profile_segment_count(const struct profile *profile)
{
    return interner_count(profile->segments);
}

uint32_t profile_sample_count(const struct profile *profile)
{
    return interner_count(profile->samples);
}

const char *profile_comment(const struct profile *profile, uint32_t number)
{
    return profile_string(profile, g_array_index(profile->comments, uint32_t, number));
}

const char *profile_string(const struct profile *profile, uint32_t number)
{
    return interner_get(profile->strings, number, NULL);
}

size_t profile_string_length(const struct profile *profile, uint32_t number)
{
    size_t length;
    interner_get(profile->strings, number, &length);
    return length;
}

const struct function *profile_function(const struct profile *profile, uint32_t number)
{
    return interner_get(profile->functions, number, NULL);
}

const struct location *profile_location(const struct profile *profile, uint32_t number)
{
    return interner_get(profile->locations, number, NULL);
}

const struct segment *profile_segment(const struct profile *profile, uint32_t number)
{
    return interner_get(profile->segments, number, NULL);
}

const struct function *profile_function_at(const struct profile *profile, uint32_t location)
{
    return profile_function(profile, profile_location(profile, location)->function);
}

const char *profile_type_name(const struct profile *profile, uint32_t type)
{
    return profile_string(profile, g_array_index(profile->types, struct value_type, type).name);
}

const char *profile_type_unit(const struct profile *profile, uint32_t type)
{
    return profile_string(profile, g_array_index(profile->types, struct value_type, type).unit);
}

int64_t profile_total(const struct profile *profile, uint32_t type)
{
    int64_t total = 0;
    for (size_t at = type; at < profile->values->len; at += profile->types->len)
        total += g_array_index(profile->values, int64_t, at);
    return total;
}

double profile_magnitude(const struct profile *profile, uint32_t type)
{
    double magnitude = 0;
    for (size_t at = type; at < profile->values->len; at += profile->types->len)
        magnitude += fabs((double)g_array_index(profile->values, int64_t, at));
    return magnitude;
}

struct sample profile_sample(const struct profile *profile, uint32_t number)
{
    const struct sample_key *key = interner_get(profile->samples, number, NULL);
    struct sample sample = {.values = &g_array_index(profile->values, int64_t, (size_t)number * profile->types->len)};
    sample.locations = interner_get(profile->stacks, key->stack, &sample.location_count);
    sample.labels = interner_get(profile->label_sets, key->labels, &sample.label_count);
    sample.location_count /= sizeof(*sample.locations);
    sample.label_count /= sizeof(*sample.labels);
    return sample;
}

int profile_find_type(const struct profile *profile, const char *name)
{
    for (guint index = 0; index < profile->types->len; index++)
        if (strcmp(profile_type_name(profile, index), name) == 0)
            return (int)index;
    return -1;
}

const struct label *profile_find_label(const struct profile *profile, const struct sample *sample, const char *key)
{
    for (size_t index = 0; index < sample->label_count; index++)
        if (strcmp(profile_string(profile, sample->labels[index].key), key) == 0)
            return &sample->labels[index];
    return NULL;
}

const char *profile_label_text(const struct profile *profile, const struct label *label, char digits[LABEL_DIGITS])
{
    if (label->text)
        return profile_string(profile, label->text);
    /* A span id takes all 64 bits. */
    if (label->number < 0 && g_str_has_suffix(profile_string(profile, label->key), LABEL_SPAN_ID))
        g_snprintf(digits, LABEL_DIGITS, "%" PRIu64, (uint64_t)label->number);
    else
        g_snprintf(digits, LABEL_DIGITS, "%" PRId64, label->number);
    return digits;
}

const char *profile_find_text(const struct profile *profile, const struct sample *sample, const char *key,
                              char digits[LABEL_DIGITS])
{
    const struct label *label = profile_find_label(profile, sample, key);
    return label ? profile_label_text(profile, label, digits) : "";
}

bool profile_sample_is_empty(const struct profile *profile, const struct sample *sample)
{
    for (guint type = 0; type < profile->types->len; type++)
        if (sample->values[type] != 0)
            return false;
    return true;
}
