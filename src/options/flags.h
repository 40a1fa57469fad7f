/* Reading a command line. Tables define the flags, and both the parser and --help read them. */
#pragma once

#include "util/errors.h"

enum {
    LONG_ONLY = 256 /* a flag's code is its letter, or a number from here that is its table's own */
};

struct flag {
    const char *name;
    int code;
    unsigned int group; /* 0 if every command that has the table takes it */
    const char *value;  /* NULL if it takes none */
    const char *help;
};

struct flag_table {
    const struct flag *flags;
    size_t count;
    bool (*apply)(void *target, const struct flag *flag, char *value, GError **error); /* borrows the value */
    void *target;
};

struct command_syntax {
    const char *usage; /* after the command's name */
    const char *description;
    const char *examples;
    unsigned int groups;
    bool takes_command; /* its first operand ends the options */
    bool takes_operands;
};

/* Gives the operands, or NULL. NULL without an error means that the help was printed, and that is all. */
char **flags_parse(const struct command_syntax *syntax, const struct flag_table *tables, size_t table_count, int argc,
                   char **argv, GError **error);
