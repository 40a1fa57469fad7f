#include "proc/scope/container.h"

#include "proc/procfs.h"
#include "proc/scope/cgroup.h"
#include "sandbox/root.h"
#include "util/json.h"
#include "util/os/files.h"
#include "util/text.h"

#include <string.h>

#define CONTAINER_LOGS "/var/log/containers"
#define POD_LOGS "/var/log/pods"
#define NAMESPACE_FILE "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
#define DOCKER_FOLDER "/var/lib/docker/containers"
#define PODMAN_FOLDER "containers/storage/overlay-containers/"
#define ECS_LABEL "com.amazonaws.ecs."

/* Containers that are run with --rm are volatile, and with a transient store their list is in /run. */
static const char *const PODMAN_LISTS[] = {"/var/lib/" PODMAN_FOLDER "containers.json",
                                           "/var/lib/" PODMAN_FOLDER "volatile-containers.json",
                                           "/run/" PODMAN_FOLDER "volatile-containers.json"};

enum {
    MAX_JSON_BYTES = 8 * 1024 * 1024,
    MAX_NAME_BYTES = 256,
};

/* The kubelet keeps a link POD_NAMESPACE_CONTAINER-ID.log for each. */
static char *name_from_kubelet(const char *id)
{
    g_autofree char *ending = g_strdup_printf("-%s.log", id);
    g_autoptr(GDir) logs = g_dir_open(CONTAINER_LOGS, 0, NULL);
    for (const char *link; logs && (link = g_dir_read_name(logs));) {
        const char *name = strrchr(link, '_');
        if (name && g_str_has_suffix(name, ending))
            return text_from_bytes(name + 1, strlen(name + 1) - strlen(ending));
    }
    return NULL;
}

static json_t *read_json(const char *path)
{
    g_auto(descriptor) fd = file_open_regular(path);
    g_autoptr(GString) text = fd < 0 ? NULL : file_read(fd, MAX_JSON_BYTES);
    return text ? json_parse(text->str, text->len, NULL) : NULL;
}

/* NULL if it is missing or empty. */
static const char *label_of(const json_t *labels, const char *key)
{
    const char *value = json_text_at(labels, key);
    return value && *value ? value : NULL;
}

/* Gives what follows "word-", or NULL. */
static const char *after_word(const char *name, const char *word)
{
    return name && word && g_str_has_prefix(name, word) && name[strlen(word)] == '-' ? name + strlen(word) + 1 : NULL;
}

/* Kamal's name is SERVICE-ROLE[-DESTINATION]-VERSION, with _replaced_RANDOM once that version is deployed again. The
 * container of `kamal app exec` has only its image's label, the service. */
static void read_kamal(struct container *container, const json_t *labels)
{
    const char *service = label_of(labels, "service");
    const char *destination = label_of(labels, "destination");
    const char *rest = after_word(container->name, service);
    if (!rest)
        return;
    container->service = g_strdup(service);
    rest = after_word(rest, label_of(labels, "role"));
    rest = destination ? after_word(rest, destination) : rest;
    if (!rest)
        return;
    const char *ending = strstr(rest, "_replaced_");
    container->version = g_strndup(rest, ending ? (size_t)(ending - rest) : strlen(rest));
    container->env = g_strdup(destination);
    container->role = g_strdup(label_of(labels, "role"));
}

/* The names that ECS and Swarm give have a random part. */
static void read_docker(struct container *container, const char *id)
{
    g_autofree char *path = g_build_filename(DOCKER_FOLDER, id, "config.v2.json", NULL);
    g_autoptr(json_t) config = read_json(path);
    const char *name = json_text_at(config, "Name");
    const json_t *labels = json_object_get(json_object_get(config, "Config"), "Labels");
    const char *family = label_of(labels, ECS_LABEL "task-definition-family");
    container->name = name ? g_strdup(name + (*name == '/')) : NULL;
    container->service = g_strdup(family ? family : label_of(labels, "com.docker.swarm.service.name"));
    if (family) {
        container->version = g_strdup(label_of(labels, ECS_LABEL "task-definition-version"));
        container->role = g_strdup(label_of(labels, ECS_LABEL "container-name"));
    } else if (!container->service) {
        read_kamal(container, labels);
    }
}

static char *name_from_podman(const char *list, const char *id)
{
    g_autoptr(json_t) containers = read_json(list);
    for (size_t index = 0; index < json_array_size(containers); index++) {
        const json_t *container = json_array_get(containers, index);
        if (g_strcmp0(json_text_at(container, "id"), id) == 0)
            return g_strdup(json_string_value(json_array_get(json_object_get(container, "names"), 0)));
    }
    return NULL;
}

struct container container_of(const char *id)
{
    struct container container = {.name = id ? name_from_kubelet(id) : NULL};
    if (id && !container.name)
        read_docker(&container, id);
    for (size_t index = 0; id && !container.name && index < G_N_ELEMENTS(PODMAN_LISTS); index++)
        container.name = name_from_podman(PODMAN_LISTS[index], id);
    if (!container.service)
        container.service = g_strdup(container.name);
    return container;
}

void container_clear(struct container *container)
{
    g_free(container->name);
    g_free(container->service);
    g_free(container->version);
    g_free(container->env);
    g_free(container->role);
}

/* The kubelet keeps a folder NAMESPACE_NAME_UID for each pod. Unlike the pod's own files, it cannot be forged. */
static bool read_names_on_node(struct pod *pod)
{
    g_autoptr(GDir) logs = g_dir_open(POD_LOGS, 0, NULL);
    for (const char *folder; logs && (folder = g_dir_read_name(logs));) {
        g_auto(GStrv) parts = g_strsplit(folder, "_", 3);
        if (g_strv_length(parts) == 3 && strcmp(parts[2], pod->uid) == 0) {
            pod->namespace = text_from_bytes(parts[0], strlen(parts[0]));
            pod->name = text_from_bytes(parts[1], strlen(parts[1]));
            return true;
        }
    }
    return false;
}

static char *name_in_file(pid_t pid, const char *path)
{
    struct target_root root = target_root_of(pid, procfs_user(pid));
    g_auto(descriptor) fd = root.open(&root, path);
    g_autoptr(GString) content = fd < 0 ? NULL : file_read(fd, MAX_NAME_BYTES);
    const char *name = content ? g_strstrip(content->str) : "";
    return *name ? text_from_bytes(name, strlen(name)) : NULL;
}

static void read_names_in_pod(struct pod *pod, pid_t pid)
{
    pod->namespace = name_in_file(pid, NAMESPACE_FILE);
    pod->name = procfs_variable(pid, "HOSTNAME");
    if (!pod->name)
        pod->name = name_in_file(pid, "/etc/hostname");
}

struct pod *pod_of(pid_t pid)
{
    g_autofree char *membership = cgroup_membership(pid);
    char *uid = cgroup_pod_uid(membership);
    if (!uid)
        return NULL;
    struct pod *pod = g_new0(struct pod, 1);
    pod->uid = uid;
    if (!read_names_on_node(pod))
        read_names_in_pod(pod, pid);
    return pod;
}

void pod_free(struct pod *pod)
{
    if (!pod)
        return;
    g_free(pod->uid);
    g_free(pod->namespace);
    g_free(pod->name);
    g_free(pod);
}

char *pod_label(const struct pod *pod)
{
    if (pod->name && pod->namespace)
        return g_strdup_printf("%s/%s", pod->namespace, pod->name);
    return g_strdup(pod->name ? pod->name : pod->uid);
}

bool pod_is_called(const struct pod *pod, const char *wanted)
{
    g_autofree char *label = pod_label(pod);
    return g_ascii_strcasecmp(wanted, label) == 0 || g_ascii_strcasecmp(wanted, pod->uid) == 0 ||
           (pod->name && g_ascii_strcasecmp(wanted, pod->name) == 0);
}
