/* Finds, among profiles that are merged, the folders that are checkouts of one app whatever their names. Two folders
 * are if they share at least two files and half of all their functions, and were not at work at once on one host. */
#pragma once

#include "profile/profile.h"

struct checkouts;

struct checkouts *checkouts_new(void);
void checkouts_free(struct checkouts *checkouts);

typedef struct checkouts Checkouts;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Checkouts, checkouts_free)

void checkouts_add(struct checkouts *checkouts, const struct profile *profile);

/* Gives `merged` a COMMENT_CHECKOUT for each, by which portable paths match their files. */
void checkouts_note(const struct checkouts *checkouts, struct profile *merged);
