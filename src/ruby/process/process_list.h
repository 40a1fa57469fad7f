/* The Ruby processes in a scope at this moment, for the commands that look before they act. */
#pragma once

#include "proc/scope/scope.h"
#include "ruby/process/process.h"

struct process_list_entry {
    struct ruby_process *process;
    char *title;
    char *problem; /* why it cannot be profiled, or NULL */
};

struct process_list {
    GPtrArray *entries;  /* of struct process_list_entry, by pid */
    uint32_t unreadable; /* processes that we may not look at */
    char *denial;        /* the error for the first of those */
};

struct process_list *process_list_take(struct ruby_catalog *catalog, const struct scope *scope);
void process_list_free(struct process_list *list);

typedef struct process_list ProcessList;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProcessList, process_list_free)

/* Fails unless each pid that the scope names is, or has as a descendant, a Ruby that can be profiled. */
bool process_list_vet_pids(struct ruby_catalog *catalog, const struct scope *scope, GError **error);

void process_list_warn_of_unreadable(const struct process_list *list);
