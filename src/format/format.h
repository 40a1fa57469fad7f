/* The formats in which a profile can be shown or stored. Each is an encoder below, and a row in format.c. */
#pragma once

#include "profile/analysis/calls.h"
#include "profile/stacks/hiding.h"
#include "util/errors.h"

#define FRAME_NO_STACK "(no stack)" /* for a sample without frames, where a format needs one */

/* What is to be shown. A format ignores what it has no use for. */
struct view {
    const struct profile *profile;
    uint32_t type;
    const char *group_by;        /* a key from groups_resolve, or NULL */
    uint32_t rows;               /* of a table, at most; 0 for the format's own choice */
    const char *source_folder;   /* where to look for source files that have moved, or NULL */
    const char *arguments;       /* that make `report` read these samples again, for a shell; or NULL */
    bool by_total;               /* tables are sorted by it, and not by self */
    const struct hiding *hiding; /* for an interactive format to apply, or NULL */
    bool with_source;            /* the page includes the source around its lines */
};

struct format {
    const char *name;
    const char *extensions[2]; /* the second may be NULL */
    GBytes *(*encode)(const struct view *view);
    bool tabulates; /* it shows groups itself; the others get them as root frames */
    bool binary;
    bool of_files;    /* its profile must be from required_files_as_stacks */
    bool interactive; /* it needs whole stacks, and the labels of periods_as_labels */
};

const struct format *format_named(const char *name, GError **error);
const struct format *format_for_path(const char *path, GError **error); /* by its extension, in any case */

/* The most bytes that a profile may be turned into, so that a small file cannot fill memory: 128 MiB, and 1,024 for
 * each byte of its files, up to 1 GiB. A recording has no limit. */
size_t format_limit(const struct profile *profile);

GBytes *format_finish(GString *text, size_t limit); /* takes it; NULL if it is longer */

/* Every encoder gives NULL past that limit. */
GBytes *format_encode(const struct format *format, const struct view *view);

GBytes *top_encode(const struct view *view);
GBytes *lines_encode(const struct view *view);
GBytes *summary_encode(const struct view *view);
GBytes *requires_encode(const struct view *view);
GBytes *html_encode(const struct view *view);
GBytes *folded_encode(const struct view *view);
GBytes *speedscope_encode(const struct view *view);
GBytes *firefox_encode(const struct view *view);
GBytes *json_encode(const struct view *view);
GBytes *json_encode_calls(const struct view *view, const struct ranker *ranker, const struct calls *calls);
