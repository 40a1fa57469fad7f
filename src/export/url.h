/* The URLs of destinations and proxies, which may hold passwords. */
#pragma once

#include <glib.h>

/* NULL unless it has a scheme and a host. Its parts are still percent-encoded. */
GUri *url_parse(const char *url);

const char *url_socket(const char *url); /* the path in a unix:// URL, else NULL */

/* Without user, password and query, even if it is malformed. */
char *url_describe(const char *url);

/* Where to post: without user and password, and with `path` at the end of its own. */
char *url_with_path(GUri *url, const char *path);
