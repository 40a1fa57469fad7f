#include "profilers/crash/retainers.h"

#include "profile/labels.h"
#include "ruby/symbols/stack_json.h"

struct retainer {
    uint32_t location;
    int64_t objects;
    int64_t bytes;
};

/* The innermost frame of the program's own Ruby code. A C method may show its caller's line, but has no first line. */
static uint32_t site_of(const struct profile *profile, const struct sample *sample)
{
    for (size_t index = 0; index < sample->location_count; index++) {
        const struct function *function = profile_function_at(profile, sample->locations[index]);
        if (function->first_line > 0 && !g_str_has_prefix(profile_string(profile, function->file), "<internal:"))
            return sample->locations[index];
    }
    return sample->locations[sample->location_count - 1];
}

static gint by_size(gconstpointer first, gconstpointer second)
{
    const struct retainer *a = first;
    const struct retainer *b = second;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->objects < b->objects) - (a->objects > b->objects);
}

static GArray *add_up(const struct profile *profile, uint32_t pid)
{
    int objects = profile_find_type(profile, TYPE_LIVE_OBJECTS);
    int bytes = profile_find_type(profile, TYPE_LIVE_BYTES);
    GArray *sites = g_array_new(FALSE, TRUE, sizeof(struct retainer));
    g_array_set_size(sites, profile_location_count(profile));
    for (uint32_t number = 0; objects >= 0 && number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        const struct label *owner = sample.values[objects] ? profile_find_label(profile, &sample, LABEL_PID) : NULL;
        if (!owner || owner->number != pid)
            continue;
        uint32_t location = site_of(profile, &sample);
        struct retainer *site = &g_array_index(sites, struct retainer, location);
        site->location = location;
        site->objects += sample.values[objects];
        site->bytes += bytes >= 0 ? sample.values[bytes] : 0;
    }
    return sites;
}

json_t *retainers_of(const struct profile *profile, uint32_t pid, uint32_t most)
{
    g_autoptr(GArray) sites = add_up(profile, pid);
    g_array_sort(sites, by_size);
    json_t *retainers = json_array();
    for (guint index = 0; index < MIN(sites->len, most); index++) {
        const struct retainer *site = &g_array_index(sites, struct retainer, index);
        if (site->objects == 0)
            break;
        const struct function *function = profile_function_at(profile, site->location);
        json_t *frame = frame_to_json(profile_string(profile, function->name), profile_string(profile, function->file),
                                      profile_location(profile, site->location)->line);
        json_object_set_new(frame, "objects", json_integer(site->objects));
        json_object_set_new(frame, "bytes", json_integer(site->bytes));
        json_array_append_new(retainers, frame);
    }
    return retainers;
}
