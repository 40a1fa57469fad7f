/* The lines of a chunk of code, from the part of its iseq's table that a description holds. */
#pragma once

#include "shared/records.h"

#include <stddef.h>

/* It lasts until the next one. A pc before the first has no line. */
struct line_run {
    uint32_t first_word; /* in the chunk */
    int32_t line;        /* 0 if it has none */
};

enum {
    MAX_LINE_RUNS = CODE_CHUNK_WORDS + 1
};

/* Gives how many there are. The description's byte_count must have been checked. */
size_t line_runs_of(const struct description *description, struct line_run runs[MAX_LINE_RUNS]);

int32_t line_of_word(const struct line_run *runs, size_t count, uint32_t word);
