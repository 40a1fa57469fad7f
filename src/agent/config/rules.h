/* Rules that choose processes by their command line, user and cgroup. */
#pragma once

#include "shared/identity.h"
#include "util/errors.h"

#include <sys/types.h>

/* What is known of a process. What is NULL or NO_USER matches nothing. */
struct candidate {
    char *const *earlier_titles; /* a process cannot slip out of a rule by retitling itself */
    const char *title;
    uid_t user;
    const char *membership; /* the text of /proc/PID/cgroup */
};

struct rule;

extern const char *const RULE_KEYS[]; /* ends with NULL */

/* A list of struct rule. A rule matches when all of its conditions do, and a list when any of its rules does. */
GPtrArray *rules_new(void);
struct rule *rules_add(GPtrArray *rules);
bool rules_add_text(GPtrArray *rules, const char *text, GError **error); /* with one condition, as KEY=VALUE */
bool rule_set(struct rule *rule, const char *key, const char *value, GError **error);
bool rule_is_empty(const struct rule *rule);

/* With no rule to include, all are included. Exclusion wins. */
bool rules_admit(const GPtrArray *include, const GPtrArray *exclude, const struct candidate *candidate);
bool rules_match(const GPtrArray *rules, const struct candidate *candidate);

/* Whether some rule's `command` matches its title and none of its earlier ones. */
bool rules_hinge_on_title(const GPtrArray *rules, const struct candidate *candidate);
