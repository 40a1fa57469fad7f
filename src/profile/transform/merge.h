/* Merging profiles. Values add up, but a live heap is a snapshot, so it is each process's latest, of the
 * processes in the last period that has a heap on their host. */
#pragma once

#include "profile/transform/filter.h"

struct merger;

struct merger *merger_new(void);
void merger_free(struct merger *merger);

typedef struct merger Merger;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Merger, merger_free)

/* Adds the samples that `coverage` counts and `filter` passes. The filter may be NULL with FULL_COVERAGE. It fails if a
 * sample type comes in two units. */
bool merger_add(struct merger *merger, const struct profile *profile, struct filter *filter, struct coverage coverage,
                GError **error);

/* Once, after at least one has been added. The result spans their time within the filters, and has the default
 * type of the first. */
struct profile *merger_finish(struct merger *merger);
