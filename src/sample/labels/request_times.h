/* From when to when each request has been seen, by its number: see requests.h. */
#pragma once

#include <stdint.h>

struct request_times;

struct request_times *request_times_new(void);
void request_times_free(struct request_times *times);

/* The request was under way during all this time. Number 0 is passed over, and `times` may be NULL. */
void request_times_extend(struct request_times *times, uint64_t number, uint64_t first_ns, uint64_t last_ns);

uint64_t request_times_ms(struct request_times *times, uint64_t number); /* rounded up, from 1; 0 if it is not known */

/* Forgets those that have not been used since the last call. */
void request_times_age(struct request_times *times);
