/* The tables of methods, lines and groups as JSON, for scripts. */
#include "util/json.h"

#include "format/format.h"
#include "profile/analysis/ranking.h"
#include "profile/comments.h"
#include "profile/transform/groups.h"

#include <math.h>
#include <string.h>

enum {
    JSON_VERSION = 1,
    ROW_BYTES = 100, /* at least, without its names */
};

static const char *const SAMPLINGS[] = {
    [SAMPLING_EXACT] = "exact", [SAMPLING_KNOWN] = "sampled", [SAMPLING_UNKNOWN] = "unknown"};

/* To two digits. */
static json_t *standard_error(const struct ranker *ranker, struct sampled_sum sum)
{
    double error = sqrt(sampled_sum_variance(sum));
    double step = error > 0 ? pow(10, floor(log10(error)) - 1) : 1;
    return ranker_whole(ranker)->sampling == SAMPLING_UNKNOWN ? json_null() : json_real(round(error / step) * step);
}

/* NULL if none was counted. */
static json_t *waits_to_json(struct wait_sum waits)
{
    return waits.count > 0 ? json_pack("{sI sI sI}", "count", (json_int_t)waits.count, "mean_ns",
                                       (json_int_t)wait_mean_ns(waits), "uncounted_ns", (json_int_t)waits.polled_ns)
                           : NULL;
}

static json_t *rows_to_json(const struct view *view, const struct ranker *ranker, const GArray *ranking, bool by_line)
{
    json_t *rows = json_array();
    for (guint index = 0; index < ranking->len && (!view->rows || index < view->rows); index++) {
        const struct ranked_method *method = &g_array_index(ranking, struct ranked_method, index);
        json_array_append_new(
            rows,
            json_pack("{ss ss sI sI so so so* so*}", "function", method->name[0] ? method->name : method->label, "file",
                      method->file, "self", (json_int_t)method->self.value, "total", (json_int_t)method->total.value,
                      "self_standard_error", standard_error(ranker, method->self), "total_standard_error",
                      standard_error(ranker, method->total), "line", by_line ? json_integer(method->line) : NULL,
                      "waits", waits_to_json(method->waits)));
    }
    return rows;
}

static json_t *ranking_to_json(const struct view *view, struct ranker *ranker, const GArray *samples, bool by_line)
{
    g_autoptr(GArray) ranking = ranker_rank(ranker, samples, (struct ranking_order){by_line, view->by_total});
    return rows_to_json(view, ranker, ranking, by_line);
}

/* Each group may have every function, so their size is estimated before any is written. */
static bool groups_fit(const struct view *view, struct ranker *ranker, const GArray *groups)
{
    size_t bytes = 0;
    for (guint index = 0; index < groups->len && bytes <= format_limit(view->profile); index++) {
        g_autoptr(GArray) ranking =
            ranker_rank(ranker, g_array_index(groups, struct group, index).samples, (struct ranking_order){0});
        for (guint row = 0; row < ranking->len && (!view->rows || row < view->rows); row++) {
            const struct ranked_method *method = &g_array_index(ranking, struct ranked_method, row);
            bytes += ROW_BYTES + strlen(method->name) + strlen(method->file);
        }
    }
    return bytes <= format_limit(view->profile);
}

/* A group at a time, before the last brace of `text`. False if they would pass the limit. */
static bool add_groups(GString *text, const struct view *view, struct ranker *ranker)
{
    g_string_append(g_string_truncate(text, text->len - strlen("\n}\n")), ",\n  \"groups\": [");
    g_autoptr(GArray) groups = groups_of(view->profile, view->group_by, view->type);
    if (view->rows && view->rows < groups->len)
        g_array_set_size(groups, view->rows);
    if (!groups_fit(view, ranker, groups))
        return false;
    for (guint index = 0; index < groups->len && text->len <= format_limit(view->profile); index++) {
        const struct group *group = &g_array_index(groups, struct group, index);
        json_append(g_string_append(text, index ? ",\n    " : "\n    "),
                    json_pack("{ss sI so so* so}", "name", group->name, "total", (json_int_t)group->total,
                              "total_standard_error", standard_error(ranker, ranker_sum(ranker, group->samples)),
                              "waits", waits_to_json(ranker_waits(ranker, group->samples)), "functions",
                              ranking_to_json(view, ranker, group->samples, false)));
    }
    g_string_append(text, "\n  ]\n}\n");
    return true;
}

static json_t *types_to_json(const struct profile *profile)
{
    json_t *types = json_array();
    for (uint32_t type = 0; type < profile_types(profile)->len; type++)
        if (!type_is_variance(profile_type_name(profile, type)))
            json_array_append_new(types, json_pack("{ss ss sI}", "type", profile_type_name(profile, type), "unit",
                                                   profile_type_unit(profile, type), "total",
                                                   (json_int_t)profile_total(profile, type)));
    return types;
}

static json_t *comments_to_json(const struct profile *profile)
{
    json_t *list = json_array();
    for (uint32_t index = 0; index < profile_comment_count(profile); index++)
        json_array_append_new(list, json_string(profile_comment(profile, index)));
    return list;
}

static json_t *heading_to_json(const struct view *view, const struct ranker *ranker)
{
    const struct profile *profile = view->profile;
    const struct profile_header *header = profile_get_header(profile);
    struct sampled_sum whole = ranker_whole(ranker)->total;
    g_autofree char *filter = profile_filter_note(profile);
    json_t *root = json_pack(
        "{si ss ss sI so ss sI sI ss?}", "version", JSON_VERSION, "type", profile_type_name(profile, view->type),
        "unit", profile_type_unit(profile, view->type), "total", (json_int_t)whole.value, "total_standard_error",
        standard_error(ranker, whole), "sampling", SAMPLINGS[ranker_whole(ranker)->sampling], "start_ns",
        (json_int_t)header->start_ns, "duration_ns", (json_int_t)header->duration_ns, "filter", filter);
    json_object_set_new(root, "types", types_to_json(profile));
    json_object_set_new(root, "comments", comments_to_json(profile));
    return root;
}

/* `bytes` grows by about their size. Rows are left out once that is past the limit. */
static json_t *calls_to_json(const struct view *view, const struct ranker *ranker, const GArray *calls, size_t *bytes)
{
    json_t *rows = json_array();
    size_t limit = format_limit(view->profile);
    for (guint index = 0; index < calls->len && (!view->rows || index < view->rows) && *bytes <= limit; index++) {
        const struct call *call = &g_array_index(calls, struct call, index);
        const char *name = call->function->name[0] ? call->function->name : call->function->label;
        *bytes += ROW_BYTES + strlen(name) + strlen(call->function->file) + strlen(call->file);
        json_array_append_new(rows,
                              json_pack("{ss ss ss si sI so}", "function", name, "function_file", call->function->file,
                                        "file", call->file, "line", call->line, "total", (json_int_t)call->total.value,
                                        "total_standard_error", standard_error(ranker, call->total)));
    }
    return rows;
}

GBytes *json_encode_calls(const struct view *view, const struct ranker *ranker, const struct calls *calls)
{
    size_t bytes = 0;
    json_t *root = heading_to_json(view, ranker);
    json_object_set_new(root, "functions", rows_to_json(view, ranker, calls->methods, false));
    json_object_set_new(root, "callers", calls_to_json(view, ranker, calls->callers, &bytes));
    json_object_set_new(root, "callees", calls_to_json(view, ranker, calls->callees, &bytes));
    g_autofree char *text = json_finish(root);
    return bytes <= format_limit(view->profile) ? format_finish(g_string_new(text), format_limit(view->profile)) : NULL;
}

GBytes *json_encode(const struct view *view)
{
    const struct profile *profile = view->profile;
    g_autoptr(Ranker) ranker = ranker_new(profile, view->type);
    json_t *root = heading_to_json(view, ranker);
    json_object_set_new(root, "functions", ranking_to_json(view, ranker, NULL, false));
    json_object_set_new(root, "lines", ranking_to_json(view, ranker, NULL, true));
    if (view->group_by)
        json_object_set_new(root, "group_by", json_string(view->group_by));
    g_autofree char *start = json_finish(root);
    GString *text = g_string_new(start);
    bool fits = !view->group_by || add_groups(text, view, ranker);
    return format_finish(text, fits ? format_limit(profile) : 0);
}
