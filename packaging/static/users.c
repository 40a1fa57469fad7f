/* Without NSS modules, glibc knows only /etc/passwd and /etc/group. The host's getent knows the users and groups of
 * LDAP, SSSD and systemd too. */
#include "wrap.h"

#include <glib.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

WRAP(getpwnam);
WRAP(getpwuid);
WRAP(getgrouplist);

/* NULL if there is no such entry, or no getent. */
static char *getent(const char *database, const char *key)
{
    const char *arguments[] = {"/usr/bin/getent", "--", database, key, NULL};
    g_autofree char *line = NULL;
    g_spawn_sync(NULL, (char **)arguments, (char *[]){NULL}, G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &line, NULL, NULL,
                 NULL);
    return line && g_str_has_suffix(line, "\n") ? g_steal_pointer(&line) : NULL;
}

static struct passwd *user_from_getent(const char *key)
{
    g_autofree char *line = getent("passwd", key);
    FILE *stream = line ? fmemopen(line, strlen(line), "r") : NULL;
    if (!stream)
        return NULL;
    struct passwd *entry = fgetpwent(stream);
    fclose(stream);
    return entry;
}

struct passwd *wrapped_getpwnam(const char *name)
{
    struct passwd *entry = real_getpwnam(name);
    return entry ? entry : user_from_getent(name);
}

struct passwd *wrapped_getpwuid(uid_t uid)
{
    struct passwd *entry = real_getpwuid(uid);
    g_autofree char *number = g_strdup_printf("%u", uid);
    return entry ? entry : user_from_getent(number);
}

/* getent prints the name, and then the ids of the further groups. */
int wrapped_getgrouplist(const char *name, gid_t own, gid_t *groups, int *count)
{
    g_autofree char *line = getent("initgroups", name);
    if (!line || !g_str_has_prefix(line, name))
        return real_getgrouplist(name, own, groups, count);

    int room = *count;
    *count = 1;
    if (room > 0)
        groups[0] = own;
    for (char *at = line + strlen(name), *end;; at = end) {
        gid_t group = (gid_t)strtoul(at, &end, 10);
        if (end == at)
            return *count <= room ? *count : -1;
        if (group != own && (*count)++ < room)
            groups[*count - 1] = group;
    }
}
