#include "util/errors.h"

#include <errno.h>
#include <stdarg.h>

static GQuark domain(void)
{
    return g_quark_from_static_string("rbprof-bpf");
}

G_GNUC_PRINTF(3, 0)
static void set_error(GError **error, enum error_code code, const char *format, va_list arguments)
{
    if (error)
        g_propagate_error(error, g_error_new_valist(domain(), (gint)code, format, arguments));
}

bool fail(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_error(error, ERROR_FAILED, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_as(GError **error, enum error_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_error(error, code, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_errno(GError **error, const char *format, ...)
{
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    enum error_code code = cause == EACCES || cause == EPERM ? ERROR_DENIED : ERROR_FAILED;
    return fail_as(error, code, "%s: %s", what, g_strerror(cause));
}

bool error_is(const GError *error, enum error_code code)
{
    return g_error_matches(error, domain(), (gint)code);
}
