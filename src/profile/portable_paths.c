#include "profile/portable_paths.h"

#include "profile/labels.h"
#include "profile/provenance.h"
#include "util/interner.h"

#include <string.h>

#define DIGITS "0123456789"
#define ANY_RELEASE "*"

enum {
    SHORT_REVISION = 7 /* digits, as Git abbreviates it */
};

struct portable_paths {
    GHashTable *checkouts;    /* a folder → the one that it is a checkout of */
    GHashTable *not_releases; /* paths with ANY_RELEASE in them that stand for two files of one checkout */
    GHashTable *tails;        /* the ends of paths that tell namesakes apart, such as models/user.rb */
    GHashTable *known;        /* a file → its portable path */
};

/* NULL for the app's files. */
static char *library_path(const char *path)
{
    const char *base = provenance_base_name(path);
    const char *version = strstr(base, ".so.");
    if (version || g_str_has_suffix(base, ".so"))
        return g_strndup(base, version ? (size_t)(version - base) + strlen(".so") : strlen(base));
    struct gem gem;
    if (provenance_find_gem(path, &gem))
        return g_strdup_printf("%.*s%s", (int)gem.length, gem.name, strchr(gem.name, '/'));
    const char *within = provenance_within_ruby(path);
    return within ? g_strdup_printf("ruby/%.*s", (int)strcspn(within, ">"), within) : NULL;
}

/* NULL unless it is an absolute path outside any library. */
static char *app_path(const char *file)
{
    g_autofree char *path = provenance_source_file(file);
    g_autofree char *library = path[0] == '/' && strlen(path) < PATH_MAX ? library_path(path) : g_strdup("");
    return library ? NULL : g_steal_pointer(&path);
}

static bool is_revision(const char *text)
{
    return strlen(text) >= SHORT_REVISION && !text[strspn(text, DIGITS "abcdef")] && strpbrk(text, DIGITS);
}

/* As 1.2.3, v1.2 and 2026-01-31T14:00. */
static bool is_version(const char *text)
{
    text += text[0] == 'v';
    return g_ascii_isdigit(text[0]) && !text[strspn(text, DIGITS ".-_:TZ")] && text[strspn(text, DIGITS)];
}

/* Where the part of a folder's name begins that changes with each release, or NULL. app1 and app-2 have none. */
static const char *release_in(const char *folder, bool in_releases)
{
    if (folder[0] && (!folder[strspn(folder, DIGITS)] || (in_releases && strpbrk(folder, DIGITS))))
        return folder;
    for (const char *at = folder; *at; at++)
        if ((at == folder || at[-1] == '-' || at[-1] == '_') && (is_revision(at) || is_version(at)))
            return at;
    return NULL;
}

/* The path with ANY_RELEASE for what may name a release. `certain` says that it does, and may be NULL. */
static char *without_release(const char *path, bool *certain)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    GString *general = g_string_new(NULL);
    for (size_t index = 1, offset = 1; parts[index + 1]; offset += strlen(parts[index++]) + 1) {
        bool in_releases = strcmp(parts[index - 1], "releases") == 0;
        if (in_releases && is_revision(parts[index])) {
            g_string_append_printf(general, "/" ANY_RELEASE "%s", path + offset + strlen(parts[index]));
            if (certain)
                *certain = true;
            return g_string_free(general, FALSE);
        }
        const char *release = release_in(parts[index], in_releases);
        g_string_append_c(general, '/');
        g_string_append_len(general, parts[index], release ? release - parts[index] : -1);
        g_string_append(general, release ? ANY_RELEASE : "");
    }
    return g_string_free(g_string_append(general, strrchr(path, '/')), FALSE);
}

static void add_checkouts(struct portable_paths *paths, const struct profile *profile)
{
    for (uint32_t index = 0; index < profile_comment_count(profile); index++) {
        const char *comment = profile_comment(profile, index);
        const char *equals = g_str_has_prefix(comment, COMMENT_CHECKOUT) ? strstr(comment, "/=/") : NULL;
        const char *folder = equals ? comment + strlen(COMMENT_CHECKOUT) : NULL;
        if (folder && strlen(equals) < PATH_MAX)
            g_hash_table_insert(paths->checkouts, g_strndup(folder, (size_t)(equals - folder)), g_strdup(equals + 2));
    }
}

static char *in_first_checkout(const struct portable_paths *paths, const char *path)
{
    for (const char *slash = path; g_hash_table_size(paths->checkouts) > 0 && (slash = strchr(slash + 1, '/'));) {
        g_autofree char *folder = g_strndup(path, (size_t)(slash - path));
        const char *first = g_hash_table_lookup(paths->checkouts, folder);
        if (first)
            return g_strconcat(first, slash + 1, NULL);
    }
    return g_strdup(path);
}

static char *general_path(const struct portable_paths *paths, const char *file)
{
    g_autofree char *path = in_first_checkout(paths, file);
    g_autofree char *general = without_release(path, NULL);
    return g_hash_table_contains(paths->not_releases, general) ? g_steal_pointer(&path) : g_steal_pointer(&general);
}

/* By string: the path of one that is a file of an app's, else NULL. */
static GPtrArray *app_files(const struct profile *profile)
{
    GPtrArray *files = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_set_size(files, (gint)profile_string_count(profile));
    g_autofree bool *seen = g_new0(bool, files->len);
    for (uint32_t number = 0; number < profile_function_count(profile); number++) {
        uint32_t file = profile_function(profile, number)->file;
        if (!seen[file])
            files->pdata[file] = app_path(profile_string(profile, file));
        seen[file] = true;
    }
    return files;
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

/* A stub such as /usr/local/bin/bundle is run by every checkout, so it is of none. */
static uint32_t *checkouts_of(const struct profile *profile, const GPtrArray *files)
{
    uint32_t *sets = g_new0(uint32_t, files->len);
    for (uint32_t file = 1; file < files->len; file++)
        if (files->pdata[file] && strchr(provenance_base_name(files->pdata[file]), '.'))
            sets[file] = file;
    join_files_of_each_process(profile, sets);
    return sets;
}

static void find_false_releases(struct portable_paths *paths, const struct profile *profile, const GPtrArray *files)
{
    g_autofree uint32_t *sets = NULL;
    g_autoptr(Interner) seen = interner_new_map(sizeof(const char *)); /* a checkout and a general path → a path */
    for (uint32_t file = 1; file < files->len; file++) {
        const char *path = files->pdata[file];
        bool certain = false;
        g_autofree char *general = path ? without_release(path, &certain) : NULL;
        if (!path || certain || strcmp(general, path) == 0)
            continue;
        sets = sets ? sets : checkouts_of(profile, files);
        g_autofree char *key = g_strdup_printf("%u %s", find_set(sets, file), general);
        const char **other = interner_value_for(seen, key, strlen(key));
        if (sets[file] && *other && strcmp(*other, path) != 0)
            g_hash_table_add(paths->not_releases, g_steal_pointer(&general));
        *other = path;
    }
}

/* The files of one profile that have one base name. */
struct namesakes {
    const char *first;
    size_t folder_length; /* of their common folder, with its slash */
};

static struct namesakes *add_namesake(struct interner *groups, const char *path)
{
    const char *base = provenance_base_name(path);
    struct namesakes *group = interner_value_for(groups, base, strlen(base));
    if (!group->first)
        *group = (struct namesakes){path, (size_t)(base - path)};
    size_t common = 0;
    for (size_t at = 0; at < group->folder_length && path[at] == group->first[at]; at++)
        common = path[at] == '/' ? at + 1 : common;
    group->folder_length = common;
    return group;
}

static void add_tails(struct portable_paths *paths, const GPtrArray *files)
{
    g_autoptr(Interner) groups = interner_new_map(sizeof(struct namesakes));
    g_autoptr(GPtrArray) generals = g_ptr_array_new_with_free_func(g_free);
    for (uint32_t file = 1; file < files->len; file++)
        if (files->pdata[file])
            g_ptr_array_add(generals, general_path(paths, files->pdata[file]));
    g_autofree struct namesakes **group_of = g_new(struct namesakes *, generals->len);
    for (guint index = 0; index < generals->len; index++)
        group_of[index] = add_namesake(groups, generals->pdata[index]);
    for (guint index = 0; index < generals->len; index++)
        g_hash_table_add(paths->tails, g_strdup((char *)generals->pdata[index] + group_of[index]->folder_length));
}

struct portable_paths *portable_paths_new(const struct profile *const *profiles, size_t count)
{
    struct portable_paths *paths = g_new(struct portable_paths, 1);
    *paths = (struct portable_paths){g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                                     g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                                     g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                                     g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (size_t index = 0; index < count; index++) {
        add_checkouts(paths, profiles[index]);
        g_ptr_array_add(files, app_files(profiles[index]));
        find_false_releases(paths, profiles[index], files->pdata[index]);
    }
    for (size_t index = 0; index < count; index++)
        add_tails(paths, files->pdata[index]);
    return paths;
}

void portable_paths_free(struct portable_paths *paths)
{
    if (!paths)
        return;
    g_hash_table_unref(paths->checkouts);
    g_hash_table_unref(paths->not_releases);
    g_hash_table_unref(paths->tails);
    g_hash_table_unref(paths->known);
    g_free(paths);
}

static char *find_portable_path(const struct portable_paths *paths, const char *file)
{
    g_autofree char *path = app_path(file);
    if (!path) {
        path = provenance_source_file(file);
        char *library = library_path(path);
        return library ? library : g_steal_pointer(&path);
    }
    g_autofree char *general = general_path(paths, path);
    const char *slash = general;
    while (slash && !g_hash_table_contains(paths->tails, slash + 1))
        slash = strchr(slash + 1, '/');
    return g_strdup(slash ? slash + 1 : provenance_base_name(path));
}

const char *portable_path(struct portable_paths *paths, const char *file)
{
    char *portable = g_hash_table_lookup(paths->known, file);
    if (!portable)
        g_hash_table_insert(paths->known, g_strdup(file), portable = find_portable_path(paths, file));
    return portable;
}
