/* What the stacks of one profile say: which line of the app's each is at, and what that line is doing. */
#pragma once

#include "profile/analysis/findings/frame_roles.h"
#include "profile/profile.h"

#define NO_LOCATION UINT32_MAX

/* The first two are locations, or NO_LOCATION. */
struct stack_facts {
    uint32_t app_line; /* the app's innermost frame */
    uint32_t call;     /* the library call that --app shows under it; without one of the app's, the leaf */

    /* ROLE_DATABASE, ROLE_POOL, ROLE_JOIN or ROLE_NONE, by the innermost code that is not Ruby's own. So an HTTP call
     * within a transaction is not the database's. */
    enum frame_role leaf_role;
    bool in_loop;
    bool in_transaction;
    bool in_exception; /* under a method that makes or raises one, within the app's line */

    /* The line, or the C method with its caller's line, that raises that exception, or else that is running. */
    uint64_t site;
    bool site_is_check; /* ROLE_CHECK */
};

struct stack_reader;

struct stack_reader *stack_reader_new(const struct profile *profile); /* borrows it */
void stack_reader_free(struct stack_reader *reader);

typedef struct stack_reader StackReader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StackReader, stack_reader_free)

struct stack_facts stack_reader_read(const struct stack_reader *reader, const struct sample *sample);
