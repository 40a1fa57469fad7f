/* The `gc cause`, `gc type` and `gc reason` labels. */
#pragma once

#include "shared/layout.h"
#include "shared/records.h"

struct gc_labels {
    const char *cause;
    const char *type;
    const char *reason; /* NULL for a minor collection */
};

struct gc_labels gc_labels_of(const struct ruby_layout *layout, struct gc_facts facts);
