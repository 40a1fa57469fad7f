/* `snapshot`: prints every Ruby thread's stack, as read from user space. */
#include "ruby/threads/snapshot.h"
#include "cli/commands.h"
#include "record/command_options.h"
#include "ruby/process/process_list.h"
#include "ruby/symbols/stack_json.h"
#include "ruby/threads/state.h"
#include "util/json.h"
#include "util/os/terminal.h"

enum {
    JSON_VERSION = 1
};

static const struct command_syntax SYNTAX = {
    .usage = "[OPTIONS] [TARGET]",
    .description = "Prints the name, state and stack of every Ruby thread, blocked ones too, without stopping any.\n"
                   "With no target it looks at every Ruby on the host.",
    .examples = "  sudo rbprof-bpf snapshot -p 1234\n"
                "  sudo rbprof-bpf snapshot --match sidekiq --format json\n",
    .groups = OPTIONS_PID | OPTIONS_TARGETS | OPTIONS_FRAMES | OPTIONS_LAYOUT | OPTIONS_FORMAT,
};

static json_t *describe_thread(const struct thread_snapshot *snapshot, struct names *names,
                               const struct backtrace_options *options)
{
    g_autofree struct backtrace *backtrace = g_new(struct backtrace, 1);
    backtrace_build(backtrace, names, snapshot->keys, snapshot->key_count, options);
    const struct ruby_thread *thread = names_thread(names, snapshot->thread_key);
    g_autofree char *id = backtrace_thread_id(thread, (uint32_t)snapshot->tid);
    g_autofree char *name = backtrace_thread_name(backtrace, thread);
    enum thread_state state = snapshot->running ? STATE_HAD_CPU : thread_state_of(&snapshot->wait, backtrace);
    return json_pack("{ss ss ss so}", "id", id, "name", name, "state", thread_state_name(state), "frames",
                     stack_to_json(backtrace));
}

static json_t *describe_process(const struct process_list_entry *entry, const struct backtrace_options *options,
                                GError **error)
{
    g_autoptr(Names) names = names_new();
    g_autoptr(GPtrArray) snapshots = ruby_snapshot(entry->process, names, options->max_frames, error);
    if (!snapshots)
        return NULL;
    json_t *threads = json_array();
    for (guint index = 0; index < snapshots->len; index++)
        json_array_append_new(threads, describe_thread(snapshots->pdata[index], names, options));
    return json_pack("{si ss ss so}", "pid", ruby_process_pid(entry->process), "version",
                     ruby_process_binary(entry->process)->release, "title", entry->title, "threads", threads);
}

static void print_process(const json_t *process)
{
    print_heading(stdout, "Process %lld, Ruby %s: %s", json_number_at(process, "pid"), json_text_at(process, "version"),
                  json_text_at(process, "title"));
    size_t index;
    json_t *thread;
    json_array_foreach (json_object_get(process, "threads"), index, thread) {
        print_line(stdout, "  Thread %s \"%s\": %s", json_text_at(thread, "id"), json_text_at(thread, "name"),
                   json_text_at(thread, "state"));
        size_t depth;
        json_t *frame;
        json_array_foreach (json_object_get(thread, "frames"), depth, frame) {
            g_autofree char *text = frame_to_text(frame);
            print_line(stdout, "    %s", text);
        }
        putchar('\n');
    }
}

static json_t *describe_all(const struct process_list *list, const struct backtrace_options *options)
{
    json_t *processes = json_array();
    for (guint index = 0; index < list->entries->len; index++) {
        const struct process_list_entry *entry = list->entries->pdata[index];
        g_autoptr(GError) problem = NULL;
        json_t *process = entry->problem ? NULL : describe_process(entry, options, &problem);
        if (process)
            json_array_append_new(processes, process);
        else
            print_warning("process %d: %s", ruby_process_pid(entry->process),
                          problem ? problem->message : entry->problem);
    }
    return processes;
}

bool snapshot_main(struct invocation *invocation, GError **error)
{
    g_auto(Options) options = {0};
    if (!options_parse(&options, &SYNTAX, NULL, invocation->argc, invocation->argv, error))
        return false;
    g_autoptr(RubyCatalog) catalog = options_catalog(&options, error);
    g_autoptr(Scope) scope = catalog ? options_vetted_scope(&options, catalog, error) : NULL;
    if (!scope)
        return false;

    g_autoptr(ProcessList) list = process_list_take(catalog, scope);
    g_autoptr(json_t) processes = describe_all(list, &options.recorder.frames);
    process_list_warn_of_unreadable(list);
    if (json_array_size(processes) == 0)
        return fail(error, "there is no Ruby process to look at; `rbprof-bpf ps` lists those that are running");

    if (options.json)
        json_print(json_pack("{si s{} sO}", "version", JSON_VERSION, "units", "processes", processes));
    for (size_t index = 0; !options.json && index < json_array_size(processes); index++)
        print_process(json_array_get(processes, index));
    return true;
}
