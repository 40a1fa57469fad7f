#include "profile/analysis/digest.h"

#include "profile/function_table.h"
#include "profile/labels.h"
#include "util/interner.h"

#include <string.h>

enum {
    MAX_PROCESSES = 16384 /* that have GVL waits of their own */
};

struct digest {
    struct profile *methods;          /* with no samples, and a location for each */
    GArray *sums;                     /* of struct ranked_method, by those locations */
    struct function_table *functions; /* of `methods`; NULL until they are ranked */
    struct interner *states;          /* name → int64_t */
    GHashTable *gvl_waits;            /* a set of struct pid_total, by pid */
    int64_t gc_ns;
};

struct digest *digest_new(void)
{
    struct digest *digest = g_new0(struct digest, 1);
    digest->methods = profile_new();
    digest->sums = g_array_new(FALSE, TRUE, sizeof(struct ranked_method));
    digest->states = interner_new_map(sizeof(int64_t));
    digest->gvl_waits = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    return digest;
}

void digest_free(struct digest *digest)
{
    if (!digest)
        return;
    profile_free(digest->methods);
    g_array_unref(digest->sums);
    function_table_free(digest->functions);
    interner_free(digest->states);
    g_hash_table_unref(digest->gvl_waits);
    g_free(digest);
}

static void add_costs(struct ranked_method *sum, const struct ranked_method *part)
{
    sampled_sum_add(&sum->self, part->self);
    sampled_sum_add(&sum->total, part->total);
}

void digest_add_methods(struct digest *digest, const struct profile *profile)
{
    g_autoptr(Ranker) ranker = ranker_new(profile, 0);
    g_autoptr(GArray) ranking = ranker_rank(ranker, NULL, (struct ranking_order){0});
    for (guint index = 0; index < ranking->len; index++) {
        const struct ranked_method *method = &g_array_index(ranking, struct ranked_method, index);
        uint32_t location = profile_add_location(digest->methods, method->name, method->file, 0, 0);
        g_array_set_size(digest->sums, profile_location_count(digest->methods));
        add_costs(&g_array_index(digest->sums, struct ranked_method, location), method);
    }
}

static void add_wall(struct digest *digest, const char *state, int64_t pid, int64_t value)
{
    *(int64_t *)interner_value_for(digest->states, state, strlen(state)) += value;
    if (strcmp(state, STATE_TEXT_WAITING_FOR_GVL) != 0)
        return;

    if (g_hash_table_size(digest->gvl_waits) >= MAX_PROCESSES && !g_hash_table_contains(digest->gvl_waits, &pid))
        pid = 0;
    struct pid_total *waits = g_hash_table_lookup(digest->gvl_waits, &pid);
    if (!waits)
        g_hash_table_add(digest->gvl_waits, waits = g_memdup2(&(struct pid_total){pid, 0}, sizeof(*waits)));
    waits->value += value;
}

void digest_add_labels(struct digest *digest, const struct profile *profile)
{
    int wall = profile_find_type(profile, TYPE_WALL_TIME);
    int gc = MAX(profile_find_type(profile, TYPE_TIMELINE), 0);
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        const struct label *state =
            wall >= 0 && sample.values[wall] ? profile_find_label(profile, &sample, LABEL_STATE) : NULL;
        const struct label *pid = state ? profile_find_label(profile, &sample, LABEL_PID) : NULL;
        if (state)
            add_wall(digest, profile_string(profile, state->text), pid ? pid->number : 0, sample.values[wall]);
        if (sample.values[gc] && profile_find_label(profile, &sample, LABEL_EVENT))
            digest->gc_ns += sample.values[gc];
    }
}

GArray *digest_methods(struct digest *digest)
{
    function_table_free(digest->functions);
    digest->functions = function_table_new(&(const struct profile *){digest->methods}, 1);
    GArray *methods = g_array_new(FALSE, TRUE, sizeof(struct ranked_method));
    g_array_set_size(methods, function_table_count(digest->functions));
    for (uint32_t location = 0; location < digest->sums->len; location++) {
        uint32_t number = function_table_numbers(digest->functions, 0)[location];
        const struct function_info *function = function_table_get(digest->functions, number);
        struct ranked_method *method = &g_array_index(methods, struct ranked_method, number);
        method->name = function->name;
        method->label = function->label;
        method->file = function->file;
        add_costs(method, &g_array_index(digest->sums, struct ranked_method, location));
    }
    g_array_sort(methods, ranked_method_compare);
    return methods;
}

static gint compare_totals(gconstpointer left, gconstpointer right)
{
    const struct pid_total *a = left;
    const struct pid_total *b = right;
    if (a->value != b->value)
        return a->value > b->value ? -1 : 1;
    return a->pid < b->pid ? -1 : a->pid > b->pid;
}

GArray *digest_gvl_waits(const struct digest *digest)
{
    GArray *waits = g_array_new(FALSE, FALSE, sizeof(struct pid_total));
    GHashTableIter cursor;
    gpointer total;
    for (g_hash_table_iter_init(&cursor, digest->gvl_waits); g_hash_table_iter_next(&cursor, &total, NULL);)
        g_array_append_vals(waits, total, 1);
    g_array_sort(waits, compare_totals);
    return waits;
}

int64_t digest_wall_in(const struct digest *digest, const char *state)
{
    return *(const int64_t *)interner_value_for(digest->states, state, strlen(state));
}

int64_t digest_gc_ns(const struct digest *digest)
{
    return digest->gc_ns;
}
