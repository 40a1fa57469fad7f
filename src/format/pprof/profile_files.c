#include "format/pprof/profile_files.h"

#include "format/pprof/pprof.h"
#include "util/os/files.h"
#include "util/text.h"

#include <string.h>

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

bool profile_files_find(const char *path, GPtrArray *files, GError **error)
{
    if (!g_file_test(path, G_FILE_TEST_IS_DIR)) {
        g_ptr_array_add(files, g_strdup(path));
        return true;
    }
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    if (!folder)
        return fail_errno(error, "cannot read the folder %s", path);
    GPtrArray *found = g_ptr_array_new_with_free_func(g_free);
    for (const char *name; (name = g_dir_read_name(folder));)
        if (is_named_as_profile(name))
            g_ptr_array_add(found, g_build_filename(path, name, NULL));
    g_ptr_array_sort(found, text_compare_elements);
    bool any = found->len > 0;
    g_ptr_array_extend_and_steal(files, found);
    return any || fail(error, "the folder %s has no profiles; their names end in .pb.gz or .pprof", path);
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
