/* The labels on a page. Samples that have the same ones share a set, which also gives their source, their thread's
 * track and their period. */
#pragma once

#include "format/html/page.h"

struct page_labels;

struct page_labels *page_labels_new(const struct page_content *content); /* borrows it */
void page_labels_free(struct page_labels *labels);

typedef struct page_labels PageLabels;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PageLabels, page_labels_free)

void page_labels_begin(struct page_labels *labels, size_t source); /* whose samples come next */

struct page_place {
    uint32_t set;
    uint64_t time; /* 0 for none; else 1 plus the nanoseconds from the profile's start to the sample's end */
};

struct page_place page_labels_add(struct page_labels *labels, uint32_t sample);
void page_labels_pack(const struct page_labels *labels, json_t *stacks); /* sets its members */

bool page_adds_activities(const struct profile *profile); /* it has time, and whole stacks to tell them by */
