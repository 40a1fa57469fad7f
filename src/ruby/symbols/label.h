/* Putting a frame's name together, as Ruby 3.4's backtraces do. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct label_parts {
    const char *name;  /* of the method, or of the class body or file around a block */
    const char *owner; /* NULL if it has none, or no permanent name */
    const char *file;  /* NULL for a C method */
    bool singleton;
    bool block;
    uint32_t block_depth;
};

char *label_compose(const struct label_parts *parts);
