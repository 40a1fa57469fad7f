/* `ps`: lists the Ruby processes in a scope. */
#include "cli/commands.h"
#include "proc/scope/cgroup.h"
#include "proc/scope/container.h"
#include "record/command_options.h"
#include "ruby/process/process_list.h"
#include "util/json.h"
#include "util/os/terminal.h"
#include "util/text.h"

#include <string.h>

enum {
    JSON_VERSION = 1,
    SHORT_CONTAINER_ID = 12,
};

static const struct command_syntax SYNTAX = {
    .usage = "[OPTIONS] [TARGET]",
    .description = "Lists Ruby processes, and whether each can be profiled. Without privilege it sees only your own.",
    .examples = "  sudo rbprof-bpf ps\n"
                "  sudo rbprof-bpf ps --pod shop/web-0 --format json\n",
    .groups = OPTIONS_PID | OPTIONS_TARGETS | OPTIONS_LAYOUT | OPTIONS_FORMAT,
};

static json_t *describe(const struct process_list_entry *entry)
{
    pid_t pid = ruby_process_pid(entry->process);
    const struct ruby_binary *binary = ruby_process_binary(entry->process);
    g_autofree char *path = text_from_bytes(binary->path, strlen(binary->path));
    g_autofree char *container = container_id_of(pid);
    g_autoptr(Pod) pod = pod_of(pid);
    g_autofree char *pod_name = pod ? pod_label(pod) : NULL;
    return json_pack("{si ss ss ss? ss? sb ss? ss}", "pid", pid, "version", binary->release, "title", entry->title,
                     "container", container, "pod", pod_name, "supported", !entry->problem, "problem", entry->problem,
                     "binary", path);
}

static const char *cell(const json_t *row, const char *key)
{
    const char *text = json_text_at(row, key);
    return text ? text : "-";
}

static void print_table(const json_t *rows)
{
    size_t index;
    json_t *row;
    int pod_width = (int)strlen("POD");
    json_array_foreach (rows, index, row)
        pod_width = MAX(pod_width, (int)strlen(cell(row, "pod")));

    print_heading(stdout, "%7s  %-7s  %-9s  %-*s  %-*s  %s", "PID", "VERSION", "SUPPORTED", SHORT_CONTAINER_ID,
                  "CONTAINER", pod_width, "POD", "TITLE");
    json_array_foreach (rows, index, row) {
        json_int_t pid = json_number_at(row, "pid");
        bool supported = json_is_true(json_object_get(row, "supported"));
        print_line(stdout, "%7lld  %-7s  %-9s  %-*.*s  %-*s  %s", pid, cell(row, "version"), supported ? "yes" : "no",
                   SHORT_CONTAINER_ID, SHORT_CONTAINER_ID, cell(row, "container"), pod_width, cell(row, "pod"),
                   cell(row, "title"));
        if (!supported)
            print_warning("process %lld: %s", pid, cell(row, "problem"));
    }
}

bool ps_main(struct invocation *invocation, GError **error)
{
    g_auto(Options) options = {0};
    if (!options_parse(&options, &SYNTAX, NULL, invocation->argc, invocation->argv, error))
        return false;
    g_autoptr(RubyCatalog) catalog = options_catalog(&options, error);
    g_autoptr(Scope) scope = catalog ? options_scope(&options, error) : NULL;
    if (!scope)
        return false;

    g_autoptr(ProcessList) list = process_list_take(catalog, scope);
    g_autoptr(json_t) rows = json_array();
    for (guint index = 0; index < list->entries->len; index++)
        json_array_append_new(rows, describe(list->entries->pdata[index]));

    if (options.json)
        json_print(json_pack("{si s{} sO}", "version", JSON_VERSION, "units", "processes", rows));
    else
        print_table(rows);
    process_list_warn_of_unreadable(list);
    return true;
}
