/* Text, and making it of bytes that came from a target or a file. The caller frees what is made. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Valid UTF-8: a NUL, or a byte that is no part of a character, becomes \xNN. */
char *text_from_bytes(const void *bytes, size_t length);

/* The same, with whatever a terminal would act on written out too: controls, and marks that reorder a line. */
char *text_for_terminal(const char *text);

enum {
    DECIMAL_BYTES = 11
};

/* Written at the end of `digits`, in a tenth of the time that printf takes. */
const char *text_decimal(uint32_t number, char digits[DECIMAL_BYTES]);

/* As one word of a shell's command, which has quotes only if it needs them. */
char *text_for_shell(const char *text);

/* A file as editors and shells save it: UTF-8, or with a byte-order mark UTF-8 or UTF-16. The result has no mark. */
GString *text_from_document(const char *bytes, size_t length, GError **error);

/* The word that this is most likely a slip for, which is borrowed; NULL if none is close. */
const char *text_nearest(const char *word, const char *const *words, size_t count);

/* For g_ptr_array_sort, on an array of strings. */
gint text_compare_elements(gconstpointer left, gconstpointer right);

bool bytes_start_with(const void *bytes, size_t length, const char *mark);

static inline const char *plural(uint64_t count, const char *ending)
{
    return count == 1 ? "" : ending;
}
