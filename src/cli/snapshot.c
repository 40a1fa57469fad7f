/* `snapshot`: prints every Ruby thread's stack, as read from user space. */
#include "ruby/threads/snapshot.h"
#include "cli/commands.h"
#include "cli/terminal/snapshot_text.h"
#include "proc/sockets.h"
#include "record/command_options.h"
#include "ruby/process/process_list.h"
#include "ruby/symbols/stack_json.h"
#include "ruby/threads/fiber_groups.h"
#include "ruby/threads/state.h"
#include "sample/rules/label_texts.h"
#include "util/clock.h"
#include "util/json.h"
#include "util/os/terminal.h"

#define WATCH_NS \
    (20 * MILLISECOND_NS) /* the kernel updates a running thread's time at each tick, 10 ms apart at most */

enum {
    JSON_VERSION = 1
};

static const struct command_syntax SYNTAX = {
    .usage = "[OPTIONS] [TARGET]",
    .description = "Prints the name, state and stack of every Ruby thread and parked fiber, without stopping any.\n"
                   "With no target it looks at every Ruby on the host.",
    .examples = "  sudo rbprof-bpf snapshot -p 1234\n"
                "  sudo rbprof-bpf snapshot --match sidekiq --format json\n",
    .groups = OPTIONS_PID | OPTIONS_TARGETS | OPTIONS_FRAMES | OPTIONS_LAYOUT | OPTIONS_FORMAT | OPTIONS_LABELS,
};

/* /proc does not say whether a runnable thread is on a CPU, so each is watched for a moment. One that spends most of
 * that in the kernel's queue is no longer `running`, and nor is one that needs the GVL first. */
static void find_waiting_runners(pid_t pid, const GPtrArray *snapshots)
{
    g_autofree struct task_schedule *schedules = g_new0(struct task_schedule, snapshots->len);
    bool any = false;
    for (guint index = 0; index < snapshots->len; index++) {
        struct thread_snapshot *snapshot = snapshots->pdata[index];
        if (snapshot->running && thread_needs_gvl(&snapshot->wait, snapshot->address)) {
            snapshot->running = false;
            snapshot->wait.flags |= WAIT_SEEN_IN_QUEUE;
        } else if (snapshot->running) {
            schedules[index] = task_schedule_of(pid, snapshot->tid);
            any = true;
        }
    }
    if (any)
        g_usleep(WATCH_NS / 1000);
    for (guint index = 0; index < snapshots->len; index++) {
        struct thread_snapshot *snapshot = snapshots->pdata[index];
        const struct task_schedule *before = &schedules[index];
        struct task_schedule after = before->tid ? task_schedule_of(pid, before->tid) : *before;
        /* Time in the queue is added only as it ends. A kernel without these counts gives zeros. */
        uint64_t ran_ns = after.ran_ns - before->ran_ns;
        if (after.switches && (ran_ns == 0 || after.queued_ns - before->queued_ns > ran_ns)) {
            snapshot->running = false;
            snapshot->wait.flags |= WAIT_PREEMPTED;
        }
    }
}

static void add_labels(json_t *thread, const struct thread_snapshot *snapshot, const struct names *names,
                       struct ruby_process *process, const struct label_rules *rules)
{
    struct label_texts texts = label_texts_of(&snapshot->trace.frames, names, process, false);
    const char *traced = names_text(names, snapshot->trace.request.endpoint_key, RECORD_ENDPOINT);
    if (traced || texts.endpoint)
        json_object_set_new(thread, "endpoint", json_string(traced ? traced : texts.endpoint));
    g_autoptr(json_t) labels = json_object();
    const struct own_label *label;
    for (uint32_t index = 0; (label = label_rules_own_label(rules, index)); index++)
        if (texts.own[index] && !(label->only_waits && snapshot->running))
            json_object_set_new(labels, label->name, json_string(texts.own[index]));
    if (json_object_size(labels) > 0)
        json_object_set(thread, "labels", labels);
}

static json_t *describe_thread(const struct thread_snapshot *snapshot, struct names *names,
                               const struct backtrace_options *options)
{
    g_autofree struct backtrace *backtrace = g_new(struct backtrace, 1);
    backtrace_build(backtrace, names, snapshot->keys, snapshot->key_count, options);
    const struct ruby_thread *thread = names_thread(names, snapshot->thread_key);
    bool parked = snapshot->scheduler_caller != KEY_NONE;
    uint32_t tid = (uint32_t)snapshot->tid;
    g_autofree char *id = parked ? backtrace_fibers_id(thread, tid) : backtrace_thread_id(thread, tid);
    g_autofree char *name = backtrace_thread_name(backtrace, thread);
    enum thread_state state = snapshot->running ? STATE_HAD_CPU : thread_state_of(&snapshot->wait, backtrace);
    if (parked)
        state = fiber_state_of(names_frame(names, snapshot->scheduler_caller), snapshot->wait.descriptor_mode);
    g_autofree char *peer = state == STATE_NETWORK ? socket_peer_text(&snapshot->peer) : NULL;
    return json_pack("{ss ss ss ss* so}", "id", id, "name", name, "state", thread_state_name(state), "peer", peer,
                     "frames", stack_to_json(backtrace));
}

static json_t *describe_fibers(struct thread_reader *reader, struct names *names, struct ruby_process *process,
                               const struct recording_options *options)
{
    g_autoptr(GArray) groups = fiber_groups_take(reader);
    json_t *fibers = json_array();
    for (guint index = 0; index < groups->len; index++) {
        const struct fiber_group *group = &g_array_index(groups, struct fiber_group, index);
        json_t *entry = describe_thread(group->first, names, &options->frames);
        add_labels(entry, group->first, names, process, options->label_rules);
        json_object_set_new(entry, "count", json_integer(group->count));
        json_array_append_new(fibers, entry);
    }
    return fibers;
}

static json_t *describe_process(const struct process_list_entry *entry, const struct recording_options *options,
                                GError **error)
{
    g_autoptr(Names) names = names_new();
    names_set_label_filter(names, label_rules_filter, options->label_rules);
    g_autoptr(ThreadReader) reader = thread_reader_new(entry->process, names, options->frames.max_frames,
                                                       TRACER_DATADOG | TRACER_OTEL | TRACE_ENDPOINTS,
                                                       label_rules_program(options->label_rules), error);
    g_autoptr(GPtrArray) snapshots = reader ? thread_reader_take_all(reader, error) : NULL;
    if (!snapshots)
        return NULL;
    find_waiting_runners(ruby_process_pid(entry->process), snapshots);
    json_t *threads = json_array();
    bool has_scheduler = false;
    for (guint index = 0; index < snapshots->len; index++) {
        has_scheduler |= ((const struct thread_snapshot *)snapshots->pdata[index])->has_scheduler;
        json_t *thread = describe_thread(snapshots->pdata[index], names, &options->frames);
        add_labels(thread, snapshots->pdata[index], names, entry->process, options->label_rules);
        json_array_append_new(threads, thread);
    }
    json_t *fibers = has_scheduler ? describe_fibers(reader, names, entry->process, options) : json_array();
    return json_pack("{si ss ss so so}", "pid", ruby_process_pid(entry->process), "version",
                     ruby_process_binary(entry->process)->release, "title", entry->title, "threads", threads, "fibers",
                     fibers);
}

static json_t *describe_all(const struct process_list *list, const struct recording_options *options)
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
    g_autoptr(json_t) processes = describe_all(list, &options.recorder);
    process_list_warn_of_unreadable(list);
    if (json_array_size(processes) == 0)
        return fail(error, "there is no Ruby process to look at; `rbprof-bpf ps` lists those that are running");

    if (options.json)
        json_print(json_pack("{si s{} sO}", "version", JSON_VERSION, "units", "processes", processes));
    for (size_t index = 0; !options.json && index < json_array_size(processes); index++)
        print_snapshot(json_array_get(processes, index));
    return true;
}
