#include "profile/portable_paths.h"

#include "profile/labels.h"
#include "profile/provenance.h"
#include "util/interner.h"

#include <string.h>

#define EVAL_PREFIX "(eval at " /* since Ruby 3.3: "(eval at FILE:LINE)" */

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

/* The files of one checkout that have one base name. */
struct namesakes {
    const char *first;
    size_t folder_length; /* of their common folder, with its slash */
};

static struct namesakes *add_namesake(struct interner *groups, uint32_t checkout, const char *path)
{
    g_autofree char *key = g_strdup_printf("%u %s", checkout, base_name(path));
    struct namesakes *group = interner_value_for(groups, key, strlen(key));
    if (!group->first)
        *group = (struct namesakes){path, (size_t)(base_name(path) - path)};
    size_t common = 0;
    for (size_t at = 0; at < group->folder_length && path[at] == group->first[at]; at++)
        common = path[at] == '/' ? at + 1 : common;
    group->folder_length = common;
    return group;
}

void portable_paths_learn(GHashTable *tails, const struct profile *profile)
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
    g_autoptr(Interner) groups = interner_new_map(sizeof(struct namesakes));
    g_autofree struct namesakes **group_of = g_new0(struct namesakes *, profile_string_count(profile));
    for (uint32_t file = 1; file < profile_string_count(profile); file++)
        if (sets[file])
            group_of[file] = add_namesake(groups, find_set(sets, file), profile_string(profile, file));
    for (uint32_t file = 1; file < profile_string_count(profile); file++)
        if (group_of[file])
            g_hash_table_add(tails, (gpointer)(profile_string(profile, file) + group_of[file]->folder_length));
}

char *portable_path(GHashTable *tails, const char *path, bool with_folders)
{
    const char *colon = g_str_has_prefix(path, EVAL_PREFIX) ? strrchr(path, ':') : NULL;
    g_autofree char *evaluating = colon ? g_strndup(path, (size_t)(colon - path)) : NULL;
    path = evaluating ? evaluating + strlen(EVAL_PREFIX) : path;
    char *library = library_path(path);
    if (library || (with_folders && path[0] != '/'))
        return library ? library : g_strdup(path);
    const char *slash = with_folders && strlen(path) < PATH_MAX ? path : NULL;
    while (slash && !g_hash_table_contains(tails, slash + 1))
        slash = strchr(slash + 1, '/');
    return g_strdup(slash ? slash + 1 : base_name(path));
}
