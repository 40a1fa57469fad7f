/* One recording: the probes, the processes and the profile, joined up. The caller owns the event loop. */
#pragma once

#include "proc/scope/scope.h"
#include "record/tracker.h"
#include "sample/stats.h"
#include "util/clock.h"

struct recorder;

/* Borrows the catalog, the scope and the observer. The predecessor, which a reload replaces, is read only now. Those
 * last two may be NULL. When it returns, the recording has begun. */
struct recorder *recorder_new(const struct recording_options *options, struct ruby_catalog *catalog,
                              const struct scope *scope, const struct process_observer *observer,
                              const struct recorder *predecessor, GError **error);
void recorder_free(struct recorder *recorder);

typedef struct recorder Recorder;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recorder, recorder_free)

/* Call recorder_step when the descriptor is readable, and by the time that the last call gave. */
int recorder_descriptor(const struct recorder *recorder);
uint64_t recorder_step(struct recorder *recorder);

uint64_t recorder_start_ns(const struct recorder *recorder);
bool recorder_targets_ended(struct recorder *recorder);
const struct stats *recorder_stats(const struct recorder *recorder);
double recorder_overhead_target(const struct recorder *recorder); /* for each process, under the host's cap */

/* Each hands over the profile of the time since the last. After the first the recording goes on, with no gap; after
 * the second it may only be detached, and asked for its stats. */
struct profile *recorder_cut(struct recorder *recorder);
struct profile *recorder_finish(struct recorder *recorder);

/* Asks the observer again about each process that it has admitted. */
void recorder_reconsider(struct recorder *recorder);

/* Once the targets have ended and the profile is cut: the next is of these, which it borrows, and starts now. */
void recorder_retarget(struct recorder *recorder, const struct scope *scope);

/* Takes the last programs out of the kernel, which can take a second or two: write the profile first. */
void recorder_detach(struct recorder *recorder);

struct probe_settings recorder_probe_settings(const struct recording_options *options);
