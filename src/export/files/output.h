/* A file that the user named for a result. It is checked at the start, so that no recording is wasted on it, and
 * appears whole or not at all. */
#pragma once

#include "proc/credentials.h"

struct output;

/* "-" is stdout. `owner`, who may be NULL, is borrowed, and everything is done with that user's rights. Links are
 * followed only now, and only as path_resolve allows. */
struct output *output_open(const char *path, const struct credentials *owner, GError **error);

/* For a name that we made up, in a resolved folder. Whatever has that name is replaced, and never followed or opened.
 */
struct output *output_open_generated(const char *path, const struct credentials *owner, GError **error);
void output_free(struct output *output);

typedef struct output Output;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Output, output_free)

const char *output_name(const struct output *output);
bool output_is_stdout(const struct output *output);
bool output_is_same(const struct output *one, const struct output *other); /* whatever their names */
bool output_write(struct output *output, const void *bytes, size_t length, GError **error);

/* For when that has failed: writes a new, private file in the temporary folder, and gives its path or NULL. */
char *output_rescue(const struct credentials *owner, const void *bytes, size_t length);
