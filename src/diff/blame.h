/* What the stacks say about a comparison's changes, which are still in the order of their functions' numbers. */
#pragma once

#include "diff/comparison.h"

#define NO_CALLER UINT32_MAX

/* For each function that the base lacks, its chief caller among those that the base has. The caller frees it. */
uint32_t *blame_known_callers(const struct comparison *comparison);

/* Finds where the growth starts, sorts the changes, and drops those of functions that have no value on either side. */
void blame_order(struct comparison *comparison);
