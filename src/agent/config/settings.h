/* What the agent is told, by its flags and its config file. */
#pragma once

#include "record/command_options.h"
#include "util/json.h"

/* When to read who holds a heap. The first two are 0 for never. */
struct holders_settings {
    uint64_t every_ns;
    double at_share; /* of a cgroup's memory limit */
    uint64_t memory_bytes;
};

struct agent_settings {
    const struct command_syntax *syntax; /* these two are what it was loaded from */
    char **argv;
    struct options options; /* the targets and the sampling */
    const char *config;     /* these two may be NULL */
    const char *metrics;
    const char *state_folder;
    uint64_t period_ns;
    uint64_t spool_bytes;
    uint64_t memory_bytes;
    struct holders_settings holders;
    bool gems;
    bool dry_run;
    bool check_only;
    json_t *tags;            /* an object, with the host in it */
    GPtrArray *include;      /* of struct rule */
    GPtrArray *exclude;      /* likewise */
    GPtrArray *destinations; /* of struct destination; at least one */
    GPtrArray *warnings;     /* for the caller to show */
    GStringChunk *strings;   /* those of the file that the rest borrows */
    char *sampling;          /* two settings with the same text here can share a recorder */
};

/* Reads the flags, and the file that they name. It borrows both arguments, and makes no file and no connection. After
 * --help it gives NULL without an error. */
struct agent_settings *settings_load(const struct command_syntax *syntax, char **argv, GError **error);
void settings_free(struct agent_settings *settings);

typedef struct agent_settings AgentSettings;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AgentSettings, settings_free)
