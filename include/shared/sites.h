/* The places in Ruby's allocator and collector at which uprobes stand. src/ruby/sites/heap_sites.c finds them, and the
 * program in bpf/alloc/allocations.c checks the VM's state at each hit, so a wrong site costs time but gives no
 * false sample. */
#pragma once

#include "shared/traps.h"

enum site_kind {
    /* At these two a register points to the slot that is about to be filled, whose flags are still 0. */
    SITE_REFILL,     /* the first allocation from a page that has just been taken, after any GC that this needed */
    SITE_ALLOCATION, /* any allocation; each passes exactly one such site */

    SITE_SWEEP,     /* marking has ended, and no page has been swept or compacted yet */
    SITE_COMPACTED, /* all objects have been moved and the compaction counted, and no T_MOVED slot has been freed */
    SITE_FINISH,    /* the VM is about to be torn down */
    SITE_MAJOR,     /* like SITE_SWEEP and just before it, but only in a major collection */
    SITE_KINDS
};

struct site {
    uint64_t address; /* before the load bias */
    uint32_t kind;
    uint16_t slot_register; /* numbered as in struct interruption */
    uint16_t trap;          /* enum trap_kind */
};

/* Its key in the `sites` map. */
static inline uint64_t site_key(uint16_t build, uint64_t address)
{
    return (uint64_t)build << 48 ^ address;
}

static inline uint16_t site_build(uint64_t key)
{
    return (uint16_t)(key >> 48);
}
