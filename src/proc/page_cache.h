/* An address space through copies of its pages, for a search that makes many small reads of what does not change. */
#pragma once

#include "proc/memory.h"

struct page_cache;

struct page_cache *page_cache_new(const struct memory *source); /* borrows it */
const struct memory *page_cache_memory(const struct page_cache *cache);

typedef struct page_cache PageCache;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PageCache, g_free)
