/* Warnings that could come for every process or period: each is logged once an hour, and at most 100 in that hour. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* It starts as all zeros. */
struct notices {
    GHashTable *given; /* this hour's messages, without their numbers */
    uint64_t forget_ns;
};

void notices_clear(struct notices *notices);

/* Two that differ only in their numbers count as one. */
void notices_warn(struct notices *notices, const char *format, ...) G_GNUC_PRINTF(2, 3);
