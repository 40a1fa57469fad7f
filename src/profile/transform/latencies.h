/* How long each traced request took: the wall time of its longest thread, over all the periods that it is in. */
#pragma once

#include "profile/profile.h"
#include "util/interner.h"

/* `latencies` is a map to int64_t, which only these two use. */
void latencies_add(struct interner *latencies, const struct profile *profile);
int64_t latency_of(struct interner *latencies, const struct profile *profile,
                   const struct sample *sample); /* 0 outside any request */
