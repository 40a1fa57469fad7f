/* Growth shows in every frame of its stacks, from <main> down to shared helpers. Its origin is the function with the
 * highest score, (new - base)² / (new + base), so the same growth counts for more in a function that had less. One
 * whose growth is mostly in stacks with a function that grew faster ranks last. The origin's stacks are then set
 * aside, and the growth that is left is explained in the same way. */
#include "diff/blame.h"

#include "profile/provenance.h"

#include <math.h>
#include <string.h>

#define UNEXPLAINED_SHARE 0.5 /* of its growth, for a function to be an origin of its own */
#define FASTER 1.25           /* times the rate of growth, for a function to explain that of another */
#define TRUNK_SHARE 0.9       /* of both totals: such a function grows with anything, so any branch explains it */
#define TIED 0.95 /* of the best score: a caller that only passes the growth on may be ahead by a stray sample */
#define CORE_DISCOUNT 0.5 /* one cannot mend Array#each, only its caller */

enum {
    MAX_ORIGINS = 10
};

static struct change *change_at(const struct comparison *comparison, uint32_t function)
{
    return &g_array_index(comparison->changes, struct change, function);
}

struct edge {
    uint64_t key; /* the function, and then its caller */
    double value;
};

static void add_edges(const struct comparison *comparison, const struct run *run, const struct sample *sample,
                      GHashTable *edges)
{
    uint32_t caller = NO_CALLER;
    for (size_t depth = sample->location_count; depth-- > 0;) {
        uint32_t function = run->functions[sample->locations[depth]];
        const struct change *change = change_at(comparison, function);
        /* Ruby's own methods have callers all over, so their totals say little of this one. */
        if (change->values.base != 0 && !change->core && !is_placeholder(change->name))
            caller = function;
        if (change->values.base != 0 || !(change->significant || change->doubtful))
            continue;
        uint64_t key = (uint64_t)function << 32 | caller;
        struct edge *edge = g_hash_table_lookup(edges, &key);
        if (!edge)
            g_hash_table_add(edges, edge = g_memdup2(&(struct edge){key, 0}, sizeof(*edge)));
        edge->value += (double)sample->values[run->type];
    }
}

static void locate(const struct comparison *comparison, const struct run *run)
{
    g_autofree enum provenance *provenances = provenance_by_function(run->profile);
    for (uint32_t location = 0; location < profile_location_count(run->profile); location++) {
        struct change *change = change_at(comparison, run->functions[location]);
        const struct function *function = profile_function_at(run->profile, location);
        if (change->file)
            continue;
        enum provenance provenance = provenances[profile_location(run->profile, location)->function];
        change->core = provenance >= PROVENANCE_CORE && provenance != PROVENANCE_GC;
        change->file = provenance >= PROVENANCE_CORE ? NULL : profile_string(run->profile, function->file);
        change->line = function->first_line;
    }
}

uint32_t *blame_known_callers(const struct comparison *comparison)
{
    g_autoptr(GHashTable) edges = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    for (guint index = 0; index < comparison->runs[SIDE_NEW]->len; index++) {
        const struct run *run = comparison->runs[SIDE_NEW]->pdata[index];
        locate(comparison, run);
        for (uint32_t number = 0; number < profile_sample_count(run->profile); number++) {
            struct sample sample;
            if (run_charged_sample(run, number, &sample))
                add_edges(comparison, run, &sample, edges);
        }
    }
    uint32_t *callers = g_new(uint32_t, comparison->changes->len);
    memset(callers, 0xff, comparison->changes->len * sizeof(*callers));
    g_autofree double *heaviest = g_new0(double, comparison->changes->len);
    GHashTableIter cursor;
    gpointer data;
    for (g_hash_table_iter_init(&cursor, edges); g_hash_table_iter_next(&cursor, &data, NULL);) {
        const struct edge *edge = data;
        if (edge->value > heaviest[edge->key >> 32]) {
            heaviest[edge->key >> 32] = edge->value;
            callers[edge->key >> 32] = (uint32_t)edge->key;
        }
    }
    return callers;
}

/* A function's figures over the stacks that hold no origin so far. */
struct rest {
    double values[SIDES];
    size_t depth; /* its greatest, from the root */
    bool candidate;
    bool trunk;       /* a root, or has TRUNK_SHARE */
    double rate;      /* (new - base) / base */
    double passed_on; /* its growth in the stacks where another explains it */
};

struct search {
    const struct comparison *comparison;
    struct rest *rests;
};

static bool has_origin(const struct search *search, const struct compared_stack *stack)
{
    for (size_t index = 0; index < stack->count; index++)
        if (change_at(search->comparison, stack->functions[index])->origin)
            return true;
    return false;
}

static void add_values(void *context, const struct compared_stack *stack)
{
    struct search *search = context;
    if (has_origin(search, stack))
        return;
    for (size_t index = 0; index < stack->count; index++) {
        struct rest *rest = &search->rests[stack->functions[index]];
        rest->values[stack->side] += stack->value;
        rest->depth = MAX(rest->depth, stack->depths[index]);
    }
}

static bool can_explain(const struct search *search, uint32_t function)
{
    return search->rests[function].candidate && !change_at(search->comparison, function)->core;
}

static void add_passed_on(void *context, const struct compared_stack *stack)
{
    struct search *search = context;
    if (has_origin(search, stack))
        return;
    double fastest = 0;
    for (size_t index = 0; index < stack->count; index++)
        if (can_explain(search, stack->functions[index]))
            fastest = MAX(fastest, search->rests[stack->functions[index]].rate);
    bool above_branch = false;
    for (size_t index = 0; index < stack->count; index++) {
        struct rest *rest = &search->rests[stack->functions[index]];
        if (fastest > FASTER * rest->rate || (rest->trunk && above_branch))
            rest->passed_on += stack->side == SIDE_NEW ? stack->value : -stack->value;
        above_branch |= can_explain(search, stack->functions[index]) && !rest->trunk;
    }
}

static double concentration(double base, double new, bool core)
{
    return new > base ? pow(new - base, 2) / (base + new) * (core ? CORE_DISCOUNT : 1) : 0;
}

static double growth_of(const struct rest *rest)
{
    return rest->values[SIDE_NEW] - rest->values[SIDE_BASE];
}

static void find_candidates(struct search *search, bool among_regressed)
{
    const struct difference *total = &search->comparison->total.values;
    for (uint32_t function = 0; function < search->comparison->changes->len; function++) {
        const struct change *change = change_at(search->comparison, function);
        struct rest *rest = &search->rests[function];
        rest->values[SIDE_BASE] += change->inherited;
        rest->candidate = (among_regressed ? change->regressed : change->significant) &&
                          change_amount(change) > change->inherited &&
                          growth_of(rest) >= UNEXPLAINED_SHARE * (change_amount(change) - change->inherited);
        /* A root is one too, though the VM's boot or other threads have a share beside it. */
        rest->trunk = rest->depth == 1 || (change->values.base >= TRUNK_SHARE * total->base &&
                                           change->values.new >= TRUNK_SHARE * total->new / search->comparison->speed);
        rest->rate = rest->values[SIDE_BASE] > 0 ? growth_of(rest) / rest->values[SIDE_BASE] : INFINITY;
    }
}

static double score_of(const struct search *search, uint32_t function)
{
    const struct rest *rest = &search->rests[function];
    double score =
        concentration(rest->values[SIDE_BASE], rest->values[SIDE_NEW], change_at(search->comparison, function)->core);
    /* -1 / score is below every positive score, and keeps their order. */
    return rest->passed_on > (1 - UNEXPLAINED_SHARE) * growth_of(rest) ? -1 / score : score;
}

static struct change *next_origin(const struct comparison *comparison, bool among_regressed)
{
    g_autofree struct rest *rests = g_new0(struct rest, comparison->changes->len);
    struct search search = {comparison, rests};
    comparison_visit_stacks(comparison, add_values, &search);
    find_candidates(&search, among_regressed);
    comparison_visit_stacks(comparison, add_passed_on, &search);

    double top = -INFINITY;
    for (uint32_t function = 0; function < comparison->changes->len; function++)
        top = rests[function].candidate ? MAX(top, score_of(&search, function)) : top;
    struct change *best = NULL;
    for (uint32_t function = 0; function < comparison->changes->len; function++) {
        const struct rest *rest = &rests[function];
        if (!rest->candidate || score_of(&search, function) < MIN(top * TIED, top / TIED))
            continue;
        const struct rest *leader = best ? &rests[best->function] : NULL;
        if (!leader || rest->depth > leader->depth ||
            (rest->depth == leader->depth && score_of(&search, function) > score_of(&search, best->function)))
            best = change_at(comparison, function);
    }
    return best;
}

static double prominence_of(const struct change *change)
{
    const struct difference *values = &change->values;
    if (!change->significant && !change->suspect)
        return fabs(change_amount(change));
    return concentration(MIN(values->base, values->new), MAX(values->base, values->new), change->core);
}

static gint compare_changes(gconstpointer left, gconstpointer right)
{
    const struct change *a = left;
    const struct change *b = right;
    if (a->regressed != b->regressed)
        return a->regressed ? -1 : 1;
    if (a->origin != b->origin)
        return a->origin ? -1 : 1;
    if (a->origin)
        return (int)a->rank - (int)b->rank;
    if (a->significant != b->significant)
        return a->significant ? -1 : 1;
    if (a->suspect != b->suspect)
        return a->suspect ? -1 : 1;
    double first = prominence_of(a);
    double second = prominence_of(b);
    return first != second ? (first > second ? -1 : 1) : strcmp(a->label, b->label);
}

void blame_order(struct comparison *comparison)
{
    bool any_regressed = false;
    for (uint32_t function = 0; function < comparison->changes->len; function++)
        any_regressed |= change_at(comparison, function)->regressed;
    for (uint32_t found = 0; found < MAX_ORIGINS; found++) {
        struct change *origin = next_origin(comparison, any_regressed);
        if (!origin)
            break;
        origin->origin = true;
        origin->rank = found;
    }
    for (guint index = comparison->changes->len; index-- > 0;)
        if (change_at(comparison, index)->values.base == 0 && change_at(comparison, index)->values.new == 0)
            g_array_remove_index_fast(comparison->changes, index);
    g_array_sort(comparison->changes, compare_changes);
}
