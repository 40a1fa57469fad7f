/* The user who runs a command, or owns an output. */
#pragma once

#include "util/errors.h"

#include <sys/types.h>

struct account {
    uid_t uid;
    gid_t gid;
    char *name; /* these two are NULL for a number that the user database lacks */
    char *home;
    gid_t *groups;
    size_t group_count;
};

struct account *account_named(const char *name_or_number, GError **error);
struct account *account_behind_sudo(void); /* NULL unless we are root through sudo */
void account_free(struct account *account);

typedef struct account Account;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Account, account_free)

/* Takes on its ids, groups and HOME, for good. False, with errno, on failure. */
bool account_become(const struct account *account);

struct saved_rights;

/* Gives the calling thread alone the account's ids and groups, and no capability, until the result is restored. The
 * thread must start no thread or process meanwhile. Nothing changes for root's account, or for NULL. */
struct saved_rights *account_act_as(const struct account *account, GError **error);
void saved_rights_restore(struct saved_rights *saved); /* frees it */

typedef struct saved_rights SavedRights;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SavedRights, saved_rights_restore)
