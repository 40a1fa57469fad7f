/* A method's callers and callees, as a table or as JSON. */
#pragma once

#include "format/format.h"
#include "profile/analysis/calls.h"

/* The methods, their callers and their callees, each under a line of titles and with at most `rows` rows. */
void callers_add_tables(GString *table, const struct ranker *ranker, const struct calls *calls, guint rows);

/* For the methods of that name, as in calls_find. */
GBytes *callers_encode(const struct view *view, const char *name, bool as_json, GError **error);
