#include "agent/processes/notices.h"

#include "util/clock.h"
#include "util/os/log.h"

#include <string.h>

#define FORGET_AFTER_NS (3600 * SECOND_NS)

enum {
    MOST_NOTICES = 100
};

void notices_clear(struct notices *notices)
{
    g_clear_pointer(&notices->given, g_hash_table_unref);
}

/* A number that stands alone is a pid or a count. One within a word, as in a version, tells warnings apart. */
static char *without_numbers(const char *message)
{
    g_auto(GStrv) words = g_strsplit(message, " ", -1);
    for (char **word = words; *word; word++)
        if (!(*word)[strspn(*word, G_CSET_DIGITS ",:;")])
            **word = '\0';
    return g_strjoinv(" ", words);
}

void notices_warn(struct notices *notices, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    if (monotonic_ns() >= notices->forget_ns) {
        notices_clear(notices);
        notices->given = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        notices->forget_ns = monotonic_ns() + FORGET_AFTER_NS;
    }
    if (g_hash_table_size(notices->given) < MOST_NOTICES && g_hash_table_add(notices->given, without_numbers(message)))
        log_warning("%s%s", message,
                    g_hash_table_size(notices->given) < MOST_NOTICES ? "" : "; no more such warnings this hour");
}
