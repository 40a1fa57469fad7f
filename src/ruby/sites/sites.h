/* Finds the instructions in a Ruby binary at which uprobes stand. The functions sought are inlined and, in a stripped
 * build, nameless, so they are recognised by the fields that they read and write. These searches run in a parser: the
 * profiler reads binary->heap_sites and binary->gc_sites. */
#pragma once

#include "ruby/vm/binary.h"
#include "shared/sites.h"

/* heap_sites.c: where it allocates objects, starts to sweep, compacts and finishes, as struct site. A kind that was not
 * found is missing, and there are none if the layout does not describe the heap. */
GArray *heap_sites_find(struct ruby_binary *binary, const struct ruby_layout *layout);

struct gc_site {
    uint64_t offset; /* in the file */
    uint64_t trap;   /* enum trap_kind */
};

/* gc_sites.c: where the collector starts and ends its pauses, as struct gc_site. Empty if the code is not
 * understood, which is always so on arm64. */
GArray *gc_sites_find(struct ruby_binary *binary, const struct ruby_layout *layout);
