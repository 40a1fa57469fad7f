/* A profile as an interactive page, with all of its sample types. */
#include "format/amounts.h"
#include "format/format.h"
#include "format/html/page.h"
#include "profile/comments.h"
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

GBytes *html_encode(const struct view *view)
{
    const struct profile *profile = view->profile;
    json_t *types = json_array();
    size_t first = 0; /* to be shown */
    for (uint32_t type = 0; type < profile_types(profile)->len; type++) {
        if (!sampling_type_is_shown(profile_type_name(profile, type)))
            continue;
        first = type == view->type ? json_array_size(types) : first;
        json_t *entry = page_type(profile_type_name(profile, type), profile_type_unit(profile, type));
        json_object_set_new(entry, "counted", json_boolean(total_is_counted(profile, type)));
        json_array_append_new(types, entry);
    }
    json_t *facts = facts_of(profile);
    if (has_negative_values(profile))
        json_array_append_new(facts, json_string("negative values are left out"));
    json_t *stacks =
        page_stacks(&(struct page_source){.profile = profile, .scale = 1}, 1, (uint32_t)json_array_size(types), false);
    return page_encode(json_pack("{so so sI so sn}", "facts", facts, "types", types, "type", (json_int_t)first,
                                 "stacks", stacks, "verdict"));
}
