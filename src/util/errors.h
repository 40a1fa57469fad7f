/* The one error convention: a function that can fail returns false or NULL and sets a GError, whose message says
 * what failed, on what, and what to do. Callers add context with g_prefix_error, and the command prints it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum error_code {
    ERROR_FAILED,
    ERROR_NOT_RUBY,
    ERROR_NOT_READY, /* a Ruby whose VM is not set up yet */
    ERROR_MISMATCH,  /* a layout did not fit the process, which may only have been changing as it was read */
    ERROR_GONE,      /* the process has ended */
    ERROR_DENIED,
    ERROR_PENDING, /* a file is still being parsed: ask again soon */
};

/* Each sets the error and returns false. */
bool fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool fail_as(GError **error, enum error_code code, const char *format, ...) G_GNUC_PRINTF(3, 4);
bool fail_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3); /* adds ": " and errno's text */

bool error_is(const GError *error, enum error_code code);
