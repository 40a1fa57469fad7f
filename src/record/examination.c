/* Decides whether a process is a Ruby that is wanted and has its VM up, and otherwise when to look again. */
#include "record/tracker_internal.h"
#include "shared/sampling/backoff.h"
#include "util/clock.h"

#define SLOW_LINKING_NS (25 * MILLISECOND_NS)
#define SLOWEST_LINKING_NS SECOND_NS /* from a cold disk, or on a busy host */
#define LATEST_RETRY_NS SECOND_NS
#define FAILED_CHECK_NS (2 * SECOND_NS) /* a check that has failed for this long is reported */

/* Tells the kernel. False if the process has since ended or become another program. */
static bool publish(struct tracker *tracker, struct tracked_process *process, enum process_state state, uint16_t build)
{
    struct process_entry entry = {
        .image = process->image,
        .bias = process->ruby ? ruby_process_bias(process->ruby) : 0,
        .state = state,
        .build = build,
        .followed = process->followed,
    };
    bool published = loader_update_process(tracker->context->loader, &entry);
    if (!published)
        tracker_count_lost_ticks(tracker, process);
    return published;
}

static void stop_walking(struct tracker *tracker, struct tracked_process *process, enum process_state state,
                         uint64_t next_exam_ns)
{
    publish(tracker, process, state, 0);
    process->unwalked = process->while_booting = 0;
    tracker_schedule(tracker, process, next_exam_ns);
}

/* Retries at the longest gap fall on whole seconds, so that they share one waking. */
static uint64_t retry_time(uint64_t since_ns, uint64_t now_ns)
{
    uint64_t due_ns = MAX(backoff_until(since_ns, now_ns, LATEST_RETRY_NS), now_ns + SOONEST_RETRY_NS);
    return due_ns - now_ns < LATEST_RETRY_NS ? due_ns : due_ns - due_ns % LATEST_RETRY_NS;
}

/* For a program that is not Ruby so far. A tick shows one that loads it later, but a Ruby that starts and then waits
 * may never get a tick. */
static uint64_t linking_retry_time(const struct tracked_process *process, uint64_t now_ns)
{
    uint64_t age_ns = now_ns - MIN(now_ns, process->image.born_ns);
    if (!process->just_executed || (process->exams > 1 && age_ns >= SLOWEST_LINKING_NS))
        return NEVER_NS;
    return now_ns + CLAMP(2 * age_ns, SLOW_LINKING_NS, SLOWEST_LINKING_NS);
}

/* The kernel does not report the ticks of a process that is ignored or excluded, and its check may take a while to
 * pass. */
static void count_ticks_again(struct tracker *tracker, struct tracked_process *process)
{
    struct process_entry entry;
    if (loader_get_image(tracker->context->loader, &process->image, &entry) && entry.state != PROCESS_UNEXAMINED)
        publish(tracker, process, PROCESS_UNEXAMINED, 0);
}

static void handle_failed_check(struct tracker *tracker, struct tracked_process *process, const GError *problem,
                                uint64_t now_ns)
{
    if (!ruby_error_may_pass(problem)) {
        if (!error_is(problem, ERROR_GONE))
            tracker_refuse(tracker, process, problem->message);
        stop_walking(tracker, process, PROCESS_IGNORED, NEVER_NS);
        return;
    }

    g_clear_pointer(&process->check_failure, g_free);
    if (error_is(problem, ERROR_NOT_READY)) {
        process->while_booting += process->unwalked;
        process->unwalked = 0;
    } else if (now_ns - process->image.born_ns < FAILED_CHECK_NS) {
        process->check_failure = g_strdup(problem->message);
    } else {
        tracker_refuse(tracker, process, problem->message);
    }
    tracker_schedule(tracker, process, retry_time(process->image.born_ns, now_ns));
}

void examine_scope(struct tracker *tracker, struct tracked_process *process)
{
    if (scope_kind(tracker->scope) == SCOPE_HOST)
        return;
    process->named = process->named || scope_names(tracker->scope, pid_of(process));
    process->followed = process->followed || process->named || scope_includes(tracker->scope, pid_of(process));
    tracker->had_targets |= process->followed;
}

static bool is_admitted(const struct tracker *tracker, struct tracked_process *process)
{
    return !tracker->observer || !tracker->observer->admits ||
           tracker->observer->admits(tracker->observer->context, process);
}

bool process_is_wanted(const struct tracker *tracker, const struct tracked_process *process)
{
    return process->followed || scope_kind(tracker->scope) == SCOPE_HOST;
}

/* Gives false if the answer about its binary is pending. */
static bool classify(struct tracker *tracker, struct tracked_process *process, uint64_t now_ns)
{
    g_autoptr(GError) problem = NULL;
    bool wanted = process_is_wanted(tracker, process);
    if (!process->ruby)
        process->ruby = ruby_process_find(tracker->catalog, pid_of(process), &problem);
    if (error_is(problem, ERROR_PENDING))
        return false;
    if (!process->ruby) {
        if (wanted && (error_is(problem, ERROR_DENIED) || error_is(problem, ERROR_FAILED)))
            tracker_refuse(tracker, process, problem->message);
        stop_walking(tracker, process, PROCESS_IGNORED,
                     error_is(problem, ERROR_NOT_RUBY) ? linking_retry_time(process, now_ns) : NEVER_NS);
        return true;
    }
    if (!process->naming.earlier_titles) {
        naming_read(&process->naming, pid_of(process));
        if (tracker->observer)
            naming_read_ancestors(&process->naming, pid_of(process));
    }
    /* It may yet change its title, or be moved to another cgroup. */
    if (!wanted || !is_admitted(tracker, process)) {
        stop_walking(tracker, process, wanted ? PROCESS_EXCLUDED : PROCESS_IGNORED,
                     retry_time(process->image.born_ns, now_ns));
        return true;
    }

    count_ticks_again(tracker, process);
    uint16_t build;
    if (!ruby_process_check(process->ruby, &problem) ||
        !loader_add_build(tracker->context->loader, &ruby_process_binary(process->ruby)->build, &build, &problem)) {
        if (error_is(problem, ERROR_PENDING))
            return false;
        handle_failed_check(tracker, process, problem, now_ns);
        return true;
    }
    if (naming_recover(&process->naming, process->ruby) && !is_admitted(tracker, process)) {
        stop_walking(tracker, process, PROCESS_EXCLUDED, retry_time(process->image.born_ns, now_ns));
        return true;
    }
    if (publish(tracker, process, PROCESS_RUBY, build))
        tracker_start_profiling(tracker, process);
    tracker_schedule(tracker, process, NEVER_NS);
    return true;
}

void examine_process(struct tracker *tracker, struct tracked_process *process, uint64_t now_ns)
{
    process->exams += !process->pending_since_ns;
    if (!process->followed)
        examine_scope(tracker, process);
    if (classify(tracker, process, now_ns)) {
        process->pending_since_ns = 0;
        return;
    }
    if (!process->pending_since_ns) {
        process->pending_since_ns = now_ns;
        /* The kernel follows its forks, and counts its ticks, meanwhile. */
        publish(tracker, process, process_is_wanted(tracker, process) ? PROCESS_UNEXAMINED : PROCESS_IGNORED, 0);
    }
    tracker_schedule(tracker, process, retry_time(process->pending_since_ns, now_ns));
}

bool exclude_unless_admitted(struct tracker *tracker, struct tracked_process *process, uint64_t now_ns)
{
    if (is_admitted(tracker, process))
        return false;
    stop_walking(tracker, process, PROCESS_EXCLUDED, now_ns + LATEST_RETRY_NS);
    return true;
}
