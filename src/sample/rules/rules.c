#include "sample/rules/rules.h"

#include "profile/labels.h"
#include "ruby/vm/walker.h"
#include "sample/labels/sql.h"
#include "sample/rules/rule_steps.h"
#include "util/os/files.h"
#include "util/text.h"
#include "util/yaml.h"
#include "walk/reading.h"

#include <string.h>

#define ENDPOINT "endpoint"

enum {
    MAX_FILE_BYTES = 1 << 20,
    MAX_LABEL_NAME_BYTES = 64,
};

static const char BUILT_IN[] = {
#include "labels.yaml.inc"
};

static const char FOR_SQL[] = {
#include "labels-sql.yaml.inc"
};

/* What the rules say of one method. Each array is of struct label_step. */
struct method_rules {
    uint64_t hash;
    GArray *start;
    GArray *values[2];  /* for its endpoint, and for its other labels */
    guint insert_at[2]; /* after those of the file that is being read, and before those of earlier files */
};

struct label_rules {
    struct label_program program;
    struct walk *walk;
    char *checksum;
    struct own_label labels[MAX_OWN_LABELS];
    uint32_t label_count;
    struct method_rules methods[LABEL_MAX_METHODS - 1];
    uint32_t method_count;
    uint32_t line; /* of what is being read */
};

enum rule_key {
    KEY_METHOD,
    KEY_TASK = WORK_TASK,
    KEY_REQUEST = WORK_REQUEST,
    KEY_JOB = WORK_JOB,
    KEY_LABEL,
    KEY_VALUE,
    KEY_ONLY,
    KEY_LENGTH,
    RULE_KEYS
};

static const char *const RULE_KEY_NAMES[RULE_KEYS + 1] = {
    [KEY_METHOD] = "method", [KEY_TASK] = "task",   [KEY_REQUEST] = "request", [KEY_JOB] = "job",
    [KEY_LABEL] = "label",   [KEY_VALUE] = "value", [KEY_ONLY] = "only",       [KEY_LENGTH] = "length",
};

static GArray *new_steps(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct label_step));
}

static struct label_step *step_at(const GArray *steps, guint index)
{
    return &g_array_index(steps, struct label_step, index);
}

/* Sorts a map's values by `keys`, which ends in NULL. */
static bool read_keys(struct label_rules *rules, const struct item *map, const char *const *keys,
                      const struct item **values, GError **error)
{
    g_autofree char *all = g_strjoinv(", ", (char **)keys);
    rules->line = map->line;
    if (map->kind != ITEM_MAP)
        return fail(error, "expected lines of `key: value` here; the keys are %s", all);
    for (guint entry = 0; entry < map->keys->len; entry++) {
        const struct item *key = map->keys->pdata[entry];
        size_t index = 0;
        while (keys[index] && g_ascii_strcasecmp(keys[index], key->text) != 0)
            index++;
        rules->line = key->line;
        const char *nearest = keys[index] ? NULL : text_nearest(key->text, keys, index);
        if (nearest)
            return fail(error, "there is no key \"%.64s\" here; did you mean \"%s\"?", key->text, nearest);
        if (!keys[index])
            return fail(error, "there is no key \"%.64s\" here; the keys are %s", key->text, all);
        if (values[index])
            return fail(error, "%s is given twice", keys[index]);
        values[index] = map->values->pdata[entry];
    }
    rules->line = map->line;
    return true;
}

static bool check_text(struct label_rules *rules, const struct item *item, enum rule_key key, GError **error)
{
    rules->line = item->line;
    if (item->kind == ITEM_MAP && key == KEY_VALUE)
        return fail(error, "a value that starts with { needs quotes around it");
    return (item->kind == ITEM_TEXT && item->text[0]) || fail(error, "%s takes a text", RULE_KEY_NAMES[key]);
}

/* One item counts as a list of one. So does an empty list, which is then refused as no text. */
static const struct item *entry_of(const struct item *item, guint index)
{
    if (item->kind == ITEM_LIST && item->values->len > 0)
        return index < item->values->len ? item->values->pdata[index] : NULL;
    return index == 0 ? item : NULL;
}

static bool check_label_name(const char *name, GError **error)
{
    static const char ALLOWED[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS " _-.";
    if (!g_ascii_isalpha(name[0]) || name[strspn(name, ALLOWED)] || strlen(name) > MAX_LABEL_NAME_BYTES)
        return fail(error, "a label's name is a letter, then up to %d letters, digits, spaces and _-.",
                    MAX_LABEL_NAME_BYTES - 1);
    return !label_is_built_in(name) || fail(error, "profiles have a label \"%s\" already; choose another name", name);
}

static struct own_label *find_label(struct label_rules *rules, const char *name)
{
    for (uint32_t index = 0; index < rules->label_count; index++)
        if (strcmp(rules->labels[index].name, name) == 0)
            return &rules->labels[index];
    return NULL;
}

static bool read_limits(struct label_rules *rules, const struct item *const *rule, struct own_label *label,
                        GError **error)
{
    const struct item *only = rule[KEY_ONLY], *length = rule[KEY_LENGTH];
    guint64 bytes = ENDPOINT_MAX_BYTES;
    rules->line = only ? only->line : rules->line;
    if (only && g_ascii_strcasecmp(only->text, "waits") != 0)
        return fail(error, "only takes the word waits");
    rules->line = length ? length->line : rules->line;
    if (length && !g_ascii_string_to_unsigned(length->text, 10, 1, TEXT_MAX_BYTES, &bytes, NULL))
        return fail(error, "length takes a number of bytes, from 1 to %d", TEXT_MAX_BYTES);
    *label = (struct own_label){.only_waits = only != NULL, .most_bytes = (uint32_t)bytes};
    return true;
}

/* Gives its number, which is 0 for the endpoint. */
static bool read_label(struct label_rules *rules, const struct item *const *rule, struct own_label *label,
                       uint32_t *number, GError **error)
{
    if (!read_limits(rules, rule, label, error) || !check_text(rules, rule[KEY_LABEL], KEY_LABEL, error))
        return false;
    const char *name = rule[KEY_LABEL]->text;
    *number = 0;
    if (g_ascii_strcasecmp(name, ENDPOINT) == 0 || g_ascii_strcasecmp(name, LABEL_ENDPOINT) == 0)
        return !label->only_waits || fail(error, "an endpoint is for all samples, not only for waits");
    if (g_ascii_strcasecmp(name, LABEL_SQL) == 0) {
        name = LABEL_SQL;
        label->filter = sql_label;
    }
    struct own_label *known = find_label(rules, name);
    if (!known) {
        if (!check_label_name(name, error))
            return false;
        if (rules->label_count == MAX_OWN_LABELS)
            return fail(error, "rules may add at most %d labels", MAX_OWN_LABELS);
        known = &rules->labels[rules->label_count++];
        *known = *label;
        known->name = g_strdup(name);
    }
    *number = (uint32_t)(known - rules->labels) + 1;
    return known->only_waits == label->only_waits ||
           fail(error, "either all rules for \"%s\" have `only: waits`, or none", name);
}

static bool read_values(struct label_rules *rules, const struct item *const *rule, GArray *steps, bool *is_own,
                        GError **error)
{
    if (!rule[KEY_LABEL] || !rule[KEY_VALUE])
        return (!rule[KEY_LABEL] && !rule[KEY_VALUE]) || fail(error, "a rule has both a label and a value, or neither");
    struct own_label label;
    uint32_t number;
    if (!read_label(rules, rule, &label, &number, error))
        return false;
    *is_own = number > 0;
    const struct item *value;
    for (guint index = 0; steps->len <= LABEL_MAX_RUN && (value = entry_of(rule[KEY_VALUE], index)); index++) {
        rule_add_step(steps, label.only_waits ? STEP_ON_WAITS : STEP_VALUE, number, 0);
        if (!check_text(rules, value, KEY_VALUE, error) || !rule_add_pieces(rules->walk, steps, value->text, error))
            return false;
        rule_add_step(steps, STEP_EMIT, label.most_bytes, 0);
    }
    return true;
}

static bool read_start(struct label_rules *rules, const struct item *const *rule, GArray *steps, GError **error)
{
    for (enum rule_key key = KEY_TASK; key <= KEY_JOB; key++) {
        if (!rule[key])
            continue;
        if (!check_text(rules, rule[key], key, error))
            return false;
        if (steps->len > 0)
            return fail(error, "a rule has only one of request, job and task");
        rule_add_step(steps, STEP_START, 0, 0);
        if (!rule_add_root(rules->walk, steps, rule[key]->text, error))
            return false;
        rule_add_step(steps, STEP_ENTER, key, 0);
    }
    return true;
}

static struct method_rules *read_method(struct label_rules *rules, const struct item *name, GError **error)
{
    uint64_t hash;
    if (!check_text(rules, name, KEY_METHOD, error) ||
        !rule_method_hash(rules->walk, &rules->program, name->text, &hash, error))
        return NULL;
    for (uint32_t index = 0; index < rules->method_count; index++)
        if (rules->methods[index].hash == hash)
            return &rules->methods[index];
    if (rules->method_count == G_N_ELEMENTS(rules->methods)) {
        fail(error, "rules may name at most %u methods, with the built-in ones", rules->method_count);
        return NULL;
    }
    rules->methods[rules->method_count] = (struct method_rules){hash, new_steps(), {new_steps(), new_steps()}, {0}};
    return &rules->methods[rules->method_count++];
}

static guint count_steps(const struct label_rules *rules)
{
    guint count = 1;
    for (const struct method_rules *method = rules->methods; method < rules->methods + rules->method_count; method++)
        count += method->start->len + method->values[0]->len + method->values[1]->len + 2;
    return count;
}

static bool read_rule(struct label_rules *rules, const struct item *item, GError **error)
{
    const struct item *rule[RULE_KEYS] = {0};
    g_autoptr(GArray) start = new_steps();
    g_autoptr(GArray) values = new_steps();
    bool is_own = false;
    if (!read_keys(rules, item, RULE_KEY_NAMES, rule, error))
        return false;
    if (!rule[KEY_METHOD])
        return fail(error, "a rule needs a method");
    if (!read_values(rules, rule, values, &is_own, error) || !read_start(rules, rule, start, error))
        return false;
    if (start->len + values->len == 0)
        return fail(error, "a rule needs a label and a value");

    const struct item *name;
    for (guint index = 0; (name = entry_of(rule[KEY_METHOD], index)); index++) {
        struct method_rules *method = read_method(rules, name, error);
        if (!method)
            return false;
        if (start->len > 0)
            g_array_append_vals(g_array_set_size(method->start, 0), start->data, start->len);
        g_array_insert_vals(method->values[is_own], method->insert_at[is_own], values->data, values->len);
        method->insert_at[is_own] += values->len;
        if (MAX(method->start->len + method->values[0]->len, method->values[1]->len) >= LABEL_MAX_RUN)
            return fail(error, "the values for %s are too long: they may take %d steps", name->text, LABEL_MAX_RUN);
        if (count_steps(rules) > LABEL_MAX_STEPS)
            return fail(error, "the rules are too long: they may take %d steps in all", LABEL_MAX_STEPS);
    }
    return true;
}

static bool read_document(struct label_rules *rules, const char *yaml, size_t length, GError **error)
{
    static const char *const KEYS[] = {"version", "rules", NULL};
    const struct item *values[2] = {0};
    g_autoptr(Item) root = item_parse(yaml, length, &rules->line, error);
    if (!root || !read_keys(rules, root, KEYS, values, error))
        return false;
    const struct item *version = values[0], *list = values[1];
    rules->line = version ? version->line : rules->line;
    if (version && strcmp(version->text, "1") != 0)
        return fail(error, "this rbprof-bpf reads version 1 of label rules, not \"%.16s\"", version->text);
    rules->line = list ? list->line : rules->line;
    if (!list || list->kind != ITEM_LIST)
        return fail(error, "expected `rules:`, and below it a list in which each rule starts with \"- method:\"");
    for (guint index = 0; index < list->values->len; index++)
        if (!read_rule(rules, list->values->pdata[index], error))
            return false;
    return true;
}

/* Puts the steps at `*end` in the program, tells each group where the next begins, and gives their place, or 0. */
static uint16_t link_steps(struct label_program *program, uint16_t *end, const GArray *start, const GArray *values)
{
    uint16_t first = *end;
    guint start_length = start ? start->len : 0;
    if (start_length + values->len == 0)
        return 0;
    for (guint index = 0; index < start_length + values->len; index++)
        program->steps[(*end)++] =
            index < start_length ? *step_at(start, index) : *step_at(values, index - start_length);
    program->steps[*end] = (struct label_step){.operation = STEP_END};

    uint64_t hash = 0;
    uint16_t next = (*end)++;
    for (uint16_t index = next; index-- > first;) {
        struct label_step *step = &program->steps[index];
        if (step->operation == STEP_SELF || step->operation == STEP_LOCAL)
            step->operand = start_length && step->operation == step_at(start, 1)->operation &&
                            step->word == step_at(start, 1)->word;
        hash = mix(mix(hash, step->word), step->operation);
        step->word = step->operation == STEP_START ? hash : step->word;
        step->next = next;
        next = step->operation <= STEP_ON_WAITS ? index : next;
    }
    return first;
}

static void link_program(struct label_rules *rules)
{
    uint16_t end = 1;
    for (uint32_t index = 0; index < rules->method_count; index++) {
        struct method_rules *method = &rules->methods[index];
        struct ruled_method *linked = &rules->program.methods[index + 1];
        linked->hash = method->hash;
        linked->endpoint_steps = link_steps(&rules->program, &end, method->start, method->values[0]);
        linked->label_steps = link_steps(&rules->program, &end, NULL, method->values[1]);
        rules->program.has_label_steps |= linked->label_steps != 0;
        method->insert_at[0] = method->insert_at[1] = 0;
    }
}

bool label_rules_add(struct label_rules *rules, const char *source, const char *yaml, size_t length, GError **error)
{
    rules->line = 1;
    if (!read_document(rules, yaml, length, error)) {
        g_prefix_error(error, "%s:%u: ", source, MAX(rules->line, 1));
        return false;
    }
    link_program(rules);
    g_autofree char *earlier = rules->checksum;
    rules->checksum = g_compute_hmac_for_data(G_CHECKSUM_SHA256, (const guchar *)earlier, strlen(earlier),
                                              (const guchar *)yaml, length);
    return true;
}

bool label_rules_add_file(struct label_rules *rules, const char *path, GError **error)
{
    g_autoptr(GString) yaml = file_read_named(path, MAX_FILE_BYTES, error);
    return yaml && label_rules_add(rules, path, yaml->str, yaml->len, error);
}

static void add_built_in(struct label_rules *rules, const char *source, const char *yaml)
{
    g_autoptr(GError) error = NULL;
    if (!label_rules_add(rules, source, yaml, strlen(yaml), &error))
        g_error("%s", error->message);
}

struct label_rules *label_rules_new(void)
{
    struct label_rules *rules = g_rc_box_new0(struct label_rules);
    rules->program.seed = (uint64_t)g_random_int() << 32 | g_random_int();
    rules->walk = walker_new(&(struct ruby_build){0}, 0, NULL);
    rules->checksum = g_strdup("");
    walker_set_label_program(rules->walk, &rules->program);
    add_built_in(rules, "configs/labels.yaml", BUILT_IN);
    return rules;
}

void label_rules_add_sql(struct label_rules *rules)
{
    add_built_in(rules, "configs/labels-sql.yaml", FOR_SQL);
}

struct label_rules *label_rules_ref(struct label_rules *rules)
{
    return rules ? g_rc_box_acquire(rules) : NULL;
}

static void clear_rules(gpointer data)
{
    struct label_rules *rules = data;
    for (uint32_t index = 0; index < rules->label_count; index++)
        g_free(rules->labels[index].name);
    for (uint32_t index = 0; index < rules->method_count; index++) {
        g_array_unref(rules->methods[index].start);
        g_array_unref(rules->methods[index].values[0]);
        g_array_unref(rules->methods[index].values[1]);
    }
    walker_free(rules->walk);
    g_free(rules->checksum);
}

void label_rules_unref(struct label_rules *rules)
{
    if (rules)
        g_rc_box_release_full(rules, clear_rules);
}

char *label_rules_filter(const void *rules, uint32_t number, char *text)
{
    const struct own_label *label = number > 0 ? label_rules_own_label(rules, number - 1) : NULL;
    if (!text || !label || !label->filter)
        return text;
    g_autofree char *raw = text;
    return label->filter(raw);
}

const struct label_program *label_rules_program(const struct label_rules *rules)
{
    return rules ? &rules->program : NULL;
}

const char *label_rules_checksum(const struct label_rules *rules)
{
    return rules ? rules->checksum : "";
}

const struct own_label *label_rules_own_label(const struct label_rules *rules, uint32_t index)
{
    return rules && index < rules->label_count ? &rules->labels[index] : NULL;
}
