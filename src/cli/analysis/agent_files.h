/* Chooses among the files of an agent's folder by their names, since a day has too many to read. A file with any other
 * name is always chosen. Each function gives an array that borrows the names, and keeps their order. */
#pragma once

#include "profile/transform/coverage.h"

/* Without those that are wholly outside the span. If that is all of them, the last is left. */
GPtrArray *agent_files_within(const GPtrArray *files, struct time_span span);

/* Without those of the folders beside that service's, if it has one. */
GPtrArray *agent_files_of_service(const GPtrArray *files, const char *service);

/* Without all but the earliest and the latest. */
GPtrArray *agent_files_at_ends(const GPtrArray *files);
