#include "util/os/log.h"

#include "util/clock.h"
#include "util/os/files.h"
#include "util/text.h"

#include <string.h>
#include <sys/stat.h>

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

void log_write(int priority, const char *format, ...)
{
    static const char *const LEVELS[] = {[LOG_ERR] = "error", [LOG_WARNING] = "warning", [LOG_INFO] = "info"};
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = text_for_terminal(message);
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format(now, "%FT%TZ");
    g_autofree char *line = stderr_is_the_journal() ? g_strdup_printf("<%d>%s\n", priority, text)
                                                    : g_strdup_printf("%s %s: %s\n", time, LEVELS[priority], text);
    file_write_all(STDERR_FILENO, line, strlen(line));
}

bool log_is_due(uint64_t *next_ns)
{
    uint64_t now_ns = monotonic_ns();
    if (now_ns < *next_ns)
        return false;
    *next_ns = now_ns + 600 * SECOND_NS;
    return true;
}
