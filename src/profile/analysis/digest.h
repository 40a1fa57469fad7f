/* The few totals that a summary needs, over any number of profiles. */
#pragma once

#include "profile/analysis/ranking.h"

struct pid_total {
    int64_t pid; /* 0 for samples without one, and for processes beyond a limit */
    int64_t value;
};

struct digest;

struct digest *digest_new(void);
void digest_free(struct digest *digest);

typedef struct digest Digest;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Digest, digest_free)

void digest_add_labels(struct digest *digest, const struct profile *profile);
void digest_add_methods(struct digest *digest, const struct profile *profile); /* by its first type */

/* The caller frees these arrays, which borrow from the digest. Each has its largest first. */
GArray *digest_methods(struct digest *digest);         /* of struct ranked_method, until the next call */
GArray *digest_gvl_waits(const struct digest *digest); /* of struct pid_total */

int64_t digest_wall_in(const struct digest *digest, const char *state);
int64_t digest_gc_ns(const struct digest *digest); /* from the timeline if there is one, else from the samples */
