/* An allocated object in words: its `ruby vm type` and its `allocation class`. */
#pragma once

#include "shared/layout.h"

const char *object_type_name(const struct ruby_layout *layout, uint32_t type);

/* For an object whose class has no name, or that has no class. The caller frees it. */
char *object_builtin_class(const struct ruby_layout *layout, uint32_t type, uint32_t imemo);
