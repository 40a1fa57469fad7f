/* Who calls a method and what it calls, line by line. */
#pragma once

#include "profile/analysis/ranking.h"
#include "util/errors.h"

struct call {
    const struct function_info *function; /* the caller or the callee; borrowed from the ranker */
    /* Where the call is made. A C method has no line, so its calls are at the line that called it. */
    const char *file;
    int32_t line;             /* 0 if it is not known */
    struct sampled_sum total; /* counted once for each sample */
};

/* Each array has its largest first. */
struct calls {
    GArray *methods; /* of struct ranked_method: those that have the name */
    GArray *callers; /* these two are of struct call */
    GArray *callees;
};

/* The methods that a user means by `name`: those with that name or label, or else those of any class, as Cart#total for
 * `total`. It fails if the profile has none, and names some that are like it. */
bool calls_find(struct calls *calls, struct ranker *ranker, const char *name, GError **error);
void calls_clear(struct calls *calls);

bool calls_have_line(const struct profile *profile, uint32_t location); /* false for a C method */

typedef struct calls Calls;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Calls, calls_clear)
