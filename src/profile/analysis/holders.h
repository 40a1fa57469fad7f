/* Who holds a heap, from the profile of the `heap` command, whose stacks are paths from a root. */
#pragma once

#include "profile/profile.h"

struct holder {
    const char *root; /* borrowed from the profile, as is `class` */
    int64_t bytes;    /* of all that it holds */
    int64_t objects;

    /* Its heaviest path leads to this many objects of this class, which hold the rest of that path. */
    const char *class;
    int64_t count;
    char *steps; /* that lead there, from after the root; NULL if they are the root itself or its elements */
};

bool profile_has_holders(const struct profile *profile);

/* The largest of those in the samples with these numbers (uint32_t), or with NULL in all. */
GArray *holders_rank(const struct profile *profile, const GArray *samples, guint most);
