/* A snapshot as text: threads with the same state and stack are shown once, and paths are short. */
#pragma once

#include <jansson.h>

/* `process` is one of the `processes` of the snapshot's JSON. */
void print_snapshot(const json_t *process);
