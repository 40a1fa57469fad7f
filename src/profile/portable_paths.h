/* The part of a file's path that is the same in every checkout, gem version and Ruby version:
 *
 *     /usr/lib/ruby/3.1.0/net/http.rb     ruby/net/http.rb
 *     /gems/rack-3.0.0/lib/rack/etag.rb   rack/lib/rack/etag.rb
 *     /srv/shop/app/models/user.rb        user.rb, or models/user.rb if the same checkout has another user.rb
 *
 * A profile does not say where a checkout begins. Files count as one checkout if a process ran them both, or a chain of
 * processes with files in common did. */
#pragma once

#include "profile/profile.h"

/* Adds to a set of strings the paths that tell its namesakes apart, such as models/user.rb. They are borrowed. */
void portable_paths_learn(GHashTable *tails, const struct profile *profile);

/* Without `with_folders`, a file of the app's goes by its base name alone. */
char *portable_path(GHashTable *tails, const char *path, bool with_folders);
