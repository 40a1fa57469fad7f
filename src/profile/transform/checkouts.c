#include "profile/transform/checkouts.h"

#include "profile/portable_paths.h"
#include "profile/provenance.h"
#include "profile/transform/coverage.h"
#include "util/interner.h"

#include <string.h>

enum {
    MAX_PAIRS = 64, /* of folders, each of which takes a pass over the functions */
    FEWEST_FILES = 2,
};

struct file {
    uint32_t input; /* the first that has it, from 1 */
    uint32_t host;  /* the number of that one's, or 0 if it names none */
    struct time_span span;
};

struct function_key {
    uint32_t name;
    uint32_t file;
};

struct checkouts {
    uint32_t inputs;
    struct interner *texts;     /* names, base names and hosts */
    struct interner *files;     /* an absolute path of an app's → struct file */
    struct interner *functions; /* of struct function_key */
};

struct checkouts *checkouts_new(void)
{
    struct checkouts *checkouts = g_new(struct checkouts, 1);
    *checkouts = (struct checkouts){0, interner_new(), interner_new_map(sizeof(struct file)), interner_new()};
    interner_add_text(checkouts->texts, "");
    return checkouts;
}

void checkouts_free(struct checkouts *checkouts)
{
    if (!checkouts)
        return;
    interner_free(checkouts->texts);
    interner_free(checkouts->files);
    interner_free(checkouts->functions);
    g_free(checkouts);
}

void checkouts_add(struct checkouts *checkouts, const struct profile *profile)
{
    const struct profile_header *header = profile_get_header(profile);
    const char *host = comment_of(profile, "host");
    struct file here = {++checkouts->inputs,
                        interner_add_text(checkouts->texts, host ? host : ""),
                        {header->start_ns, header->start_ns + header->duration_ns}};
    g_autofree enum provenance *provenances = provenance_by_function(profile);
    for (uint32_t number = 0; number < profile_function_count(profile); number++) {
        const struct function *function = profile_function(profile, number);
        const char *path = profile_string(profile, function->file);
        if (provenances[number] != PROVENANCE_APP || path[0] != '/' || strlen(path) >= PATH_MAX)
            continue;
        struct function_key key = {interner_add_text(checkouts->texts, profile_string(profile, function->name)),
                                   interner_add_text(checkouts->files, path)};
        interner_add(checkouts->functions, &key, sizeof(key));
        struct file *file = interner_value(checkouts->files, key.file);
        *file = file->input ? *file : here;
        file->span =
            (struct time_span){MIN(file->span.start_ns, here.span.start_ns), MAX(file->span.end_ns, here.span.end_ns)};
    }
}

static const char *path_of(const struct checkouts *checkouts, uint32_t file)
{
    return interner_get(checkouts->files, file, NULL);
}

/* Two folders, and how many functions have one name at the same place in both. */
struct pair {
    char *later;
    char *earlier;
    uint32_t votes;
};

static void free_pair(gpointer data)
{
    struct pair *pair = data;
    g_free(pair->later);
    g_free(pair->earlier);
    g_free(pair);
}

/* For the folders that are left of two paths without their common end. Neither is left as "/". */
static void vote(GHashTable *pairs, const char *later, const char *earlier)
{
    const char *ends[] = {provenance_base_name(later), provenance_base_name(earlier)};
    for (const char *a = ends[0] - 1, *b = ends[1] - 1; a > later && b > earlier && *a == *b; a--, b--) {
        if (*a == '/') {
            ends[0] = a + 1;
            ends[1] = b + 1;
        }
    }
    int lengths[] = {(int)(ends[0] - later), (int)(ends[1] - earlier)};
    g_autofree char *key = g_strdup_printf("%.*s=%.*s", lengths[0], later, lengths[1], earlier);
    struct pair *pair = g_hash_table_lookup(pairs, key);
    if (!pair) {
        pair = g_new(struct pair, 1);
        *pair = (struct pair){g_strndup(later, (gsize)lengths[0]), g_strndup(earlier, (gsize)lengths[1]), 0};
        g_hash_table_insert(pairs, g_steal_pointer(&key), pair);
    }
    pair->votes++;
}

/* Each function votes with the first that has its name in a file of its base name. */
static GHashTable *candidate_pairs(const struct checkouts *checkouts)
{
    GHashTable *pairs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_pair);
    g_autoptr(Interner) firsts = interner_new_map(sizeof(const char *));
    for (uint32_t number = 0; number < interner_count(checkouts->functions); number++) {
        const struct function_key *function = interner_get(checkouts->functions, number, NULL);
        const char *path = path_of(checkouts, function->file);
        uint32_t key[] = {function->name, interner_add_text(checkouts->texts, provenance_base_name(path))};
        const char **first = interner_value_for(firsts, key, sizeof(key));
        if (*first)
            vote(pairs, path, *first);
        else
            *first = path;
    }
    return pairs;
}

static bool ran_at_once(const struct file *a, const struct file *b)
{
    return a->input == b->input ||
           (a->host && a->host == b->host && a->span.start_ns < b->span.end_ns && b->span.start_ns < a->span.end_ns);
}

static bool are_checkouts(const struct checkouts *checkouts, const struct pair *pair)
{
    /* A function of either folder, by its name and its path within → the file that had it first. */
    g_autoptr(Interner) functions = interner_new_map(sizeof(const struct file *));
    g_autoptr(GHashTable) shared_files = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(Interner) places = interner_new();
    uint32_t shared = 0;
    for (uint32_t number = 0; number < interner_count(checkouts->functions); number++) {
        const struct function_key *function = interner_get(checkouts->functions, number, NULL);
        const char *path = path_of(checkouts, function->file);
        const char *folder = g_str_has_prefix(path, pair->later) ? pair->later : pair->earlier;
        if (!g_str_has_prefix(path, folder))
            continue;
        const char *within = path + strlen(folder);
        const struct file *file = interner_value(checkouts->files, function->file);
        uint32_t key[] = {function->name, interner_add_text(places, within)};
        const struct file **other = interner_value_for(functions, key, sizeof(key));
        if (*other && ran_at_once(file, *other))
            return false;
        if (*other)
            g_hash_table_add(shared_files, (gpointer)within);
        shared += *other != NULL;
        *other = file;
    }
    return g_hash_table_size(shared_files) >= FEWEST_FILES && 2 * shared >= interner_count(functions);
}

static gint compare_votes(gconstpointer left, gconstpointer right)
{
    const struct pair *a = left;
    const struct pair *b = right;
    return a->votes != b->votes ? (a->votes > b->votes ? -1 : 1) : strcmp(a->later, b->later);
}

void checkouts_note(const struct checkouts *checkouts, struct profile *merged)
{
    g_autoptr(GHashTable) pairs = candidate_pairs(checkouts);
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_values(pairs), compare_votes);
    size_t tried = 0;
    for (const GList *link = sorted; link && tried < MAX_PAIRS; link = link->next, tried++) {
        const struct pair *pair = link->data;
        if (!strchr(pair->later, '=') && !g_str_has_prefix(pair->earlier, pair->later) &&
            !g_str_has_prefix(pair->later, pair->earlier) && are_checkouts(checkouts, pair))
            profile_add_comment(merged, COMMENT_CHECKOUT "%s=%s", pair->later, pair->earlier);
    }
}
