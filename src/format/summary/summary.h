/* The findings of a digest on one screen, each with the command that shows more. */
#pragma once

#include "format/summary/wording.h"

enum {
    SUMMARY_LINES = 30
};

/* `arguments` are those that make `report` read the same samples, quoted for a shell; with NULL there are no commands.
 * What does not fit in `lines` is left out, the least telling first. Only a command may be over SUMMARY_COLUMNS. */
GString *summary_text(struct digest *digest, const char *arguments, guint lines);

void summary_add_losses(GString *text, const struct profile *profile); /* a line, if there are any */
guint summary_count_lines(const GString *text);
void summary_add_path(GString *arguments, const char *path); /* as one more of them */
