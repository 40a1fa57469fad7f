/* The gems in a profile's stacks, with their versions, as far as the paths of their files tell. */
#pragma once

#include "profile/profile.h"
#include "util/json.h"

json_t *libraries_of(const struct profile *profile, const char *ruby_version); /* as struct payload has them */
void libraries_comment(const json_t *libraries, struct profile *profile);      /* adds gem.NAME=VERSION for each */
