/* Warnings that could come for every process or period: each is logged once an hour, and only so many of them. */
#pragma once

#include <glib.h>

struct notices;

struct notices *notices_new(void);
void notices_free(struct notices *notices);

/* Two that differ only in their numbers count as one. */
void notices_warn(struct notices *notices, const char *format, ...) G_GNUC_PRINTF(2, 3);
