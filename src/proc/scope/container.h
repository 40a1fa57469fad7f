/* A container's name, from the files that its runtime keeps on the host. No API is asked. */
#pragma once

char *container_name_of(const char *id); /* UTF-8, or NULL */
