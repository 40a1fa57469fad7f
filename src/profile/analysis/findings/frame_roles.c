#include "profile/analysis/findings/frame_roles.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define ADAPTERS "ActiveRecord::ConnectionAdapters::"

/* The first that fits decides. A name has one * at most, which stands for any text. */
static const struct {
    const char *name;
    enum frame_role role;
} ROLES[] = {
    {ADAPTERS "ConnectionPool::Queue#*", ROLE_POOL},
    {ADAPTERS "ConnectionPool::BiasableQueue*", ROLE_POOL},
    {"ConnectionPool#checkout", ROLE_POOL},
    {"ConnectionPool::TimedStack#pop", ROLE_TIMED_STACK},
    {"Sequel::*ConnectionPool#acquire", ROLE_POOL},

    {ADAPTERS "TransactionManager#within_new_transaction", ROLE_TRANSACTION},
    {ADAPTERS "ConnectionPool*", ROLE_NONE},
    {ADAPTERS "*", ROLE_DATABASE},
    {"PG::Connection*", ROLE_DATABASE},
    {"Mysql2::*", ROLE_DATABASE},
    {"Trilogy#*", ROLE_DATABASE},
    {"SQLite3::*", ROLE_DATABASE},
    {"TinyTds::*", ROLE_DATABASE},
    {"OCI8*", ROLE_DATABASE},
    {"Mongo::Socket*", ROLE_DATABASE},

    {"Thread#join", ROLE_JOIN},
    {"Thread#value", ROLE_JOIN},

    {"Kernel#raise", ROLE_EXCEPTION},
    {"Kernel.raise", ROLE_EXCEPTION},
    {"Kernel#fail", ROLE_EXCEPTION},
    {"Exception#*", ROLE_EXCEPTION},
    {"Exception.*", ROLE_EXCEPTION},
    {"Class#new", ROLE_NEW},
    {"Kernel#Integer", ROLE_CHECK},
    {"Kernel#Float", ROLE_CHECK},
    {"Kernel#Rational", ROLE_CHECK},
    {"Hash#fetch", ROLE_CHECK},

    {"*#each", ROLE_ITERATOR},
    {"*#find_each", ROLE_ITERATOR},
    {"Array#*", ROLE_ITERATOR},
    {"Hash#each_*", ROLE_ITERATOR},
    {"Hash#transform_*", ROLE_ITERATOR},
    {"Enumerable#*", ROLE_ITERATOR},
    {"Enumerator#*", ROLE_ITERATOR},
    {"Integer#*", ROLE_ITERATOR},
    {"ActionView::CollectionRenderer#collection_with_template", ROLE_PARTIALS},

    {"ActionController::Metal#dispatch", ROLE_DISPATCH},
    {"ActiveJob::Execution#perform_now", ROLE_DISPATCH},
    {"Sinatra::Base#call!", ROLE_DISPATCH},
    {"Grape::Endpoint#call!", ROLE_DISPATCH},
};

static bool fits(const char *pattern, const char *name)
{
    while (*pattern && *pattern == *name && *pattern != '*') {
        pattern++;
        name++;
    }
    return *pattern == '*' ? g_str_has_suffix(name, pattern + 1) : *pattern == *name;
}

enum frame_role frame_role_of(const char *name)
{
    const char *in = g_strrstr(name, " in ");
    for (size_t index = 0; index < G_N_ELEMENTS(ROLES); index++)
        if (fits(ROLES[index].name, in ? in + strlen(" in ") : name))
            return ROLES[index].role;
    return ROLE_NONE;
}
