/* The options that several commands take: targets, sampling, layouts and output. */
#pragma once

#include "options/flags.h"
#include "record/recorder.h"

/* A command names the groups of options that it takes. */
enum option_group {
    OPTIONS_PID = 1 << 0,
    OPTIONS_TARGETS = 1 << 1, /* the other ways to name processes */
    OPTIONS_FRAMES = 1 << 2,
    OPTIONS_LAYOUT = 1 << 3,
    OPTIONS_FORMAT = 1 << 4,
    OPTIONS_OUTPUT = 1 << 5, /* of a command that has one format */
    OPTIONS_RECORD = 1 << 6,
    OPTIONS_SAMPLING = 1 << 7,
    OPTIONS_TIMELINE = 1 << 8,
    OPTIONS_LABELS = 1 << 9, /* which OPTIONS_SAMPLING includes */
};

struct options {
    enum scope_kind scope_kind;
    char *scope_argument;
    GArray *layout_files; /* of char *, NULL-terminated */
    struct recording_options recorder;
    const char *output;
    const char *stats;
    const char *user;
    const char *label_rules; /* a file, "off", or NULL */
    uint64_t duration_ns;    /* these two are 0 for none */
    uint64_t period_ns;
    uint32_t repeat; /* 0 if it was not given */
    bool json;
    bool heap; /* options_finish folds these two into `recorder` */
    bool endpoints;
    bool sql;
    bool quiet;
    char **operands;
};

/* The options borrow from argv. Clear them whether or not it succeeds. `own_flags` may be NULL. False without an error
 * means that the help was printed. */
bool options_parse(struct options *options, const struct command_syntax *syntax, const GArray *own_flags, int argc,
                   char **argv, GError **error);

/* The steps before and after flags_parse, for a command that has options from elsewhere too. */
void options_init(struct options *options, unsigned int groups, GArray *flags); /* appends the groups' flags */
bool options_finish(struct options *options, GError **error);

void options_clear(struct options *options);

typedef struct options Options;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Options, options_clear)

struct ruby_catalog *options_catalog(const struct options *options, GError **error);
struct scope *options_scope(const struct options *options, GError **error);

/* The same, but it fails unless each pid that was named leads to a Ruby that can be profiled. */
struct scope *options_vetted_scope(const struct options *options, struct ruby_catalog *catalog, GError **error);
