#include "format/html/page_labels.h"

#include "format/html/periods.h"
#include "profile/analysis/findings/activities.h"
#include "profile/analysis/tracks.h"
#include "profile/comments.h"
#include "profile/labels.h"

#include <string.h>

/* No two runs have the same. */
static const char *const OF_ONE_RUN[] = {
    LABEL_PID,      LABEL_THREAD_ID,  LABEL_CONTAINER_ID,  LABEL_SPAN_ID,    LABEL_ROOT_SPAN_ID,
    LABEL_TRACE_ID, LABEL_REQUEST_ID, LABEL_END_TIMESTAMP, LABEL_REQUEST_MS, NULL};

enum use {
    USE_UNKNOWN,
    USE_SHOWN,
    USE_NONE,
    USE_TIME,
    USE_PERIOD_START,
    USE_PERIOD_END,
};

/* What a set has besides its labels. */
struct set_head {
    uint32_t source;
    uint32_t track;
    int64_t activity; /* 0 if it is not to be added */
    int64_t period[2];
};

struct page_labels {
    const struct page_content *content;
    struct interner *keys;
    struct interner *pair_keys; /* the number of a key, and a value */
    struct interner *set_keys;  /* a struct set_head, and labels */
    struct interner *periods;   /* a start and an end */
    json_t *pairs;
    json_t *tracks;
    GString *sets;
    GString *scratch;

    /* Of the present source. */
    uint32_t source;
    const struct profile *profile;
    uint8_t *uses;                      /* enum use, by the string of a key */
    uint32_t *track_numbers;            /* by sample; NULL if none has a time or a period */
    struct sample_activity *activities; /* by sample, or NULL */
};

struct page_labels *page_labels_new(const struct page_content *content)
{
    struct page_labels *self = g_new(struct page_labels, 1);
    *self = (struct page_labels){content,        interner_new(),     interner_new(),
                                 interner_new(), interner_new(),     json_array(),
                                 json_array(),   g_string_new(NULL), .scratch = g_string_new(NULL)};
    return self;
}

static void end_source(struct page_labels *self)
{
    g_clear_pointer(&self->uses, g_free);
    g_clear_pointer(&self->track_numbers, g_free);
    g_clear_pointer(&self->activities, g_free);
}

void page_labels_free(struct page_labels *labels)
{
    end_source(labels);
    interner_free(labels->keys);
    interner_free(labels->pair_keys);
    interner_free(labels->set_keys);
    interner_free(labels->periods);
    json_decref(labels->pairs);
    json_decref(labels->tracks);
    g_string_free(labels->sets, TRUE);
    g_string_free(labels->scratch, TRUE);
    g_free(labels);
}

bool page_adds_activities(const struct profile *profile)
{
    return !comment_of(profile, COMMENT_FILTERED_FRAMES) &&
           (profile_find_type(profile, TYPE_WALL_TIME) >= 0 || profile_find_type(profile, TYPE_CPU_TIME) >= 0);
}

static enum use use_of(const char *key, bool comparing)
{
    if (comparing)
        return g_strv_contains(OF_ONE_RUN, key) ? USE_NONE : USE_SHOWN;
    return strcmp(key, LABEL_END_TIMESTAMP) == 0  ? USE_TIME
           : strcmp(key, LABEL_PERIOD_START) == 0 ? USE_PERIOD_START
           : strcmp(key, LABEL_PERIOD_END) == 0   ? USE_PERIOD_END
                                                  : USE_SHOWN;
}

static void add_tracks(struct page_labels *self)
{
    self->track_numbers = g_new0(uint32_t, profile_sample_count(self->profile));
    g_autoptr(GArray) tracks = tracks_of(self->profile);
    for (guint number = 0; number < tracks->len; number++) {
        const struct track *track = &g_array_index(tracks, struct track, number);
        json_array_append_new(self->tracks, json_pack("{so so so}", "name", page_text(track_title(track)), "pid",
                                                      page_text(track->pid), "id", page_text(track->thread_id)));
        for (guint index = 0; index < track->samples->len; index++)
            self->track_numbers[g_array_index(track->samples, struct track_sample, index).number] = number;
    }
}

void page_labels_begin(struct page_labels *labels, size_t source)
{
    end_source(labels);
    const struct profile *profile = labels->profile = labels->content->sources[source].profile;
    labels->source = (uint32_t)source;
    labels->uses = g_new0(uint8_t, profile_string_count(profile));
    bool has_times = false;
    bool has_activities = false;
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        for (const struct label *label = sample.labels; label < sample.labels + sample.label_count; label++) {
            if (labels->uses[label->key])
                continue;
            const char *key = profile_string(profile, label->key);
            labels->uses[label->key] = (uint8_t)use_of(key, labels->content->comparing);
            has_times |= labels->uses[label->key] >= USE_TIME;
            has_activities |= strcmp(key, LABEL_ACTIVITY) == 0;
        }
    }
    if (has_times)
        add_tracks(labels);
    if (!has_activities && page_adds_activities(profile))
        labels->activities = activities_of(profile);
}

static void add_pair(struct page_labels *self, const char *key, const char *value)
{
    uint32_t key_number = interner_add_text(self->keys, key);
    g_string_append_len(g_string_truncate(self->scratch, 0), (const char *)&key_number, sizeof(key_number));
    g_string_append(self->scratch, value);
    uint32_t number = interner_add(self->pair_keys, self->scratch->str, self->scratch->len);
    if (number == json_array_size(self->pairs))
        json_array_append_new(self->pairs, json_pack("[I o]", (json_int_t)key_number, page_text(value)));
    page_add_number(self->sets, 1 + (uint64_t)number);
}

/* Its source, its track, 1 plus its period or else 0, 1 plus each of its pairs, and 0. */
static void add_set(struct page_labels *self, const struct set_head *head, const struct sample *sample)
{
    page_add_number(self->sets, head->source);
    page_add_number(self->sets, head->track);
    page_add_number(self->sets, head->period[0]
                                    ? 1 + (uint64_t)interner_add(self->periods, head->period, sizeof(head->period))
                                    : 0);
    char digits[LABEL_DIGITS];
    for (const struct label *label = sample->labels; label < sample->labels + sample->label_count; label++)
        if (self->uses[label->key] == USE_SHOWN)
            add_pair(self, profile_string(self->profile, label->key), profile_label_text(self->profile, label, digits));
    if (head->activity)
        add_pair(self, LABEL_ACTIVITY, activity_name((enum activity)head->activity));
    page_add_number(self->sets, 0);
}

/* From the profile's start, and 0 for any time before it. */
static uint64_t offset_of(const struct page_labels *self, int64_t time_ns)
{
    int64_t start_ns = profile_get_header(self->profile)->start_ns;
    return time_ns > start_ns ? MIN((uint64_t)time_ns - (uint64_t)start_ns, PROFILE_MAX_TOTAL) : 0;
}

struct page_place page_labels_add(struct page_labels *labels, uint32_t sample)
{
    struct sample taken = profile_sample(labels->profile, sample);
    struct set_head head = {labels->source, labels->track_numbers ? labels->track_numbers[sample] : 0,
                            .activity = labels->activities ? labels->activities[sample].activity : 0};
    struct page_place place = {0};
    GString *key = g_string_truncate(labels->scratch, 0);
    for (const struct label *label = taken.labels; label < taken.labels + taken.label_count; label++) {
        enum use use = labels->uses[label->key];
        if (use == USE_SHOWN)
            g_string_append_len(key, (const char *)label, sizeof(*label));
        else if (use == USE_TIME)
            place.time = 1 + offset_of(labels, label->number);
        else if (use != USE_NONE)
            head.period[use == USE_PERIOD_END] = label->number;
    }
    g_string_append_len(key, (const char *)&head, sizeof(head));
    uint32_t count = interner_count(labels->set_keys);
    place.set = interner_add(labels->set_keys, key->str, key->len);
    if (place.set == count)
        add_set(labels, &head, &taken);
    return place;
}

void page_labels_pack(const struct page_labels *labels, json_t *stacks)
{
    json_t *keys = json_array();
    for (uint32_t key = 0; key < interner_count(labels->keys); key++)
        json_array_append_new(keys, page_text(interner_get(labels->keys, key, NULL)));
    json_t *periods = json_array();
    for (uint32_t period = 0; period < interner_count(labels->periods); period++) {
        const int64_t *span = interner_get(labels->periods, period, NULL);
        json_array_append_new(periods, json_pack("[I I]", (json_int_t)offset_of(labels, span[0]),
                                                 (json_int_t)offset_of(labels, span[1])));
    }
    json_object_update_new(stacks, json_pack("{so sO sI so sO so}", "keys", keys, "pairs", labels->pairs, "setCount",
                                             (json_int_t)interner_count(labels->set_keys), "sets",
                                             page_numbers(labels->sets), "tracks", labels->tracks, "periods", periods));
}
