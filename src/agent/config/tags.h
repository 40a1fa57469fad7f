/* What makes a tag fit for every backend. */
#pragma once

#include "util/json.h"

/* Sets it in the object, unless it is invalid: the error then says why, and the caller warns and goes on. */
bool tags_set(json_t *tags, const char *key, const char *value, GError **error);

/* The same for one of the user's, who may not set those that tell processes apart. */
bool tags_set_own(json_t *tags, const char *key, const char *value, GError **error);
