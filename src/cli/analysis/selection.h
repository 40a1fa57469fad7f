/* What `report` and `diff` share: the flags that choose samples, and loading the samples that they choose. */
#pragma once

#include "cli/analysis/moments.h"
#include "options/flags.h"
#include "profile/analysis/findings/activities.h"
#include "profile/stacks/hiding.h"
#include "profile/transform/filter.h"

struct selection {
    struct filter *filter;
    struct hiding hiding; /* which loading does not apply, since a command may first need whole stacks */
    const char *type;     /* NULL for the profile's default */
    struct moment since;
    struct moment until;
    bool no_idle;
    bool keeps_periods;       /* the samples of several files stay apart; see periods_as_labels */
    enum activity activities; /* that pass */
    uint64_t slower_than_ns;  /* 0 for any sample */
    GPtrArray *label_keys;    /* that --label names */
    GPtrArray *kept_tags;     /* the keys of the agent's tags that are to be labels in the result, beside those */
    GString *options;         /* the filters, as they were typed; empty if there are none */
    uint64_t spare_bytes;     /* that its files have left to share; see pprof_decode_file */
    double process_ns;        /* set by loading: the sum of the profiles' durations, within the time and the tags */
};

void add_hiding_flags(struct hiding *hiding, GArray *flags); /* --app and --hide */

void selection_init(struct selection *selection, GArray *flags); /* appends the flags that fill it in */
void selection_clear(struct selection *selection);

typedef struct selection Selection;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Selection, selection_clear)

/* Reads, filters and merges at least one file; "-" is stdin. An error names the file. A filtered result has a
 * comment that says so, which profile_filter_note gives. */
struct profile *selection_load(struct selection *selection, const GPtrArray *files, GError **error);

/* The same with one more condition of --label, which the comment leaves out. */
struct profile *selection_load_where(struct selection *selection, const char *condition, const GPtrArray *files,
                                     GError **error);

/* The same for one profile that is already in memory, which it takes. */
struct profile *selection_apply(struct selection *selection, struct profile *profile, GError **error);

/* One of the profile's, by its name or as cpu, wall, alloc or heap. NULL is its default. */
bool parse_sample_type(const char *text, const struct profile *profile, uint32_t *type, GError **error);
