/* What a process is called: its name in profiles, and the titles that the agent's rules go by. */
#pragma once

#include "ruby/process/process.h"

struct naming {
    char *title;           /* the latest seen; any of these may be NULL */
    char **earlier_titles; /* its first, those of the processes that it was forked from, and any that were kept */
    char *program;         /* see proc/process_name.h */
    const char *role;
    bool named_by_title; /* --command-lines */
};

void naming_clear(struct naming *naming);
void naming_inherit(struct naming *child, const struct naming *parent);

/* For a Ruby whose fork from another was not seen. */
void naming_read(struct naming *naming, pid_t pid);
void naming_read_ancestors(struct naming *naming, pid_t pid);

/* Once its VM can be read. If its arguments were gone when it was met, this names it by its script and gives true. */
bool naming_recover(struct naming *naming, const struct ruby_process *ruby);

void naming_retitle(struct naming *naming, const char *title); /* which may be NULL or empty */
void naming_keep_title(struct naming *naming, const char *title);

const char *naming_name(const struct naming *naming); /* never NULL */
