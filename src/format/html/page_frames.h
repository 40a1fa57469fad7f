/* The code on a page. A frame is a function, a line is a row of `report --format lines`, and a site is a frame at a
 * line. The page learns here what this program makes of each: whose it is, and where its cost goes. */
#pragma once

#include "format/html/page.h"

struct page_frames;

struct page_frames *page_frames_new(const struct page_content *content); /* borrows it */
void page_frames_free(struct page_frames *frames);

typedef struct page_frames PageFrames;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PageFrames, page_frames_free)

uint32_t page_frames_site(struct page_frames *frames, size_t source, uint32_t location); /* adds it if it is new */
void page_frames_pack(struct page_frames *frames, json_t *stacks);                       /* sets its members */
