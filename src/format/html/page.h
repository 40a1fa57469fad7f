/* The interactive page: one HTML file that holds its style, its script and its data. Its source is in web/, and the
 * form of its data is in web/model/data.js. */
#pragma once

#include "format/format.h"
#include "util/json.h"

/* A part of what a page shows: the samples of one profile. */
struct page_source {
    const struct profile *profile;
    const uint32_t *types;                                            /* its number for each of the page's */
    double scale;                                                     /* by which its values are multiplied */
    bool base;                                                        /* of a comparison */
    struct sample (*trim)(const void *context, struct sample sample); /* shortens a stack; may be NULL */
    const void *context;
};

struct page_content {
    const struct page_source *sources; /* just one, unless it is comparing */
    size_t source_count;
    uint32_t type_count;
    bool comparing;            /* so there are no errors, lines or times, nor labels that tell one run from another */
    bool with_source;          /* the text around each line */
    const char *source_folder; /* as in struct view */
};

/* PackedStacks. Negative values are left out. It is NULL if the tree has more nodes than format_limit allows at 32
 * bytes each. */
json_t *page_stacks(const struct page_content *content);

json_t *page_overview(const struct profile *profile, uint32_t type); /* Overview, of whole stacks */

json_t *page_text(const char *text); /* with controls written out, so that they can be seen */
json_t *page_type(const char *name, const char *unit);

/* Five bits to a character, lowest first. The upper half of the digits says that more follow. */
void page_add_number(GString *text, uint64_t number);
json_t *page_numbers(const GString *text);

/* Takes the data, which is PageData. Gives NULL for NULL. */
GBytes *page_encode(json_t *data);
