#include "agent/config/config.h"

#include "agent/config/destinations.h"
#include "agent/config/rules.h"
#include "agent/config/tags.h"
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
    GStringChunk *strings;
    uint32_t line; /* of what is being read */
};

/* Sets the flag from the value of one entry of a map. */
typedef bool (*value_reader)(struct reader *reader, const struct flag *flag, const char *key, const struct item *value,
                             GError **error);

static char *key_for(const char *text)
{
    return g_strdelimit(g_ascii_strdown(text, -1), "- ", '_');
}

/* A flag has a key of its own name. --no-gems also has `gems`, and --tag has `tags`. */
static void add_keys(const struct flag *flag, GPtrArray *keys)
{
    if (strcmp(flag->name, "config") == 0 || strcmp(flag->name, "check-config") == 0)
        return;
    if (g_str_has_prefix(flag->name, "no-"))
        g_ptr_array_add(keys, key_for(flag->name + strlen("no-")));
    if (flag->parse == tags_parse_flag)
        g_ptr_array_add(keys, g_strdup("tags"));
    g_ptr_array_add(keys, key_for(flag->name));
}

static const struct flag *find_flag(const GArray *flags, const char *written, const char *key, GError **error)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    for (guint index = 0; index < flags->len; index++) {
        add_keys(&g_array_index(flags, struct flag, index), keys);
        if (g_ptr_array_find_with_equal_func(keys, key, g_str_equal, NULL))
            return &g_array_index(flags, struct flag, index);
    }
    const char *nearest = text_nearest(key, (const char *const *)keys->pdata, keys->len);
    g_autofree char *variable = g_strconcat(key, "_env", NULL);
    bool is_secret = g_ptr_array_find_with_equal_func(keys, variable, g_str_equal, NULL);
    g_ptr_array_add(keys, NULL);
    g_autofree char *all = g_strjoinv(", ", (char **)keys->pdata);
    if (is_secret)
        fail(error, "a secret does not go in the config; use %s_file or %s_env", key, key);
    else if (nearest)
        fail(error, "there is no key \"%.64s\" here; did you mean \"%s\"?", written, nearest);
    else
        fail(error, "there is no key \"%.64s\" here; the keys are %s", written, all);
    return NULL;
}

static bool check_entry_count(struct reader *reader, const struct item *item, GError **error)
{
    reader->line = item->line;
    return item->values->len <= MAX_ENTRIES || fail(error, "this has over %d entries", MAX_ENTRIES);
}

static bool check_single(const char *key, const struct item *value, GError **error)
{
    return value->kind <= ITEM_TEXT ||
           fail(error, "%.64s takes a single value, not a %s", key, value->kind == ITEM_MAP ? "map" : "list");
}

static bool read_switch(const struct flag *flag, const char *key, const char *text, GError **error)
{
    static const char *const YES[] = {"true", "yes", "on", NULL};
    static const char *const NO[] = {"false", "no", "off", NULL};
    g_autofree char *word = g_ascii_strdown(text, -1);
    if (!g_strv_contains(YES, word) && !g_strv_contains(NO, word))
        return fail(error, "%s takes true or false, not \"%.64s\"", key, text);
    bool inverted = g_str_has_prefix(flag->name, "no-") && !g_str_has_prefix(key, "no_");
    return g_strv_contains(YES, word) == inverted || flag_set(flag, NULL, error);
}

static bool read_text(struct reader *reader, const struct flag *flag, const char *text, GError **error)
{
    bool is_path = text[0] && (strcmp(flag->value, "FILE") == 0 || strcmp(flag->value, "DIR") == 0);
    g_autofree char *value = is_path ? g_canonicalize_filename(text, reader->folder) : g_strdup(text);
    return flag_set(flag, g_string_chunk_insert(reader->strings, value), error);
}

static bool read_single(struct reader *reader, const struct flag *flag, const char *key, const struct item *value,
                        GError **error)
{
    return check_single(key, value, error) &&
           (flag->value ? read_text(reader, flag, value->text, error) : read_switch(flag, key, value->text, error));
}

static bool read_tag(struct reader *reader G_GNUC_UNUSED, const struct flag *flag, const char *key,
                     const struct item *value, GError **error)
{
    tags_add_user(flag->target, key, value->text);
    return check_single(key, value, error);
}

/* Each key names one of the `flags`, and with no value is as if it were left out. With `any` in their place, every key
 * goes to that flag, as it is spelled. */
static bool read_map(struct reader *reader, const struct item *map, const GArray *flags, const struct flag *any,
                     value_reader read_entry, GError **error)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!check_entry_count(reader, map, error))
        return false;
    for (guint index = 0; index < map->keys->len; index++) {
        const struct item *written = map->keys->pdata[index];
        const struct item *value = map->values->pdata[index];
        g_autofree char *key = any ? g_strdup(written->text) : key_for(written->text);
        reader->line = written->line;
        guint earlier = GPOINTER_TO_UINT(g_hash_table_lookup(seen, key));
        if (earlier)
            return fail(error, "\"%.64s\" is already on line %u; keep one, or make a list", written->text, earlier);
        g_hash_table_insert(seen, g_strdup(key), GUINT_TO_POINTER(written->line));
        const struct flag *flag = any ? any : find_flag(flags, written->text, key, error);
        if (!flag || ((any || value->kind != ITEM_NOTHING) && !read_entry(reader, flag, key, value, error)))
            return false;
    }
    return true;
}

static bool read_rule(struct reader *reader, GPtrArray *rules, const struct item *map, GError **error)
{
    struct rule *rule = rules_add(rules);
    g_autoptr(GArray) keys = rule_keys(rule);
    return read_map(reader, map, keys, NULL, read_single, error) &&
           (!rule_is_empty(rule) || fail(error, "this rule has no command, user or cgroup, so it matches all"));
}

static bool read_destination(struct reader *reader, const struct flag *flag, const struct item *item, GError **error)
{
    struct destination *destination = destinations_add(flag->target, (enum destination_kind)flag->variant);
    g_autoptr(GArray) keys = destination_keys(destination);
    const struct flag *address = &g_array_index(keys, struct flag, 0);
    if (item->kind == ITEM_MAP ? !read_map(reader, item, keys, NULL, read_single, error)
                               : !read_single(reader, address, address->name, item, error))
        return false;
    /* Checked now so that an error has its line, and again once the flags, which may give its address, are read. */
    reader->line = item->line;
    return !destination->address || destination_check(destination, error);
}

/* What one use of the flag would give. */
static bool read_one(struct reader *reader, const struct flag *flag, const char *key, const struct item *item,
                     GError **error)
{
    if (flag->parse == destinations_parse_flag)
        return read_destination(reader, flag, item, error);
    if (item->kind == ITEM_MAP && flag->parse == tags_parse_flag)
        return read_map(reader, item, NULL, flag, read_tag, error);
    if (item->kind == ITEM_MAP && flag->parse == rules_parse_flag)
        return read_rule(reader, flag->target, item, error);
    return read_single(reader, flag, key, item, error);
}

static bool read_words(struct reader *reader, const struct flag *flag, const char *key, const struct item *list,
                       GError **error)
{
    g_autoptr(GString) words = g_string_new(NULL);
    for (guint index = 0; index < list->values->len; index++) {
        const struct item *word = list->values->pdata[index];
        if (!check_single(key, word, error))
            return false;
        g_string_append_printf(words, "%s%.64s", index ? "," : "", word->text);
    }
    return read_text(reader, flag, words->str, error);
}

static bool read_value(struct reader *reader, const struct flag *flag, const char *key, const struct item *value,
                       GError **error)
{
    static const char *const REPEATED[] = {"tag", "include", "exclude", "layout", "pid", NULL};
    if (value->kind != ITEM_LIST)
        return read_one(reader, flag, key, value, error);
    if (!check_entry_count(reader, value, error))
        return false;
    if (g_strcmp0(flag->value, "LIST") == 0)
        return read_words(reader, flag, key, value, error);
    if (flag->parse != destinations_parse_flag && !g_strv_contains(REPEATED, flag->name))
        return check_single(key, value, error);
    for (guint index = 0; index < value->values->len; index++) {
        const struct item *entry = value->values->pdata[index];
        reader->line = entry->line;
        if (entry->kind != ITEM_NOTHING && !read_one(reader, flag, key, entry, error))
            return false;
    }
    return true;
}

static bool read_document(struct reader *reader, const GString *bytes, const GArray *flags, GError **error)
{
    g_autoptr(Item) root = item_parse(bytes->str, bytes->len, &reader->line, error);
    if (!root || root->kind == ITEM_NOTHING)
        return root != NULL;
    reader->line = root->line;
    if (root->kind != ITEM_MAP)
        return fail(error, "a config is lines of `key: value`, with a space after the colon");
    return read_map(reader, root, flags, NULL, read_value, error);
}

bool config_apply(const char *path, const GArray *flags, GStringChunk *strings, GPtrArray *warnings, GError **error)
{
    g_autoptr(GString) bytes = file_read_named(path, MAX_CONFIG_BYTES, error);
    if (!bytes)
        return false;
    if (bytes->len == 0)
        g_ptr_array_add(warnings, g_strdup_printf("%s is empty, so every key has its default", path));
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autofree char *folder = g_path_get_dirname(absolute);
    struct reader reader = {folder, strings, 1};
    g_autoptr(GError) problem = NULL;
    if (read_document(&reader, bytes, flags, &problem))
        return true;

    /* A flag's error starts with --its-name, which here is its_key. */
    size_t dashes = g_str_has_prefix(problem->message, "--") ? strlen("--") : 0;
    for (char *at = problem->message + dashes; dashes && (g_ascii_isalpha(*at) || *at == '-'); at++)
        if (*at == '-')
            *at = '_';
    return fail(error, "%s:%u: %s", path, reader.line, problem->message + dashes);
}
