/* Whose code a frame is, as far as its file's path tells. */
#pragma once

#include "profile/profile.h"

enum provenance {
    PROVENANCE_APP,
    PROVENANCE_GEM,
    PROVENANCE_CORE, /* Ruby itself, and its standard library */
    PROVENANCE_GC,
    PROVENANCE_NONE, /* a placeholder, a system library or the kernel */
};

struct gem {
    const char *name; /* within the path, and not terminated */
    size_t length;
};

/* `gem` may be NULL. */
enum provenance provenance_of(const struct profile *profile, const struct function *function, struct gem *gem);

/* Its file, or "" for one of Ruby's own methods, and for a C method that has its caller's. */
const char *provenance_own_file(const struct profile *profile, const struct function *function);

bool provenance_find_gem(const char *path, struct gem *gem);
const char *provenance_within_ruby(const char *path); /* the rest of a path in the standard library, or NULL */

/* Code outside any method, such as `<top (required)>`, `block in <class:Cart>` and frames with no name. */
bool provenance_is_top_level(const char *name);
