/* The interactive page: one HTML file that holds its style, its script and its stacks. Its source is in web/. */
#pragma once

#include "profile/profile.h"
#include "util/json.h"

/* A part of what a page shows: the samples of one profile, in some of its types. */
struct page_source {
    const struct profile *profile;
    uint32_t first_type;
    double scale;                                                     /* by which its values are multiplied */
    bool base;                                                        /* of a comparison */
    struct sample (*trim)(const void *context, struct sample sample); /* shortens a stack; may be NULL */
    const void *context;
};

/* The sources' stacks as one tree, which web/stacks.js reads. Each source gives `type_count` of the types that are
 * shown. With `comparing`, processes go by name alone, so that they match between runs, and there are no errors.
 * Negative values are left out. It is NULL if the tree has more nodes than format_limit allows at 32 bytes each. */
json_t *page_stacks(const struct page_source *sources, size_t source_count, uint32_t type_count, bool comparing);

json_t *page_text(const char *text); /* with controls written out, so that they can be seen */
json_t *page_type(const char *name, const char *unit);

/* Takes the data, whose form is PageData in web/data.js. Gives NULL for NULL. */
GBytes *page_encode(json_t *data);
