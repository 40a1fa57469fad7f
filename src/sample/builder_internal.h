/* What the files behind profile_builder.h share. */
#pragma once

#include "sample/labels/label_quota.h"
#include "sample/profile_builder.h"

/* Each is the number of its string in every profile. Those with a quota come first. */
enum label_key {
    ROW_PID = 1,
    ROW_PROCESS_NAME,
    ROW_CONTAINER_ID,
    ROW_THREAD_ID,
    ROW_THREAD_NAME,
    ROW_GVL_HOLDER,
    ROW_PEER,
    ROW_ENDPOINT,
    ROW_STATE,
    ROW_TRACE_ID,
    ROW_SPAN_ID,
    ROW_ROOT_SPAN_ID,
    ROW_REQUEST_ID,
    ROW_REQUEST_MS,
    ROW_EVENT,
    ROW_GC_CAUSE,
    ROW_GC_REASON,
    ROW_GC_TYPE,
    ROW_POLLED,
    ROW_CLASS,
    ROW_VM_TYPE,
    ROW_AGE,
    ROW_PAGE,
    ROW_END_TIMESTAMP,
    BUILT_IN_KEYS,
    QUOTAS = ROW_ENDPOINT + 1,
};

struct profile_builder {
    struct recording_options options;
    struct profile *profile;
    uint32_t serial; /* of the profile, from 1 */
    int columns[VALUE_KINDS];
    struct variance_columns variances[VALUE_KINDS][VARIANCE_PARTS];
    int64_t epoch_offset_ns;
    uint32_t timed_rows;
    struct endpoints *endpoints;
    struct request_times *request_times;
    struct label_quota *quotas[QUOTAS];
    struct label_quota *own_quotas[MAX_OWN_LABELS];
    uint32_t own_keys[MAX_OWN_LABELS]; /* these two are numbers of strings */
    uint32_t states[STATE_COUNT];
    struct interner *owners; /* a pid and four texts → struct owner; a cache */
    struct builder_losses losses;
    uint32_t locations[SAMPLE_MAX_KEYS];
};

enum {
    MAX_LABELS = 24 + MAX_OWN_LABELS
};

/* A row in the making. */
struct draft {
    struct profile *profile;
    row_id model; /* whose stack it has, or ROW_NONE */
    const uint32_t *locations;
    size_t location_count;
    size_t label_count;
    struct label labels[MAX_LABELS];
};

/* builder_draft.c */
struct draft draft_from(const struct profile_builder *builder, row_id row);
row_id draft_enter(const struct draft *draft);

void draft_add_text(struct draft *draft, uint32_t key, const char *text); /* unless it is NULL or empty */
void draft_add_number(struct draft *draft, enum label_key key, int64_t number);
void draft_add_state(struct profile_builder *builder, struct draft *draft, enum thread_state state);

/* False if the label had to be left out. */
bool draft_add_within_quota(struct profile_builder *builder, struct draft *draft, enum label_key key, const char *text);

struct label *draft_find(struct draft *draft, uint32_t key);
bool draft_remove(struct draft *draft, uint32_t key); /* gives whether it was there */

/* builder_new_rows.c */
void builder_start_labels(struct profile_builder *builder); /* of a new profile */

/* builder_derived_rows.c: gives rows the endpoints and the lengths that their requests have turned out to have. */
void builder_finish_requests(struct profile_builder *builder);
