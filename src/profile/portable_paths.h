/* The part of a file's path that is the same in every checkout, gem version and Ruby version, and that still tells it
 * from the other files of its profile:
 *
 *     /usr/lib/ruby/3.1.0/net/http.rb     ruby/net/http.rb
 *     /gems/rack-3.0.0/lib/rack/etag.rb   rack/lib/rack/etag.rb
 *     /srv/shop/app/models/user.rb        user.rb; models/user.rb beside another user.rb of the same app;
 *                                         shop/app/models/user.rb beside /srv/blog/app/models/user.rb
 *
 * Within a profile, two paths are one file only if they differ in nothing but folders that are named as releases are:
 * by a number, a version or a revision. Even so they are two if a process ran both, or a chain of processes with files
 * in common did, unless the folder is a timestamp or a revision in releases/. A comment may also say that one folder
 * is a checkout of another. */
#pragma once

#include "profile/profile.h"

#define COMMENT_CHECKOUT "checkout." /* and a folder; its value is another. Both end in a slash. */

struct portable_paths;

struct portable_paths *portable_paths_new(const struct profile *const *profiles, size_t count); /* keeps none of them */
void portable_paths_free(struct portable_paths *paths);

typedef struct portable_paths PortablePaths;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PortablePaths, portable_paths_free)

const char *portable_path(struct portable_paths *paths, const char *file); /* lives as long as `paths` */
