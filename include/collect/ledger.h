/* Enters named samples into a profile, under the sample types and labels that users see.
 *
 * A row is a stack with its labels. It is made when the stack is at hand, and credited with values then or later. */
#pragma once

#include "collect/endpoints.h"
#include "profile/profile.h"
#include "ruby/gc_labels.h"
#include "ruby/state.h"

enum value_kind {
    VALUE_CPU_TIME,
    VALUE_CPU_SAMPLES,
    VALUE_WALL_TIME,
    VALUE_ALLOCATIONS,
    VALUE_ALLOCATION_SAMPLES,
    VALUE_ALLOCATED_BYTES,
    VALUE_LIVE_OBJECTS,
    VALUE_LIVE_BYTES,
    VALUE_TIMELINE,
    VALUE_ALLOCATION_VARIANCE,
    VALUE_LIVE_OBJECTS_VARIANCE,
    VALUE_LIVE_BYTES_VARIANCE,
    VALUE_KINDS
};

typedef uint32_t row_id;
#define ROW_NONE UINT32_MAX /* accepted everywhere: what is credited to it is dropped */

struct ledger_options {
    uint64_t period_ns;
    bool cpu;
    bool wall;
    bool timeline;
    bool allocations;
    bool heap;
    bool heap_sizes;
    bool split_by_process; /* the profile will be, so every sample keeps the labels of its process */
};

struct ledger_entry {
    uint32_t pid;      /* 0 if it is not known whose the sample is */
    const char *title; /* any of these pointers but the backtrace may be NULL */
    const char *container_id;
    const char *thread_id;
    const char *thread_name;
    const struct gc_labels *gc; /* the backtrace then ends in the collector's placeholder */
    const struct trace_facts *trace;
    const char *endpoint;
    const struct backtrace *backtrace;
    enum thread_state state;
};

char *trace_id_text(struct wide_id id); /* as in its label */

struct ledger;

struct ledger *ledger_new(const struct ledger_options *options);
void ledger_free(struct ledger *ledger);

/* What to add to a monotonic time for the time since the epoch. */
void ledger_set_clock(struct ledger *ledger, int64_t epoch_offset_ns);

/* A profile takes only so many processes, threads and names: see label_quota.h. A row may go without those labels. */
row_id ledger_row(struct ledger *ledger, const struct ledger_entry *entry);
uint64_t ledger_unlabelled(const struct ledger *ledger); /* samples that did, in all */

/* Adds the comment with a process's Ruby version. False while the profile has no place for that process. */
bool ledger_note_ruby(struct ledger *ledger, uint32_t pid, const char *release);

/* The same thread and stack in another state, and outside the collector. `gvl_holder` may be NULL. */
row_id ledger_restate(struct ledger *ledger, row_id row, enum thread_state state, const char *gvl_holder);
row_id ledger_retype_gc(struct ledger *ledger, row_id row, const char *type);

/* The same stack, for an object. `class` may be NULL. */
row_id ledger_classify(struct ledger *ledger, row_id row, const char *class, const char *type);

/* An object's row, for the process that has it now. It keeps its endpoint, but no trace ids. */
row_id ledger_survivor(struct ledger *ledger, row_id row, uint32_t pid, const char *title, uint32_t age);

/* On a timeline, the row for a sample that ended at this time. Otherwise, or once the timeline is full, `row`. */
row_id ledger_at(struct ledger *ledger, row_id row, uint64_t end_ns);
uint64_t ledger_untimed(const struct ledger *ledger); /* samples that a full timeline left without a time, in all */

/* As a profile is handed over, each request's samples take the endpoint that this has for it. Borrowed. */
struct endpoints *ledger_endpoints(struct ledger *ledger);
uint64_t ledger_untraced(const struct ledger *ledger); /* samples that a full profile left without trace ids, in all */

void ledger_credit(struct ledger *ledger, row_id row, enum value_kind kind, uint64_t value);

struct profile *ledger_profile(struct ledger *ledger); /* borrowed */

/* Hands over the profile, and starts an empty one. Rows that are still needed must be carried over from it. */
struct profile *ledger_turn(struct ledger *ledger);
row_id ledger_carry(struct ledger *ledger, const struct profile *earlier, row_id row);
row_id ledger_carry_origin(struct ledger *ledger, const struct profile *earlier, row_id row); /* without trace ids */
