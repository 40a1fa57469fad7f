/* Keeps the kernel's table of processes: which are targets, which of those are Ruby, and where their VMs are. Each Ruby
 * is in the profiler set for as long as the kernel takes its stacks.
 *
 * The kernel reports each fork, exec and exit, and samples of processes that it has not been told about. A new
 * program is examined a moment after its exec, when its libraries are mapped, and again until its VM is up. */
#pragma once

#include "proc/scope/scope.h"
#include "record/process_observer.h"
#include "record/profiler_set.h"

struct tracker;

/* Borrows all. `observer` may be NULL. */
struct tracker *tracker_new(const struct profiler_context *context, struct profiler_set *profilers,
                            struct ruby_catalog *catalog, const struct scope *scope,
                            const struct process_observer *observer);
void tracker_free(struct tracker *tracker);

/* Takes in the processes that exist now, with the names that `predecessor` has for them. That may be NULL. */
void tracker_scan(struct tracker *tracker, const struct tracker *predecessor);
void tracker_retarget(struct tracker *tracker, const struct scope *scope); /* forgets the old ones, and scans */
void tracker_handle(struct tracker *tracker, const struct process_record *record);
void tracker_handle_identity(struct tracker *tracker, const struct identity_record *record);

/* Asks again whether each process is admitted. One that no longer is ends, and may begin again later. */
void tracker_reconsider(struct tracker *tracker, uint64_t now_ns);

/* Does the examinations that are due, and says when the next is. */
uint64_t tracker_examine(struct tracker *tracker, uint64_t now_ns);

struct tracked_process *tracker_find(struct tracker *tracker, const struct image_id *image); /* NULL if it has ended */

/* Whether there were targets and none is left. What a target leaves behind counts only if it is Ruby, or soon will be.
 */
bool tracker_targets_ended(struct tracker *tracker, uint64_t now_ns);

/* Ends every process, as at its exit. */
void tracker_finish(struct tracker *tracker, uint64_t now_ns);
