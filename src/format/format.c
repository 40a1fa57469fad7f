#include "format/format.h"

#include "format/pprof/pprof.h"
#include "profile/transform/groups.h"

#define SPARE_BYTES (UINT64_C(128) << 20)
#define BYTES_PER_FILE_BYTE 1024
#define MAX_BYTES (UINT64_C(1) << 30)

static GBytes *encode_pprof(const struct view *view)
{
    return pprof_encode(view->profile);
}

/* An extension comes before any that it ends with. */
static const struct format FORMATS[] = {
    {"top", {".txt"}, top_encode, .tabulates = true},
    {"lines", {NULL}, lines_encode, .tabulates = true},
    {"summary", {NULL}, summary_encode, .tabulates = true},
    {"requires", {NULL}, requires_encode, .of_files = true},
    {"folded", {".folded"}, folded_encode, .tabulates = false},
    {"html", {".html"}, html_encode, .tabulates = true, .interactive = true},
    {"speedscope", {".speedscope.json"}, speedscope_encode, .tabulates = false},
    {"firefox", {".firefox.json"}, firefox_encode, .tabulates = false},
    {"pprof", {".pb.gz", ".pprof"}, encode_pprof, .binary = true},
    {"json", {".json"}, json_encode, .tabulates = true},
};

const struct format *format_named(const char *name, GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (const struct format *format = FORMATS; format < FORMATS + G_N_ELEMENTS(FORMATS); format++) {
        if (g_ascii_strcasecmp(format->name, name) == 0)
            return format;
        g_string_append_printf(names, "%s%s", names->len ? ", " : "", format->name);
    }
    fail(error, "there is no format \"%s\"; there are %s", name, names->str);
    return NULL;
}

const struct format *format_for_path(const char *path, GError **error)
{
    g_autofree char *lower = g_ascii_strdown(path, -1);
    g_autoptr(GString) known = g_string_new(NULL);
    for (const struct format *format = FORMATS; format < FORMATS + G_N_ELEMENTS(FORMATS); format++) {
        for (size_t index = 0; index < G_N_ELEMENTS(format->extensions) && format->extensions[index]; index++) {
            if (g_str_has_suffix(lower, format->extensions[index]))
                return format;
            g_string_append_printf(known, "%s%s", known->len ? ", " : "", format->extensions[index]);
        }
    }
    fail(error, "cannot tell a format from the name %s; give --format, or end it in one of %s", path, known->str);
    return NULL;
}

size_t format_limit(const struct profile *profile)
{
    uint64_t file_bytes = profile_get_header(profile)->file_bytes;
    return file_bytes ? MIN(SPARE_BYTES + file_bytes * BYTES_PER_FILE_BYTE, MAX_BYTES) : SIZE_MAX;
}

GBytes *format_finish(GString *text, size_t limit)
{
    if (text->len <= limit)
        return g_string_free_to_bytes(text);
    g_string_free(text, TRUE);
    return NULL;
}

GBytes *format_encode(const struct format *format, const struct view *view)
{
    if (!view->group_by || format->tabulates)
        return format->encode(view);
    g_autoptr(Profile) rooted = groups_as_roots(view->profile, view->group_by);
    struct view plain = *view;
    plain.profile = rooted;
    plain.type = (uint32_t)profile_find_type(rooted, profile_type_name(view->profile, view->type));
    plain.group_by = NULL;
    return format->encode(&plain);
}
