/* What findings and statistics are made from, added up over any number of profiles. */
#pragma once

#include "profile/analysis/findings/breakdown.h"
#include "profile/analysis/findings/retained.h"
#include "profile/analysis/ranking.h"

struct pid_total {
    int64_t pid; /* 0 for samples without one, and for processes beyond a limit */
    int64_t value;
};

struct state_total {
    const char *name;
    struct sampled_sum wall;
};

struct digest_totals {
    char *type; /* by which methods are ranked; these two are NULL until there is a profile */
    char *unit;
    struct sampled_sum sum; /* of that type */
    bool is_counted;        /* so the sum has no error, though its parts do */
    bool has_cpu_time;
    int64_t duration_ns;
};

struct digest;

struct digest *digest_new(void);
void digest_free(struct digest *digest);

typedef struct digest Digest;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Digest, digest_free)

void digest_add_labels(struct digest *digest, const struct profile *profile);
void digest_add_stacks(struct digest *digest, const struct profile *profile, uint32_t type); /* the same for each */

/* The caller frees these arrays, which borrow from the digest. Each has its largest first. */
GArray *digest_methods(struct digest *digest);         /* of struct ranked_method, until the next call */
GArray *digest_states(const struct digest *digest);    /* of struct state_total */
GArray *digest_gvl_waits(const struct digest *digest); /* of struct pid_total */

const struct digest_totals *digest_totals(const struct digest *digest);
const struct breakdown *digest_breakdown(const struct digest *digest);
/* Of the last profile with any, or NULL. */
const struct retained *digest_retained(const struct digest *digest, enum retention kind);
int64_t digest_gc_ns(const struct digest *digest); /* from the timeline if there is one, else from the samples */
