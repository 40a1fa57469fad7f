/* Enters named samples into a profile, under the sample types and labels that users see.
 *
 * A row is a stack with its labels. It is made when the stack is at hand, and credited with values then or later. */
#pragma once

#include "profile/profile.h"
#include "profile/variance.h"
#include "ruby/symbols/gc_labels.h"
#include "ruby/threads/state.h"
#include "sample/labels/endpoints.h"
#include "sample/labels/request_times.h"
#include "sample/recording_options.h"

enum value_kind {
    VALUE_CPU_TIME,
    VALUE_CPU_SAMPLES,
    VALUE_WALL_TIME,
    VALUE_WAIT_COUNT,
    VALUE_ALLOCATIONS,
    VALUE_ALLOCATION_SAMPLES,
    VALUE_ALLOCATED_BYTES,
    VALUE_LIVE_OBJECTS,
    VALUE_LIVE_BYTES,
    VALUE_RSS_GROWTH,
    VALUE_TIMELINE,
    VALUE_KINDS
};

typedef uint32_t row_id;
#define ROW_NONE UINT32_MAX /* accepted everywhere: what is credited to it is dropped */

struct row_spec {
    uint32_t pid;      /* 0 if it is not known whose the sample is */
    const char *title; /* any of these pointers but the backtrace may be NULL */
    const char *container_id;
    const char *thread_id;
    const char *thread_name;
    const struct gc_labels *gc; /* the backtrace then ends in the collector's placeholder */
    const struct trace_facts *trace;
    const char *endpoint;
    uint64_t request_id; /* see labels/requests.h */
    const char *own_labels[MAX_OWN_LABELS];
    const char *peer;
    const struct backtrace *backtrace;
    enum thread_state state;
};

char *trace_id_text(struct wide_id id); /* as in its label */

/* Samples that found a profile full, in all. */
struct builder_losses {
    uint64_t timestamps;
    uint64_t trace_ids;
    uint64_t labels; /* of a process, a thread, a peer or a rule */
};

struct profile_builder;

struct profile_builder *builder_new(const struct recording_options *options);
void builder_free(struct profile_builder *builder);

struct builder_losses builder_losses(const struct profile_builder *builder);

/* What to add to a monotonic time for the time since the epoch. */
void builder_set_clock(struct profile_builder *builder, int64_t epoch_offset_ns);

/* A profile takes only so many processes, threads and names: see label_quota.h. A row may go without those labels. */
row_id builder_add_row(struct profile_builder *builder, const struct row_spec *entry);

/* Adds the comment with a process's Ruby version. False while the profile has no place for that process. */
bool builder_note_ruby(struct profile_builder *builder, uint32_t pid, const char *release);

/* The same thread and stack in another state, and outside the collector. `gvl_holder` may be NULL. */
row_id builder_row_with_state(struct profile_builder *builder, row_id row, enum thread_state state,
                              const char *gvl_holder);
row_id builder_polled_row(struct profile_builder *builder, row_id row); /* for time whose waits were not counted */
row_id builder_row_with_gc_type(struct profile_builder *builder, row_id row, const char *type);

/* The same stack, for an object. `class` may be NULL. */
row_id builder_row_with_class(struct profile_builder *builder, row_id row, const char *class, const char *type);

/* An object's row, for the process that has it now. It keeps its endpoint, but no trace ids. */
row_id builder_live_row(struct profile_builder *builder, row_id row, uint32_t pid, const char *title, uint32_t age);

/* The row of a page fault, for the pages that it left. It keeps its endpoint, but no trace ids. */
row_id builder_page_row(struct profile_builder *builder, row_id row, const char *title, bool copied);

/* On a timeline, the row for a sample that ended at this time. Otherwise, or once the timeline is full, `row`. */
row_id builder_timed_row(struct profile_builder *builder, row_id row, uint64_t end_ns);

/* As a profile is handed over, each request's samples take the endpoint that this has for it. Borrowed. */
struct endpoints *builder_endpoints(struct profile_builder *builder);

/* With wall time, they then also take their duration from this, which is otherwise NULL. Borrowed. */
struct request_times *builder_request_times(struct profile_builder *builder);

void builder_add_value(struct profile_builder *builder, row_id row, enum value_kind kind, uint64_t value);
/* In the value's unit squared. A negative one takes back an earlier one. */
void builder_add_variance(struct profile_builder *builder, row_id row, enum value_kind kind, enum variance_part part,
                          double variance);

struct profile *builder_profile(struct profile_builder *builder); /* borrowed */

/* Hands over the profile, and starts an empty one. Rows that are still needed must be carried over from it. */
struct profile *builder_take_profile(struct profile_builder *builder);
row_id builder_copy_row(struct profile_builder *builder, const struct profile *earlier, row_id row);
row_id builder_copy_untraced_row(struct profile_builder *builder, const struct profile *earlier, row_id row);
