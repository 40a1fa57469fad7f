/* The live check: before a layout is trusted, it must explain a running VM. Each failure is ERROR_MISMATCH, or
 * ERROR_NOT_READY where the VM is still booting. */
#pragma once

#include "ruby/vm/vm_globals.h"

/* The VM's first member is the object that wraps it, which is made just before the first Ruby code runs. */
bool check_vm_has_booted(struct walk *walk, uint64_t vm);

/* The part that needs no global but the VM pointer: the main thread, the list of threads and the collector. */
bool check_vm(struct walk *walk, GError **error);

/* The rest: classes, symbols and the main thread's frames. */
bool check_names(struct walk *walk, GError **error);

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

/* Runs in a parser. Gives the first candidate that passes both parts, with its globals. If none does, the error is the
 * first one's, since that is the likeliest layout. */
bool check_candidates(const struct ruby_image *image, const struct layout_candidate *candidates, size_t count,
                      struct candidate_choice *choice, GError **error);
