#include "proc/maps.h"

#include "proc/procfs.h"

#include <string.h>
#include <sys/sysmacros.h>

#define DELETED " (deleted)"
#define VDSO "[vdso]"
#define VSYSCALL "[vsyscall]"

enum {
    MAX_MAPS_BYTES = 64 * 1024 * 1024,
    MAX_GENERATED_RANGES = 256,
};

static void clear_mapping(gpointer mapping)
{
    g_free(((struct mapping *)mapping)->path);
}

static void clear_maps(gpointer maps)
{
    g_array_unref(((struct maps *)maps)->mappings);
    g_array_unref(((struct maps *)maps)->generated);
}

/* A line is "START-END rwxp OFFSET MAJOR:MINOR INODE   PATH". */
bool mapping_parse(const char *line, struct mapping *mapping)
{
    g_autofree char *copy = g_strndup(line, strcspn(line, "\n"));
    g_auto(GStrv) fields = g_strsplit(copy, " ", 6);
    if (g_strv_length(fields) < 6)
        return false;
    char *dash;
    mapping->start = g_ascii_strtoull(fields[0], &dash, 16);
    mapping->end = *dash ? g_ascii_strtoull(dash + 1, NULL, 16) : 0;
    mapping->offset = g_ascii_strtoull(fields[2], NULL, 16);
    char *colon;
    unsigned int major = (unsigned int)g_ascii_strtoull(fields[3], &colon, 16);
    mapping->device = makedev(major, *colon ? (unsigned int)g_ascii_strtoull(colon + 1, NULL, 16) : 0);
    mapping->inode = g_ascii_strtoull(fields[4], NULL, 10);

    const char *path = g_strchug(fields[5]);
    if (path[0] != '/')
        return false;
    mapping->path = g_strndup(path, strlen(path) - (g_str_has_suffix(path, DELETED) ? strlen(DELETED) : 0));
    return true;
}

/* For the lines that map no file's code. */
static void parse_other_line(const char *line, size_t length, const char *permissions, struct maps *maps)
{
    bool reserved = memcmp(permissions, " ---", 4) == 0;
    if ((permissions[3] != 'x' && !(reserved && maps->generated->len > 0)) || memchr(line, '/', length))
        return;

    char *dash;
    struct address_range range = {.start = g_ascii_strtoull(line, &dash, 16)};
    range.end = *dash == '-' ? g_ascii_strtoull(dash + 1, NULL, 16) : 0;
    struct address_range *last =
        maps->generated->len ? &g_array_index(maps->generated, struct address_range, maps->generated->len - 1) : NULL;
    if (memmem(line, length, VDSO, strlen(VDSO)))
        maps->vdso = range;
    else if (last && last->end == range.start)
        last->end = range.end;
    else if (!reserved && maps->generated->len < MAX_GENERATED_RANGES &&
             !memmem(line, length, VSYSCALL, strlen(VSYSCALL)))
        g_array_append_val(maps->generated, range);
}

struct maps *maps_parse(const char *text)
{
    struct maps *maps = g_rc_box_new0(struct maps);
    maps->mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
    g_array_set_clear_func(maps->mappings, clear_mapping);
    maps->generated = g_array_new(FALSE, FALSE, sizeof(struct address_range));

    for (const char *line = text; *line;) {
        const char *end = strchrnul(line, '\n');
        const char *permissions = memchr(line, ' ', (size_t)(end - line));
        bool is_whole = permissions && end - permissions >= 6;
        struct mapping mapping;
        if (is_whole && permissions[3] == 'x' && mapping_parse(line, &mapping))
            g_array_append_val(maps->mappings, mapping);
        else if (is_whole)
            parse_other_line(line, (size_t)(end - line), permissions, maps);
        line = *end ? end + 1 : end;
    }
    return maps;
}

struct maps *maps_read(pid_t pid, GError **error)
{
    g_autoptr(GString) text = procfs_read(pid, "maps", MAX_MAPS_BYTES);
    if (!text) {
        procfs_fail(pid, error);
        return NULL;
    }
    return maps_parse(text->str);
}

struct maps *maps_ref(struct maps *maps)
{
    return g_rc_box_acquire(maps);
}

void maps_unref(struct maps *maps)
{
    if (maps)
        g_rc_box_release_full(maps, clear_maps);
}

const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
    for (guint index = 0; index < maps->mappings->len; index++) {
        const struct mapping *mapping = &g_array_index(maps->mappings, struct mapping, index);
        if (address >= mapping->start && address < mapping->end)
            return mapping;
    }
    return NULL;
}
