/* Which pages of an address space are sampled.
 *
 * At level L, one page is drawn from each aligned block of 2^L pages, and stands for the block. The draw is a hash of
 * the address, so a page that is given back and touched again is seen again. A page that is sampled at one level is
 * sampled at every lower one, so a sample can be thinned. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    FINEST_PAGE_LEVEL = 3,    /* 32 KiB, with pages of 4 KiB */
    REGION_LEVEL = 9,         /* 2 MiB: a transparent huge page */
    COARSEST_PAGE_LEVEL = 14, /* 64 MiB */
};

/* The finalizer of SplitMix64. */
static inline uint64_t page_block_hash(uint64_t salt, uint64_t block, uint32_t level)
{
    uint64_t hash = salt + (block << 4 | level) * 0x9e3779b97f4a7c15ULL;
    hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9ULL;
    hash = (hash ^ (hash >> 27)) * 0x94d049bb133111ebULL;
    return hash ^ (hash >> 31);
}

/* The page that is drawn from the block which holds `page`. Each level draws one half of its block. */
static inline uint64_t sampled_page_of(uint64_t salt, uint64_t page, uint32_t level)
{
    uint64_t block = page >> level;
    for (uint32_t above = COARSEST_PAGE_LEVEL; above > FINEST_PAGE_LEVEL; above--)
        if (above <= level)
            block = block << 1 | page_block_hash(salt, block, above) >> 63;
    return block << FINEST_PAGE_LEVEL | page_block_hash(salt, block, FINEST_PAGE_LEVEL) >> (64 - FINEST_PAGE_LEVEL);
}

static inline bool same_region(uint64_t page, uint64_t other)
{
    return page >> REGION_LEVEL == other >> REGION_LEVEL;
}
