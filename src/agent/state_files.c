#include "agent/state_files.h"

#include "util/os/files.h"
#include "util/os/log.h"
#include "util/os/paths.h"
#include "util/text.h"

#include <string.h>

#define TEMPORARY ".draft"

enum {
    KEPT_FILES = 100
};

/* If the state folder is refused, so is the spool, which says why. */
char *state_files_folder(const char *state_folder, const char *name)
{
    g_autofree char *state = state_folder ? path_resolve(state_folder, NULL) : NULL;
    return state ? g_build_filename(state, name, NULL) : NULL;
}

static void remove_oldest(int folder, const char *ending)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(DIR) listing = folder_list_at(folder, ".");
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (g_ascii_isdigit(entry->d_name[0]) && g_str_has_suffix(entry->d_name, ending))
            g_ptr_array_add(names, g_strdup(entry->d_name));
    g_ptr_array_sort(names, text_compare_elements);
    for (guint index = 0; index + KEPT_FILES < names->len; index++)
        unlinkat(folder, names->pdata[index], 0);
}

void state_files_keep(const char *folder, const char *name, const void *bytes, size_t length)
{
    g_auto(descriptor) opened = folder_open_resolved(folder, 0700);
    if (opened >= 0 && file_replace_at(opened, name, TEMPORARY, 0600, bytes, length))
        remove_oldest(opened, strrchr(name, '.'));
    else
        log_warning("cannot keep %s in %s: %s", name, folder, g_strerror(errno));
}
