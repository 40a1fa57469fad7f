/* How long each traced request took: the wall time of its longest thread, over all the periods that it is in. */
#pragma once

#include "profile/profile.h"

struct latencies;

struct latencies *latencies_new(void);
void latencies_free(struct latencies *latencies);

void latencies_add(struct latencies *latencies, const struct profile *profile);
int64_t latency_of(struct latencies *latencies, const struct profile *profile,
                   const struct sample *sample); /* 0 outside any request */
