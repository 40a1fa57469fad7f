/* What makes a tag fit for every backend. */
#pragma once

#include "options/flags.h"
#include "util/json.h"

/* Sets it in the object, unless it is invalid: the error then says why, and the caller warns and goes on. */
bool tags_set(json_t *tags, const char *key, const char *value, GError **error);

/* The user's, who may not set those that tell processes apart. One that is refused becomes a warning. */
struct user_tags {
    json_t *tags;
    GPtrArray *warnings;
};

void tags_add_user(const struct user_tags *user, const char *key, const char *value);
bool tags_parse_flag(const struct flag *flag, const char *text, GError **error); /* its target is such a struct */
