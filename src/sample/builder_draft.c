/* The labels of a row in the making. */
#include "sample/builder_internal.h"

#include <string.h>

void draft_add_text(struct draft *draft, uint32_t key, const char *text)
{
    if (text && text[0])
        draft->labels[draft->label_count++] =
            (struct label){.key = key, .text = profile_add_string(draft->profile, text)};
}

void draft_add_number(struct draft *draft, enum label_key key, int64_t number)
{
    draft->labels[draft->label_count++] = (struct label){.key = key, .number = number};
}

void draft_add_state(struct profile_builder *builder, struct draft *draft, enum thread_state state)
{
    if (!builder->states[state])
        builder->states[state] = profile_add_string(draft->profile, thread_state_name(state));
    draft->labels[draft->label_count++] = (struct label){.key = ROW_STATE, .text = builder->states[state]};
}

bool draft_add_within_quota(struct profile_builder *builder, struct draft *draft, enum label_key key, const char *text)
{
    if (text && text[0] && !label_quota_request(builder->quotas[key], text))
        return false;
    draft_add_text(draft, key, text);
    return true;
}

struct label *draft_find(struct draft *draft, uint32_t key)
{
    for (size_t index = 0; index < draft->label_count; index++)
        if (draft->labels[index].key == key)
            return &draft->labels[index];
    return NULL;
}

bool draft_remove(struct draft *draft, uint32_t key)
{
    struct label *label = draft_find(draft, key);
    if (label)
        memmove(label, label + 1, (size_t)(&draft->labels[--draft->label_count] - label) * sizeof(*label));
    return label != NULL;
}

struct draft draft_from(const struct profile_builder *builder, row_id row)
{
    struct sample sample = profile_sample(builder->profile, row);
    struct draft draft = {builder->profile, row, sample.locations, sample.location_count,
                          .label_count = sample.label_count};
    memcpy(draft.labels, sample.labels, sample.label_count * sizeof(struct label));
    return draft;
}

row_id draft_enter(const struct draft *draft)
{
    if (draft->model != ROW_NONE)
        return profile_add_relabelled(draft->profile, draft->model, draft->labels, draft->label_count);
    return profile_add_sample(draft->profile, &(struct sample){draft->locations, draft->location_count, draft->labels,
                                                               draft->label_count, NULL});
}
