/* The sampled pages of one process, each with the stack that last made it resident.
 *
 * A fault only says that a page may be about to count. A check against the kernel's page tables then tells whether the
 * process holds it. Pages are kept by region, and a region has the coarsest level at which any of them was sampled,
 * since finer samples may have been missed meanwhile. */
#pragma once

#include "profilers/rss/pagemap.h"
#include "sample/profile_builder.h"

struct page_table_options {
    uint64_t salt;
    bool forked;      /* it may have pages in common with a parent */
    bool numa_faults; /* a page may fault as if it were absent while it is held */
};

/* As pagemap_read, within one region. */
typedef bool (*page_reader)(void *context, uint64_t first_page, size_t count, uint8_t *backings);

/* A sampled page that the process holds. */
struct held_page {
    row_id row;
    bool copied;
    bool doubtful;   /* it may be from before the recording: see FAULT_ON_OLD_RANGE */
    uint64_t pages;  /* that it stands for */
    double variance; /* in pages squared */
};

struct page_table;

struct page_table *page_table_new(const struct page_table_options *options);
void page_table_free(struct page_table *table);

typedef struct page_table PageTable;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PageTable, page_table_free)

/* Notes which of these pages are the process's own already, so that a fault on one is not taken for growth. */
void page_table_add_old(struct page_table *table, uint64_t first_page, uint64_t count, page_reader read, void *context);

void page_table_fault(struct page_table *table, const struct fault_facts *fault, row_id row);
void page_table_move(struct page_table *table, const struct move_record *move);

bool page_table_is_empty(const struct page_table *table);
bool page_table_has_news(const struct page_table *table); /* that no check has settled */

/* Checks every region, or only those with news. `forks` is how often the process has forked. False if it has ended. */
bool page_table_check(struct page_table *table, bool every_region, uint32_t forks, page_reader read, void *context);

/* For a process that has ended, in place of a check. Of the pages that it touched since the last one, takes those that
 * it copied, and the latest of the others as far as it grew by `grown_pages` in that time. */
void page_table_assume(struct page_table *table, int64_t grown_pages);

GArray *page_table_held(const struct page_table *table); /* of struct held_page */

/* Replaces each row. */
void page_table_map_rows(struct page_table *table, row_id (*map)(void *context, row_id row), void *context);
