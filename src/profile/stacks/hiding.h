/* Leaving frames out of stacks, for --app and --hide. A hidden frame's cost goes to its caller, so no total changes. */
#pragma once

#include "profile/provenance.h"

#define FRAME_HIDDEN "Hidden Frames" /* for a stack that has no other left */

struct hiding {
    /* Keeps the app's frames, the marks of missing frames, and one leaf: the collector if it is running, and else the
     * call that the app's innermost frame is in. */
    bool app_only;
    GPtrArray *patterns; /* of GRegex, sought in names and files; may be NULL. They also hide what `app_only` keeps. */
};

void hiding_clear(struct hiding *hiding);
bool hiding_add_pattern(struct hiding *hiding, const char *pattern, GError **error);
bool hiding_is_on(const struct hiding *hiding);
bool hiding_app_keeps(const char *name, enum provenance provenance); /* anywhere in a stack, and not just as its leaf */

/* Adds the comments which say that frames are hidden, if any are. */
void hiding_note(const struct hiding *hiding, struct profile *profile);

/* A copy without those frames, and with those comments. */
struct profile *hiding_apply(const struct hiding *hiding, const struct profile *profile);

/* The same for one sample at a time. */
struct hider;

struct hider *hider_new(const struct hiding *hiding, const struct profile *profile); /* borrows the profile */
void hider_free(struct hider *hider);

typedef struct hider Hider;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Hider, hider_free)

/* The depth of the one frame that stays of those below the app's innermost; that frame's own if there are none. */
size_t hider_find_leaf(const struct hider *hider, const struct sample *sample);

/* The stack, which may be empty, lasts until the next call. */
struct sample hider_apply(struct hider *hider, struct sample sample);
