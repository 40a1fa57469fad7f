/* libcurl, loaded when a destination needs it. Linked in, it would cost every other command megabytes and start-up time
 * for some thirty libraries. */
#pragma once

#include "util/errors.h"

#include <curl/curl.h>

/* clang-format off */
#define LIBCURL_FUNCTIONS(X) \
    X(global_init) X(slist_append) X(slist_free_all) \
    X(easy_init) X(easy_setopt) X(easy_getinfo) X(easy_strerror) X(easy_cleanup) \
    X(multi_init) X(multi_add_handle) X(multi_perform) X(multi_poll) X(multi_info_read) X(multi_remove_handle) \
    X(multi_cleanup)
/* clang-format on */

struct libcurl {
#define LIBCURL_MEMBER(name) __typeof__(curl_##name) *(name);
    LIBCURL_FUNCTIONS(LIBCURL_MEMBER)
#undef LIBCURL_MEMBER
};

/* Not from two threads at once. The library stays loaded. */
bool libcurl_load(struct libcurl *curl, GError **error);
