#include "util/os/terminal.h"

#include "util/text.h"

#include <unistd.h>

bool is_interactive(FILE *stream)
{
    return isatty(fileno(stream)) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

static bool wants_colour(FILE *stream)
{
    const char *refusal = g_getenv("NO_COLOR");
    return is_interactive(stream) && !(refusal && refusal[0]);
}

G_GNUC_PRINTF(4, 0)
static void print_between(FILE *stream, const char *before, const char *after, const char *format, va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    g_autofree char *safe = text_for_terminal(text);
    fprintf(stream, "%s%s%s\n", before, safe, after);
}

void print_line(FILE *stream, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_between(stream, "", "", format, arguments);
    va_end(arguments);
}

void print_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_between(stderr, wants_colour(stderr) ? "\033[33mwarning:\033[0m " : "warning: ", "", format, arguments);
    va_end(arguments);
}

void print_heading(FILE *stream, const char *format, ...)
{
    bool bold = wants_colour(stream);
    va_list arguments;
    va_start(arguments, format);
    print_between(stream, bold ? "\033[1m" : "", bold ? "\033[0m" : "", format, arguments);
    va_end(arguments);
}

int print_failure(const GError *error, int status)
{
    print_line(stderr, "rbprof-bpf: %s", error->message);
    return status;
}
