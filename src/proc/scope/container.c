#include "proc/scope/container.h"

#include "util/json.h"
#include "util/os/files.h"
#include "util/text.h"

#include <string.h>

#define KUBELET_LOGS "/var/log/containers"
#define DOCKER_FOLDER "/var/lib/docker/containers"
#define PODMAN_LIST "/var/lib/containers/storage/overlay-containers/containers.json"

enum {
    MAX_JSON_BYTES = 8 * 1024 * 1024
};

/* The kubelet keeps a link POD_NAMESPACE_CONTAINER-ID.log for each. */
static char *ask_the_kubelet(const char *id)
{
    g_autofree char *ending = g_strdup_printf("-%s.log", id);
    g_autoptr(GDir) logs = g_dir_open(KUBELET_LOGS, 0, NULL);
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

static char *ask_docker(const char *id)
{
    g_autofree char *path = g_build_filename(DOCKER_FOLDER, id, "config.v2.json", NULL);
    g_autoptr(json_t) config = read_json(path);
    const char *name = json_text_at(config, "Name");
    return name ? g_strdup(name + (*name == '/')) : NULL;
}

static char *ask_podman(const char *id)
{
    g_autoptr(json_t) containers = read_json(PODMAN_LIST);
    for (size_t index = 0; index < json_array_size(containers); index++) {
        const json_t *container = json_array_get(containers, index);
        if (g_strcmp0(json_text_at(container, "id"), id) == 0)
            return g_strdup(json_string_value(json_array_get(json_object_get(container, "names"), 0)));
    }
    return NULL;
}

char *container_name_of(const char *id)
{
    char *name = ask_the_kubelet(id);
    name = name ? name : ask_docker(id);
    return name ? name : ask_podman(id);
}
