#include "diff/formats/formats.h"

#include <string.h>

static const struct verdict_format FORMATS[] = {
    {"text", ".txt", verdict_text},   {"json", ".json", verdict_json}, {"markdown", ".md", verdict_markdown},
    {"junit", ".xml", verdict_junit}, {"html", ".html", verdict_html},
};

static const struct verdict_format *find(const char *text, bool by_extension, GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);
    g_autofree char *lower = g_ascii_strdown(text, -1);
    for (const struct verdict_format *format = FORMATS; format < FORMATS + G_N_ELEMENTS(FORMATS); format++) {
        if (by_extension ? g_str_has_suffix(lower, format->extension) : strcmp(lower, format->name) == 0)
            return format;
        g_string_append_printf(known, "%s%s", known->len ? ", " : "", by_extension ? format->extension : format->name);
    }
    if (by_extension)
        fail(error, "cannot tell a format from the name %s; give --format, or end it in one of %s", text, known->str);
    else
        fail(error, "there is no format \"%s\"; there are %s", text, known->str);
    return NULL;
}

const struct verdict_format *verdict_format_named(const char *name, GError **error)
{
    return find(name, false, error);
}

const struct verdict_format *verdict_format_for_path(const char *path, GError **error)
{
    return find(path, true, error);
}
