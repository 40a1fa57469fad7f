#include "agent/processes/period.h"

#include "agent/processes/libraries.h"
#include "format/pprof/pprof.h"
#include "profile/comments.h"
#include "profile/copy.h"
#include "profile/labels.h"

#include <string.h>

#define HOST_WIDE "agent." /* before a comment that speaks of all processes, so that a merge does not add it up */

/* What goes into one payload. */
struct selection {
    const struct period_process *process;
    json_t *tags;
    GArray *samples; /* their numbers */
};

void period_process_free(void *data)
{
    struct period_process *process = data;
    json_decref(process->place);
    declaration_clear(&process->declared);
    g_free(process->runtime_id);
    g_free(process->name);
    g_free(process->place_membership);
    g_free(process->membership);
    g_free(process);
}

void period_free(struct period *period)
{
    profile_free(period->profile);
    g_ptr_array_unref(period->processes);
    json_decref(period->tags);
    g_free(period);
}

/* The sampling thread shares these objects, and never changes one. `claimed` holds the tracers' runtime ids so far: a
 * child whose tracer has not noticed the fork still shows its parent's. */
static json_t *tags_of(const struct period *period, const struct period_process *process, GHashTable *claimed)
{
    json_t *tags = json_copy(process->place);
    json_object_update(tags, period->tags);
    json_object_update(tags, process->declared.tags);
    const char *published = json_text_at(process->declared.tags, TAG_RUNTIME_ID);
    if (!published || !g_hash_table_add(claimed, (gpointer)published))
        json_object_set_new(tags, TAG_RUNTIME_ID, json_string(process->runtime_id));
    json_object_set_new(tags, TAG_PROCESS_ID, json_sprintf("%u", process->pid));
    return tags;
}

/* A sample that came after its process's end has only a pid. It goes to the last process with that pid, unless any of
 * them is withheld. */
static GArray *split_samples(const struct period *period)
{
    GArray *selections = g_array_new(FALSE, FALSE, sizeof(struct selection));
    g_autoptr(GHashTable) claimed = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) by_id = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL); /* to NULL if it is withheld */
    for (guint index = 0; index < period->processes->len; index++) {
        const struct period_process *process = period->processes->pdata[index];
        gpointer pid = GUINT_TO_POINTER(process->pid);
        if (process->withheld)
            g_hash_table_insert(by_pid, pid, NULL);
        if (process->withheld || process->idle)
            continue;
        struct selection selection = {process, tags_of(period, process, claimed),
                                      g_array_new(FALSE, FALSE, sizeof(uint32_t))};
        g_array_append_val(selections, selection);
        g_hash_table_insert(by_id, process->runtime_id, selection.samples);
        if (g_hash_table_lookup(by_pid, pid) || !g_hash_table_contains(by_pid, pid))
            g_hash_table_insert(by_pid, pid, selection.samples);
    }
    const struct profile *profile = period->profile;
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        const struct label *id = profile_find_label(profile, &sample, LABEL_PROCESS_NAME);
        const struct label *pid = id ? NULL : profile_find_label(profile, &sample, LABEL_PID);
        GArray *samples = id ? g_hash_table_lookup(by_id, profile_string(profile, id->text))
                             : g_hash_table_lookup(by_pid, GUINT_TO_POINTER(pid ? (guint)pid->number : 0));
        if (samples && !profile_sample_is_empty(profile, &sample))
            g_array_append_val(samples, number);
    }
    return selections;
}

/* The comments that go into every payload. One whose key ends in a number is about the process with that pid. */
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

static void add_comments(struct profile *profile, const GPtrArray *common, const struct selection *selection)
{
    for (guint index = 0; index < common->len; index++)
        profile_add_comment(profile, "%s", (const char *)common->pdata[index]);
    profile_add_comment(profile, "host=%s", json_text_at(selection->tags, TAG_HOST));
    profile_add_comment(profile, COMMENT_RUBY "%u=%s", selection->process->pid,
                        json_text_at(selection->tags, TAG_RUNTIME_VERSION));
    profile_add_comment(profile, "sequence=%u", selection->process->sequence);
    const char *key;
    json_t *value;
    json_object_foreach (selection->tags, key, value)
        profile_add_comment(profile, "tag.%s=%s", key, json_string_value(value));
}

/* It covers the part of the period in which the process lived, and at least 1 ns. */
static struct profile *profile_of(const struct period *period, const struct selection *selection)
{
    const struct period_process *process = selection->process;
    struct profile *profile = profile_new();
    g_autoptr(Copier) copier = copier_new(profile, period->profile);
    copier_take_header(copier);
    struct profile_header *header = profile_header(profile);
    uint64_t start_ns = period->end_ns - (uint64_t)header->duration_ns;
    int64_t late_ns = MIN((int64_t)(MAX(process->began_ns, start_ns) - start_ns), header->duration_ns - 1);
    int64_t early_ns = (int64_t)(period->end_ns - MIN(process->ended_ns, period->end_ns));
    header->start_ns += late_ns;
    header->duration_ns = MAX(header->duration_ns - late_ns - early_ns, 1);

    for (guint index = 0; index < selection->samples->len; index++) {
        struct sample sample = profile_sample(period->profile, g_array_index(selection->samples, uint32_t, index));
        const struct label *id = profile_find_label(period->profile, &sample, LABEL_PROCESS_NAME);
        if (id)
            copier_replace_string(copier, id->text, process->name);
        copier_add(copier, &sample, NO_ROOT);
    }
    return profile;
}

static gint by_service_and_container(gconstpointer left, gconstpointer right)
{
    const json_t *one = ((const struct selection *)left)->tags;
    const json_t *other = ((const struct selection *)right)->tags;
    int order = g_strcmp0(json_text_at(one, TAG_SERVICE), json_text_at(other, TAG_SERVICE));
    return order ? order : g_strcmp0(json_text_at(one, TAG_CONTAINER_ID), json_text_at(other, TAG_CONTAINER_ID));
}

GPtrArray *period_pack(const struct period *period)
{
    g_autoptr(GArray) selections = split_samples(period);
    g_array_sort(selections, by_service_and_container);
    g_autoptr(GPtrArray) common = common_comments(period->profile);
    GPtrArray *batch = batch_new();
    for (guint index = 0; index < selections->len; index++) {
        const struct selection *selection = &g_array_index(selections, struct selection, index);
        g_autoptr(Profile) profile = profile_of(period, selection);
        g_array_unref(selection->samples);
        add_comments(profile, common, selection);
        json_t *libraries = period->with_gems
                                ? libraries_note(profile, json_text_at(selection->tags, TAG_RUNTIME_VERSION))
                                : json_array();
        const struct profile_header *header = profile_get_header(profile);
        batch_add(batch, &(struct payload){selection->tags, libraries, selection->process->sequence, header->start_ns,
                                           header->start_ns + header->duration_ns, pprof_encode(profile),
                                           json_incref(selection->process->declared.datadog_tags)});
    }
    return batch;
}
