/* What a library's frame says about the time that is spent under it. */
#pragma once

enum frame_role {
    ROLE_NONE,
    ROLE_DATABASE,    /* a driver, or an adapter of Active Record */
    ROLE_TRANSACTION, /* keeps a connection from its pool */
    ROLE_POOL,        /* waits for a pooled connection to come free */
    ROLE_TIMED_STACK, /* its caller tells whether it is a pool: Sidekiq's scheduler sleeps in one */
    ROLE_JOIN,        /* waits for another thread, whose own time is in the profile */
    ROLE_EXCEPTION,   /* makes or raises one */
    ROLE_NEW,         /* Class#new, which may stand between two of those */
    ROLE_CHECK,       /* a method of Ruby's that does little if it does not raise */
    ROLE_ITERATOR,    /* a loop, if the app calls it */
    ROLE_PARTIALS,    /* renders a template for each of a collection */
    ROLE_DISPATCH,    /* runs one request or job, so a loop around it is not within it */
};

enum frame_role frame_role_of(const char *name); /* a block has its method's */
