/* Which samples are of idle threads. A thread that runs, or is ready to, is never idle.
 *
 * In a process that serves requests or jobs, a thread is idle when it waits outside them, whatever it waits for. In any
 * other process it is idle when it is `sleeping` or `waiting`. */
#pragma once

#include "profile/profile.h"

struct idleness;

struct idleness *idleness_new(void);
void idleness_free(struct idleness *idleness);

typedef struct idleness Idleness;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Idleness, idleness_free)

/* Notes which processes have requests. Every profile is added before any sample is judged. */
void idleness_add(struct idleness *idleness, const struct profile *profile);
bool sample_is_idle(const struct idleness *idleness, const struct profile *profile, const struct sample *sample);

/* Whether the sample's process serves requests or jobs. */
bool idleness_has_requests(const struct idleness *idleness, const struct profile *profile, const struct sample *sample);

/* A request or a job, with a name or without. A Rake task has an endpoint, but is neither. */
bool sample_is_in_request(const struct profile *profile, const struct sample *sample);
