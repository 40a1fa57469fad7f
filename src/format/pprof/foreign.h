/* Names the formats of other profilers, which are not read. */
#pragma once

#include "util/errors.h"

/* Fails, with the format's name and what to do, if these bytes are in one. They are no longer compressed. */
bool foreign_check(const char *data, size_t size, GError **error);
