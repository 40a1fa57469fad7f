#include "proc/scope/pod.h"

#include "proc/procfs.h"
#include "proc/scope/cgroup.h"
#include "sandbox/root.h"
#include "util/os/files.h"
#include "util/text.h"

#include <string.h>

#define KUBELET_LOGS "/var/log/pods"
#define NAMESPACE_FILE "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

enum {
    MAX_NAME_BYTES = 256
};

/* The kubelet keeps a folder NAMESPACE_NAME_UID for each pod. Unlike the pod's own files, it cannot be forged. */
static bool ask_the_node(struct pod *pod)
{
    g_autoptr(GDir) logs = g_dir_open(KUBELET_LOGS, 0, NULL);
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
    g_auto(descriptor) fd = root.opener.open(&root.opener, path);
    g_autoptr(GString) content = fd < 0 ? NULL : file_read(fd, MAX_NAME_BYTES);
    const char *name = content ? g_strstrip(content->str) : "";
    return *name ? text_from_bytes(name, strlen(name)) : NULL;
}

static void ask_the_pod(struct pod *pod, pid_t pid)
{
    pod->namespace = name_in_file(pid, NAMESPACE_FILE);
    pod->name = procfs_variable(pid, "HOSTNAME");
    if (!pod->name)
        pod->name = name_in_file(pid, "/etc/hostname");
}

struct pod *pod_of(pid_t pid)
{
    g_autofree char *membership = cgroup_membership(pid);
    char *uid = membership ? cgroup_pod_uid(membership) : NULL;
    if (!uid)
        return NULL;
    struct pod *pod = g_new0(struct pod, 1);
    pod->uid = uid;
    if (!ask_the_node(pod))
        ask_the_pod(pod, pid);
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
