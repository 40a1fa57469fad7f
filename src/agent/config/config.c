#include "agent/config/config.h"

#include "agent/config/destinations.h"
#include "agent/config/rules.h"
#include "util/os/files.h"
#include "util/text.h"
#include "util/yaml.h"

#include <string.h>

enum {
    MAX_CONFIG_BYTES = 256 << 10,
    MAX_ENTRIES = 1000, /* of a list or a map */
};

struct reader {
    const char *folder; /* the file's */
    struct agent_settings *settings;
    GPtrArray *names;  /* of the keys at the top */
    GHashTable *known; /* each of those → struct known */
    uint32_t line;     /* of what is being read */
};

struct known {
    const struct flag *flag;
    bool inverted; /* `gems: false` for `no_gems: true` */
};

/* Is given each entry of a map, under the key's own spelling. */
typedef bool (*entry_function)(struct reader *reader, void *target, const char *key, const struct item *value,
                               GError **error);

static char *key_for(const char *text)
{
    return g_strdelimit(g_ascii_strdown(text, -1), "- ", '_');
}

static void offer(struct reader *reader, const char *name, struct known known)
{
    char *key = key_for(name);
    g_ptr_array_add(reader->names, key);
    g_hash_table_insert(reader->known, key, g_memdup2(&known, sizeof(known)));
}

static void offer_flags(struct reader *reader, const GArray *flags)
{
    static const char *const NOT_KEYS[] = {"config", "check-config", NULL};
    for (guint index = 0; index < flags->len; index++) {
        const struct flag *flag = &g_array_index(flags, struct flag, index);
        if (g_strv_contains(NOT_KEYS, flag->name))
            continue;
        if (g_str_has_prefix(flag->name, "no-"))
            offer(reader, flag->name + strlen("no-"), (struct known){flag, true});
        if (strcmp(flag->name, "tag") == 0)
            offer(reader, "tags", (struct known){flag, false});
        offer(reader, flag->name, (struct known){flag, false});
    }
}

static bool refuse_key(const char *written, const char *key, GPtrArray *names, GError **error)
{
    g_autofree char *in_file = g_strconcat(key, "_file", NULL);
    if (g_ptr_array_find_with_equal_func(names, in_file, g_str_equal, NULL) && strcmp(key, "ca") != 0)
        return fail(error, "a secret does not go in the config; use %s_file or %s_env", key, key);
    const char *nearest = text_nearest(key, (const char *const *)names->pdata, names->len);
    if (nearest)
        return fail(error, "there is no key \"%.64s\" here; did you mean \"%s\"?", written, nearest);
    GString *all = g_string_new(NULL);
    for (guint index = 0; index < names->len; index++)
        g_string_append_printf(all, "%s%s", index ? ", " : "", (const char *)names->pdata[index]);
    g_autofree char *list = g_string_free(all, FALSE);
    return fail(error, "there is no key \"%.64s\" here; the keys are %s", written, list);
}

static bool is_small(struct reader *reader, const struct item *item, GError **error)
{
    reader->line = item->line;
    return item->values->len <= MAX_ENTRIES || fail(error, "this has over %d entries", MAX_ENTRIES);
}

/* With `names` NULL any key will do, and keeps its case. A known key with no value is as if it were left out. */
static bool read_map(struct reader *reader, const struct item *map, GPtrArray *names, entry_function take, void *target,
                     GError **error)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!is_small(reader, map, error))
        return false;
    for (guint index = 0; index < map->keys->len; index++) {
        const struct item *written = map->keys->pdata[index];
        const struct item *value = map->values->pdata[index];
        g_autofree char *key = names ? key_for(written->text) : g_strdup(written->text);
        reader->line = written->line;
        if (names && !g_ptr_array_find_with_equal_func(names, key, g_str_equal, NULL))
            return refuse_key(written->text, key, names, error);
        guint earlier = GPOINTER_TO_UINT(g_hash_table_lookup(seen, key));
        if (earlier)
            return fail(error, "\"%.64s\" is already on line %u; keep one, or make a list", written->text, earlier);
        g_hash_table_insert(seen, g_strdup(key), GUINT_TO_POINTER(written->line));
        if ((!names || value->kind != ITEM_NOTHING) && !take(reader, target, key, value, error))
            return false;
    }
    return true;
}

static bool is_single(const char *key, const struct item *value, GError **error)
{
    return value->kind <= ITEM_TEXT ||
           fail(error, "%.64s takes a single value, not a %s", key, value->kind == ITEM_MAP ? "map" : "list");
}

static bool take_tag(struct reader *reader, void *target, const char *key, const struct item *value, GError **error)
{
    (void)target;
    settings_add_tag(reader->settings, key, value->text);
    return is_single(key, value, error);
}

static bool take_condition(struct reader *reader, void *rule, const char *key, const struct item *value, GError **error)
{
    (void)reader;
    return is_single(key, value, error) && rule_set(rule, key, value->text, error);
}

static bool take_setting(struct reader *reader, void *destination, const char *key, const struct item *value,
                         GError **error)
{
    return is_single(key, value, error) && destination_set(destination, key, value->text, reader->folder, error);
}

static bool read_rule(struct reader *reader, GPtrArray *rules, const struct item *map, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const char *const *key = RULE_KEYS; *key; key++)
        g_ptr_array_add(names, (gpointer)*key);
    struct rule *rule = rules_add(rules);
    return read_map(reader, map, names, take_condition, rule, error) &&
           (!rule_is_empty(rule) || fail(error, "this rule has no command, user or cgroup, so it matches all"));
}

static bool read_destination(struct reader *reader, enum destination_kind kind, const struct item *item, GError **error)
{
    g_autoptr(GPtrArray) names = destination_keys(kind);
    struct destination *destination = destinations_add(reader->settings->destinations, kind);
    if (item->kind == ITEM_MAP ? !read_map(reader, item, names, take_setting, destination, error)
                               : !take_setting(reader, destination, names->pdata[0], item, error))
        return false;
    /* Checked now so that an error has its line, and again once the flags, which may give its address, are read. */
    struct destination named = *destination;
    named.name = named.name ? named.name : (char[]){"unnamed"};
    reader->line = item->line;
    return !named.address || destination_check(&named, error);
}

static bool read_switch(const struct known *known, const char *key, const char *text, GError **error)
{
    static const char *const YES[] = {"true", "yes", "on", NULL};
    static const char *const NO[] = {"false", "no", "off", NULL};
    g_autofree char *word = g_ascii_strdown(text, -1);
    if (!g_strv_contains(YES, word) && !g_strv_contains(NO, word))
        return fail(error, "%s takes true or false, not \"%.64s\"", key, text);
    return g_strv_contains(YES, word) == known->inverted || flag_set(known->flag, NULL, error);
}

static bool read_text(struct reader *reader, const struct known *known, const char *text, GError **error)
{
    bool is_path = text[0] && (strcmp(known->flag->value, "FILE") == 0 || strcmp(known->flag->value, "DIR") == 0);
    g_autofree char *value = is_path ? g_canonicalize_filename(text, reader->folder) : g_strdup(text);
    return flag_set(known->flag, g_string_chunk_insert(reader->settings->strings, value), error);
}

static enum destination_kind kind_of(const struct flag *flag)
{
    enum destination_kind kind = 0;
    while (kind < DESTINATION_KINDS && strcmp(destination_option(kind), flag->name) != 0)
        kind++;
    return kind;
}

/* What one use of the flag would give. */
static bool read_one(struct reader *reader, const struct known *known, const char *key, const struct item *item,
                     GError **error)
{
    const char *name = known->flag->name;
    if (kind_of(known->flag) != DESTINATION_KINDS)
        return read_destination(reader, kind_of(known->flag), item, error);
    if (item->kind == ITEM_MAP && strcmp(name, "tag") == 0)
        return read_map(reader, item, NULL, take_tag, NULL, error);
    if (item->kind == ITEM_MAP && g_strcmp0(known->flag->value, "RULE") == 0)
        return read_rule(reader, strcmp(name, "include") == 0 ? reader->settings->include : reader->settings->exclude,
                         item, error);
    if (!is_single(key, item, error))
        return false;
    return known->flag->value ? read_text(reader, known, item->text, error)
                              : read_switch(known, key, item->text, error);
}

static bool read_words(struct reader *reader, const struct known *known, const char *key, const struct item *list,
                       GError **error)
{
    g_autoptr(GString) words = g_string_new(NULL);
    for (guint index = 0; index < list->values->len; index++) {
        const struct item *word = list->values->pdata[index];
        if (!is_single(key, word, error))
            return false;
        g_string_append_printf(words, "%s%.64s", index ? "," : "", word->text);
    }
    return read_text(reader, known, words->str, error);
}

static bool take_option(struct reader *reader, void *target, const char *key, const struct item *value, GError **error)
{
    static const char *const REPEATED[] = {"tag", "include", "exclude", "layout", "pid", NULL};
    (void)target;
    const struct known *known = g_hash_table_lookup(reader->known, key);
    if (value->kind != ITEM_LIST)
        return read_one(reader, known, key, value, error);
    if (!is_small(reader, value, error))
        return false;
    if (g_strcmp0(known->flag->value, "LIST") == 0)
        return read_words(reader, known, key, value, error);
    if (kind_of(known->flag) == DESTINATION_KINDS && !g_strv_contains(REPEATED, known->flag->name))
        return is_single(key, value, error);
    for (guint index = 0; index < value->values->len; index++) {
        const struct item *entry = value->values->pdata[index];
        reader->line = entry->line;
        if (entry->kind != ITEM_NOTHING && !read_one(reader, known, key, entry, error))
            return false;
    }
    return true;
}

static bool read_document(struct reader *reader, const GString *bytes, GError **error)
{
    g_autoptr(Item) root = item_parse(bytes->str, bytes->len, &reader->line, error);
    if (!root || root->kind == ITEM_NOTHING)
        return root != NULL;
    reader->line = root->line;
    if (root->kind != ITEM_MAP)
        return fail(error, "a config is lines of `key: value`, with a space after the colon");
    return read_map(reader, root, reader->names, take_option, NULL, error);
}

/* A flag's error starts with its name, which here is the key. */
static char *in_terms_of_keys(const char *message)
{
    if (!g_str_has_prefix(message, "--"))
        return g_strdup(message);
    char *text = g_strdup(message + strlen("--"));
    for (char *at = text; g_ascii_isalpha(*at) || *at == '-'; at++)
        if (*at == '-')
            *at = '_';
    return text;
}

bool config_apply(const char *path, struct agent_settings *settings, const GArray *flags, GError **error)
{
    g_autoptr(GString) bytes = file_read_named(path, MAX_CONFIG_BYTES, error);
    if (!bytes)
        return false;
    if (bytes->len == 0)
        g_ptr_array_add(settings->warnings, g_strdup_printf("%s is empty, so every key has its default", path));
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autofree char *folder = g_path_get_dirname(absolute);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    struct reader reader = {folder, settings, names, known, 1};
    offer_flags(&reader, flags);

    g_autoptr(GError) problem = NULL;
    if (read_document(&reader, bytes, &problem))
        return true;
    g_autofree char *message = in_terms_of_keys(problem->message);
    return fail(error, "%s:%u: %s", path, reader.line, message);
}
