/* Hostile profiles. Whatever the reader accepts is merged, filtered, and written in every format. */
#include "format/pprof/pprof.h"

#include "format/format.h"
#include "format/pprof/compression.h"
#include "profile/labels.h"
#include "profile/stacks/hiding.h"
#include "profile/stacks/required_files.h"
#include "profile/transform/groups.h"
#include "profile/transform/latencies.h"
#include "profile/transform/merge.h"
#include "targets.h"
#include "util/json.h"

enum {
    MOST_BYTES = 64 * 1024 /* inflated; more would only be slower */
};

/* Not `lines`, which would open whatever files the input names. `json` has the same ranking. */
static const char *const FORMATS[] = {"top", "summary", "folded", "html", "json", "speedscope", "firefox"};

static void require_sound_text(const struct format *format, const struct view *view)
{
    g_autoptr(GBytes) bytes = format_encode(format, view);
    gsize size;
    const char *text = g_bytes_get_data(bytes, &size);
    g_assert(size == 0 || (g_utf8_validate_len(text, size, NULL) && !memchr(text, '\x1b', size)));
    if (format->extensions[0] && g_str_has_suffix(format->extensions[0], ".json")) {
        g_autoptr(json_t) document = json_parse(text, size, NULL);
        g_assert(document);
    }
}

static void require_round_trip(const struct profile *profile)
{
    g_autoptr(GBytes) bytes = pprof_encode(profile);
    g_autoptr(Profile) again = pprof_decode(bytes, NULL);
    g_assert(again && profile_total(again, 0) == profile_total(profile, 0));
}

static void merge_with_itself(const struct profile *profile)
{
    const struct profile_header *header = profile_get_header(profile);
    struct filter *filter = filter_new();
    filter_add_frames(filter, "^a", false, NULL);
    struct idleness *idleness = idleness_new();
    idleness_add(idleness, profile);
    filter_drop_idle(filter, idleness);
    struct time_span half = {header->start_ns, header->start_ns + header->duration_ns / 2 + 1};
    struct coverage coverage = coverage_of(profile, 0, half);
    g_autoptr(Merger) merger = merger_new();
    bool added = merger_add(merger, profile, filter, coverage, NULL);
    struct interner *latencies = interner_new_map(sizeof(int64_t));
    latencies_add(latencies, profile);
    filter_set_slower_than(filter, 1, latencies);
    if (added && merger_add(merger, profile, filter, coverage, NULL))
        profile_free(merger_finish(merger));
    filter_free(filter);
}

static void rewrite_stacks(const struct profile *profile)
{
    g_autoptr(Profile) files =
        required_files_as_stacks(required_files_as_label(hiding_apply(&(struct hiding){.app_only = true}, profile)));
    g_assert(profile_total(files, 0) == profile_total(profile, 0));
    require_sound_text(format_named("requires", NULL), &(struct view){.profile = files});
}

int fuzz_pprof(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
    g_autoptr(GBytes) plain = decompress(bytes, MOST_BYTES, &error);
    g_autoptr(Profile) profile = plain ? pprof_decode(plain, &error) : NULL;
    g_assert(!profile != !error);
    if (!profile)
        return 0;

    const char *const groupings[] = {NULL, GROUP_BY_GEM, LABEL_STATE};
    struct view view = {.profile = profile,
                        .type = profile_get_header(profile)->default_type,
                        .group_by = groupings[size % G_N_ELEMENTS(groupings)]};
    for (size_t index = 0; index < G_N_ELEMENTS(FORMATS); index++)
        require_sound_text(format_named(FORMATS[index], NULL), &view);
    require_round_trip(profile);
    merge_with_itself(profile);
    rewrite_stacks(profile);
    return 0;
}
