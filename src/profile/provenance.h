/* Whose code a frame is, as far as paths tell. The app's is whatever is not known to be another's, so it includes
 * templates, `-e` and gems that a Gemfile names by `path:`. */
#pragma once

#include "profile/profile.h"

#define FRAME_LOADING \
    "<loading>" /* in a file that is being read and compiled, or an extension that is being opened \
                 */

enum provenance {
    PROVENANCE_APP,
    PROVENANCE_GEM,
    PROVENANCE_CORE, /* Ruby itself, and its standard library */
    PROVENANCE_GC,
    PROVENANCE_NONE, /* a placeholder, a system library, the kernel, a gemspec, a binstub, or an eval with no file */
};

struct gem {
    const char *name; /* within the path, and not terminated */
    size_t length;
};

/* One for each of the profile's functions; the caller frees them. A frame is the app's if it has PROVENANCE_APP. */
enum provenance *provenance_by_function(const struct profile *profile);

/* By a path alone, which does not tell a C method from its caller, nor every binstub from a script. */
enum provenance provenance_of_file(const char *file);

/* Its file, or "" for one of Ruby's own methods, and for a C method that has its caller's. */
const char *provenance_own_file(const struct profile *profile, const struct function *function);

char *provenance_source_file(const char *path); /* FILE for "(eval at FILE:LINE)", else a copy */
const char *provenance_base_name(const char *path);
bool provenance_find_gem(const char *path, struct gem *gem);
const char *provenance_within_ruby(const char *path); /* the rest of a path in the standard library, or NULL */

/* Code outside any method, such as `<top (required)>`, `block in <class:Cart>` and frames with no name. */
bool provenance_is_top_level(const char *name);

bool provenance_is_require(const char *name); /* Kernel#require and its like, or a patch of one */

/* A method that finds and loads files for others: one of those, or one of Bootsnap, Zeitwerk, Bundler or Active
 * Support's autoloader. */
bool provenance_is_loader(const char *name, const char *file);
