/* The tables of methods, lines and groups as JSON, for scripts. */
#include "util/json.h"

#include "format/format.h"
#include "profile/groups.h"

#include <string.h>

enum {
    JSON_VERSION = 1
};

/* Takes the ranking. */
static json_t *ranking_to_json(const struct view *view, GArray *ranking, bool with_lines)
{
    if (view->by_total)
        g_array_sort(ranking, ranked_method_compare_totals);
    json_t *rows = json_array();
    for (guint index = 0; index < ranking->len && (!view->rows || index < view->rows); index++) {
        const struct ranked_method *method = &g_array_index(ranking, struct ranked_method, index);
        json_t *row = json_pack("{ss ss sI sI}", "function", method->name, "file", method->file, "self",
                                (json_int_t)method->self, "total", (json_int_t)method->total);
        if (with_lines)
            json_object_set_new(row, "line", json_integer(method->line));
        json_array_append_new(rows, row);
    }
    g_array_unref(ranking);
    return rows;
}

static json_t *groups_to_json(const struct view *view)
{
    json_t *list = json_array();
    g_autoptr(GArray) groups = groups_of(view->profile, view->group_by, view->type);
    for (guint index = 0; index < groups->len && (!view->rows || index < view->rows); index++) {
        const struct group *group = &g_array_index(groups, struct group, index);
        json_array_append_new(
            list,
            json_pack("{ss sI so}", "name", group->name, "total", (json_int_t)group->total, "functions",
                      ranking_to_json(view, profile_rank_methods(view->profile, view->type, group->samples), false)));
    }
    return list;
}

static json_t *types_to_json(const struct profile *profile)
{
    json_t *types = json_array();
    for (uint32_t type = 0; type < profile_types(profile)->len; type++)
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

GBytes *json_encode(const struct view *view)
{
    const struct profile *profile = view->profile;
    const struct profile_header *header = profile_get_header(profile);
    json_t *root = json_pack("{si ss ss sI sI sI}", "version", JSON_VERSION, "type",
                             profile_type_name(profile, view->type), "unit", profile_type_unit(profile, view->type),
                             "total", (json_int_t)profile_total(profile, view->type), "start_ns",
                             (json_int_t)header->start_ns, "duration_ns", (json_int_t)header->duration_ns);
    json_object_set_new(root, "types", types_to_json(profile));
    json_object_set_new(root, "comments", comments_to_json(profile));
    json_object_set_new(root, "functions",
                        ranking_to_json(view, profile_rank_methods(profile, view->type, NULL), false));
    json_object_set_new(root, "lines", ranking_to_json(view, profile_rank_lines(profile, view->type, NULL), true));
    if (view->group_by) {
        json_object_set_new(root, "group_by", json_string(view->group_by));
        json_object_set_new(root, "groups", groups_to_json(view));
    }
    char *text = json_finish(root);
    return g_bytes_new_take(text, strlen(text));
}
