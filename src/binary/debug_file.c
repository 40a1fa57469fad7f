#include "binary/debug_file.h"

#include <string.h>
#include <zlib.h>

enum {
    MAX_CHECKSUMMED_BYTES = 1024 * 1024 * 1024
};

struct sought {
    char *build_id;
    char *link;
    uint32_t checksum; /* of the linked file */
};

/* The section holds a file name, padded to four bytes, and a CRC-32. */
static void read_link(const struct elf_file *binary, struct sought *sought)
{
    g_autoptr(GBytes) section = elf_file_section(binary, ".gnu_debuglink");
    gsize size = 0;
    const char *bytes = section ? g_bytes_get_data(section, &size) : NULL;
    if (size <= sizeof(sought->checksum))
        return;
    size -= sizeof(sought->checksum);
    memcpy(&sought->checksum, bytes + size, sizeof(sought->checksum));
    sought->link = g_strndup(bytes, size);
}

static bool has_checksum(int fd, uint32_t checksum)
{
    uLong sum = crc32(0, NULL, 0);
    Bytef block[65536];
    off_t at = 0;
    for (ssize_t count; at < MAX_CHECKSUMMED_BYTES && (count = pread(fd, block, sizeof(block), at)) > 0; at += count)
        sum = crc32(sum, block, (uInt)count);
    return sum == checksum;
}

static struct elf_file *open_if_matching(const struct file_opener *opener, const char *path,
                                         const struct sought *sought)
{
    int fd = opener->open(opener, path);
    g_autoptr(ElfFile) file = fd < 0 ? NULL : elf_file_new(fd, NULL);
    /* A link may bear the binary's own name, and the binary has the right build id. */
    if (!file || !(elf_file_has_section(file, ".debug_info") || elf_file_has_section(file, ".zdebug_info")))
        return NULL;
    g_autofree char *build_id = elf_file_build_id(file);
    bool matches = sought->build_id ? g_strcmp0(build_id, sought->build_id) == 0 : has_checksum(fd, sought->checksum);
    return matches ? g_steal_pointer(&file) : NULL;
}

static char *place_by_build_id(const char *build_id)
{
    return g_strdup_printf(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", build_id, build_id + 2);
}

static GPtrArray *places_for(const struct sought *sought, const char *path)
{
    GPtrArray *places = g_ptr_array_new_with_free_func(g_free);
    if (sought->build_id)
        g_ptr_array_add(places, place_by_build_id(sought->build_id));
    if (sought->link && !strchr(sought->link, '/')) {
        g_autofree char *folder = g_path_get_dirname(path);
        g_ptr_array_add(places, g_build_filename(folder, sought->link, NULL));
        g_ptr_array_add(places, g_build_filename(folder, ".debug", sought->link, NULL));
        g_ptr_array_add(places, g_build_filename(DEBUG_FOLDER, folder, sought->link, NULL));
    }
    return places;
}

struct elf_file *debug_file_find(const struct elf_file *binary, const char *path, const struct file_opener *opener,
                                 char **found_path)
{
    struct sought sought = {.build_id = elf_file_build_id(binary)};
    read_link(binary, &sought);
    g_autoptr(GPtrArray) places = places_for(&sought, path);

    struct elf_file *found = NULL;
    for (guint index = 0; index < places->len && !found; index++) {
        found = open_if_matching(opener, places->pdata[index], &sought);
        if (found && found_path)
            *found_path = g_strdup(places->pdata[index]);
    }
    g_free(sought.build_id);
    g_free(sought.link);
    return found;
}

/* The section holds a path, which may be relative to the file's own, and then a build id. */
struct elf_file *debug_file_find_common(const struct elf_file *file, const char *path, const struct file_opener *opener,
                                        GError **error)
{
    g_autoptr(GBytes) link = elf_file_section(file, COMMON_DEBUG_LINK);
    gsize size = 0;
    const char *bytes = link ? g_bytes_get_data(link, &size) : NULL;
    size_t length = bytes ? strnlen(bytes, size) : 0;
    g_autofree char *build_id =
        length < size ? hex_of_build_id((const uint8_t *)bytes + length + 1, size - length - 1) : NULL;
    if (!build_id) {
        fail(error, "its " COMMON_DEBUG_LINK " cannot be read");
        return NULL;
    }

    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *named = g_canonicalize_filename(bytes, folder[0] == '/' ? folder : "/");
    g_autofree char *by_id = place_by_build_id(build_id);
    const char *const places[] = {named, by_id};
    for (size_t index = 0; index < G_N_ELEMENTS(places); index++) {
        int fd = opener->open(opener, places[index]);
        g_autoptr(ElfFile) common = fd < 0 ? NULL : elf_file_new(fd, NULL);
        g_autofree char *found_id = common ? elf_file_build_id(common) : NULL;
        if (g_strcmp0(found_id, build_id) == 0)
            return g_steal_pointer(&common);
    }
    fail(error, "its DWARF continues in %s, which is missing, unreadable or of another build", named);
    return NULL;
}
