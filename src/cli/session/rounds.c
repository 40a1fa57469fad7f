#include "cli/session/rounds.h"

#include "loader/features.h"
#include "proc/procfs.h"
#include "profile/copy.h"
#include "profile/labels.h"

#include <sched.h>

static struct launcher *launcher_above(const struct rounds *rounds, pid_t pid)
{
    for (struct process_status status; pid > 1 && procfs_status(pid, &status); pid = status.parent)
        for (size_t side = 0; side < SIDES; side++)
            if (status.parent == launcher_pid(rounds->launchers[side]))
                return rounds->launchers[side];
    return NULL;
}

/* A forked child may have left /proc by now, so it takes the side of its parent. */
static void began(void *context, struct tracked_process *process, uint64_t time_ns)
{
    (void)time_ns;
    struct rounds *rounds = context;
    struct launcher *owner = process->forked
                                 ? g_hash_table_lookup(rounds->owners, GUINT_TO_POINTER(process->parent.pid))
                                 : launcher_above(rounds, (pid_t)process->image.pid);
    g_hash_table_insert(rounds->owners, GUINT_TO_POINTER(process->image.pid), owner);
}

bool rounds_start(struct rounds *rounds, char *const folders[SIDES], const struct credentials *user, GError **error)
{
    struct session *session = &rounds->session;
    rounds->owners = g_hash_table_new(NULL, NULL);
    rounds->observer = (struct process_observer){.context = rounds, .began = began};
    for (size_t side = 0; side < SIDES; side++)
        if (!(rounds->launchers[side] = launcher_new(folders[side], session->options->operands, user, error)))
            return false;
    g_autofree char *pids =
        g_strdup_printf("%d,%d", launcher_pid(rounds->launchers[SIDE_BASE]), launcher_pid(rounds->launchers[SIDE_NEW]));
    return features_check_basics(error) && (session->scope = scope_new(SCOPE_PIDS, pids, error)) &&
           session_prepare(session, false, error) && session_start(session, &rounds->observer, error);
}

void rounds_clear(struct rounds *rounds)
{
    for (size_t side = 0; side < SIDES; side++)
        launcher_free(rounds->launchers[side]);
    session_clear(&rounds->session);
    g_clear_pointer(&rounds->owners, g_hash_table_unref);
}

/* Drops the other side's processes. Lost samples have no pid, so both sides keep them. */
static struct profile *side_of(const struct rounds *rounds, const struct profile *profile, enum side side)
{
    struct profile *own = profile_new();
    g_autoptr(Copier) copier = copier_new(own, profile);
    copier_take_header(copier);
    copier_take_comments(copier);
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        const struct label *pid = profile_find_label(profile, &sample, LABEL_PID);
        const struct launcher *owner = pid ? g_hash_table_lookup(rounds->owners, GUINT_TO_POINTER(pid->number)) : NULL;
        if (!owner || owner == rounds->launchers[side])
            copier_add(copier, &sample, NO_ROOT);
    }
    return own;
}

/* Runs these sides at once. */
static enum round_end run_sides(struct rounds *rounds, const enum side *sides, size_t count, int cpu,
                                uint64_t give_up_ns, struct round *round, GError **error)
{
    const struct session *session = &rounds->session;
    const int inputs[] = {recorder_descriptor(session->recorder), launcher_descriptor(rounds->launchers[SIDE_BASE]),
                          launcher_descriptor(rounds->launchers[SIDE_NEW])};
    recorder_retarget(session->recorder, session->scope);
    for (size_t index = 0; index < count; index++)
        if (!launcher_start(rounds->launchers[sides[index]], cpu, error))
            return ROUND_TROUBLE;

    bool done[SIDES] = {false, count < SIDES};
    for (;;) {
        /* Asked before the drain, which then holds the command's exit. */
        for (size_t index = 0; index < count; index++)
            done[index] = done[index] || launcher_poll(rounds->launchers[sides[index]], &round->results[sides[index]]);
        uint64_t next_ns = recorder_step(session->recorder);
        bool all_done = done[0] && done[1];
        uint64_t wake_ns = all_done ? 0 : MIN(next_ns, give_up_ns);
        if (signals_wait(session->signals, inputs, G_N_ELEMENTS(inputs), wake_ns) != STOP_NONE) {
            fail(error, "stopped before the answer was clear");
            return ROUND_TROUBLE;
        }
        if (all_done)
            break;
        if (monotonic_ns() >= give_up_ns)
            return ROUND_OUT_OF_TIME;
    }
    g_autoptr(Profile) profile = recorder_cut(session->recorder);
    for (size_t index = 0; index < count; index++) {
        round->failed = sides[index];
        if (round->results[sides[index]].status != 0)
            return ROUND_COMMAND_FAILED;
        round->profiles[sides[index]] = side_of(rounds, profile, sides[index]);
    }
    return ROUND_COMPLETE;
}

/* Rotates over the allowed CPUs, so that one which another program keeps busy slows few rounds. */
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

struct round rounds_next(struct rounds *rounds, enum schedule schedule, uint64_t give_up_ns, GError **error)
{
    struct round round = {0};
    uint64_t start_ns = monotonic_ns();
    uint32_t number = rounds->count++;
    const enum side order[SIDES] = {number % 2 ? SIDE_NEW : SIDE_BASE, number % 2 ? SIDE_BASE : SIDE_NEW};
    if (schedule == SCHEDULE_TWINS)
        round.end = run_sides(rounds, order, SIDES, cpu_for(number / 2), give_up_ns, &round, error);
    for (size_t turn = 0; schedule == SCHEDULE_TURNS && turn < SIDES && round.end == ROUND_COMPLETE; turn++)
        round.end = run_sides(rounds, &order[turn], 1, ANY_CPU, give_up_ns, &round, error);
    round.duration_ns = monotonic_ns() - start_ns;
    return round;
}

void round_clear(struct round *round)
{
    for (size_t side = 0; side < SIDES; side++)
        g_clear_pointer(&round->profiles[side], profile_free);
}
