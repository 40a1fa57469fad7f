/* Rules that choose processes by their command line, user and cgroup. */
#pragma once

#include "options/flags.h"
#include "shared/identity.h"

#include <sys/types.h>

/* What is known of a process. What is NULL or NO_USER matches nothing. */
struct candidate {
    char *const *earlier_titles; /* a process cannot slip out of a rule by retitling itself */
    const char *title;
    uid_t user;
    const char *membership; /* the text of /proc/PID/cgroup */
};

struct rule;

/* A list of struct rule. A rule matches when all of its conditions do, and a list when any of its rules does. */
GPtrArray *rules_new(void);
struct rule *rules_add(GPtrArray *rules);
GArray *rule_keys(struct rule *rule); /* of struct flag, one for each condition */
bool rule_is_empty(const struct rule *rule);

/* Adds a rule of one condition, KEY=VALUE, to the list that is the flag's target. */
bool rules_parse_flag(const struct flag *flag, const char *text, GError **error);

/* With no rule to include, all are included. Exclusion wins. */
bool rules_admit(const GPtrArray *include, const GPtrArray *exclude, const struct candidate *candidate);
bool rules_match(const GPtrArray *rules, const struct candidate *candidate);

/* Whether some rule's `command` matches its title and none of its earlier ones. */
bool rules_hinge_on_title(const GPtrArray *rules, const struct candidate *candidate);
