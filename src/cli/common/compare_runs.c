#include "cli/common/compare_runs.h"

#include "loader/features.h"
#include "proc/procfs.h"
#include "profile/copy.h"
#include "profile/labels.h"
#include "util/os/signals.h"

#include <sched.h>
#include <sys/epoll.h>
#include <unistd.h>

struct compare_runs {
    struct launcher *launchers[SIDES];
    GHashTable *owners; /* the pid of each Ruby → its struct launcher */
    struct recorder_observer observer;
    struct ruby_catalog *catalog;
    struct scope *scope;
    struct recorder *recorder;
    int signals;
    int events; /* readable when the recorder or a launcher is */
    uint32_t rounds;
};

static bool admits(void *context, struct tracked_process *process)
{
    (void)context;
    (void)process;
    return true;
}

static struct launcher *launcher_above(const struct compare_runs *runs, pid_t pid)
{
    for (struct process_status status; pid > 1 && procfs_status(pid, &status); pid = status.parent)
        for (size_t side = 0; side < SIDES; side++)
            if (status.parent == launcher_pid(runs->launchers[side]))
                return runs->launchers[side];
    return NULL;
}

/* A forked child may have ended by now, so it goes by its parent. */
static void began(void *context, struct tracked_process *process, uint64_t time_ns)
{
    (void)time_ns;
    struct compare_runs *runs = context;
    struct launcher *owner = process->forked ? g_hash_table_lookup(runs->owners, GUINT_TO_POINTER(process->parent.pid))
                                             : launcher_above(runs, (pid_t)process->image.pid);
    g_hash_table_insert(runs->owners, GUINT_TO_POINTER(process->image.pid), owner);
}

static void ended(void *context, const struct tracked_process *process, uint64_t time_ns)
{
    (void)context;
    (void)process;
    (void)time_ns;
}

static bool watch(int events, int descriptor)
{
    return epoll_ctl(events, EPOLL_CTL_ADD, descriptor, &(struct epoll_event){.events = EPOLLIN}) == 0;
}

static bool start_recording(struct compare_runs *runs, struct recording_options options, GError **error)
{
    g_autofree char *pids =
        g_strdup_printf("%d,%d", launcher_pid(runs->launchers[SIDE_BASE]), launcher_pid(runs->launchers[SIDE_NEW]));
    runs->scope = scope_new(SCOPE_PIDS, pids, error);
    runs->signals = runs->scope ? signals_open(error) : -1;
    runs->recorder =
        runs->signals >= 0 ? recorder_new(&options, runs->catalog, runs->scope, &runs->observer, error) : NULL;
    if (!runs->recorder)
        return false;
    runs->events = epoll_create1(EPOLL_CLOEXEC);
    return (watch(runs->events, recorder_descriptor(runs->recorder)) &&
            watch(runs->events, launcher_descriptor(runs->launchers[SIDE_BASE])) &&
            watch(runs->events, launcher_descriptor(runs->launchers[SIDE_NEW]))) ||
           fail_errno(error, "cannot wait for the command");
}

struct compare_runs *compare_runs_new(const struct options *options, char *const folders[SIDES],
                                      const struct credentials *credentials, GError **error)
{
    g_autoptr(CompareRuns) runs = g_new(struct compare_runs, 1);
    *runs = (struct compare_runs){
        .owners = g_hash_table_new(NULL, NULL),
        .observer = {.context = runs, .filter.admits = admits, .began = began, .ended = ended},
        .signals = -1,
        .events = -1,
    };
    for (size_t side = 0; side < SIDES; side++)
        if (!(runs->launchers[side] = launcher_new(folders[side], options->operands, credentials, error)))
            return NULL;
    if (!features_check_basics(error) || !(runs->catalog = options_catalog(options, error)) ||
        !start_recording(runs, options->recorder, error))
        return NULL;
    return g_steal_pointer(&runs);
}

void compare_runs_free(struct compare_runs *runs)
{
    if (!runs)
        return;
    for (size_t side = 0; side < SIDES; side++)
        launcher_free(runs->launchers[side]);
    recorder_free(runs->recorder);
    scope_free(runs->scope);
    ruby_catalog_free(runs->catalog);
    g_hash_table_unref(runs->owners);
    close(runs->signals);
    close(runs->events);
    g_free(runs);
}

/* All but the other side's processes: a lost sample, which has none, may be either side's. */
static struct profile *side_of(const struct compare_runs *runs, const struct profile *profile, enum side side)
{
    struct profile *own = profile_new();
    g_autoptr(Copier) copier = copier_new(own, profile);
    copier_take_header(copier);
    copier_take_comments(copier);
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        const struct label *pid = profile_find_label(profile, &sample, LABEL_PID);
        const struct launcher *owner = pid ? g_hash_table_lookup(runs->owners, GUINT_TO_POINTER(pid->number)) : NULL;
        if (!owner || owner == runs->launchers[side])
            copier_add(copier, &sample, NO_ROOT);
    }
    return own;
}

/* Runs these sides at once. */
static enum round_end run_sides(struct compare_runs *runs, const enum side *sides, size_t count, int cpu,
                                uint64_t give_up_ns, struct round *round, GError **error)
{
    recorder_retarget(runs->recorder, runs->scope);
    for (size_t index = 0; index < count; index++)
        if (!launcher_start(runs->launchers[sides[index]], cpu, error))
            return ROUND_TROUBLE;

    bool done[SIDES] = {false, count < SIDES};
    for (;;) {
        /* Asked before the drain, which then holds the command's exit. */
        for (size_t index = 0; index < count; index++)
            done[index] = done[index] || launcher_poll(runs->launchers[sides[index]], &round->results[sides[index]]);
        uint64_t next_ns = recorder_step(runs->recorder);
        bool all_done = done[0] && done[1];
        if (signals_wait(runs->signals, runs->events, all_done ? 0 : MIN(next_ns, give_up_ns)) != STOP_NONE)
            return ROUND_INTERRUPTED;
        if (all_done)
            break;
        if (monotonic_ns() >= give_up_ns)
            return ROUND_OUT_OF_TIME;
    }
    g_autoptr(Profile) profile = recorder_cut(runs->recorder);
    for (size_t index = 0; index < count; index++) {
        round->failed = sides[index];
        if (round->results[sides[index]].status != 0)
            return ROUND_COMMAND_FAILED;
        round->profiles[sides[index]] = side_of(runs, profile, sides[index]);
    }
    return ROUND_COMPLETE;
}

/* Each allowed CPU in turn, so that one that something else has taken holds up few rounds. */
static int cpu_for(uint32_t round)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
        return sched_getcpu();
    uint32_t skip = round % (uint32_t)CPU_COUNT(&allowed);
    size_t cpu = 0;
    while (!CPU_ISSET(cpu, &allowed) || skip-- > 0)
        cpu++;
    return (int)cpu;
}

struct round compare_runs_next(struct compare_runs *runs, enum schedule schedule, uint64_t give_up_ns, GError **error)
{
    struct round round = {0};
    uint64_t start_ns = monotonic_ns();
    uint32_t number = runs->rounds++;
    const enum side order[SIDES] = {number % 2 ? SIDE_NEW : SIDE_BASE, number % 2 ? SIDE_BASE : SIDE_NEW};
    if (schedule == SCHEDULE_TWINS)
        round.end = run_sides(runs, order, SIDES, cpu_for(number / 2), give_up_ns, &round, error);
    for (size_t turn = 0; schedule == SCHEDULE_TURNS && turn < SIDES && round.end == ROUND_COMPLETE; turn++)
        round.end = run_sides(runs, &order[turn], 1, ANY_CPU, give_up_ns, &round, error);
    round.duration_ns = monotonic_ns() - start_ns;
    return round;
}

void round_clear(struct round *round)
{
    for (size_t side = 0; side < SIDES; side++)
        g_clear_pointer(&round->profiles[side], profile_free);
}

const struct stats *compare_runs_stats(const struct compare_runs *runs)
{
    return recorder_stats(runs->recorder);
}

const struct launcher *compare_runs_launcher(const struct compare_runs *runs, enum side side)
{
    return runs->launchers[side];
}
