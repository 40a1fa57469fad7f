#include "profile/analysis/tracks.h"

#include "profile/labels.h"
#include "util/interner.h"

#include <string.h>

#define RBSPY_THREAD_ID "thread_id"

static const char *thread_id_of(const struct profile *profile, const struct sample *sample, char digits[LABEL_DIGITS])
{
    const char *id = profile_find_text(profile, sample, LABEL_THREAD_ID, digits);
    return id[0] ? id : profile_find_text(profile, sample, RBSPY_THREAD_ID, digits);
}

static void write_key(GString *key, const struct profile *profile, const struct sample *sample)
{
    char digits[LABEL_DIGITS];
    g_string_append_c(g_string_assign(key, profile_find_text(profile, sample, LABEL_PID, digits)), '\0');
    const char *id = thread_id_of(profile, sample, digits);
    g_string_append(key, id[0] ? id : profile_find_text(profile, sample, LABEL_THREAD_NAME, digits));
}

static int64_t end_of(const struct profile *profile, const struct sample *sample)
{
    const struct label *end = profile_find_label(profile, sample, LABEL_END_TIMESTAMP);
    return end ? CLAMP(end->number, 0, (int64_t)PROFILE_MAX_TOTAL) : NO_TIME;
}

static gint compare_ends(gconstpointer left, gconstpointer right)
{
    const struct track_sample *a = left;
    const struct track_sample *b = right;
    return (a->end_ns > b->end_ns) - (a->end_ns < b->end_ns);
}

/* A thread has no name of its own once its VM has been torn down, so an earlier one is preferred. */
static char *latest_text(const struct profile *profile, const struct track *track, const char *key)
{
    char digits[LABEL_DIGITS];
    const char *text = "";
    for (guint index = track->samples->len; (!text[0] || strcmp(text, NATIVE_THREAD_NAME) == 0) && index-- > 0;) {
        struct sample sample =
            profile_sample(profile, g_array_index(track->samples, struct track_sample, index).number);
        const char *earlier = profile_find_text(profile, &sample, key, digits);
        text = earlier[0] ? earlier : text;
    }
    return g_strdup(text);
}

static void finish_track(const struct profile *profile, struct track *track)
{
    g_array_sort(track->samples, compare_ends);
    char digits[LABEL_DIGITS];
    struct sample first = profile_sample(profile, g_array_index(track->samples, struct track_sample, 0).number);
    track->pid = g_strdup(profile_find_text(profile, &first, LABEL_PID, digits));
    track->thread_id = g_strdup(thread_id_of(profile, &first, digits));
    track->process_name = latest_text(profile, track, LABEL_PROCESS_NAME);
    track->thread_name = latest_text(profile, track, LABEL_THREAD_NAME);
}

static void clear_track(gpointer data)
{
    struct track *track = data;
    g_free(track->pid);
    g_free(track->process_name);
    g_free(track->thread_id);
    g_free(track->thread_name);
    g_array_unref(track->samples);
}

GArray *tracks_of(const struct profile *profile)
{
    GArray *tracks = g_array_new(FALSE, FALSE, sizeof(struct track));
    g_array_set_clear_func(tracks, clear_track);
    g_autoptr(Interner) keys = interner_new();
    g_autoptr(GString) key = g_string_new(NULL);
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        if (profile_sample_is_empty(profile, &sample))
            continue;
        write_key(key, profile, &sample);
        uint32_t index = interner_add(keys, key->str, key->len);
        if (index == tracks->len)
            g_array_append_vals(tracks,
                                &(struct track){.samples = g_array_new(FALSE, FALSE, sizeof(struct track_sample))}, 1);
        g_array_append_vals(g_array_index(tracks, struct track, index).samples,
                            &(struct track_sample){number, end_of(profile, &sample)}, 1);
    }
    for (guint index = 0; index < tracks->len; index++)
        finish_track(profile, &g_array_index(tracks, struct track, index));
    return tracks;
}

bool tracks_have_times(const struct profile *profile, uint32_t type)
{
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        if (sample.values[type] != 0 && end_of(profile, &sample) != NO_TIME)
            return true;
    }
    return false;
}

const char *track_title(const struct track *track)
{
    if (track->thread_name[0])
        return track->thread_name;
    return track->thread_id[0] ? track->thread_id : "(no thread)";
}
