#include "agent/config/rules.h"

#include "proc/credentials.h"

#include <fnmatch.h>
#include <string.h>

#define CGROUP_MOUNT "/sys/fs/cgroup/"

struct rule {
    GRegex *command;
    uid_t user;
    char *cgroup; /* a shell pattern */
};

static void free_rule(gpointer data)
{
    struct rule *rule = data;
    g_clear_pointer(&rule->command, g_regex_unref);
    g_free(rule->cgroup);
    g_free(rule);
}

GPtrArray *rules_new(void)
{
    return g_ptr_array_new_with_free_func(free_rule);
}

struct rule *rules_add(GPtrArray *rules)
{
    struct rule *rule = g_new(struct rule, 1);
    *rule = (struct rule){.user = NO_USER};
    g_ptr_array_add(rules, rule);
    return rule;
}

static bool set_condition(struct rule *rule, const char *key, const char *value, GError **error)
{
    if (!value[0])
        return fail(error, "a rule's %s is empty, which would match every process", key);
    if (g_ascii_strcasecmp(key, "command") == 0) {
        rule->command = g_regex_new(value, 0, 0, error);
        return rule->command != NULL;
    }
    if (g_ascii_strcasecmp(key, "user") == 0) {
        g_autoptr(Credentials) credentials = credentials_named(value, error);
        rule->user = credentials ? credentials->uid : NO_USER;
        return credentials != NULL;
    }
    if (g_ascii_strcasecmp(key, "cgroup") != 0)
        return fail(error, "a rule goes by command, user or cgroup, not by \"%s\"", key);
    rule->cgroup = g_strdup(g_str_has_prefix(value, CGROUP_MOUNT) ? value + strlen(CGROUP_MOUNT) - 1 : value);
    while (g_str_has_suffix(rule->cgroup, "/"))
        *strrchr(rule->cgroup, '/') = '\0';
    return true;
}

static bool parse_key(const struct flag *key, const char *value, GError **error)
{
    return set_condition(key->target, key->name, value, error);
}

GArray *rule_keys(struct rule *rule)
{
    const struct flag keys[] = {
        {"command", "REGEX", .parse = parse_key, .target = rule},
        {"user", "NAME", .parse = parse_key, .target = rule},
        {"cgroup", "PATTERN", .parse = parse_key, .target = rule},
    };
    return flags_new(keys, G_N_ELEMENTS(keys));
}

bool rule_is_empty(const struct rule *rule)
{
    return !rule->command && rule->user == NO_USER && !rule->cgroup;
}

bool rules_parse_flag(const struct flag *flag, const char *text, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text, "=", 2);
    if (g_strv_length(parts) < 2)
        return fail(error, "a rule is command=REGEX, user=NAME or cgroup=PATTERN, not \"%s\"", text);
    return set_condition(rules_add(flag->target), g_strstrip(parts[0]), parts[1], error);
}

/* A pattern takes in the groups below those that it names. Without a leading slash it may start at any level. */
static bool is_in_group(const char *pattern, const char *membership)
{
    g_auto(GStrv) lines = g_strsplit(membership, "\n", -1);
    for (char **line = lines; *line; line++)
        for (const char *slash = strchr(*line, '/'); slash; slash = *pattern == '/' ? NULL : strchr(slash + 1, '/'))
            if (!*pattern || fnmatch(pattern, slash + (*pattern != '/'), FNM_LEADING_DIR) == 0)
                return true;
    return false;
}

static bool title_matches(const GRegex *command, const char *title)
{
    return title && g_regex_match(command, title, 0, NULL);
}

static bool earlier_title_matches(const GRegex *command, const struct candidate *candidate)
{
    for (char *const *title = candidate->earlier_titles; title && *title; title++)
        if (title_matches(command, *title))
            return true;
    return false;
}

bool rules_hinge_on_title(const GPtrArray *rules, const struct candidate *candidate)
{
    for (guint index = 0; index < rules->len; index++) {
        const GRegex *command = ((const struct rule *)rules->pdata[index])->command;
        if (command && title_matches(command, candidate->title) && !earlier_title_matches(command, candidate))
            return true;
    }
    return false;
}

bool rules_match(const GPtrArray *rules, const struct candidate *candidate)
{
    for (guint index = 0; index < rules->len; index++) {
        const struct rule *rule = rules->pdata[index];
        if ((rule->user == NO_USER || rule->user == candidate->user) &&
            (!rule->command || title_matches(rule->command, candidate->title) ||
             earlier_title_matches(rule->command, candidate)) &&
            (!rule->cgroup || (candidate->membership && is_in_group(rule->cgroup, candidate->membership))))
            return true;
    }
    return false;
}

bool rules_admit(const GPtrArray *include, const GPtrArray *exclude, const struct candidate *candidate)
{
    return (include->len == 0 || rules_match(include, candidate)) && !rules_match(exclude, candidate);
}
