#include "profile/ranking.h"

#include <string.h>

enum {
    LOCATIONS_A_SAMPLE = 64
};

gint ranked_method_compare(gconstpointer left, gconstpointer right)
{
    const struct ranked_method *a = left;
    const struct ranked_method *b = right;
    if (a->self != b->self)
        return a->self > b->self ? -1 : 1;
    if (a->total != b->total)
        return a->total > b->total ? -1 : 1;
    int names = strcmp(a->name, b->name);
    return names ? names : (a->line > b->line) - (a->line < b->line);
}

gint ranked_method_compare_totals(gconstpointer left, gconstpointer right)
{
    const struct ranked_method *a = left;
    const struct ranked_method *b = right;
    return a->total != b->total ? (a->total > b->total ? -1 : 1) : ranked_method_compare(left, right);
}

struct row {
    struct ranked_method method;
    uint32_t counted_in; /* the last sample that it was in, from 1 */
};

struct ranker {
    const struct profile *profile;
    bool by_line;
    GArray *rows;
    GHashTable *by_key;    /* these two give a row's number, from 1 */
    uint32_t *by_location; /* may be NULL */
};

static guint hash_key(gconstpointer key)
{
    return (guint)(GPOINTER_TO_SIZE(key) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

static uint32_t find_row(struct ranker *ranker, uint32_t location)
{
    const struct function *function = profile_function_at(ranker->profile, location);
    int32_t line = ranker->by_line ? MAX(profile_location(ranker->profile, location)->line, 0) : 0;
    gpointer key = GSIZE_TO_POINTER(line ? (gsize)line << 32 | function->file : function->name);
    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(ranker->by_key, key));
    if (!number) {
        number = g_array_set_size(ranker->rows, ranker->rows->len + 1)->len;
        g_hash_table_insert(ranker->by_key, key, GUINT_TO_POINTER(number));
    }
    /* A C method may stand at its caller's line. The line's own has a first line, or is like <main>. */
    struct ranked_method *method = &g_array_index(ranker->rows, struct row, number - 1).method;
    const char *name = profile_string(ranker->profile, function->name);
    if (!method->name || function->first_line > 0 || name[0] == '<') {
        method->name = name;
        method->file = profile_string(ranker->profile, function->file);
        method->line = line;
    }
    return number;
}

static struct row *row_at(struct ranker *ranker, uint32_t location)
{
    uint32_t number = ranker->by_location ? ranker->by_location[location] : 0;
    if (!number)
        number = find_row(ranker, location);
    if (ranker->by_location)
        ranker->by_location[location] = number;
    return &g_array_index(ranker->rows, struct row, number - 1);
}

static void count_sample(struct ranker *ranker, uint32_t number, uint32_t type)
{
    struct sample sample = profile_sample(ranker->profile, number);
    int64_t value = sample.values[type];
    bool placed = false;
    for (size_t depth = 0; value != 0 && depth < sample.location_count; depth++) {
        struct row *row = row_at(ranker, sample.locations[depth]);
        if (ranker->by_line && !row->method.line)
            continue;
        row->method.self += placed ? 0 : value;
        row->method.total += row->counted_in == number + 1 ? 0 : value;
        row->counted_in = number + 1;
        placed = true;
    }
    if (!placed && value != 0 && sample.location_count > 0) {
        row_at(ranker, sample.locations[0])->method.self += value;
        row_at(ranker, sample.locations[0])->method.total += value;
    }
}

static GArray *rank(const struct profile *profile, uint32_t type, const GArray *samples, bool by_line)
{
    /* A table of every location would make many small groups cost as much as many whole profiles. */
    uint32_t count = samples ? samples->len : profile_sample_count(profile);
    bool large = (uint64_t)count * LOCATIONS_A_SAMPLE >= profile_location_count(profile);
    g_autofree uint32_t *by_location = large ? g_new0(uint32_t, profile_location_count(profile)) : NULL;
    g_autoptr(GArray) rows = g_array_new(FALSE, TRUE, sizeof(struct row));
    g_autoptr(GHashTable) by_key = g_hash_table_new(hash_key, NULL);
    struct ranker ranker = {profile, by_line, rows, by_key, by_location};
    for (uint32_t index = 0; index < count; index++)
        count_sample(&ranker, samples ? g_array_index(samples, uint32_t, index) : index, type);

    GArray *ranking = g_array_new(FALSE, FALSE, sizeof(struct ranked_method));
    for (guint index = 0; index < rows->len; index++)
        if (g_array_index(rows, struct row, index).method.total != 0)
            g_array_append_val(ranking, g_array_index(rows, struct row, index).method);
    g_array_sort(ranking, ranked_method_compare);
    return ranking;
}

GArray *profile_rank_methods(const struct profile *profile, uint32_t type, const GArray *samples)
{
    return rank(profile, type, samples, false);
}

GArray *profile_rank_lines(const struct profile *profile, uint32_t type, const GArray *samples)
{
    return rank(profile, type, samples, true);
}
