/* Label rules: which frames start a request or a job, and where a label's value is found from a frame.
 * configs/labels.yaml has the built-in ones, and docs/label-rules.md explains their form. */
#pragma once

#include "shared/label_program.h"
#include "util/errors.h"

struct label_rules;

struct label_rules *label_rules_new(void);                      /* with the built-in ones */
struct label_rules *label_rules_ref(struct label_rules *rules); /* these two accept NULL */
void label_rules_unref(struct label_rules *rules);

typedef struct label_rules LabelRules;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LabelRules, label_rules_unref)

/* These rules are tried before those already there. An error starts with `source` and the line, and the rules are then
 * of no further use. */
bool label_rules_add(struct label_rules *rules, const char *source, const char *yaml, size_t length, GError **error);
bool label_rules_add_file(struct label_rules *rules, const char *path, GError **error);

void label_rules_add_sql(struct label_rules *rules); /* the rule of --sql, before any of the user's */

/* What is kept of a value of the label with this number. It takes `text`, and is a label_filter. */
char *label_rules_filter(const void *rules, uint32_t number, char *text);

/* These accept NULL, for no rules, and what they give is borrowed. */
const struct label_program *label_rules_program(const struct label_rules *rules);
const char *label_rules_checksum(const struct label_rules *rules);

struct own_label {
    char *name;
    bool only_waits;
    uint32_t most_bytes;
    char *(*filter)(const char *text); /* makes the text that is kept; NULL to keep it as it is */
};

/* By its place in a sample's keys; NULL after the last. */
const struct own_label *label_rules_own_label(const struct label_rules *rules, uint32_t index);
