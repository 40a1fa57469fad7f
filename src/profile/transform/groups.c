#include "profile/transform/groups.h"

#include "profile/comments.h"
#include "profile/copy.h"
#include "profile/labels.h"
#include "util/interner.h"

#include <string.h>

#define NO_LABEL "(none)"
#define THE_APP "(app)"

enum {
    MAX_LISTED = 30 /* labels in an error */
};

static GPtrArray *label_keys(const struct profile *profile)
{
    GPtrArray *keys = g_ptr_array_new();
    g_autofree bool *listed = g_new0(bool, profile_string_count(profile));
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        for (const struct label *label = sample.labels; label < sample.labels + sample.label_count; label++) {
            if (!listed[label->key])
                g_ptr_array_add(keys, (gpointer)profile_string(profile, label->key));
            listed[label->key] = true;
        }
    }
    return keys;
}

static const char *find_key(const GPtrArray *keys, const char *wanted)
{
    for (guint index = 0; index < keys->len; index++)
        if (g_ascii_strcasecmp(keys->pdata[index], wanted) == 0)
            return keys->pdata[index];
    return NULL;
}

const char *groups_resolve(const struct profile *profile, const char *wanted, GError **error)
{
    if (g_ascii_strcasecmp(wanted, GROUP_BY_GEM) == 0)
        return GROUP_BY_GEM;
    if (g_ascii_strcasecmp(wanted, LABEL_REQUIRED_FILE) == 0)
        return LABEL_REQUIRED_FILE;
    g_autoptr(GPtrArray) keys = label_keys(profile);
    const char *key = find_key(keys, wanted);
    key = key ? key : find_key(keys, label_in_full(wanted));
    if (key || keys->len == 0)
        return key ? key : wanted;
    g_ptr_array_set_size(keys, (gint)MIN(keys->len, MAX_LISTED));
    g_ptr_array_add(keys, NULL);
    g_autofree char *known = g_strjoinv(", ", (char **)keys->pdata);
    fail(error,
         "no sample has the label \"%s\"; there are " GROUP_BY_GEM ", %s, " LABEL_ACTIVITY ", " LABEL_REQUIRED_FILE,
         wanted, known);
    return NULL;
}

struct grouper {
    const struct profile *profile;
    const char *key;
    const char *unit; /* of that label's numbers, or NULL */
    struct interner *names;
    const enum provenance *provenances; /* NULL unless the groups are gems */
    uint32_t *
        gems; /* by location: 0 until it is known, 1 for Ruby's own code or a loader's, else 2 plus the name's number */
};

char *groups_gem_of(const char *name, const char *file, enum provenance provenance)
{
    struct gem gem;
    if (provenance_is_loader(name, file))
        return NULL;
    if (provenance == PROVENANCE_GEM && provenance_find_gem(file, &gem))
        return g_strndup(gem.name, gem.length);
    return provenance == PROVENANCE_APP ? g_strdup(THE_APP) : NULL;
}

static uint32_t gem_at(struct grouper *grouper, uint32_t location)
{
    enum provenance provenance = grouper->provenances[profile_location(grouper->profile, location)->function];
    const struct function *function = profile_function_at(grouper->profile, location);
    g_autofree char *gem = groups_gem_of(profile_string(grouper->profile, function->name),
                                         profile_string(grouper->profile, function->file), provenance);
    return gem ? 2 + interner_add_text(grouper->names, gem) : 1;
}

static uint32_t group_of(struct grouper *grouper, const struct sample *sample)
{
    if (!grouper->provenances) {
        char digits[LABEL_DIGITS];
        const struct label *label = profile_find_label(grouper->profile, sample, grouper->key);
        const char *text = label ? profile_label_text(grouper->profile, label, digits) : NO_LABEL;
        g_autofree char *amount =
            grouper->unit && text == digits ? g_strdup_printf("%s %s", text, grouper->unit) : NULL;
        return interner_add_text(grouper->names, amount ? amount : text);
    }
    for (size_t depth = 0; depth < sample->location_count; depth++) {
        uint32_t *gem = &grouper->gems[sample->locations[depth]];
        if (!*gem)
            *gem = gem_at(grouper, sample->locations[depth]);
        if (*gem >= 2)
            return *gem - 2;
    }
    return interner_add_text(grouper->names, GROUP_RUBY);
}

static void clear_group(gpointer data)
{
    struct group *group = data;
    g_free(group->name);
    g_array_unref(group->samples);
}

static gint compare_groups(gconstpointer left, gconstpointer right)
{
    const struct group *a = left;
    const struct group *b = right;
    if (a->total != b->total)
        return a->total > b->total ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* With every sample, whatever its values. */
static GArray *all_groups(const struct profile *profile, const char *key, uint32_t type)
{
    g_autofree uint32_t *gems = g_new0(uint32_t, profile_location_count(profile));
    g_autoptr(Interner) names = interner_new();
    g_autofree enum provenance *provenances = strcmp(key, GROUP_BY_GEM) == 0 ? provenance_by_function(profile) : NULL;
    struct grouper grouper = {profile, key, comments_label_unit(profile, key), names, provenances, gems};
    GArray *groups = g_array_new(FALSE, FALSE, sizeof(struct group));
    g_array_set_clear_func(groups, clear_group);
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        uint32_t index = group_of(&grouper, &sample);
        if (index == groups->len) {
            struct group group = {g_strdup(interner_get(names, index, NULL)), 0,
                                  g_array_new(FALSE, FALSE, sizeof(uint32_t))};
            g_array_append_val(groups, group);
        }
        g_array_index(groups, struct group, index).total += sample.values[type];
        g_array_append_val(g_array_index(groups, struct group, index).samples, number);
    }
    return groups;
}

GArray *groups_of(const struct profile *profile, const char *key, uint32_t type)
{
    GArray *groups = all_groups(profile, key, type);
    for (guint index = groups->len; index-- > 0;)
        if (g_array_index(groups, struct group, index).total == 0)
            g_array_remove_index_fast(groups, index);
    g_array_sort(groups, compare_groups);
    return groups;
}

struct profile *groups_as_roots(const struct profile *profile, const char *key)
{
    struct profile *rooted = profile_new();
    g_autoptr(Copier) copier = copier_new(rooted, profile);
    copier_take_header(copier);
    copier_take_comments(copier);
    g_autoptr(GArray) groups = all_groups(profile, key, 0);
    for (guint index = 0; index < groups->len; index++) {
        const struct group *group = &g_array_index(groups, struct group, index);
        g_autofree char *name = g_strdup_printf("%s: %s", key, group->name);
        uint32_t root = profile_add_location(rooted, name, "", 0, 0);
        for (guint member = 0; member < group->samples->len; member++) {
            struct sample sample = profile_sample(profile, g_array_index(group->samples, uint32_t, member));
            copier_add(copier, &sample, root);
        }
    }
    return rooted;
}
