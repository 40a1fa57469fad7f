#include "agent/processes/period.h"

#include "agent/processes/libraries.h"
#include "format/pprof/pprof.h"
#include "profile/comments.h"
#include "profile/copy.h"
#include "profile/labels.h"

#include <string.h>

#define HOST_WIDE "agent." /* before a comment that speaks of all processes, so that a merge does not add it up */

struct share {
    const struct participant *participant;
    GArray *samples; /* their numbers */
};

static void free_participant(gpointer data)
{
    struct participant *participant = data;
    json_decref(participant->tags);
    g_free(participant->name);
    g_free(participant);
}

struct period *period_new(struct profile *profile, bool with_gems)
{
    struct period *period = g_new(struct period, 1);
    *period = (struct period){profile, g_ptr_array_new_with_free_func(free_participant), g_hash_table_new(NULL, NULL),
                              with_gems};
    return period;
}

void period_free(struct period *period)
{
    if (!period)
        return;
    profile_free(period->profile);
    g_ptr_array_unref(period->participants);
    g_hash_table_unref(period->withheld);
    g_free(period);
}

void period_add(struct period *period, const struct participant *participant)
{
    g_ptr_array_add(period->participants, g_memdup2(participant, sizeof(*participant)));
}

void period_withhold(struct period *period, uint32_t pid)
{
    g_hash_table_add(period->withheld, GUINT_TO_POINTER(pid));
}

static const char *tag_of(const struct participant *participant, const char *key)
{
    return json_text_at(participant->tags, key);
}

/* A sample that came after its process's end has only a pid. */
static void deal_samples(const struct period *period, GArray *shares)
{
    const struct profile *profile = period->profile;
    g_autoptr(GHashTable) by_id = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL);
    for (guint index = 0; index < shares->len; index++) {
        const struct share *share = &g_array_index(shares, struct share, index);
        g_hash_table_insert(by_id, (gpointer)tag_of(share->participant, TAG_RUNTIME_ID), share->samples);
        if (!g_hash_table_contains(period->withheld, GUINT_TO_POINTER(share->participant->pid)))
            g_hash_table_insert(by_pid, GUINT_TO_POINTER(share->participant->pid), share->samples);
    }
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        const struct label *id = profile_find_label(profile, &sample, LABEL_PROCESS_NAME);
        const struct label *pid = id ? NULL : profile_find_label(profile, &sample, LABEL_PID);
        GArray *samples = id ? g_hash_table_lookup(by_id, profile_string(profile, id->text))
                             : g_hash_table_lookup(by_pid, GUINT_TO_POINTER(pid ? (guint)pid->number : 0));
        if (samples && !profile_sample_is_empty(profile, &sample))
            g_array_append_val(samples, number);
    }
}

/* Those that hold for every process. One whose key ends in a number is about the process with that pid. */
static GPtrArray *common_comments(const struct profile *profile)
{
    GPtrArray *common = g_ptr_array_new_with_free_func(g_free);
    for (uint32_t index = 0; index < profile_comment_count(profile); index++) {
        const char *comment = profile_comment(profile, index);
        bool total = g_str_has_prefix(comment, "lost.") || g_str_has_prefix(comment, "cost.") ||
                     g_str_has_prefix(comment, "skipped_");
        if (!g_ascii_isdigit(comment[strcspn(comment, "=") - 1]) && !g_str_has_prefix(comment, "host="))
            g_ptr_array_add(common, g_strconcat(total ? HOST_WIDE : "", comment, NULL));
    }
    return common;
}

static void add_comments(struct profile *profile, const GPtrArray *common, const struct participant *participant)
{
    for (guint index = 0; index < common->len; index++)
        profile_add_comment(profile, "%s", (const char *)common->pdata[index]);
    profile_add_comment(profile, "host=%s", tag_of(participant, TAG_HOST));
    profile_add_comment(profile, COMMENT_RUBY "%u=%s", participant->pid, tag_of(participant, TAG_RUNTIME_VERSION));
    profile_add_comment(profile, "sequence=%u", participant->sequence);
    const char *key;
    json_t *value;
    json_object_foreach (participant->tags, key, value)
        profile_add_comment(profile, "tag.%s=%s", key, json_string_value(value));
}

static struct profile *profile_of(const struct profile *whole, const struct share *share)
{
    const struct participant *participant = share->participant;
    struct profile *profile = profile_new();
    g_autoptr(Copier) copier = copier_new(profile, whole);
    copier_take_header(copier);
    struct profile_header *header = profile_header(profile);
    int64_t late_ns = MIN((int64_t)participant->late_ns, header->duration_ns - 1);
    header->start_ns += late_ns;
    header->duration_ns = MAX(header->duration_ns - late_ns - (int64_t)participant->early_ns, 1);

    for (guint index = 0; index < share->samples->len; index++) {
        struct sample sample = profile_sample(whole, g_array_index(share->samples, uint32_t, index));
        const struct label *id = profile_find_label(whole, &sample, LABEL_PROCESS_NAME);
        if (id)
            copier_replace_string(copier, id->text, participant->name);
        copier_add(copier, &sample, NO_ROOT);
    }
    return profile;
}

static gint by_service_and_container(gconstpointer left, gconstpointer right)
{
    const struct participant *one = ((const struct share *)left)->participant;
    const struct participant *other = ((const struct share *)right)->participant;
    int order = g_strcmp0(tag_of(one, TAG_SERVICE), tag_of(other, TAG_SERVICE));
    return order ? order : g_strcmp0(tag_of(one, TAG_CONTAINER_ID), tag_of(other, TAG_CONTAINER_ID));
}

static void clear_share(gpointer share)
{
    g_array_unref(((struct share *)share)->samples);
}

GPtrArray *period_pack(const struct period *period)
{
    g_autoptr(GArray) shares = g_array_new(FALSE, FALSE, sizeof(struct share));
    g_array_set_clear_func(shares, clear_share);
    for (guint index = 0; index < period->participants->len; index++) {
        struct share share = {period->participants->pdata[index], g_array_new(FALSE, FALSE, sizeof(uint32_t))};
        g_array_append_val(shares, share);
    }
    deal_samples(period, shares);
    g_array_sort(shares, by_service_and_container);

    g_autoptr(GPtrArray) common = common_comments(period->profile);
    GPtrArray *batch = batch_new();
    for (guint index = 0; index < shares->len; index++) {
        const struct share *share = &g_array_index(shares, struct share, index);
        const struct participant *participant = share->participant;
        g_autoptr(Profile) profile = profile_of(period->profile, share);
        add_comments(profile, common, participant);
        json_t *libraries =
            period->with_gems ? libraries_of(profile, tag_of(participant, TAG_RUNTIME_VERSION)) : json_array();
        libraries_comment(libraries, profile);
        const struct profile_header *header = profile_get_header(profile);
        batch_add(batch,
                  &(struct payload){json_incref(participant->tags), libraries, participant->sequence, header->start_ns,
                                    header->start_ns + header->duration_ns, pprof_encode(profile)});
    }
    return batch;
}
