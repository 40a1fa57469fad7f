/* The profiler's questions about a Ruby binary, which a parser answers. Each may fail with ERROR_PENDING, and each
 * answer is checked before it is used. */
#pragma once

#include "ruby/vm/check.h"

enum ruby_sites {
    RUBY_GC_SITES = 1 << 0,
    RUBY_HEAP_SITES = 1 << 1,
};

bool ruby_parse_identity(struct parser *parser, int file, struct ruby_identity *identity, GError **error);

struct dwarf_request {
    int file; /* a binary, whose debug file is sought too, or a debug file */
    const char *path;
    const struct target_root *root;
    uint64_t max_bytes;
};

/* If the layout's version is not set, it is taken from the DWARF too. */
bool ruby_parse_dwarf(struct parser *parser, const struct dwarf_request *request, struct layout *layout,
                      GError **error);

/* check_candidates, on the process that has `memory`. */
bool ruby_parse_process(const struct ruby_image *image, pid_t pid, const GArray *candidates,
                        struct candidate_choice *choice, GError **error);

/* Makes sure that the binary has the `wanted` ones, as found with this layout. */
bool ruby_parse_sites(struct ruby_binary *binary, const struct ruby_layout *layout, unsigned int wanted,
                      GError **error);
