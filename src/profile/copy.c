#include "profile/copy.h"

struct copier {
    struct profile *to;
    const struct profile *from;
    uint32_t *strings; /* these two hold the number in `to` plus 1, or 0 until it is needed */
    uint32_t *locations;
    uint32_t *columns;
    size_t width;    /* of a row of `values` */
    int64_t *values; /* these three have room for a batch of samples */
    GArray *stack;
    GArray *labels;
};

struct copier *copier_new_untyped(struct profile *to, const struct profile *from)
{
    struct copier *copier = g_new(struct copier, 1);
    *copier = (struct copier){
        .to = to,
        .from = from,
        .strings = g_new0(uint32_t, profile_string_count(from)),
        .locations = g_new0(uint32_t, profile_location_count(from)),
        .stack = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
        .labels = g_array_new(FALSE, FALSE, sizeof(struct label)),
    };
    return copier;
}

struct copier *copier_new(struct profile *to, const struct profile *from)
{
    const GArray *types = profile_types(from);
    struct copier *copier = copier_new_untyped(to, from);
    copier->columns = g_new(uint32_t, types->len);
    for (uint32_t type = 0; type < types->len; type++) {
        int column = profile_find_type(to, profile_type_name(from, type));
        copier->columns[type] =
            column >= 0 ? (uint32_t)column
                        : profile_add_type(to, profile_type_name(from, type), profile_type_unit(from, type));
    }
    copier->width = profile_types(to)->len;
    copier->values = g_new0(int64_t, copier->width * PROFILE_SAMPLE_BATCH);
    return copier;
}

void copier_free(struct copier *copier)
{
    if (!copier)
        return;
    g_free(copier->strings);
    g_free(copier->locations);
    g_free(copier->columns);
    g_free(copier->values);
    g_array_unref(copier->stack);
    g_array_unref(copier->labels);
    g_free(copier);
}

static uint32_t string_for(struct copier *copier, uint32_t string)
{
    if (!copier->strings)
        return profile_add_string(copier->to, profile_string(copier->from, string));
    if (!copier->strings[string])
        copier->strings[string] = profile_add_string(copier->to, profile_string(copier->from, string)) + 1;
    return copier->strings[string] - 1;
}

static uint32_t copy_location(struct copier *copier, const struct location *location)
{
    struct function function = *profile_function(copier->from, location->function);
    function.name = string_for(copier, function.name);
    function.file = string_for(copier, function.file);
    if (!location->segment)
        return profile_add_numbered_location(copier->to, &function, location->line);
    struct segment segment = *profile_segment(copier->from, location->segment - 1);
    segment.file = string_for(copier, segment.file);
    segment.build_id = string_for(copier, segment.build_id);
    return profile_add_code_location(copier->to, &function, &segment, location->address);
}

/* For a few locations, a table of every string would cost more than it saves. */
uint32_t profile_copy_location(struct profile *profile, const struct profile *from, uint32_t number)
{
    return copy_location(&(struct copier){.to = profile, .from = from}, profile_location(from, number));
}

static uint32_t location_for(struct copier *copier, uint32_t number)
{
    if (!copier->locations[number])
        copier->locations[number] = copy_location(copier, profile_location(copier->from, number)) + 1;
    return copier->locations[number] - 1;
}

/* Gives room for that many items, and at least one. */
static void *room_in(GArray *array, size_t count)
{
    if (array->len <= count)
        g_array_set_size(array, (guint)count + 1);
    return array->data;
}

static void copy_stack(struct copier *copier, const struct sample *sample, uint32_t *stack)
{
    for (size_t depth = 0; depth < sample->location_count; depth++)
        stack[depth] = location_for(copier, sample->locations[depth]);
}

uint32_t copier_add_stack(struct copier *copier, const struct sample *sample)
{
    uint32_t *stack = room_in(copier->stack, sample->location_count);
    copy_stack(copier, sample, stack);
    struct sample copy = *sample;
    copy.locations = stack;
    return profile_add_sample(copier->to, &copy);
}

static struct sample copy_sample(struct copier *copier, const struct sample *sample, uint32_t *stack,
                                 struct label *labels, int64_t *values)
{
    copy_stack(copier, sample, stack);
    for (size_t index = 0; index < sample->label_count; index++) {
        labels[index] = sample->labels[index];
        labels[index].key = string_for(copier, labels[index].key);
        labels[index].text = string_for(copier, labels[index].text);
    }
    /* Of two types with one name, the first is the one that can be asked for. */
    for (uint32_t type = profile_types(copier->from)->len; type-- > 0;)
        values[copier->columns[type]] = sample->values[type];
    return (struct sample){stack, sample->location_count, labels, sample->label_count, values};
}

uint32_t copier_add(struct copier *copier, const struct sample *sample, uint32_t root)
{
    uint32_t *stack = room_in(copier->stack, sample->location_count + 1);
    struct sample copy =
        copy_sample(copier, sample, stack, room_in(copier->labels, sample->label_count), copier->values);
    if (root != NO_ROOT)
        stack[copy.location_count++] = root;
    return profile_add_sample(copier->to, &copy);
}

void copier_add_batch(struct copier *copier, const struct sample *samples, size_t count, uint32_t *numbers)
{
    size_t frame_count = 0, label_count = 0;
    for (size_t index = 0; index < count; index++) {
        frame_count += samples[index].location_count;
        label_count += samples[index].label_count;
    }
    uint32_t *stack = room_in(copier->stack, frame_count);
    struct label *labels = room_in(copier->labels, label_count);
    struct sample copies[PROFILE_SAMPLE_BATCH];
    for (size_t index = 0; index < count; index++) {
        copies[index] = copy_sample(copier, &samples[index], stack, labels, copier->values + index * copier->width);
        stack += samples[index].location_count;
        labels += samples[index].label_count;
    }
    if (count > 0)
        profile_add_samples(copier->to, copies, count, numbers);
}

void copier_replace_string(struct copier *copier, uint32_t string, const char *text)
{
    copier->strings[string] = profile_add_string(copier->to, text) + 1;
}

uint32_t copier_column(const struct copier *copier, uint32_t type)
{
    return copier->columns[type];
}

void copier_take_header(struct copier *copier)
{
    struct profile_header header = *profile_get_header(copier->from);
    header.period_type.name = string_for(copier, header.period_type.name);
    header.period_type.unit = string_for(copier, header.period_type.unit);
    header.default_type = copier->columns[header.default_type];
    *profile_header(copier->to) = header;
}

void copier_take_comments(struct copier *copier)
{
    const GArray *comments = profile_comments(copier->from);
    for (guint index = 0; index < comments->len; index++)
        profile_add_numbered_comment(copier->to, string_for(copier, g_array_index(comments, uint32_t, index)));
}
