#include "binary/debug_file.h"

#include <string.h>
#include <zlib.h>

enum {
    MAX_CHECKSUMMED_BYTES = 1024 * 1024 * 1024
};

static bool has_checksum(const struct elf_file *file, uint32_t checksum)
{
    int fd = elf_file_descriptor(file);
    uLong sum = crc32(0, NULL, 0);
    Bytef block[65536];
    off_t at = 0;
    for (ssize_t count; at < MAX_CHECKSUMMED_BYTES && (count = pread(fd, block, sizeof(block), at)) > 0; at += count)
        sum = crc32(sum, block, (uInt)count);
    return sum == checksum;
}

/* Unless `build_id` is NULL, the file must have it. */
static struct elf_file *open_build(const struct target_root *root, const char *path, const char *build_id)
{
    int fd = root->open(root, path);
    g_autoptr(ElfFile) file = fd < 0 ? NULL : elf_file_new(fd, NULL);
    g_autofree char *found_id = file ? elf_file_build_id(file) : NULL;
    return !build_id || g_strcmp0(found_id, build_id) == 0 ? g_steal_pointer(&file) : NULL;
}

static char *place_by_build_id(const char *build_id)
{
    return g_strdup_printf(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", build_id, build_id + 2);
}

struct elf_file *debug_file_find(const struct elf_file *binary, const char *path, const struct target_root *root,
                                 char **found_path)
{
    /* The section holds a file name, padded to four bytes, and that file's CRC-32. */
    size_t size;
    uint32_t checksum = 0;
    const char *section = elf_file_section(binary, ".gnu_debuglink", &size);
    g_autofree char *link = size > sizeof(checksum) ? g_strndup(section, size - sizeof(checksum)) : NULL;
    g_autofree char *build_id = elf_file_build_id(binary);
    g_autoptr(GPtrArray) places = g_ptr_array_new_with_free_func(g_free);
    if (build_id)
        g_ptr_array_add(places, place_by_build_id(build_id));
    if (link && !strchr(link, '/')) {
        memcpy(&checksum, section + size - sizeof(checksum), sizeof(checksum));
        g_autofree char *folder = g_path_get_dirname(path);
        g_ptr_array_add(places, g_build_filename(folder, link, NULL));
        g_ptr_array_add(places, g_build_filename(folder, ".debug", link, NULL));
        g_ptr_array_add(places, g_build_filename(DEBUG_FOLDER, folder, link, NULL));
    }

    for (guint index = 0; index < places->len; index++) {
        g_autoptr(ElfFile) file = open_build(root, places->pdata[index], build_id);
        /* A link may bear the binary's own name, and the binary has the right build id. */
        if (!file || !(elf_file_has_section(file, ".debug_info") || elf_file_has_section(file, ".zdebug_info")) ||
            !(build_id || has_checksum(file, checksum)))
            continue;
        if (found_path)
            *found_path = g_strdup(places->pdata[index]);
        return g_steal_pointer(&file);
    }
    return NULL;
}

/* The section holds a path, which may be relative to the file's own, and then a build id. */
struct elf_file *debug_file_find_common(const struct elf_file *file, const char *path, const struct target_root *root,
                                        GError **error)
{
    size_t size;
    const char *link = elf_file_section(file, COMMON_DEBUG_LINK, &size);
    size_t length = link ? strnlen(link, size) : 0;
    g_autofree char *build_id =
        length < size ? hex_of_build_id((const uint8_t *)link + length + 1, size - length - 1) : NULL;
    if (!build_id) {
        fail(error, "its " COMMON_DEBUG_LINK " cannot be read");
        return NULL;
    }

    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *named = g_canonicalize_filename(link, folder[0] == '/' ? folder : "/");
    g_autofree char *by_id = place_by_build_id(build_id);
    struct elf_file *common = open_build(root, named, build_id);
    if (!common && !(common = open_build(root, by_id, build_id)))
        fail(error, "its DWARF continues in %s, which is missing, unreadable or of another build", named);
    return common;
}
