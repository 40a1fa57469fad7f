#include "agent/processes/identity.h"

#include "agent/config/tags.h"
#include "export/batch.h"
#include "proc/scope/cgroup.h"
#include "proc/scope/container.h"
#include "ruby/process/process.h"
#include "util/text.h"

#include <string.h>

#define UNKNOWN_SERVICE "ruby"

static const char *const VARIABLES[] = {
    "DD_SERVICE", "DD_ENV", "DD_VERSION", "DD_TAGS", "OTEL_SERVICE_NAME", "OTEL_RESOURCE_ATTRIBUTES", NULL,
};

/* For each tag the first source that has a valid value wins, in the order of Datadog's own tracer. */
static const struct source {
    const char *tag;
    const char *variable;
    const char *key; /* NULL unless the variable is a list */
} SOURCES[] = {
    {TAG_SERVICE, "DD_SERVICE", NULL},
    {TAG_SERVICE, "DD_TAGS", "service"},
    {TAG_SERVICE, "OTEL_SERVICE_NAME", NULL},
    {TAG_SERVICE, "OTEL_RESOURCE_ATTRIBUTES", "service.name"},
    {TAG_ENV, "DD_ENV", NULL},
    {TAG_ENV, "DD_TAGS", "env"},
    {TAG_ENV, "OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name"},
    {TAG_ENV, "OTEL_RESOURCE_ATTRIBUTES", "deployment.environment"},
    {TAG_VERSION, "DD_VERSION", NULL},
    {TAG_VERSION, "DD_TAGS", "version"},
    {TAG_VERSION, "OTEL_RESOURCE_ATTRIBUTES", "service.version"},
};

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

/* Datadog's list is key:value, split by commas or else by spaces. OpenTelemetry's is key=value, percent-encoded. */
static char *value_in_list(const struct source *source, const char *list)
{
    bool datadog = g_str_has_prefix(source->variable, "DD_");
    g_auto(GStrv) entries = g_strsplit(list, datadog && !strchr(list, ',') ? " " : ",", -1);
    for (guint index = g_strv_length(entries); index-- > 0;) {
        g_auto(GStrv) parts = g_strsplit(entries[index], datadog ? ":" : "=", 2);
        if (g_strv_length(parts) == 2 && strcmp(g_strstrip(parts[0]), source->key) == 0) {
            char *decoded = datadog ? NULL : g_uri_unescape_string(parts[1], NULL);
            return decoded ? decoded : g_strdup(parts[1]);
        }
    }
    return NULL;
}

json_t *identity_declared(const struct ruby_process *process, uint64_t *stamp, struct notices *notices)
{
    g_autoptr(GHashTable) variables = ruby_process_variables(process, VARIABLES, stamp);
    if (!variables)
        return NULL;
    struct tag_builder builder = {json_object(), ruby_process_pid(process), notices};
    for (const struct source *source = SOURCES; source < SOURCES + G_N_ELEMENTS(SOURCES); source++) {
        const char *text = g_hash_table_lookup(variables, source->variable);
        g_autofree char *value = text && source->key ? value_in_list(source, text) : g_strdup(text);
        set_if_missing(&builder, source->tag, value ? g_strstrip(value) : NULL, source->variable);
    }
    return builder.tags;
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
