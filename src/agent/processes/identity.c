#include "agent/processes/identity.h"

#include "agent/config/tags.h"
#include "export/batch.h"
#include "proc/scope/cgroup.h"
#include "proc/scope/container.h"
#include "ruby/process/process.h"
#include "util/text.h"

#include <string.h>

#define UNKNOWN_SERVICE "ruby"

struct tag_builder {
    json_t *tags;
    pid_t pid;
    struct notices *notices;
};

/* `value` may be NULL. An invalid one is logged with its `origin`, and not set. */
static void set_if_missing(const struct tag_builder *builder, const char *key, const char *value, const char *origin)
{
    g_autoptr(GError) problem = NULL;
    if (value && !json_object_get(builder->tags, key) && !tags_set(builder->tags, key, value, &problem))
        notices_warn(builder->notices, "%s of process %d: %s", origin, builder->pid, problem->message);
}

char *identity_of_folder(const char *path)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    guint count = g_strv_length(names);
    if (count > 3 && strcmp(names[count - 2], "releases") == 0)
        count -= 2;
    else if (count > 2 && strcmp(names[count - 1], "current") == 0)
        count--;
    return count > 0 && names[count - 1][0] ? text_from_bytes(names[count - 1], strlen(names[count - 1])) : NULL;
}

static char *app_of(pid_t pid)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/cwd", pid);
    g_autofree char *folder = g_file_read_link(link, NULL);
    if (folder && g_str_has_suffix(folder, " (deleted)"))
        *strrchr(folder, ' ') = '\0';
    return folder ? identity_of_folder(folder) : NULL;
}

json_t *identity_of_place(const struct ruby_process *process, const char *membership, struct notices *notices)
{
    struct tag_builder builder = {json_object(), ruby_process_pid(process), notices};
    const struct ruby_binary *binary = ruby_process_binary(process);
    g_autofree char *platform = g_strconcat(elf_file_architecture(binary->file), "-linux", NULL);
    g_autofree char *container_id = membership ? cgroup_container_id(membership) : NULL;
    g_auto(Container) container = container_of(container_id);
    g_autofree char *unit = membership ? cgroup_service(membership) : NULL;
    g_autofree char *app = app_of(builder.pid);
    g_autoptr(Pod) pod = pod_of(builder.pid);

    set_if_missing(&builder, TAG_SERVICE, container.service, "the container");
    set_if_missing(&builder, TAG_SERVICE, unit, "the systemd unit");
    set_if_missing(&builder, TAG_SERVICE, app, "the folder");
    set_if_missing(&builder, TAG_SERVICE, UNKNOWN_SERVICE, "the default");
    set_if_missing(&builder, TAG_RUNTIME_VERSION, binary->release, "the Ruby");
    set_if_missing(&builder, TAG_RUNTIME_VERSION, "unknown", "the default");
    set_if_missing(&builder, TAG_RUNTIME_PLATFORM, platform, "the Ruby");
    set_if_missing(&builder, TAG_CONTAINER_ID, container_id, "the container");
    set_if_missing(&builder, TAG_CONTAINER_NAME, container.name, "the container");
    set_if_missing(&builder, TAG_VERSION, container.version, "the container");
    set_if_missing(&builder, TAG_ENV, container.env, "the container");
    set_if_missing(&builder, "role", container.role, "the container");
    if (pod) {
        set_if_missing(&builder, TAG_NAMESPACE, pod->namespace, "the pod");
        set_if_missing(&builder, TAG_POD, pod->name, "the pod");
        set_if_missing(&builder, TAG_POD_UID, pod->uid, "the pod");
    }
    return builder.tags;
}
