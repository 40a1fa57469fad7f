/* What the current task is about to wait on, from the kernel's own tables. */
#pragma once

#include "core/maps.h"

/* Fills in all of sample.wait that comes of the system call, and sample.peer, for the loaded thread. */
int describe_wait(walk_ref ref);
