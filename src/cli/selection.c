#include "cli/selection.h"

#include "cli/terminal.h"
#include "cli/values.h"
#include "format/profile_files.h"
#include "profile/labels.h"
#include "profile/merge.h"
#include "profile/tracks.h"

#include <string.h>

enum {
    FLAG_TYPE = LONG_ONLY,
    FLAG_FOCUS,
    FLAG_IGNORE,
    FLAG_LABEL,
    FLAG_NO_IDLE,
    FLAG_SINCE,
    FLAG_UNTIL,
    FLAG_SLOWER_THAN,
};

static const struct flag FLAGS[] = {
    {"type", FLAG_TYPE, 0, "TYPE", "the sample type, such as wall-time or heap-live-size (the profile's first)"},
    {"focus", FLAG_FOCUS, 0, "REGEX", "only stacks with a frame whose name or file matches"},
    {"ignore", FLAG_IGNORE, 0, "REGEX", "leave out stacks with such a frame"},
    {"label", FLAG_LABEL, 0, "KEY=VALUE", "only samples with this label; also !=, =~, >= and <="},
    {"no-idle", FLAG_NO_IDLE, 0, NULL, "leave out threads that are sleeping or waiting"},
    {"since", FLAG_SINCE, 0, "TIME", "from this long after the start, or from a time such as 2026-01-31T14:00"},
    {"until", FLAG_UNTIL, 0, "TIME", "up to such a time"},
    {"slower-than", FLAG_SLOWER_THAN, 0, "TIME", "only samples of traced requests that took longer"},
};

static bool set_moment(struct moment *moment, const char *option, const char *text, GError **error)
{
    uint64_t offset_ns = 0;
    *moment = (struct moment){.given = true};
    moment->relative =
        strcmp(text, "0") == 0 || strcmp(text, "0s") == 0 || parse_duration(option, text, &offset_ns, NULL);
    moment->ns = (int64_t)offset_ns;
    return moment->relative || parse_time(text, &moment->ns) ||
           fail(error, "--%s takes a time from the start, such as 90s, or one such as 2026-01-31T14:00, not \"%s\"",
                option, text);
}

static bool set_slower_than(struct filter *filter, const char *option, const char *text, GError **error)
{
    uint64_t duration_ns = 0;
    bool parsed = parse_duration(option, text, &duration_ns, error);
    filter_set_slower_than(filter, (int64_t)duration_ns);
    return parsed;
}

static bool name_option(const struct flag *flag, GError **error)
{
    g_prefix_error(error, "--%s: ", flag->name);
    return false;
}

static bool apply(void *target, const struct flag *flag, char *value, GError **error)
{
    struct selection *selection = target;
    switch (flag->code) {
    case FLAG_SINCE:
        return set_moment(&selection->since, flag->name, value, error);
    case FLAG_UNTIL:
        return set_moment(&selection->until, flag->name, value, error);
    case FLAG_SLOWER_THAN:
        return set_slower_than(selection->filter, flag->name, value, error);
    case FLAG_LABEL:
        return filter_add_label(selection->filter, value, error) || name_option(flag, error);
    case FLAG_FOCUS:
    case FLAG_IGNORE:
        return filter_add_frames(selection->filter, value, flag->code == FLAG_FOCUS, error) || name_option(flag, error);
    case FLAG_NO_IDLE:
        filter_drop_idle(selection->filter);
        return true;
    default: /* --type */
        selection->type = value;
        return true;
    }
}

struct flag_table selection_init(struct selection *selection)
{
    *selection = (struct selection){.filter = filter_new()};
    return (struct flag_table){FLAGS, G_N_ELEMENTS(FLAGS), apply, selection};
}

void selection_clear(struct selection *selection)
{
    g_clear_pointer(&selection->filter, filter_free);
}

/* Several files are read twice for this, so that they need not all be held at once. */
static bool set_times(struct selection *selection, const struct profile *first, char *const *files, size_t count,
                      GError **error)
{
    int64_t start_ns = profile_get_header(first)->start_ns;
    for (size_t index = 1; index < count && (selection->since.relative || selection->until.relative); index++) {
        g_autoptr(Profile) other = profile_file_read(files[index], error);
        if (!other)
            return false;
        start_ns = MIN(start_ns, profile_get_header(other)->start_ns);
    }
    const struct moment *since = &selection->since;
    const struct moment *until = &selection->until;
    int64_t since_ns = since->given ? since->ns + (since->relative ? start_ns : 0) : INT64_MIN;
    int64_t until_ns = until->given ? until->ns + (until->relative ? start_ns : 0) : INT64_MAX;
    filter_set_times(selection->filter, since_ns, until_ns);
    return since_ns < until_ns || fail(error, "--until must come after --since");
}

static bool has_label(const struct profile *profile, const char *key)
{
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        if (profile_find_label(profile, &sample, key))
            return true;
    }
    return false;
}

/* What a filter needs of the profiles. Without it, it would silently give all or nothing. */
struct needs {
    GHashTable *labels_found;
    const char *untimed; /* a file that a time cuts through, though its samples have none */
    bool has_requests;
};

static void note_needs(const struct selection *selection, const struct profile *profile, const char *path,
                       struct needs *needs)
{
    const struct filter *filter = selection->filter;
    const GPtrArray *keys = filter_label_keys(filter);
    for (guint index = 0; index < keys->len; index++)
        if (!g_hash_table_contains(needs->labels_found, keys->pdata[index]) &&
            (has_label(profile, keys->pdata[index]) || has_label(profile, label_in_full(keys->pdata[index]))))
            g_hash_table_add(needs->labels_found, keys->pdata[index]);
    uint32_t type;
    if (filter_cuts_through(filter, profile) && parse_sample_type(selection->type, profile, &type, NULL) &&
        profile_magnitude(profile, type) > 0 && !tracks_have_times(profile, type))
        needs->untimed = path;
    if (filter_needs_requests(filter) && !needs->has_requests)
        needs->has_requests = profile_find_type(profile, TYPE_WALL_TIME) >= 0 && has_label(profile, LABEL_ROOT_SPAN_ID);
}

static bool check_needs(const struct filter *filter, const struct needs *needs, size_t count, GError **error)
{
    const GPtrArray *keys = filter_label_keys(filter);
    for (guint index = 0; index < keys->len; index++)
        if (!g_hash_table_contains(needs->labels_found, keys->pdata[index]))
            print_warning("no sample has the label \"%s\"", (const char *)keys->pdata[index]);
    if (filter_needs_requests(filter) && !needs->has_requests)
        return fail(error, "--slower-than needs wall-time samples with the label \"" LABEL_ROOT_SPAN_ID
                           "\", and there are none; record the wall time of a traced app");
    if (needs->untimed && count == 1)
        return fail(error,
                    "the samples of %s have no times for --since or --until; record with --period, or for CPU and wall "
                    "time with --timeline",
                    needs->untimed);
    if (needs->untimed)
        print_warning("the samples of %s have no times, so it counts whole or not at all", needs->untimed);
    return true;
}

struct profile *selection_load(struct selection *selection, char *const *files, size_t count, GError **error)
{
    g_autoptr(Profile) profile = profile_file_read(files[0], error);
    if (!profile || !set_times(selection, profile, files, count, error))
        return NULL;
    if (count == 1 && filter_is_empty(selection->filter))
        return g_steal_pointer(&profile);

    g_autoptr(Merger) merger = merger_new();
    g_autoptr(GHashTable) labels_found = g_hash_table_new(NULL, NULL);
    struct needs needs = {labels_found, NULL, false};
    for (size_t index = 0; index < count; index++) {
        profile = profile ? profile : profile_file_read(files[index], error);
        if (!profile)
            return NULL;
        if (!merger_add(merger, profile, selection->filter, error)) {
            g_prefix_error(error, "cannot merge %s: ", files[index]);
            return NULL;
        }
        note_needs(selection, profile, files[index], &needs);
        g_clear_pointer(&profile, profile_free);
    }
    return check_needs(selection->filter, &needs, count, error) ? merger_finish(merger) : NULL;
}
