/* Reading a command line. A command gathers its flags in a GArray, which the parser, --help and the agent's config file
 * all read. */
#pragma once

#include "util/errors.h"

#include <stdint.h>

struct flag {
    const char *name;
    const char *value; /* its placeholder in --help; NULL if it takes none */
    const char *help;
    char letter;        /* or 0 */
    unsigned int group; /* enum option_group, for a flag that several commands share */

    /* What the flag sets: one of these. Texts are borrowed. */
    bool *on;
    bool *off;
    const char **text;
    GArray *list;    /* of char *, one for each use */
    uint32_t *count; /* from `least` to `most` */
    uint32_t least;
    uint32_t most;
    uint64_t *bytes; /* a size of at least `least` */
    uint64_t *duration_ns;
    uint64_t *period_ns; /* a duration of at least 100ms */
    bool *is_second;     /* of the two `choices`, in any case */
    const char *choices[2];
    bool (*parse)(const struct flag *flag, const char *value, GError **error); /* may use `target` and `variant` */
    void *target;
    int variant;

    bool nonempty; /* it refuses "" */
};

struct command_syntax {
    const char *usage; /* after the command's name */
    const char *description;
    const char *examples;
    unsigned int groups;
    bool takes_command; /* its first operand ends the options */
    bool takes_operands;
};

GArray *flags_new(const struct flag *table, size_t count); /* of struct flag, in the order of --help */

/* Acts on one use of the flag. `value` is NULL if it takes none. */
bool flag_set(const struct flag *flag, const char *value, GError **error);

/* Adds --help to the flags, and gives the operands, or NULL. NULL without an error means that the help was printed. */
char **flags_parse(const struct command_syntax *syntax, GArray *flags, int argc, char **argv, GError **error);
