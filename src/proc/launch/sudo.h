/* The environment that a user had before sudo reset it, which the sudo process above this one still holds. It is for
 * that user's commands alone: nothing of it is set in a process that runs as root. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* The variables that sudo took from this user or replaced, as NAME=VALUE. Those that were given to sudo or set since
 * are not among them. It is empty unless we are root through that user's sudo, and for root itself. */
GStrv sudo_lost_variables(uid_t user);
