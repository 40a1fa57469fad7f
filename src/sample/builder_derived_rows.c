/* Makes a row from another, with other labels or in a later profile. */
#include "profile/copy.h"
#include "profile/labels.h"
#include "sample/builder_internal.h"

#include <string.h>

enum {
    MAX_TIMED_ROWS = 250 * 1000 /* in one profile: some 70 MB */
};

static void remove_trace_ids(struct draft *draft)
{
    draft_remove(draft, ROW_REQUEST_ID);
    draft_remove(draft, ROW_TRACE_ID);
    draft_remove(draft, ROW_SPAN_ID);
    draft_remove(draft, ROW_ROOT_SPAN_ID);
}

/* Gives a request's row the latest endpoint, and tells whether that changed it. */
static bool update_endpoint(struct profile_builder *builder, struct draft *draft)
{
    const struct label *root = draft_find(draft, ROW_ROOT_SPAN_ID);
    const struct label *pid = root ? draft_find(draft, ROW_PID) : NULL;
    const char *latest =
        pid ? endpoints_note(builder->endpoints, (uint32_t)pid->number, (uint64_t)root->number, NULL) : NULL;
    const struct label *held = draft_find(draft, ROW_ENDPOINT);
    const struct label *request = held || latest ? NULL : draft_find(draft, ROW_REQUEST_ID);
    if (request) {
        latest = endpoints_note(builder->endpoints, 0, (uint64_t)request->number, NULL);
        return latest && draft_add_within_quota(builder, draft, ROW_ENDPOINT, latest);
    }
    if (!latest || (held && strcmp(profile_string(draft->profile, held->text), latest) == 0))
        return false;
    draft_remove(draft, ROW_ENDPOINT);
    draft_add_text(draft, ROW_ENDPOINT, latest);
    return true;
}

row_id builder_row_with_state(struct profile_builder *builder, row_id row, enum thread_state state,
                              const char *gvl_holder)
{
    if (row == ROW_NONE)
        return row;
    struct draft draft = draft_from(builder, row);
    if (draft_remove(&draft, ROW_EVENT) && draft.location_count > 1) {
        draft.model = ROW_NONE;
        draft.locations++;
        draft.location_count--;
    }
    const enum label_key replaced[] = {ROW_GC_CAUSE, ROW_GC_REASON, ROW_GC_TYPE, ROW_STATE, ROW_GVL_HOLDER, ROW_PEER};
    for (size_t index = 0; index < G_N_ELEMENTS(replaced); index++)
        draft_remove(&draft, replaced[index]);
    const struct own_label *own;
    for (uint32_t index = 0; (own = label_rules_own_label(builder->options.label_rules, index)); index++)
        if (own->only_waits)
            draft_remove(&draft, builder->own_keys[index]);
    draft_add_state(builder, &draft, state);
    builder->losses.labels += !draft_add_within_quota(builder, &draft, ROW_GVL_HOLDER, gvl_holder);
    return draft_enter(&draft);
}

row_id builder_polled_row(struct profile_builder *builder, row_id row)
{
    if (row == ROW_NONE)
        return row;
    struct draft draft = draft_from(builder, row);
    draft_add_text(&draft, ROW_POLLED, "true");
    return draft_enter(&draft);
}

row_id builder_row_with_gc_type(struct profile_builder *builder, row_id row, const char *type)
{
    if (row == ROW_NONE)
        return row;
    struct draft draft = draft_from(builder, row);
    draft_remove(&draft, ROW_GC_TYPE);
    draft_add_text(&draft, ROW_GC_TYPE, type);
    return draft_enter(&draft);
}

row_id builder_row_with_class(struct profile_builder *builder, row_id row, const char *class, const char *type)
{
    if (row == ROW_NONE)
        return row;
    struct draft draft = draft_from(builder, row);
    draft_add_text(&draft, ROW_CLASS, class);
    draft_add_text(&draft, ROW_VM_TYPE, type);
    return draft_enter(&draft);
}

row_id builder_live_row(struct profile_builder *builder, row_id row, uint32_t pid, const char *title, uint32_t age)
{
    if (row == ROW_NONE)
        return row;
    struct draft draft = draft_from(builder, row);
    update_endpoint(builder, &draft);
    remove_trace_ids(&draft);
    draft_remove(&draft, ROW_PID);
    draft_remove(&draft, ROW_PROCESS_NAME);
    draft_add_number(&draft, ROW_PID, pid);
    draft_add_text(&draft, ROW_PROCESS_NAME, title);
    draft_add_number(&draft, ROW_AGE, age);
    return draft_enter(&draft);
}

row_id builder_page_row(struct profile_builder *builder, row_id row, const char *title, bool copied)
{
    if (row == ROW_NONE)
        return row;
    struct draft draft = draft_from(builder, row);
    update_endpoint(builder, &draft);
    remove_trace_ids(&draft);
    if (draft_remove(&draft, ROW_PROCESS_NAME))
        draft_add_within_quota(builder, &draft, ROW_PROCESS_NAME, title);
    draft_add_text(&draft, ROW_PAGE, copied ? PAGE_TEXT_COPIED : PAGE_TEXT_NEW);
    return draft_enter(&draft);
}

row_id builder_timed_row(struct profile_builder *builder, row_id row, uint64_t end_ns)
{
    if (row == ROW_NONE || !builder->options.timeline)
        return row;
    if (builder->timed_rows >= MAX_TIMED_ROWS) {
        builder->losses.timestamps++;
        return row;
    }
    builder->timed_rows++;
    struct draft draft = draft_from(builder, row);
    draft_add_number(&draft, ROW_END_TIMESTAMP, (int64_t)end_ns + builder->epoch_offset_ns);
    return draft_enter(&draft);
}

/* Gives whether that changed it. */
static bool add_duration(struct profile_builder *builder, struct draft *draft)
{
    const struct label *request = draft_find(draft, ROW_REQUEST_ID);
    uint64_t ms =
        request && builder->options.wall ? request_times_ms(builder->request_times, (uint64_t)request->number) : 0;
    if (ms)
        draft_add_number(draft, ROW_REQUEST_MS, (int64_t)ms);
    return ms > 0;
}

/* The old rows stay, empty, since their numbers are still in use. */
void builder_finish_requests(struct profile_builder *builder)
{
    struct profile *profile = builder->profile;
    for (row_id row = 0, count = profile_sample_count(profile); row < count; row++) {
        struct sample sample = profile_sample(profile, row);
        if (profile_sample_is_empty(profile, &sample))
            continue;
        struct draft draft = draft_from(builder, row);
        bool renamed = update_endpoint(builder, &draft);
        if (!add_duration(builder, &draft) && !renamed)
            continue;
        row_id moved = draft_enter(&draft);
        for (uint32_t column = 0; column < profile_types(profile)->len; column++) {
            int64_t value = profile_sample(profile, row).values[column];
            profile_add_value(profile, moved, column, value);
            profile_add_value(profile, row, column, -value);
        }
    }
}

static struct draft draft_from_earlier(struct profile_builder *builder, const struct profile *earlier, row_id row)
{
    struct sample sample = profile_sample(earlier, row);
    for (size_t index = 0; index < sample.location_count; index++)
        builder->locations[index] = profile_copy_location(builder->profile, earlier, sample.locations[index]);
    struct draft draft = {builder->profile, ROW_NONE, builder->locations, sample.location_count,
                          .label_count = sample.label_count};
    for (size_t index = 0; index < sample.label_count; index++) {
        const struct label *label = &sample.labels[index];
        draft.labels[index] = profile_text_label(builder->profile, profile_string(earlier, label->key),
                                                 profile_string(earlier, label->text));
        draft.labels[index].number = label->number;
        /* A thread that lives on keeps its place. */
        if (label->key == ROW_THREAD_ID)
            label_quota_has_place(builder->quotas[ROW_THREAD_ID], profile_string(earlier, label->text));
    }
    update_endpoint(builder, &draft);
    return draft;
}

row_id builder_copy_row(struct profile_builder *builder, const struct profile *earlier, row_id row)
{
    if (row == ROW_NONE)
        return row;
    struct draft draft = draft_from_earlier(builder, earlier, row);
    return draft_enter(&draft);
}

row_id builder_copy_untraced_row(struct profile_builder *builder, const struct profile *earlier, row_id row)
{
    if (row == ROW_NONE)
        return row;
    struct draft draft = draft_from_earlier(builder, earlier, row);
    remove_trace_ids(&draft);
    return draft_enter(&draft);
}
