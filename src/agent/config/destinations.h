/* The list of destinations, as flags and config keys build it up. */
#pragma once

#include "export/destination.h"
#include "options/flags.h"

GPtrArray *destinations_new(void); /* of struct destination */
struct destination *destinations_add(GPtrArray *destinations, enum destination_kind kind);

/* Those from `from_file` on came from flags, and replace the file's of their kind. One flag against one entry replaces
 * only its address. */
void destinations_override(GPtrArray *destinations, guint from_file);

/* Names and checks them. With none, it adds a folder in the state folder. */
bool destinations_finish(GPtrArray *destinations, const char *state_folder, GError **error);

/* Adds one, of the kind that is the flag's variant, to the list that is its target. */
bool destinations_parse_flag(const struct flag *flag, const char *address, GError **error);

/* Of struct flag: its keys in the config, with the address first. A secret is read when its key is set. */
GArray *destination_keys(struct destination *destination);
