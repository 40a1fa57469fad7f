#include "ruby/process/process_list.h"

#include "proc/procfs.h"
#include "util/os/terminal.h"
#include "util/text.h"

#include <string.h>

enum {
    /* A process that was started just now may still be on its way to exec Ruby. */
    YOUNG_NS = 500 * 1000 * 1000,
    YOUNG_RETRY_US = 20 * 1000,
};

static void free_entry(gpointer data)
{
    struct process_list_entry *entry = data;
    ruby_process_free(entry->process);
    g_free(entry->title);
    g_free(entry->problem);
    g_free(entry);
}

static void count_in(struct process_list *list, struct ruby_catalog *catalog, pid_t pid)
{
    g_autoptr(GError) problem = NULL;
    g_autoptr(RubyProcess) process = ruby_process_find(catalog, pid, &problem);
    if ((error_is(problem, ERROR_DENIED) || error_is(problem, ERROR_FAILED)) && list->unreadable++ == 0)
        list->denial = g_strdup(problem->message);
    if (!process || (!ruby_process_check_patiently(process, &problem) && error_is(problem, ERROR_GONE)))
        return;

    char *title = procfs_title(pid);
    struct process_list_entry entry = {
        .process = g_steal_pointer(&process),
        .title = title ? title : g_strdup(""),
        .problem = problem ? text_from_bytes(problem->message, strlen(problem->message)) : NULL,
    };
    g_ptr_array_add(list->entries, g_memdup2(&entry, sizeof(entry)));
}

struct process_list *process_list_take(struct ruby_catalog *catalog, const struct scope *scope)
{
    struct process_list *list = g_new0(struct process_list, 1);
    list->entries = g_ptr_array_new_with_free_func(free_entry);
    g_autoptr(GArray) pids = scope_members(scope);
    for (guint index = 0; index < pids->len; index++)
        count_in(list, catalog, g_array_index(pids, pid_t, index));
    return list;
}

void process_list_free(struct process_list *list)
{
    if (!list)
        return;
    g_ptr_array_unref(list->entries);
    g_free(list->denial);
    g_free(list);
}

static bool is_young(pid_t pid)
{
    struct process_status status;
    return procfs_status(pid, &status) && status.age_ns < YOUNG_NS;
}

static bool vet_pid(struct ruby_catalog *catalog, pid_t pid, GError **error)
{
    g_autoptr(Scope) family = scope_of_pid(pid);
    g_autoptr(ProcessList) list = process_list_take(catalog, family);
    while (list->entries->len == 0 && !list->denial && is_young(pid)) {
        g_usleep(YOUNG_RETRY_US);
        process_list_free(list);
        list = process_list_take(catalog, family);
    }

    for (guint index = 0; index < list->entries->len; index++)
        if (!((const struct process_list_entry *)list->entries->pdata[index])->problem)
            return true;
    if (list->entries->len > 0) {
        const struct process_list_entry *first = list->entries->pdata[0];
        return fail(error, "process %d: %s", ruby_process_pid(first->process), first->problem);
    }
    if (list->denial)
        return fail(error, "%s", list->denial);
    return fail(error,
                "process %d is not Ruby, and neither is any of its descendants; `rbprof-bpf ps` lists those that are",
                pid);
}

bool process_list_vet_pids(struct ruby_catalog *catalog, const struct scope *scope, GError **error)
{
    const GArray *pids = scope_pids(scope);
    for (guint index = 0; index < pids->len; index++)
        if (!vet_pid(catalog, g_array_index(pids, pid_t, index), error))
            return false;
    return true;
}

void process_list_warn_of_unreadable(const struct process_list *list)
{
    if (list->unreadable > 0)
        print_warning("%u process%s could not be read; run with sudo to see them all", list->unreadable,
                      plural(list->unreadable, "es"));
}
