/* The lines that allocated most of what a process still holds. */
#pragma once

#include "profile/profile.h"
#include "util/json.h"

/* Frames, each with its `objects` and `bytes`, from the live heap in a profile; the largest first. */
json_t *retainers_of(const struct profile *profile, uint32_t pid, uint32_t most);
