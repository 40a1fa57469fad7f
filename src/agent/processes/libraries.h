/* The gems in a profile's stacks, with their versions, as far as the paths of their files tell. */
#pragma once

#include "profile/profile.h"
#include "util/json.h"

/* Gives them as struct payload has them, and adds a comment gem.NAME=VERSION to the profile for each gem. */
json_t *libraries_note(struct profile *profile, const char *ruby_version);
