/* Posting to one destination, over a connection that is kept. One thread uses it at a time. */
#pragma once

#include "export/destination.h"
#include "export/outcome.h"

struct http;

/* Borrows the path and the destination, which has been checked. */
struct http *http_new(const struct destination *destination, const char *path, GError **error);
void http_free(struct http *http);

/* Adds basic authentication. If the server gave a status, `answer` gets the body that came with it. */
struct outcome http_post(struct http *http, const GPtrArray *headers, GBytes *body, GBytes **answer);

/* Makes the outcome's status and the start of this message its reason, with the destination's secrets starred out. */
void http_quote(const struct http *http, struct outcome *outcome, const char *message, size_t length);

void http_disconnect(struct http *http);
void http_cancel(struct http *http); /* from any thread: this post and all later ones fail at once */
