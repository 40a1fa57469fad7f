/* Trying layouts on a live process, which is a parser's job. */
#pragma once

#include "ruby/vm/vm_globals.h"

enum layout_origin {
    LAYOUT_OF_USER,
    LAYOUT_OF_RELEASE,
    LAYOUT_OF_DWARF,
    LAYOUT_OF_SERIES,
};

struct layout_candidate {
    struct ruby_layout fields;
    uint32_t origin;      /* enum layout_origin */
    uint32_t approximate; /* from another release */
};

struct candidate_choice {
    uint64_t index;
    struct ruby_build build;
};

/* Gives the first that passes the live check, with its globals. Else the failure of the first, which is the likeliest:
 * ERROR_NOT_READY or ERROR_MISMATCH. */
bool candidates_try(const struct ruby_image *image, const struct layout_candidate *candidates, size_t count,
                    struct candidate_choice *choice, GError **error);
