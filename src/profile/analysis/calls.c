#include "profile/analysis/calls.h"

#include "util/interner.h"

#include <string.h>

enum {
    MOST_SUGGESTIONS = 5
};

static bool is_named(const struct function_info *function, const char *name)
{
    return strcmp(function->name, name) == 0 || strcmp(function->label, name) == 0;
}

/* As Shop::Cart#total for `total` or Cart#total, but not a block in it. */
static bool ends_in(const struct function_info *function, const char *name)
{
    size_t length = strlen(function->name);
    return length > strlen(name) && g_str_has_suffix(function->name, name) && !strchr(function->name, ' ') &&
           strchr("#.:", function->name[length - strlen(name) - 1]);
}

static bool choose(const struct function_table *functions, const char *name,
                   bool (*fits)(const struct function_info *function, const char *name), bool *chosen)
{
    bool any = false;
    for (uint32_t number = 0; number < function_table_count(functions); number++)
        any |= chosen[number] = fits(function_table_get(functions, number), name);
    return any;
}

static bool refuse(const GArray *ranking, const char *name, GError **error)
{
    g_autoptr(GString) like = g_string_new(NULL);
    for (guint index = 0, count = 0; index < ranking->len && count < MOST_SUGGESTIONS; index++) {
        const char *label = g_array_index(ranking, struct ranked_method, index).label;
        if (strcasestr(label, name))
            g_string_append_printf(like, "%s\"%s\"", count++ ? ", " : "", label);
    }
    return fail(error, "no sample has a method named \"%s\"; %s%s", name,
                like->len ? "try " : "give a name as the table of methods shows it", like->str);
}

struct tally {
    struct call call;
    uint32_t counted_in; /* the last sample that it was in, from 1 */
};

struct walk {
    const struct profile *profile;
    const struct function_table *functions;
    const bool *chosen;       /* by function */
    struct interner *callers; /* these two map a function, a file and a line to a struct tally */
    struct interner *callees;
};

/* `site` is the location that has the call's line. */
static void count_call(const struct walk *walk, struct interner *tallies, uint32_t function, uint32_t site,
                       uint32_t sample, struct sampled_sum part)
{
    int32_t line = profile_location(walk->profile, site)->line;
    uint32_t file = profile_function_at(walk->profile, site)->file;
    uint32_t owner = function_table_numbers(walk->functions, 0)[site];
    /* By the owner and not the file, so that the checkouts of one app add up. */
    const uint32_t key[] = {function, owner, (uint32_t)line};
    struct tally *tally = interner_value_for(tallies, key, sizeof(key));
    if (tally->counted_in == sample + 1)
        return;
    tally->counted_in = sample + 1;
    tally->call = (struct call){function_table_get(walk->functions, function), profile_string(walk->profile, file),
                                MAX(line, 0), tally->call.total};
    sampled_sum_add(&tally->call.total, part);
}

bool calls_have_line(const struct profile *profile, uint32_t location)
{
    const struct function *function = profile_function_at(profile, location);
    return profile_location(profile, location)->line > 0 || function->first_line > 0 || !function->file;
}

static void count_sample(const struct walk *walk, uint32_t number, struct sampled_sum part)
{
    const uint32_t *functions = function_table_numbers(walk->functions, 0);
    struct sample sample = profile_sample(walk->profile, number);
    size_t site = 0;
    for (size_t depth = 1; depth < sample.location_count; depth++) {
        uint32_t caller = functions[sample.locations[depth]];
        uint32_t callee = functions[sample.locations[depth - 1]];
        if (!walk->chosen[caller] && !walk->chosen[callee])
            continue;
        site = MAX(site, depth);
        while (site + 1 < sample.location_count && !calls_have_line(walk->profile, sample.locations[site]))
            site++;
        if (walk->chosen[callee])
            count_call(walk, walk->callers, caller, sample.locations[site], number, part);
        if (walk->chosen[caller])
            count_call(walk, walk->callees, callee, sample.locations[site], number, part);
    }
}

static gint compare_calls(gconstpointer left, gconstpointer right)
{
    const struct call *a = left;
    const struct call *b = right;
    if (a->total.value != b->total.value)
        return a->total.value > b->total.value ? -1 : 1;
    int names = strcmp(a->function->label, b->function->label);
    return names ? names : (a->line > b->line) - (a->line < b->line);
}

static GArray *sorted_calls(const struct interner *tallies)
{
    GArray *calls = g_array_new(FALSE, FALSE, sizeof(struct call));
    for (uint32_t number = 0; number < interner_count(tallies); number++)
        g_array_append_val(calls, ((const struct tally *)interner_value(tallies, number))->call);
    g_array_sort(calls, compare_calls);
    return calls;
}

bool calls_find(struct calls *calls, struct ranker *ranker, const char *name, GError **error)
{
    const struct function_table *functions = ranker_functions(ranker);
    g_autoptr(GArray) ranking = ranker_rank(ranker, NULL, (struct ranking_order){.by_total = true});
    g_autofree bool *chosen = g_new0(bool, function_table_count(functions));
    if (!choose(functions, name, is_named, chosen) && !choose(functions, name, ends_in, chosen))
        return refuse(ranking, name, error);

    g_autoptr(Interner) callers = interner_new_map(sizeof(struct tally));
    g_autoptr(Interner) callees = interner_new_map(sizeof(struct tally));
    struct walk walk = {ranker_profile(ranker), functions, chosen, callers, callees};
    for (uint32_t number = 0; number < profile_sample_count(walk.profile); number++) {
        struct sampled_sum part = ranker_value_of(ranker, number);
        if (part.value != 0)
            count_sample(&walk, number, part);
    }
    *calls = (struct calls){g_array_new(FALSE, FALSE, sizeof(struct ranked_method)), sorted_calls(callers),
                            sorted_calls(callees)};
    for (guint index = 0; index < ranking->len; index++)
        if (chosen[g_array_index(ranking, struct ranked_method, index).function])
            g_array_append_val(calls->methods, g_array_index(ranking, struct ranked_method, index));
    return true;
}

void calls_clear(struct calls *calls)
{
    g_clear_pointer(&calls->methods, g_array_unref);
    g_clear_pointer(&calls->callers, g_array_unref);
    g_clear_pointer(&calls->callees, g_array_unref);
}
