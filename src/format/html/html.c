/* A profile as an interactive page, with all of its sample types. */
#include "format/amounts.h"
#include "format/html/page_labels.h"
#include "profile/analysis/findings/activities.h"
#include "profile/analysis/holders.h"
#include "profile/comments.h"
#include "profile/labels.h"
#include "profile/stacks/required_files.h"
#include "util/clock.h"

/* When and where it was recorded, as far as it says. */
static json_t *facts_of(const struct profile *profile)
{
    json_t *facts = json_array();
    const struct profile_header *header = profile_get_header(profile);
    const char *host = comment_of(profile, "host");
    if (host)
        json_array_append_new(facts, page_text(host));
    g_autoptr(GDateTime) start =
        header->start_ns > 0 ? g_date_time_new_from_unix_utc(header->start_ns / (int64_t)SECOND_NS) : NULL;
    if (start) {
        g_autofree char *time = g_date_time_format(start, "%Y-%m-%d %H:%M:%S UTC");
        json_array_append_new(facts, json_string(time));
    }
    char amount[AMOUNT_BYTES];
    if (header->duration_ns > 0)
        json_array_append_new(
            facts, json_sprintf("recorded for %s", amount_text((double)header->duration_ns, "nanoseconds", amount)));
    return facts;
}

static bool has_negative_values(const struct profile *profile)
{
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        for (uint32_t type = 0; type < profile_types(profile)->len; type++)
            if (sample.values[type] < 0)
                return true;
    }
    return false;
}

/* Whether a stack may be loading a file. */
static bool has_require(const struct profile *profile)
{
    for (uint32_t number = 0; number < profile_function_count(profile); number++)
        if (provenance_is_require(profile_string(profile, profile_function(profile, number)->name)))
            return true;
    return false;
}

static struct profile *copy_of(const struct profile *profile)
{
    return hiding_apply(&(struct hiding){0}, profile);
}

static json_t *stacks_of(const struct view *view, const struct profile *profile, const GArray *types, bool with_source)
{
    g_autoptr(Profile) shown = view->hiding && hiding_is_on(view->hiding) ? hiding_apply(view->hiding, profile) : NULL;
    struct page_source source = {shown ? shown : profile, &g_array_index(types, uint32_t, 0), .scale = 1};
    return page_stacks(&(struct page_content){&source, 1, types->len, false, with_source, view->source_folder});
}

/* Activities and required files are told by the frames that are then left out, so they become labels first. */
static bool add_stacks(json_t *data, const struct view *view, const GArray *types)
{
    bool loads_files = has_require(view->profile);
    if (!loads_files && !(view->hiding && hiding_is_on(view->hiding)))
        return json_object_set_new(data, "stacks", stacks_of(view, view->profile, types, view->with_source)) == 0;
    g_autoptr(Profile) profile = copy_of(view->profile);
    profile = page_adds_activities(profile) ? activities_as_label(profile) : profile;
    profile = loads_files ? required_files_as_label(profile) : profile;
    if (json_object_set_new(data, "stacks", stacks_of(view, profile, types, view->with_source)) != 0)
        return false;
    profile = loads_files ? required_files_as_stacks(profile) : profile;
    return !loads_files || json_object_set_new(data, "requires", stacks_of(view, profile, types, false)) == 0;
}

GBytes *html_encode(const struct view *view)
{
    const struct profile *profile = view->profile;
    g_autoptr(GArray) numbers = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    json_t *types = json_array();
    guint first = 0; /* to be shown */
    for (uint32_t type = 0; type < profile_types(profile)->len; type++) {
        const char *name = profile_type_name(profile, type);
        if (type_is_variance(name))
            continue;
        first = type == view->type ? numbers->len : first;
        g_array_append_val(numbers, type);
        json_t *entry = page_type(name, profile_type_unit(profile, type));
        json_object_set_new(entry, "counted", json_boolean(total_is_counted(profile, type)));
        json_object_set_new(entry, "held", json_boolean(type_is_held_memory(name) || profile_has_holders(profile)));
        json_array_append_new(types, entry);
    }
    json_t *facts = facts_of(profile);
    if (has_negative_values(profile))
        json_array_append_new(facts, json_string("negative values are left out"));
    g_autoptr(json_t) data = json_pack("{so so sI so sb sn sn}", "facts", facts, "types", types, "type",
                                       (json_int_t)first, "group", page_text(view->group_by ? view->group_by : ""),
                                       "ofHolders", profile_has_holders(profile), "verdict", "requires");
    if (!add_stacks(data, view, numbers))
        return NULL;
    json_object_set_new(data, "overview",
                        comment_of(profile, COMMENT_FILTERED_FRAMES) ? json_null()
                                                                     : page_overview(profile, view->type));
    return page_encode(g_steal_pointer(&data));
}
