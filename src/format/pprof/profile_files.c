#include "format/pprof/profile_files.h"

#include "format/pprof/pprof.h"
#include "util/os/files.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static const char *const PROFILE_EXTENSIONS[] = {".pb.gz",  ".pprof",     ".pb",  ".pprof.gz",
                                                 ".pb.zst", ".pprof.zst", ".prof"};

static bool is_named_as_profile(const char *name)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    for (size_t index = 0; name[0] != '.' && index < G_N_ELEMENTS(PROFILE_EXTENSIONS); index++)
        if (g_str_has_suffix(lower, PROFILE_EXTENSIONS[index]))
            return true;
    return false;
}

static bool is_folder(DIR *listing, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode);
}

/* Its own profiles go to `files`, and its folders to `folders`, which may be NULL. */
static bool list_folder(const char *path, GPtrArray *files, GPtrArray *folders, GError **error)
{
    g_autoptr(DIR) listing = opendir(path);
    if (!listing) /* the agent deletes a service's folder when it is empty */
        return errno == ENOENT || fail_errno(error, "cannot read the folder %s", path);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        bool below = folders && entry->d_name[0] != '.' && is_folder(listing, entry);
        if (below || is_named_as_profile(entry->d_name))
            g_ptr_array_add(below ? folders : files, g_build_filename(path, entry->d_name, NULL));
    }
    return true;
}

bool profile_files_find(const char *path, enum folder_depth depth, GPtrArray *files, GError **error)
{
    if (!g_file_test(path, G_FILE_TEST_IS_DIR)) {
        g_ptr_array_add(files, g_strdup(path));
        return true;
    }
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) folders = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(folders, g_strdup(path));
    for (guint index = 0; index < folders->len; index++)
        if (!list_folder(folders->pdata[index], found, depth == FOLDER_AND_BELOW ? folders : NULL, error))
            return false;
    if (found->len == 0)
        return fail(error, "the folder %s has no profiles; their names end in .pb.gz or .pprof", path);
    g_ptr_array_sort(found, text_compare_elements);
    g_ptr_array_extend_and_steal(files, g_steal_pointer(&found));
    return true;
}

struct profile *profile_file_read(const char *path, uint64_t *spare_bytes, GError **error)
{
    GString *text = file_read_named(strcmp(path, "-") == 0 ? "/dev/stdin" : path, PPROF_MAX_BYTES, error);
    g_autoptr(GBytes) bytes = text ? g_string_free_to_bytes(text) : NULL;
    struct profile *profile = bytes ? pprof_decode_file(bytes, spare_bytes, error) : NULL;
    if (bytes && !profile)
        g_prefix_error(error, "cannot read %s: ", path);
    return profile;
}
