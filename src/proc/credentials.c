#include "proc/credentials.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct saved_rights {
    bool changed;
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    int group_count;
    struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3];
};

static bool parse_id(const char *text, guint32 *id)
{
    guint64 number;
    if (!text || !g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32 - 1, &number, NULL))
        return false;
    *id = (guint32)number;
    return true;
}

static void find_groups(struct credentials *credentials)
{
    int count = 1;
    do {
        credentials->groups = g_renew(gid_t, credentials->groups, (size_t)count);
        credentials->groups[0] = credentials->gid;
    } while (credentials->name && getgrouplist(credentials->name, credentials->gid, credentials->groups, &count) < 0);
    credentials->group_count = (size_t)count;
}

/* `gid`, which may be NULL, replaces the user's own. */
static struct credentials *credentials_from(const struct passwd *entry, uid_t uid, const char *gid)
{
    struct credentials *credentials = g_new0(struct credentials, 1);
    credentials->uid = entry ? entry->pw_uid : uid;
    credentials->gid = entry ? entry->pw_gid : uid;
    credentials->name = entry ? g_strdup(entry->pw_name) : NULL;
    credentials->home = entry ? g_strdup(entry->pw_dir) : NULL;
    parse_id(gid, &credentials->gid);
    find_groups(credentials);
    return credentials;
}

struct credentials *credentials_named(const char *name_or_number, GError **error)
{
    const struct passwd *entry = getpwnam(name_or_number);
    if (entry)
        return credentials_from(entry, 0, NULL);
    uid_t uid;
    if (parse_id(name_or_number, &uid))
        return credentials_from(getpwuid(uid), uid, NULL);
    fail(error, "there is no user \"%s\"; give a login name or a uid", name_or_number);
    return NULL;
}

struct credentials *credentials_behind_sudo(void)
{
    uid_t uid;
    if (geteuid() != 0 || !parse_id(getenv("SUDO_UID"), &uid))
        return NULL;
    return credentials_from(getpwuid(uid), uid, getenv("SUDO_GID"));
}

void credentials_free(struct credentials *credentials)
{
    if (!credentials)
        return;
    g_free(credentials->name);
    g_free(credentials->home);
    g_free(credentials->groups);
    g_free(credentials);
}

bool credentials_become(const struct credentials *credentials)
{
    if (credentials->uid == geteuid() && credentials->gid == getegid())
        return true;
    if (setgroups(credentials->group_count, credentials->groups) != 0 || setgid(credentials->gid) != 0 ||
        setuid(credentials->uid) != 0)
        return false;

    if (!credentials->name)
        return setenv("HOME", "/", 1) == 0 && unsetenv("USER") == 0 && unsetenv("LOGNAME") == 0;
    return setenv("HOME", credentials->home, 1) == 0 && setenv("USER", credentials->name, 1) == 0 &&
           setenv("LOGNAME", credentials->name, 1) == 0;
}

static bool call_with_capabilities(long number, struct __user_cap_data_struct *sets)
{
    return syscall(number, &(struct __user_cap_header_struct){.version = _LINUX_CAPABILITY_VERSION_3}, sets) == 0;
}

/* These are the bare system calls, since libc's change every thread. The file system's uid alone would not do:
 * /proc/sys asks for the effective one. The real and saved uids stay, so the user can neither signal nor trace the
 * thread. */
static bool lower_rights(const struct credentials *credentials, struct saved_rights *saved)
{
    saved->uid = geteuid();
    saved->gid = getegid();
    int count = MAX(getgroups(0, NULL), 0);
    saved->groups = g_new(gid_t, (size_t)count);
    saved->group_count = getgroups(count, saved->groups);
    saved->changed = saved->group_count >= 0 && call_with_capabilities(SYS_capget, saved->capabilities) &&
                     syscall(SYS_setgroups, credentials->group_count, credentials->groups) == 0;

    struct __user_cap_data_struct none_in_effect[] = {saved->capabilities[0], saved->capabilities[1]};
    none_in_effect[0].effective = none_in_effect[1].effective = 0;
    return saved->changed && syscall(SYS_setresgid, -1, credentials->gid, -1) == 0 &&
           syscall(SYS_setresuid, -1, credentials->uid, -1) == 0 && call_with_capabilities(SYS_capset, none_in_effect);
}

struct saved_rights *credentials_act_as(const struct credentials *credentials, GError **error)
{
    g_autoptr(SavedRights) saved = g_new0(struct saved_rights, 1);
    if (!credentials || credentials->uid == 0 || lower_rights(credentials, saved))
        return g_steal_pointer(&saved);
    fail(error, "cannot take the rights of uid %u: %s; give CAP_SETUID and CAP_SETGID, or unset SUDO_UID",
         credentials->uid, g_strerror(errno));
    return NULL;
}

void saved_rights_restore(struct saved_rights *saved)
{
    if (saved->changed &&
        (syscall(SYS_setresuid, -1, saved->uid, -1) != 0 || !call_with_capabilities(SYS_capset, saved->capabilities) ||
         syscall(SYS_setresgid, -1, saved->gid, -1) != 0 ||
         syscall(SYS_setgroups, saved->group_count, saved->groups) != 0))
        g_error("cannot take back the profiler's own rights: %s", g_strerror(errno));
    g_free(saved->groups);
    g_free(saved);
}
