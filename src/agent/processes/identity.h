/* A process's tags, found with no configuration. */
#pragma once

#include "agent/processes/notices.h"
#include "ruby/process/process.h"
#include "util/json.h"

/* Where it runs, which seldom changes: container, pod, Ruby, and a service's name guessed from those. */
json_t *identity_of_place(const struct ruby_process *process, const char *membership, struct notices *notices);

/* The name of the app in a folder, which is above Capistrano's `current` and `releases/N`; NULL for "/". */
char *identity_of_folder(const char *path);
