#include "profile/merge.h"

#include "profile/comments.h"
#include "profile/copy.h"
#include "profile/labels.h"

#include <inttypes.h>
#include <string.h>

struct heap_value {
    uint32_t sample;
    uint32_t column;
    int64_t value;
};

/* The latest of one process. */
struct heap {
    int64_t end_ns;
    GArray *values; /* of struct heap_value */
};

struct merger {
    struct profile *merged;
    struct comments *comments;
    GHashTable *heaps; /* "pid host" → struct heap */
    uint32_t inputs;
    double magnitude; /* of the largest type of each input, added up */
};

static void free_heap(gpointer data)
{
    struct heap *heap = data;
    g_array_unref(heap->values);
    g_free(heap);
}

struct merger *merger_new(void)
{
    struct merger *merger = g_new0(struct merger, 1);
    merger->merged = profile_new();
    merger->comments = comments_new();
    merger->heaps = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_heap);
    return merger;
}

void merger_free(struct merger *merger)
{
    if (!merger)
        return;
    profile_free(merger->merged);
    comments_free(merger->comments);
    g_hash_table_unref(merger->heaps);
    g_free(merger);
}

static bool check_fit(struct merger *merger, const struct profile *profile, GError **error)
{
    double largest = 0;
    for (uint32_t type = 0; type < profile_types(profile)->len; type++) {
        int column = profile_find_type(merger->merged, profile_type_name(profile, type));
        const char *unit = column >= 0 ? profile_type_unit(merger->merged, (uint32_t)column) : NULL;
        if (unit && strcmp(unit, profile_type_unit(profile, type)) != 0)
            return fail(error, "its %s is in %s, but an earlier profile's is in %s", profile_type_name(profile, type),
                        profile_type_unit(profile, type), unit);
        largest = MAX(largest, profile_magnitude(profile, type));
    }
    merger->magnitude += largest;
    return merger->magnitude <= (double)PROFILE_MAX_TOTAL || fail(error, "with it the values add up to over 2^62");
}

static void widen_header(struct merger *merger, const struct profile_header *added)
{
    struct profile_header *header = profile_header(merger->merged);
    if (!header->start_ns || !added->start_ns) {
        header->start_ns = MAX(header->start_ns, added->start_ns);
        header->duration_ns = MIN(header->duration_ns + added->duration_ns, (int64_t)PROFILE_MAX_TOTAL - 1);
        return;
    }
    int64_t end_ns = MAX(header->start_ns + header->duration_ns, added->start_ns + added->duration_ns);
    header->start_ns = MIN(header->start_ns, added->start_ns);
    header->duration_ns = MIN(end_ns - header->start_ns, (int64_t)PROFILE_MAX_TOTAL - 1);
}

/* One profile as it is being added. */
struct input {
    const struct profile *profile;
    struct copier *copier;
    GHashTable *heaps; /* pid → its struct heap, or NULL if a later one is known */
    int live_types[2];
    bool has_heap; /* that counts */
};

/* A process's later profile replaces its heap, even with an empty one. */
static struct heap *heap_for(struct merger *merger, struct input *input, int64_t pid)
{
    gpointer known;
    if (g_hash_table_lookup_extended(input->heaps, GSIZE_TO_POINTER((gsize)pid), NULL, &known))
        return known;
    const struct profile_header *header = profile_get_header(input->profile);
    const char *host = comment_of(input->profile, "host");
    g_autofree char *key = g_strdup_printf("%" PRId64 " %s", pid, host ? host : "");
    struct heap *heap = g_hash_table_lookup(merger->heaps, key);
    if (heap && heap->end_ns > header->start_ns + header->duration_ns) {
        heap = NULL;
    } else {
        heap = g_new(struct heap, 1);
        *heap =
            (struct heap){header->start_ns + header->duration_ns, g_array_new(FALSE, FALSE, sizeof(struct heap_value))};
        g_hash_table_insert(merger->heaps, g_steal_pointer(&key), heap);
    }
    g_hash_table_insert(input->heaps, GSIZE_TO_POINTER((gsize)pid), heap);
    return heap;
}

static void claim_heaps_of_idle_processes(struct merger *merger, struct input *input)
{
    for (uint32_t index = 0; index < profile_comment_count(input->profile); index++) {
        const char *comment = profile_comment(input->profile, index);
        if (g_str_has_prefix(comment, COMMENT_RUBY))
            heap_for(merger, input, g_ascii_strtoll(comment + strlen(COMMENT_RUBY), NULL, 10));
    }
}

static void add_sample(struct merger *merger, struct input *input, const struct sample *sample, bool passes)
{
    const struct label *pid = input->has_heap ? profile_find_label(input->profile, sample, LABEL_PID) : NULL;
    struct heap *heap = input->has_heap ? heap_for(merger, input, pid ? pid->number : 0) : NULL;
    if (!passes)
        return;
    uint32_t number = copier_add(input->copier, sample, NO_ROOT);
    for (size_t index = 0; index < G_N_ELEMENTS(input->live_types); index++) {
        int type = input->live_types[index];
        if (type < 0 || sample->values[type] == 0)
            continue;
        struct heap_value held = {number, copier_column(input->copier, (uint32_t)type), sample->values[type]};
        profile_add_value(merger->merged, number, held.column, -held.value);
        if (heap)
            g_array_append_val(heap->values, held);
    }
}

bool merger_add(struct merger *merger, const struct profile *profile, const struct filter *filter, GError **error)
{
    if (!check_fit(merger, profile, error))
        return false;
    g_autoptr(Copier) copier = copier_new(merger->merged, profile);
    g_autoptr(Matcher) matcher = filter ? matcher_new(filter, profile) : NULL;
    g_autoptr(GHashTable) heaps = g_hash_table_new(NULL, NULL);
    struct input input = {profile,
                          copier,
                          heaps,
                          {profile_find_type(profile, TYPE_LIVE_OBJECTS), profile_find_type(profile, TYPE_LIVE_BYTES)},
                          false};
    input.has_heap = MAX(input.live_types[0], input.live_types[1]) >= 0 && (!matcher || matcher_takes_untimed(matcher));

    if (merger->inputs++ == 0)
        copier_take_header(copier);
    else
        widen_header(merger, profile_get_header(profile));
    comments_add(merger->comments, profile);
    if (input.has_heap)
        claim_heaps_of_idle_processes(merger, &input);
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        sample = matcher ? matcher_trim(matcher, sample) : sample;
        add_sample(merger, &input, &sample, !matcher || matcher_passes(matcher, &sample));
    }
    return true;
}

struct profile *merger_finish(struct merger *merger)
{
    GHashTableIter cursor;
    gpointer data;
    for (g_hash_table_iter_init(&cursor, merger->heaps); g_hash_table_iter_next(&cursor, NULL, &data);) {
        const struct heap *heap = data;
        for (guint index = 0; index < heap->values->len; index++) {
            const struct heap_value *held = &g_array_index(heap->values, struct heap_value, index);
            profile_add_value(merger->merged, held->sample, held->column, held->value);
        }
    }
    comments_enter(merger->comments, merger->merged);
    return g_steal_pointer(&merger->merged);
}
