#include "diff/formats/formats.h"

#include <string.h>

static const struct verdict_format FORMATS[] = {
    {"text", ".txt", verdict_text},   {"json", ".json", verdict_json}, {"markdown", ".md", verdict_markdown},
    {"junit", ".xml", verdict_junit}, {"html", ".html", verdict_html},
};

static const struct verdict_format *find(const char *text, bool by_extension, GString *known)
{
    g_autofree char *lower = g_ascii_strdown(text, -1);
    for (const struct verdict_format *format = FORMATS; format < FORMATS + G_N_ELEMENTS(FORMATS); format++) {
        if (by_extension ? g_str_has_suffix(lower, format->extension) : strcmp(lower, format->name) == 0)
            return format;
        g_string_append_printf(known, "%s%s", known->len ? ", " : "", by_extension ? format->extension : format->name);
    }
    return NULL;
}

const struct verdict_format *verdict_format_named(const char *name, GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);
    const struct verdict_format *format = find(name, false, known);
    if (!format)
        fail(error, "there is no format \"%s\"; there are %s", name, known->str);
    return format;
}

const struct verdict_format *verdict_format_for_path(const char *path, GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);
    const struct verdict_format *format = find(path, true, known);
    if (!format)
        fail(error, "cannot tell a format from the name %s; give --format, or end it in one of %s", path, known->str);
    return format;
}
