#include "profile/portable_paths.h"

#include "profile/labels.h"
#include "profile/provenance.h"

#include <string.h>

#define EVAL_PREFIX "(eval at " /* since Ruby 3.3: "(eval at FILE:LINE)" */

struct portable_paths {
    GHashTable *tails; /* of files with one base name in one checkout: each one's path from their common folder */
};

static const char *base_name(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

/* NULL for the app's files. */
static char *library_path(const char *path)
{
    const char *base = base_name(path);
    const char *version = strstr(base, ".so.");
    if (version || g_str_has_suffix(base, ".so"))
        return g_strndup(base, version ? (size_t)(version - base) + strlen(".so") : strlen(base));
    struct gem gem;
    if (provenance_find_gem(path, &gem))
        return g_strdup_printf("%.*s%s", (int)gem.length, gem.name, strchr(gem.name, '/'));
    const char *within = provenance_within_ruby(path);
    return within ? g_strdup_printf("ruby/%.*s", (int)strcspn(within, ">"), within) : NULL;
}

/* A stub such as /usr/local/bin/bundle is run by every checkout. */
static bool is_of_checkout(const char *path)
{
    g_autofree char *library = path[0] == '/' ? library_path(path) : NULL;
    return path[0] == '/' && !library && strchr(base_name(path), '.');
}

static uint32_t find_set(uint32_t *sets, uint32_t file)
{
    while (sets[file] != file)
        file = sets[file] = sets[sets[file]];
    return file;
}

/* `sets` is a union-find forest over strings, with 0 for those that are no file of a checkout. */
static void join_files_of_each_process(const struct profile *profile, uint32_t *sets)
{
    g_autofree uint32_t *files = g_new(uint32_t, profile_location_count(profile));
    for (uint32_t location = 0; location < profile_location_count(profile); location++)
        files[location] = sets[profile_function_at(profile, location)->file];
    g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL);
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        const struct label *label = profile_find_label(profile, &sample, LABEL_PID);
        gpointer pid = GSIZE_TO_POINTER(label ? (gsize)label->number : 0);
        uint32_t set = find_set(sets, GPOINTER_TO_UINT(g_hash_table_lookup(by_pid, pid)));
        for (size_t depth = 0; depth < sample.location_count; depth++) {
            uint32_t other = find_set(sets, files[sample.locations[depth]]);
            if (other)
                sets[other] = set = set ? set : other;
        }
        g_hash_table_insert(by_pid, pid, GUINT_TO_POINTER(set));
    }
}

static void add_tails(struct portable_paths *paths, const GPtrArray *namesakes)
{
    const char *first = namesakes->pdata[0];
    size_t common = strlen(first);
    for (guint index = 1; index < namesakes->len; index++) {
        size_t same = 0;
        while (same < common && first[same] == ((const char *)namesakes->pdata[index])[same])
            same++;
        common = same;
    }
    while (first[common - 1] != '/')
        common--;
    for (guint index = 0; index < namesakes->len; index++)
        g_hash_table_add(paths->tails, g_strdup((const char *)namesakes->pdata[index] + common));
}

static void add_profile(struct portable_paths *paths, const struct profile *profile)
{
    g_autofree uint32_t *sets = g_new0(uint32_t, profile_string_count(profile));
    g_autoptr(GHashTable) bases = g_hash_table_new(g_str_hash, g_str_equal);
    bool has_namesakes = false;
    for (uint32_t number = 0; number < profile_function_count(profile); number++) {
        uint32_t file = profile_function(profile, number)->file;
        if (sets[file] || !is_of_checkout(profile_string(profile, file)))
            continue;
        sets[file] = file;
        has_namesakes |= !g_hash_table_add(bases, (gpointer)base_name(profile_string(profile, file)));
    }
    if (!has_namesakes)
        return;

    join_files_of_each_process(profile, sets);
    g_autoptr(GHashTable) groups =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    for (uint32_t file = 1; file < profile_string_count(profile); file++) {
        if (!sets[file])
            continue;
        char *key = g_strdup_printf("%u %s", find_set(sets, file), base_name(profile_string(profile, file)));
        GPtrArray *namesakes = g_hash_table_lookup(groups, key);
        namesakes = namesakes ? g_ptr_array_ref(namesakes) : g_ptr_array_new();
        g_ptr_array_add(namesakes, (gpointer)profile_string(profile, file));
        g_hash_table_insert(groups, key, namesakes);
    }
    GHashTableIter cursor;
    gpointer namesakes;
    for (g_hash_table_iter_init(&cursor, groups); g_hash_table_iter_next(&cursor, NULL, &namesakes);)
        add_tails(paths, namesakes);
}

struct portable_paths *portable_paths_new(const struct profile *const *profiles, size_t count)
{
    struct portable_paths *paths = g_new(struct portable_paths, 1);
    paths->tails = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t index = 0; index < count; index++)
        add_profile(paths, profiles[index]);
    return paths;
}

void portable_paths_free(struct portable_paths *paths)
{
    if (!paths)
        return;
    g_hash_table_unref(paths->tails);
    g_free(paths);
}

char *portable_path(const struct portable_paths *paths, const char *path, bool with_folders)
{
    const char *colon = g_str_has_prefix(path, EVAL_PREFIX) ? strrchr(path, ':') : NULL;
    g_autofree char *evaluating = colon ? g_strndup(path, (size_t)(colon - path)) : NULL;
    path = evaluating ? evaluating + strlen(EVAL_PREFIX) : path;
    char *library = library_path(path);
    if (library || (with_folders && path[0] != '/'))
        return library ? library : g_strdup(path);
    const char *slash = with_folders && strlen(path) < PATH_MAX ? path : NULL;
    while (slash && !g_hash_table_contains(paths->tails, slash + 1))
        slash = strchr(slash + 1, '/');
    return g_strdup(slash ? slash + 1 : base_name(path));
}
