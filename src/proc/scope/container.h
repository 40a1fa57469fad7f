/* The names of containers and Kubernetes pods, from the files that their runtimes keep. No API is asked. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

char *container_name_of(const char *id); /* UTF-8, or NULL */

struct pod {
    char *uid;
    char *namespace; /* these two are NULL if they cannot be found */
    char *name;
};

struct pod *pod_of(pid_t pid); /* NULL if it is in none */
void pod_free(struct pod *pod);

typedef struct pod Pod;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pod, pod_free)

char *pod_label(const struct pod *pod);                        /* NAMESPACE/NAME, or as much as is known */
bool pod_is_called(const struct pod *pod, const char *wanted); /* [NAMESPACE/]NAME, or the uid */
