/* The list of destinations, as flags and config keys build it up. */
#pragma once

#include "export/destination.h"

GPtrArray *destinations_new(void); /* of struct destination */
struct destination *destinations_add(GPtrArray *destinations, enum destination_kind kind);

/* Those from `from_file` on came from flags, and replace the file's of their kind. One flag against one entry replaces
 * only its address. */
void destinations_override(GPtrArray *destinations, guint from_file);

/* Names and checks them. With none, it adds a folder in the state folder. */
bool destinations_finish(GPtrArray *destinations, const char *state_folder, GError **error);

const char *destination_option(enum destination_kind kind); /* its flag's name */
GPtrArray *destination_keys(enum destination_kind kind);    /* in the config; it owns none of them */

/* `key` is one of those. A secret is read now, and a relative path is taken from `folder`. */
bool destination_set(struct destination *destination, const char *key, const char *value, const char *folder,
                     GError **error);
