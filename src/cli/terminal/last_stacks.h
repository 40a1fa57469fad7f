/* Printing the reports of processes that a signal has killed. */
#pragma once

#include "sample/stats.h"

/* Prints the reports from number `first` on, and gives how many there are. */
size_t last_stacks_print(const struct stats *stats, size_t first);
void last_stacks_print_rest(const struct stats *stats); /* how many more have died */
