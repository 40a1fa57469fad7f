#include "format/source.h"

#include "proc/credentials.h"
#include "util/os/files.h"
#include "util/text.h"

#include <string.h>
#include <sys/stat.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    MAX_SOURCE_BYTES = 16 * 1024 * 1024,
    MAX_SHOWN_CHARACTERS = 100,
};

/* A target chose the path. So only regular files are opened, and under sudo only those that its user may read. */
static int open_source(const char *path, const char *folder)
{
    g_autoptr(Credentials) user = credentials_behind_sudo();
    g_autoptr(SavedRights) rights = credentials_act_as(user, NULL);
    if (!rights)
        return -1;
    for (const char *tail = path; folder && tail; tail = strchr(tail + 1, '/')) {
        g_autofree char *moved = g_build_filename(folder, tail, NULL);
        int file = file_open_regular(moved);
        if (file >= 0)
            return file;
    }
    return file_open_regular(path);
}

char *source_text(const char *path, const char *folder)
{
    g_auto(descriptor) file = path[0] && strlen(path) < PATH_MAX ? open_source(path, folder) : -1;
    struct stat status;
    bool has_text = file >= 0 && fstat(file, &status) == 0 && status.st_size > 0;
    g_autoptr(GString) source = has_text ? file_read(file, MAX_SOURCE_BYTES) : NULL;
    if (!source || strlen(source->str) != source->len)
        return NULL;
    return g_strdup(source->str + (g_str_has_prefix(source->str, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
}

char *source_line(const char *path, int32_t line, const char *folder)
{
    g_autofree char *source = line > 0 ? source_text(path, folder) : NULL;
    const char *start = source;
    for (int32_t number = 1; start && number < line; number++)
        start = strchr(start, '\n') ? strchr(start, '\n') + 1 : NULL;
    if (!start)
        return NULL;

    g_autofree char *text = g_strstrip(g_strdelimit(text_from_bytes(start, strcspn(start, "\n")), "\t", ' '));
    if (g_utf8_strlen(text, -1) <= MAX_SHOWN_CHARACTERS)
        return g_steal_pointer(&text);
    *g_utf8_offset_to_pointer(text, MAX_SHOWN_CHARACTERS) = '\0';
    return g_strconcat(text, "…", NULL);
}
