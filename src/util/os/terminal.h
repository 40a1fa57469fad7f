/* Talking to the user. Results go to stdout, and all else to stderr. */
#pragma once

#include "util/errors.h"

#include <stdio.h>

/* One line, in which nothing can act on the terminal. */
void print_line(FILE *stream, const char *format, ...) G_GNUC_PRINTF(2, 3);
void print_warning(const char *format, ...) G_GNUC_PRINTF(1, 2);
void print_heading(FILE *stream, const char *format, ...) G_GNUC_PRINTF(2, 3); /* bold, where colour is welcome */

/* Prints the error, and gives `status`. */
int print_failure(const GError *error, int status);

bool is_interactive(FILE *stream); /* a terminal that understands escape sequences */
