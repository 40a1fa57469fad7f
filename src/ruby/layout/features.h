/* What a layout is good for beyond stacks, threads and their states. A Ruby loses the features whose fields it lacks.
 */
#pragma once

#include "ruby/layout/layout.h"

enum ruby_feature {
    FEATURE_GC,
    FEATURE_FIBERS,
    FEATURE_LABELS,
    FEATURE_ALLOCATIONS,
    FEATURE_HOLDERS,
    FEATURE_COUNT
};

/* As users know it: "GC time". */
const char *feature_name(enum ruby_feature feature);

/* Why a layout loses a feature, or NULL. `is_known` says that its series has built-in tables. Such a Ruby can lack only
 * what a stored layout predates, and the code for each feature allows for that. */
char *feature_problem(const struct ruby_layout *fields, bool is_known, enum ruby_feature feature);

/* Clears the fields by which the walker tells that a feature is there, for each that is lost. */
void features_switch_off(struct ruby_layout *fields, bool is_known);
