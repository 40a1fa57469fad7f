/* What `record` tells the user while it runs, and when it is done. */
#pragma once

#include "sample/recording_options.h"
#include "sample/stats.h"
#include "util/clock.h"

/* The live line. With `shared`, a command is writing to the same terminal. */
void summary_show_progress(const struct stats *stats, bool shared);
void summary_clear_progress(bool shared);

/* Warns of the refusals from number `first` on, and gives how many there are. */
guint summary_warn_of_refusals(const struct stats *stats, guint first);

/* `profiles` is the file or folder that `report` can read, or NULL. */
void summary_print(const struct stats *stats, const struct recording_options *options, const char *profiles);
void summary_print_warnings(const struct stats *stats);
