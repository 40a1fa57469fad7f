/* The latest name of each request. A tracer often names one late, and that name then holds for all of its samples. */
#pragma once

#include <stdint.h>

struct endpoints;

struct endpoints *endpoints_new(void);
void endpoints_free(struct endpoints *endpoints);

/* `endpoint` is NULL if the request has none now. Gives the latest that it had, or NULL; borrowed until the next call.
 */
const char *endpoints_note(struct endpoints *endpoints, uint32_t pid, uint64_t root_span_id, const char *endpoint);

/* Forgets those that have not been noted since the last time. */
void endpoints_age(struct endpoints *endpoints);
