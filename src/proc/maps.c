#include "proc/maps.h"

#include "proc/procfs.h"

#include <string.h>
#include <sys/sysmacros.h>

#define DELETED " (deleted)"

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

/* Reads a number, and passes the character after it. */
static uint64_t take_number(const char **at, guint base)
{
    char *end;
    uint64_t number = g_ascii_strtoull(*at, &end, base);
    *at = end + (*end != '\0');
    return number;
}

/* A line is "START-END rwxp OFFSET MAJOR:MINOR INODE   NAME". */
const char *mapping_parse(const char *line, struct mapping *mapping)
{
    mapping->start = take_number(&line, 16);
    mapping->end = take_number(&line, 16);
    line += strcspn(line, " ");
    mapping->offset = take_number(&line, 16);
    unsigned int major = (unsigned int)take_number(&line, 16);
    mapping->device = makedev(major, (unsigned int)take_number(&line, 16));
    mapping->inode = take_number(&line, 10);
    return line + strspn(line, " ");
}

/* `reserved` is for a line that allows no access. */
static void add_line(struct maps *maps, const char *line, bool reserved)
{
    struct mapping mapping;
    const char *name = mapping_parse(line, &mapping);
    struct address_range range = {mapping.start, mapping.end};
    struct address_range *last =
        maps->generated->len ? &g_array_index(maps->generated, struct address_range, maps->generated->len - 1) : NULL;
    if (name[0] == '/' && !reserved) {
        mapping.path = g_strndup(name, strlen(name) - (g_str_has_suffix(name, DELETED) ? strlen(DELETED) : 0));
        g_array_append_val(maps->mappings, mapping);
    }
    if (strchr(name, '/') || g_str_equal(name, "[vsyscall]"))
        return;
    if (g_str_equal(name, "[vdso]"))
        maps->vdso = range;
    else if (last && last->end == range.start)
        last->end = range.end;
    else if (!reserved && maps->generated->len < MAX_GENERATED_RANGES)
        g_array_append_val(maps->generated, range);
}

struct maps *maps_parse(const char *text)
{
    struct maps *maps = g_rc_box_new0(struct maps);
    maps->mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
    g_array_set_clear_func(maps->mappings, clear_mapping);
    maps->generated = g_array_new(FALSE, FALSE, sizeof(struct address_range));

    for (const char *line = text, *end; *line; line = end + (*end != '\0')) {
        end = strchrnul(line, '\n');
        const char *permissions = line + strcspn(line, " \n");
        bool reserved = maps->generated->len > 0 && strncmp(permissions, " ---", 4) == 0;
        if (end - permissions < 6 || !(reserved || permissions[3] == 'x'))
            continue;
        g_autofree char *copy = g_strndup(line, (size_t)(end - line));
        add_line(maps, copy, reserved);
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
