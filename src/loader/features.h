/* What recording needs of the kernel. Each check tries the real operation. */
#pragma once

#include "util/errors.h"

struct feature {
    const char *name;
    bool (*check)(GError **error); /* its error says what to do */
};

/* In the order in which they depend on each other; the last has no name. */
const struct feature *features(void);

/* The checks that cost nothing, for before the programs are loaded. */
bool features_check_basics(GError **error);
bool features_check_descriptors(unsigned int wanted, GError **error); /* see descriptors_can_be_kept */
bool features_check_uprobes(GError **error);

/* Whether a sampler may use a hash map that is not preallocated, as it may from Linux 6.1. */
bool features_has_growing_maps(void);

/* Says what to do about a failed bpf() or perf_event_open(), from errno. */
bool features_explain(const char *what, GError **error);

/* A disabled CPU-clock event, or -1 and errno. */
int cpu_clock_open(int cpu, uint64_t period_ns);
int page_faults_open(int cpu); /* likewise, an event for each of them */
