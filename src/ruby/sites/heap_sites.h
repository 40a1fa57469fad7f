/* Where a binary allocates objects, starts to sweep, compacts and finishes. Those functions are inlined and, in a
 * stripped build, nameless, so the sites are recognised by the fields that the code reads and writes. */
#pragma once

#include "ruby/vm/binary.h"
#include "shared/sites.h"

/* Of struct site, each the start of an instruction. A kind that was not found is missing, and there are none if the
 * layout does not describe the heap. It runs in the sandbox; the profiler reads binary->heap_sites. */
GArray *heap_sites_find(struct ruby_binary *binary, const struct ruby_layout *layout);
