/* The names of containers and Kubernetes pods, from the files that their runtimes keep. No API is asked. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/* Each is UTF-8, or NULL. */
struct container {
    char *name;
    char *service; /* the same from one deploy to the next */
    char *version;
    char *env;
    char *role; /* within its service, such as web or job */
};

struct container container_of(const char *id); /* the id may be NULL */
void container_clear(struct container *container);

typedef struct container Container;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Container, container_clear)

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
