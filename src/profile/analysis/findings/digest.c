#include "profile/analysis/findings/digest.h"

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
    struct interner *states;          /* name → struct sampled_sum */
    GHashTable *gvl_waits;            /* a set of struct pid_total, by pid */
    int64_t gc_ns;
    struct breakdown *breakdown;
    struct retained *retained[RETENTIONS];
    struct digest_totals totals;
};

struct digest *digest_new(void)
{
    struct digest *digest = g_new0(struct digest, 1);
    digest->methods = profile_new();
    digest->sums = g_array_new(FALSE, TRUE, sizeof(struct ranked_method));
    digest->states = interner_new_map(sizeof(struct sampled_sum));
    digest->breakdown = breakdown_new();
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
    breakdown_free(digest->breakdown);
    for (enum retention kind = 0; kind < RETENTIONS; kind++)
        retained_free(digest->retained[kind]);
    g_free(digest->totals.type);
    g_free(digest->totals.unit);
    g_free(digest);
}

static void add_costs(struct ranked_method *sum, const struct ranked_method *part)
{
    sampled_sum_add(&sum->self, part->self);
    sampled_sum_add(&sum->total, part->total);
}

void digest_add_stacks(struct digest *digest, const struct profile *profile, uint32_t type)
{
    g_autoptr(Ranker) ranker = ranker_new(profile, type);
    struct digest_totals *totals = &digest->totals;
    if (!totals->type)
        *totals = (struct digest_totals){g_strdup(profile_type_name(profile, type)),
                                         g_strdup(profile_type_unit(profile, type)),
                                         .is_counted = total_is_counted(profile, type),
                                         .has_cpu_time = profile_find_type(profile, TYPE_CPU_TIME) >= 0};
    if (type_is_held_memory(totals->type) && ranker_whole(ranker)->sum.value > 0) {
        totals->sum = (struct sampled_sum){0};
        g_array_set_size(digest->sums, 0);
    }
    sampled_sum_add(&totals->sum, ranker_whole(ranker)->sum);
    totals->duration_ns += profile_get_header(profile)->duration_ns;
    breakdown_add(digest->breakdown, profile);
    for (enum retention kind = 0; kind < RETENTIONS; kind++) {
        struct retained *retained = retained_of(profile, kind);
        if (retained) {
            retained_free(digest->retained[kind]);
            digest->retained[kind] = retained;
        }
    }

    g_autoptr(GArray) ranking = ranker_rank(ranker, NULL, (struct ranking_order){0});
    for (guint index = 0; index < ranking->len; index++) {
        const struct ranked_method *method = &g_array_index(ranking, struct ranked_method, index);
        uint32_t location = profile_add_location(digest->methods, method->name, method->file, 0, 0);
        g_array_set_size(digest->sums, profile_location_count(digest->methods));
        add_costs(&g_array_index(digest->sums, struct ranked_method, location), method);
    }
}

static void add_wall(struct digest *digest, const char *state, int64_t pid, struct sampled_sum wall)
{
    sampled_sum_add(interner_value_for(digest->states, state, strlen(state)), wall);
    if (strcmp(state, STATE_TEXT_WAITING_FOR_GVL) != 0)
        return;

    if (g_hash_table_size(digest->gvl_waits) >= MAX_PROCESSES && !g_hash_table_contains(digest->gvl_waits, &pid))
        pid = 0;
    struct pid_total *waits = g_hash_table_lookup(digest->gvl_waits, &pid);
    if (!waits)
        g_hash_table_add(digest->gvl_waits, waits = g_memdup2(&(struct pid_total){pid, 0}, sizeof(*waits)));
    waits->value += wall.value;
}

void digest_add_labels(struct digest *digest, const struct profile *profile)
{
    int wall = profile_find_type(profile, TYPE_WALL_TIME);
    struct sampling_model model = wall >= 0 ? sampling_model_of(profile, (uint32_t)wall) : (struct sampling_model){0};
    int gc = MAX(profile_find_type(profile, TYPE_TIMELINE), 0);
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        const struct label *state =
            wall >= 0 && sample.values[wall] ? profile_find_label(profile, &sample, LABEL_STATE) : NULL;
        const struct label *pid = state ? profile_find_label(profile, &sample, LABEL_PID) : NULL;
        if (state)
            add_wall(digest, profile_string(profile, state->text), pid ? pid->number : 0,
                     sampled_value_of(&model, &sample));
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

const struct digest_totals *digest_totals(const struct digest *digest)
{
    return &digest->totals;
}

const struct breakdown *digest_breakdown(const struct digest *digest)
{
    return digest->breakdown;
}

const struct retained *digest_retained(const struct digest *digest, enum retention kind)
{
    return digest->retained[kind];
}

static gint compare_states(gconstpointer left, gconstpointer right)
{
    int64_t a = ((const struct state_total *)left)->wall.value;
    int64_t b = ((const struct state_total *)right)->wall.value;
    return (a < b) - (a > b);
}

GArray *digest_states(const struct digest *digest)
{
    GArray *states = g_array_new(FALSE, FALSE, sizeof(struct state_total));
    for (uint32_t number = 0; number < interner_count(digest->states); number++) {
        struct state_total state = {interner_get(digest->states, number, NULL),
                                    *(const struct sampled_sum *)interner_value(digest->states, number)};
        g_array_append_val(states, state);
    }
    g_array_sort(states, compare_states);
    return states;
}

int64_t digest_gc_ns(const struct digest *digest)
{
    return digest->gc_ns;
}
