#include "record/examiner.h"

#include "proc/procfs.h"
#include "proc/scope/cgroup.h"
#include "profilers/cpu/cpu_profiler.h"
#include "shared/sampling/backoff.h"

#define SLOW_LINKING_NS (25 * MILLISECOND_NS)
#define SLOWEST_LINKING_NS SECOND_NS /* from a cold disk, or on a busy host */
#define LATEST_RETRY_NS SECOND_NS
#define FAILED_CHECK_NS (2 * SECOND_NS) /* a check that has failed for this long is reported */

static pid_t pid_of(const struct tracked_process *process)
{
    return (pid_t)process->image.pid;
}

void examiner_schedule(struct examiner *examiner, struct tracked_process *process, uint64_t time_ns)
{
    process->next_exam_ns = time_ns;
    if (time_ns == NEVER_NS)
        g_hash_table_remove(examiner->due, process);
    else
        g_hash_table_add(examiner->due, process);
}

void examiner_refuse(struct examiner *examiner, struct tracked_process *process, const char *reason)
{
    refusals_add(examiner->context->stats->refusals, process->image.pid, reason);
}

void examiner_count_unexamined(struct examiner *examiner, bool followed, uint32_t ticks)
{
    if (followed || scope_kind(examiner->scope) == SCOPE_HOST)
        __atomic_fetch_add(&loader_state(examiner->context->loader)->lost_unexamined, ticks, __ATOMIC_RELAXED);
}

/* For a program that has gone. Many end within moments, and are no loss unless it was the profiler that was late. */
void examiner_count_lost_ticks(struct examiner *examiner, struct tracked_process *process)
{
    uint64_t due_ns = process->pending_since_ns ? process->pending_since_ns : process->next_exam_ns;
    if (process->governed || due_ns >= monotonic_ns() - OVERDUE_NS)
        return;
    examiner_count_unexamined(examiner, process->followed, process->unwalked + process->while_booting);
    process->unwalked = process->while_booting = 0;
}

void examiner_start_profiling(struct examiner *examiner, struct tracked_process *process)
{
    if (process->just_executed && process->naming.title)
        process->first_stage = ruby_stage_of(process->ruby, process->naming.title);
    char *container_id = container_id_of(pid_of(process));
    if (container_id) {
        g_free(process->container_id);
        process->container_id = container_id;
    }
    g_autofree char *title = process->forked ? NULL : procfs_title(pid_of(process));
    naming_retitle(&process->naming, title);
    g_clear_pointer(&process->check_failure, g_free);

    /* A process that we saw start has been Ruby all its life, though it took a moment to tell. */
    uint64_t now_ns = monotonic_ns();
    bool seen_starting = process->forked || (process->just_executed && now_ns - process->image.born_ns < SECOND_NS);
    uint64_t since_ns = seen_starting ? MAX(process->image.born_ns, examiner->context->period_start_ns) : now_ns;
    if (examiner->observer)
        examiner->observer->began(examiner->observer->context, process, since_ns);
    profiler_set_add_process(examiner->profilers, process, since_ns);
    if (process->while_booting)
        cpu_add_unwalked(examiner->context, process, process->unwalked_tid, process->while_booting, RUBY_IN_C);
    if (process->unwalked)
        cpu_add_unwalked(examiner->context, process, process->unwalked_tid, process->unwalked, process->first_stage);
    process->unwalked = process->while_booting = 0;
}

/* Tells the kernel. False if the process has since ended or become another program. */
static bool publish(struct examiner *examiner, struct tracked_process *process, enum process_state state,
                    uint16_t build)
{
    struct process_entry entry = {
        .image = process->image,
        .bias = process->ruby ? ruby_process_bias(process->ruby) : 0,
        .state = state,
        .build = build,
        .followed = process->followed,
    };
    bool published = loader_update_process(examiner->context->loader, &entry);
    if (!published)
        examiner_count_lost_ticks(examiner, process);
    return published;
}

static void stop_walking(struct examiner *examiner, struct tracked_process *process, enum process_state state,
                         uint64_t next_exam_ns)
{
    publish(examiner, process, state, 0);
    process->unwalked = process->while_booting = 0;
    examiner_schedule(examiner, process, next_exam_ns);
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
static void count_ticks_again(struct examiner *examiner, struct tracked_process *process)
{
    struct process_entry entry;
    if (loader_get_image(examiner->context->loader, &process->image, &entry) && entry.state != PROCESS_UNEXAMINED)
        publish(examiner, process, PROCESS_UNEXAMINED, 0);
}

static void handle_failed_check(struct examiner *examiner, struct tracked_process *process, const GError *problem,
                                uint64_t now_ns)
{
    if (!ruby_error_may_pass(problem)) {
        if (!error_is(problem, ERROR_GONE))
            examiner_refuse(examiner, process, problem->message);
        stop_walking(examiner, process, PROCESS_IGNORED, NEVER_NS);
        return;
    }

    g_clear_pointer(&process->check_failure, g_free);
    if (error_is(problem, ERROR_NOT_READY)) {
        process->while_booting += process->unwalked;
        process->unwalked = 0;
    } else if (now_ns - process->image.born_ns < FAILED_CHECK_NS) {
        process->check_failure = g_strdup(problem->message);
    } else {
        examiner_refuse(examiner, process, problem->message);
    }
    examiner_schedule(examiner, process, retry_time(process->image.born_ns, now_ns));
}

void examiner_decide_scope(struct examiner *examiner, struct tracked_process *process)
{
    if (scope_kind(examiner->scope) == SCOPE_HOST)
        return;
    process->named = process->named || scope_names(examiner->scope, pid_of(process));
    process->followed = process->followed || process->named || scope_includes(examiner->scope, pid_of(process));
    examiner->had_targets |= process->followed;
}

static bool is_admitted(const struct examiner *examiner, struct tracked_process *process)
{
    return !examiner->observer || !examiner->observer->admits ||
           examiner->observer->admits(examiner->observer->context, process);
}

bool examiner_wants(const struct examiner *examiner, const struct tracked_process *process)
{
    return process->followed || scope_kind(examiner->scope) == SCOPE_HOST;
}

/* Gives false if the answer about its binary is pending. */
static bool classify(struct examiner *examiner, struct tracked_process *process, uint64_t now_ns)
{
    g_autoptr(GError) problem = NULL;
    bool wanted = examiner_wants(examiner, process);
    if (!process->ruby)
        process->ruby = ruby_process_find(examiner->catalog, pid_of(process), &problem);
    if (error_is(problem, ERROR_PENDING))
        return false;
    if (!process->ruby) {
        if (wanted && (error_is(problem, ERROR_DENIED) || error_is(problem, ERROR_FAILED)))
            examiner_refuse(examiner, process, problem->message);
        stop_walking(examiner, process, PROCESS_IGNORED,
                     error_is(problem, ERROR_NOT_RUBY) ? linking_retry_time(process, now_ns) : NEVER_NS);
        return true;
    }
    if (!process->naming.earlier_titles) {
        naming_read(&process->naming, pid_of(process));
        if (examiner->observer)
            naming_read_ancestors(&process->naming, pid_of(process));
    }
    /* It may yet change its title, or be moved to another cgroup. */
    if (!wanted || !is_admitted(examiner, process)) {
        stop_walking(examiner, process, wanted ? PROCESS_EXCLUDED : PROCESS_IGNORED,
                     retry_time(process->image.born_ns, now_ns));
        return true;
    }

    count_ticks_again(examiner, process);
    uint16_t build;
    if (!ruby_process_check(process->ruby, &problem) ||
        !loader_add_build(examiner->context->loader, &ruby_process_binary(process->ruby)->build, &build, &problem)) {
        if (error_is(problem, ERROR_PENDING))
            return false;
        handle_failed_check(examiner, process, problem, now_ns);
        return true;
    }
    if (naming_recover(&process->naming, process->ruby) && !is_admitted(examiner, process)) {
        stop_walking(examiner, process, PROCESS_EXCLUDED, retry_time(process->image.born_ns, now_ns));
        return true;
    }
    if (publish(examiner, process, PROCESS_RUBY, build))
        examiner_start_profiling(examiner, process);
    examiner_schedule(examiner, process, NEVER_NS);
    return true;
}

void examiner_examine(struct examiner *examiner, struct tracked_process *process, uint64_t now_ns)
{
    process->exams += !process->pending_since_ns;
    if (!process->followed)
        examiner_decide_scope(examiner, process);
    if (classify(examiner, process, now_ns)) {
        process->pending_since_ns = 0;
        return;
    }
    if (!process->pending_since_ns) {
        process->pending_since_ns = now_ns;
        /* The kernel follows its forks, and counts its ticks, meanwhile. */
        publish(examiner, process, examiner_wants(examiner, process) ? PROCESS_UNEXAMINED : PROCESS_IGNORED, 0);
    }
    examiner_schedule(examiner, process, retry_time(process->pending_since_ns, now_ns));
}

bool examiner_exclude_unless_admitted(struct examiner *examiner, struct tracked_process *process, uint64_t now_ns)
{
    if (is_admitted(examiner, process))
        return false;
    stop_walking(examiner, process, PROCESS_EXCLUDED, now_ns + LATEST_RETRY_NS);
    return true;
}
