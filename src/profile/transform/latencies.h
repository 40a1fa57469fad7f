/* How long each request took: its greatest `request ms`, over all the periods and threads that it is in. A trace whose
 * samples have no `request id` took the wall time of its longest thread. */
#pragma once

#include "profile/profile.h"
#include "util/interner.h"

/* `latencies` is a map to int64_t, which only these two use. */
void latencies_add(struct interner *latencies, const struct profile *profile);
int64_t latency_of(struct interner *latencies, const struct profile *profile,
                   const struct sample *sample); /* 0 outside any request */
