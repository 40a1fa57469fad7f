#include "profile/transform/merge.h"

#include "profile/comments.h"
#include "profile/copy.h"
#include "profile/labels.h"
#include "profile/transform/step_variance.h"

#include <string.h>

struct heap_value {
    uint32_t sample;
    uint32_t column;
    int64_t value;
};

/* The latest of one process. */
struct heap {
    uint32_t input; /* the number of the profile that it is from, from 1 */
    int64_t end_ns;
    const struct time_span *last_period; /* of its host; NULL if its profile has no start */
    GArray *values;                      /* of struct heap_value */
};

struct merger {
    struct profile *merged;
    struct interner *comments;
    struct interner *heaps;        /* a pid and the number of a host → struct heap */
    struct interner *last_periods; /* host → the struct time_span of its latest profiles that have a heap */
    struct step_variances *steps;
    uint32_t inputs;
    double magnitude; /* of the largest type of each input, added up */
};

struct merger *merger_new(void)
{
    struct merger *merger = g_new0(struct merger, 1);
    merger->merged = profile_new();
    merger->comments = interner_new_map(sizeof(int64_t));
    merger->heaps = interner_new_map(sizeof(struct heap));
    merger->last_periods = interner_new_map(sizeof(struct time_span));
    merger->steps = step_variances_new();
    return merger;
}

void merger_free(struct merger *merger)
{
    if (!merger)
        return;
    profile_free(merger->merged);
    interner_free(merger->comments);
    for (uint32_t number = 0; number < interner_count(merger->heaps); number++)
        g_array_unref(((struct heap *)interner_value(merger->heaps, number))->values);
    interner_free(merger->heaps);
    interner_free(merger->last_periods);
    step_variances_free(merger->steps);
    g_free(merger);
}

static bool check_fit(struct merger *merger, const struct profile *profile, GError **error)
{
    double largest = 0;
    guint types = profile_types(merger->merged)->len;
    for (uint32_t type = 0; type < profile_types(profile)->len; type++) {
        int column = profile_find_type(merger->merged, profile_type_name(profile, type));
        const char *unit = column >= 0 ? profile_type_unit(merger->merged, (uint32_t)column) : NULL;
        if (unit && strcmp(unit, profile_type_unit(profile, type)) != 0)
            return fail(error, "its %s is in %s, but an earlier profile's is in %s", profile_type_name(profile, type),
                        profile_type_unit(profile, type), unit);
        largest = MAX(largest, profile_magnitude(profile, type));
        types += column < 0;
    }
    if (types > PROFILE_MAX_TYPES)
        return fail(error, "with it there are over %d sample types", PROFILE_MAX_TYPES);
    merger->magnitude += largest;
    return merger->magnitude <= (double)PROFILE_MAX_TOTAL || fail(error, "with it the values add up to over 2^62");
}

static void widen_header(struct merger *merger, struct time_span span)
{
    struct profile_header *header = profile_header(merger->merged);
    if (!header->start_ns || !span.start_ns) {
        header->start_ns = MAX(header->start_ns, span.start_ns);
        header->duration_ns = MIN(header->duration_ns + (span.end_ns - span.start_ns), (int64_t)PROFILE_MAX_TOTAL - 1);
        return;
    }
    int64_t end_ns = MAX(header->start_ns + header->duration_ns, span.end_ns);
    header->start_ns = MIN(header->start_ns, span.start_ns);
    header->duration_ns = MIN(end_ns - header->start_ns, (int64_t)PROFILE_MAX_TOTAL - 1);
}

/* One profile as it is being added. */
struct input {
    const struct profile *profile;
    uint32_t host; /* its number in `last_periods` */
    struct copier *copier;
    uint64_t heap_types; /* a bit for each that counts */
    struct time_span *last_period;
};

static void find_heap_types(struct merger *merger, struct input *input, uint64_t untimed_types)
{
    const struct profile *profile = input->profile;
    bool holds_objects = false;
    for (uint32_t type = 0; type < profile_types(profile)->len; type++) {
        /* A whole heap is read one process at a time, so it says nothing of which others have ended. */
        bool whole = g_strv_contains(WHOLE_HEAP_TYPES, profile_type_name(profile, type));
        if ((whole || type_is_held_memory(profile_type_name(profile, type))) && untimed_types >> type & 1) {
            input->heap_types |= UINT64_C(1) << type;
            holds_objects = holds_objects || (!whole && profile_magnitude(profile, type) > 0);
        }
    }
    const struct profile_header *header = profile_get_header(profile);
    if (!holds_objects || !header->start_ns)
        return;
    struct time_span *last = input->last_period = interner_value(merger->last_periods, input->host);
    int64_t end_ns = header->start_ns + header->duration_ns;
    if (end_ns >= last->end_ns)
        *last = (struct time_span){end_ns > last->end_ns ? header->start_ns : MIN(last->start_ns, header->start_ns),
                                   end_ns};
}

/* A process that is not in its host's last period had ended by then. Periods in a row may overlap by TIME_SLACK. */
static bool is_present(const struct heap *heap)
{
    const struct time_span *last = heap->last_period;
    return !last || heap->end_ns >= last->start_ns + (int64_t)(TIME_SLACK * (double)(last->end_ns - last->start_ns));
}

/* A process's later profile replaces its heap, even with an empty one. NULL if a later one is known. */
static struct heap *heap_for(struct merger *merger, const struct input *input, int64_t pid)
{
    const struct profile_header *header = profile_get_header(input->profile);
    int64_t end_ns = header->start_ns + header->duration_ns;
    struct heap *heap = interner_value_for(merger->heaps, (int64_t[]){pid, input->host}, 2 * sizeof(int64_t));
    heap->values = heap->values ? heap->values : g_array_new(FALSE, FALSE, sizeof(struct heap_value));
    if (heap->end_ns > end_ns)
        return NULL;
    if (heap->input != merger->inputs)
        *heap = (struct heap){merger->inputs, end_ns, input->last_period, g_array_set_size(heap->values, 0)};
    return heap;
}

static void replace_heaps_of_idle_processes(struct merger *merger, struct input *input)
{
    for (uint32_t index = 0; index < profile_comment_count(input->profile); index++) {
        const char *comment = profile_comment(input->profile, index);
        if (g_str_has_prefix(comment, COMMENT_RUBY))
            heap_for(merger, input, g_ascii_strtoll(comment + strlen(COMMENT_RUBY), NULL, 10));
    }
}

/* `number` is the sample's in the merged profile, and `heap` may be NULL. */
static void note_sample(struct merger *merger, struct input *input, const struct sample *sample, uint32_t number,
                        struct heap *heap)
{
    step_variances_add(merger->steps, sample, number);
    for (uint32_t type = 0; input->heap_types && type < profile_types(input->profile)->len; type++) {
        if (!(input->heap_types >> type & 1) || sample->values[type] == 0)
            continue;
        struct heap_value held = {number, copier_column(input->copier, type), sample->values[type]};
        profile_add_value(merger->merged, number, held.column, -held.value);
        if (heap)
            g_array_append_val(heap->values, held);
    }
}

/* Up to PROFILE_SAMPLE_BATCH of them, from `first` on. */
static void add_samples(struct merger *merger, struct input *input, struct filter *filter, uint32_t first)
{
    struct sample samples[PROFILE_SAMPLE_BATCH];
    struct heap *heaps[PROFILE_SAMPLE_BATCH];
    /* What the filter has trimmed is in its own buffers, until the next sample. */
    int64_t values[PROFILE_SAMPLE_BATCH][PROFILE_MAX_TYPES];
    g_autoptr(GPtrArray) trimmed_labels = g_ptr_array_new_with_free_func(g_free);
    size_t count = 0;
    uint32_t end = MIN(first + PROFILE_SAMPLE_BATCH, profile_sample_count(input->profile));
    for (uint32_t number = first; number < end; number++) {
        struct sample *sample = &samples[count];
        *sample = profile_sample(input->profile, number);
        const struct label *labels = sample->labels;
        bool passes = !filter || filter_take(filter, sample);
        const struct label *pid = input->heap_types ? profile_find_label(input->profile, sample, LABEL_PID) : NULL;
        heaps[count] = input->heap_types ? heap_for(merger, input, pid ? pid->number : 0) : NULL;
        if (!passes)
            continue;
        sample->values = memcpy(values[count++], sample->values, profile_types(input->profile)->len * sizeof(int64_t));
        if (sample->labels != labels) {
            struct label *copy = g_memdup2(sample->labels, sample->label_count * sizeof(*copy));
            g_ptr_array_add(trimmed_labels, copy);
            sample->labels = copy;
        }
    }
    uint32_t numbers[PROFILE_SAMPLE_BATCH];
    copier_add_batch(input->copier, samples, count, numbers);
    for (size_t index = 0; index < count; index++)
        note_sample(merger, input, &samples[index], numbers[index], heaps[index]);
}

bool merger_add(struct merger *merger, const struct profile *profile, struct filter *filter, struct coverage coverage,
                GError **error)
{
    if (!check_fit(merger, profile, error))
        return false;
    g_autoptr(Copier) copier = copier_new(merger->merged, profile);
    if (filter)
        filter_begin(filter, profile, coverage);
    const char *host = comment_of(profile, "host");
    struct input input = {profile, interner_add_text(merger->last_periods, host ? host : ""), .copier = copier};
    find_heap_types(merger, &input, coverage.untimed_types);

    struct profile_header *header = profile_header(merger->merged);
    if (merger->inputs++ == 0) {
        copier_take_header(copier);
        header->start_ns = header->duration_ns = 0;
        header->file_bytes = 0;
    }
    header->file_bytes += profile_get_header(profile)->file_bytes;
    struct time_span covered;
    if (time_span_within(profile, coverage.span, &covered)) {
        widen_header(merger, covered);
        comments_merge(merger->comments, profile);
    }
    if (input.heap_types)
        replace_heaps_of_idle_processes(merger, &input);
    step_variances_begin(merger->steps, profile, input.host);
    for (uint32_t first = 0; first < profile_sample_count(profile); first += PROFILE_SAMPLE_BATCH)
        add_samples(merger, &input, filter, first);
    return true;
}

struct profile *merger_finish(struct merger *merger)
{
    for (uint32_t number = 0; number < interner_count(merger->heaps); number++) {
        const struct heap *heap = interner_value(merger->heaps, number);
        for (guint index = 0; is_present(heap) && index < heap->values->len; index++) {
            const struct heap_value *held = &g_array_index(heap->values, struct heap_value, index);
            profile_add_value(merger->merged, held->sample, held->column, held->value);
        }
    }
    step_variances_finish(merger->steps, merger->merged, (double)PROFILE_MAX_TOTAL - merger->magnitude);
    comments_add_merged(merger->comments, merger->merged);
    return g_steal_pointer(&merger->merged);
}
