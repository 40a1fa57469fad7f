/* Posting to one destination, over a connection that is kept. One thread uses it at a time. */
#pragma once

#include "export/backends/protocol.h"

struct response {
    int status; /* 0 if there was no answer */
    int cause;  /* libcurl's code for that */
    uint64_t retry_after_ns;
    char text[256]; /* the start of the body, or why there was no answer; with no secret in it */
};

struct http;

/* Borrows the destination, which has been checked. */
struct http *http_new(const struct destination *destination, const char *path, GError **error);
void http_free(struct http *http);

struct response http_post(struct http *http, const struct request *request);
void http_disconnect(struct http *http);
void http_cancel(struct http *http); /* from any thread: this post and all later ones fail at once */
