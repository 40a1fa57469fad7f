/* Where a binary's collector starts and ends its pauses.
 *
 * A pause runs from gc_enter to gc_exit, which are inlined and, in a stripped build, nameless; the USDT probes, where
 * a build has them, miss incremental steps. But those two set and clear the during_gc flag, so the sites are the
 * instructions that follow a store of that bit. Some stores will be to other structs: see bpf/gc/gc.c. */
#pragma once

#include "ruby/vm/binary.h"

/* Offsets in the file, as uint64_t, each the start of an instruction. Empty if the code is not understood, which is
 * always so on arm64. It runs in the sandbox; the profiler reads binary->gc_sites. */
GArray *gc_sites_find(struct ruby_binary *binary, const struct ruby_layout *layout);
