#include "proc/launch/sudo.h"

#include "proc/procfs.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_ANCESTORS = 16,
    MAX_ENVIRONMENT_BYTES = 8 * 1024 * 1024, /* the kernel allows 6 MiB */
    MAX_AUXV_BYTES = 4096,
};

/* sudo changes its real uid, but the auxiliary vector has the ids that it was executed with. */
static bool is_sudo_of(pid_t pid, uid_t user)
{
    g_autoptr(GString) vector = procfs_read(pid, "auxv", MAX_AUXV_BYTES);
    int found = 0;
    for (size_t at = 0; vector && at + sizeof(Elf64_auxv_t) <= vector->len; at += sizeof(Elf64_auxv_t)) {
        Elf64_auxv_t entry;
        memcpy(&entry, vector->str + at, sizeof(entry));
        found += (entry.a_type == AT_UID && entry.a_un.a_val == user) || (entry.a_type == AT_EUID && !entry.a_un.a_val);
    }
    return found == 2;
}

/* Gives 0 if there is none. `child` is the ancestor below it. */
static pid_t find_sudo(uid_t user, pid_t *child)
{
    *child = getpid();
    struct process_status status;
    for (int step = 0; step < MAX_ANCESTORS && procfs_status(*child, &status) && status.parent > 0; step++) {
        if (is_sudo_of(status.parent, user))
            return status.parent;
        *child = status.parent;
    }
    return 0;
}

/* Whether PATH is still as sudo made it, and not from `sudo env PATH=…` or a script. */
static bool has_default_path(pid_t sudo, pid_t child)
{
    g_autofree char *first = procfs_variable(child, "PATH");
    g_autoptr(GString) arguments = procfs_read(sudo, "cmdline", MAX_ENVIRONMENT_BYTES);
    g_autofree char *setting = g_strconcat("PATH=", first, NULL);
    for (size_t at = 0; arguments && at < arguments->len; at += strlen(arguments->str + at) + 1)
        if (strcmp(arguments->str + at, setting) == 0)
            return false;
    return g_strcmp0(first, g_getenv("PATH")) == 0;
}

/* The variables that sudo took from this user or replaced, as NAME=VALUE. Those that were given to sudo or set since
 * are not among them. It is empty unless we are root through that user's sudo, and for root itself. */
static GStrv lost_variables(uid_t user)
{
    g_autoptr(GStrvBuilder) lost = g_strv_builder_new();
    g_autofree char *number = g_strdup_printf("%u", user);
    pid_t child = 0;
    pid_t sudo = user != 0 && g_strcmp0(g_getenv("SUDO_UID"), number) == 0 ? find_sudo(user, &child) : 0;
    g_autoptr(GString) variables = sudo ? procfs_read(sudo, "environ", MAX_ENVIRONMENT_BYTES) : NULL;
    for (size_t at = 0; variables && at < variables->len; at += strlen(variables->str + at) + 1) {
        const char *variable = variables->str + at;
        g_autofree char *name = g_strndup(variable, strcspn(variable, "="));
        bool replaced = strcmp(name, "SHELL") == 0 || (strcmp(name, "PATH") == 0 && has_default_path(sudo, child));
        if (*name && variable[strlen(name)] == '=' && (replaced || !g_getenv(name)))
            g_strv_builder_add(lost, variable);
    }
    return g_strv_builder_end(lost);
}

bool sudo_become(const struct credentials *credentials)
{
    g_auto(GStrv) variables = lost_variables(credentials->uid);
    if (!credentials_become(credentials))
        return false;
    for (char **variable = variables; *variable; variable++) {
        g_auto(GStrv) parts = g_strsplit(*variable, "=", 2);
        g_setenv(parts[0], parts[1], TRUE);
    }
    return true;
}

char *sudo_find_program(const struct credentials *credentials, const char *name)
{
    g_auto(GStrv) variables = credentials && !strchr(name, '/') ? lost_variables(credentials->uid) : NULL;
    const char *path = g_environ_getenv(variables, "PATH");
    g_autoptr(SavedRights) rights = path ? credentials_act_as(credentials, NULL) : NULL;
    if (!rights)
        return g_strdup(name);
    g_auto(GStrv) folders = g_strsplit(path, ":", -1);
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *file = g_build_filename(**folder ? *folder : ".", name, NULL);
        struct stat status;
        if (stat(file, &status) == 0 && S_ISREG(status.st_mode) && faccessat(AT_FDCWD, file, X_OK, AT_EACCESS) == 0)
            return g_steal_pointer(&file);
    }
    return NULL;
}
