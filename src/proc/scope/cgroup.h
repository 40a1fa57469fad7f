/* Control groups, version 1 and 2, and the containers and pods that their names identify. */
#pragma once

#include "util/errors.h"

#include <sys/types.h>

/* The text of /proc/PID/cgroup, which the functions below take as `membership`; NULL, which they take
 * too, if the process has gone. */
char *cgroup_membership(pid_t pid);

/* NULL if there is none. */
char *cgroup_container_id(const char *membership);
char *cgroup_pod_uid(const char *membership);
char *cgroup_service(const char *membership); /* its systemd service, without any instance or ".service" */
char *container_id_of(pid_t pid);

/* One group that the user named, with all below it. */
struct cgroup;

/* `path` is a folder under a cgroup mount, or a group's name as /proc/PID/cgroup has it. */
struct cgroup *cgroup_new(const char *path, GError **error);
void cgroup_free(struct cgroup *cgroup);
bool cgroup_contains(const struct cgroup *cgroup, const char *membership);

/* The group that limits a process's memory, or NULL. */
struct cgroup *cgroup_of_memory(const char *membership);

/* The most of its memory limit that it or a group above it uses, without inactive file pages; 0 if none has one. */
double cgroup_memory_share(const struct cgroup *cgroup);
