/* Which values of one label a profile keeps, so that it does not grow with every process or thread that comes and goes.
 *
 * The first `free_places` values are kept. After that one request in so many is granted, and its value is kept from
 * then on, so a value that has a good share of the samples soon gets in. Those odds halve with every 256 that do, so
 * the number of values grows with the logarithm of the number of samples. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct label_quota;

struct label_quota *label_quota_new(uint32_t free_places);
void label_quota_free(struct label_quota *quota);

bool label_quota_request(struct label_quota *quota, const char *value);   /* for one sample */
bool label_quota_has_place(struct label_quota *quota, const char *value); /* it takes a free one, but no chance */
