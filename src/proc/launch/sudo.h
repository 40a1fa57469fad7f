/* The environment that a user had before sudo reset it, which the sudo process above this one still holds. It is for
 * that user's commands alone: nothing of it is set in a process that runs as root. */
#pragma once

#include "proc/credentials.h"

/* As credentials_become, and then gives the user back what sudo took. False, with errno, on failure. */
bool sudo_become(const struct credentials *credentials);

/* The file that a command will be after that, or NULL for none. It is `name` itself unless sudo replaced the user's
 * PATH. `credentials` may be NULL. */
char *sudo_find_program(const struct credentials *credentials, const char *name);
