#include "util/os/log.h"

#include "util/clock.h"
#include "util/os/files.h"
#include "util/text.h"

#include <string.h>
#include <sys/stat.h>
#include <syslog.h>

/* The variable alone is not enough, since it is inherited past a redirection. */
static bool stderr_is_the_journal(void)
{
    const char *journal = g_getenv("JOURNAL_STREAM");
    struct stat status;
    if (!journal || fstat(STDERR_FILENO, &status) != 0)
        return false;
    g_autofree char *stream = g_strdup_printf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(journal, stream) == 0;
}

G_GNUC_PRINTF(3, 0)
static void write_line(int priority, const char *level, const char *format, va_list arguments)
{
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    g_autofree char *text = text_for_terminal(message);
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format(now, "%FT%TZ");
    g_autofree char *line = stderr_is_the_journal() ? g_strdup_printf("<%d>%s\n", priority, text)
                                                    : g_strdup_printf("%s %s: %s\n", time, level, text);
    file_write_all(STDERR_FILENO, line, strlen(line));
}

void log_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(LOG_ERR, "error", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(LOG_WARNING, "warning", format, arguments);
    va_end(arguments);
}

void log_info(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(LOG_INFO, "info", format, arguments);
    va_end(arguments);
}

bool log_is_due(uint64_t *next_ns)
{
    uint64_t now_ns = monotonic_ns();
    if (now_ns < *next_ns)
        return false;
    *next_ns = now_ns + 600 * SECOND_NS;
    return true;
}
