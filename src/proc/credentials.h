/* The user who runs a command, or owns an output. */
#pragma once

#include "util/errors.h"

#include <sys/types.h>

struct credentials {
    uid_t uid;
    gid_t gid;
    char *name; /* these two are NULL for a number that the user database lacks */
    char *home;
    gid_t *groups;
    size_t group_count;
};

struct credentials *credentials_named(const char *name_or_number, GError **error);
struct credentials *credentials_behind_sudo(void); /* NULL unless we are root through sudo */
void credentials_free(struct credentials *credentials);

typedef struct credentials Credentials;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Credentials, credentials_free)

/* Takes on its ids, groups and HOME, for good. False, with errno, on failure. */
bool credentials_become(const struct credentials *credentials);

struct saved_rights;

/* Gives the calling thread alone the user's ids and groups, and no capability, until the result is restored. The
 * thread must start no thread or process meanwhile. Nothing changes for root, or for NULL. */
struct saved_rights *credentials_act_as(const struct credentials *credentials, GError **error);
void saved_rights_restore(struct saved_rights *saved); /* frees it */

typedef struct saved_rights SavedRights;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SavedRights, saved_rights_restore)
