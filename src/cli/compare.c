/* `compare`: runs a command in two folders until it is clear whether the second is slower.
 *
 * The first round is by turns. It warms the caches and shows how the command runs, and is judged only if there is no
 * time for another. */
#include "cli/analysis/gate.h"
#include "cli/commands.h"
#include "cli/session/rounds.h"
#include "cli/terminal/summary.h"
#include "diff/judge.h"
#include "profile/labels.h"
#include "util/os/files.h"
#include "util/os/terminal.h"

#include <string.h>

#define DEFAULT_MAX_TIME_NS (300 * SECOND_NS)
#define UNGATED_LIMIT 0.1   /* without --fail-above, it runs until growth of this much would have shown */
#define MOST_TWIN_CORES 1.3 /* a command that keeps more cores busy is not confined to one */
#define ROUND_MARGIN 1.1    /* a round starts only if this many times the last one's length is left */

/* A round is given up at max(--max-time, its start + MOST_OVERRUN * the last round's length) + GRACE_NS. */
#define MOST_OVERRUN 4
#define GRACE_NS (3 * SECOND_NS)

enum {
    CPU_RATE_HZ = 4999,
    WALL_RATE_HZ = 999, /* lower, since the cost of sampling adds to both sides' wall time and hides growth */
    OUTPUT_LINES = 20,
};

static const struct command_syntax SYNTAX = {
    .usage = "BASE_DIR NEW_DIR [OPTIONS] -- COMMAND…",
    .description =
        "Runs a command in two folders, again and again until the answer is clear, and judges as diff does. Its "
        "status\n"
        "is 0 for no regression, 1 for a regression, 2 for trouble or a failed command, and 3 if it cannot decide.",
    .examples = "  sudo rbprof-bpf compare base head --fail-above 10% -- bundle exec ruby bench.rb\n"
                "  sudo rbprof-bpf compare base head --type wall --max-time 2m -o gate.md -- ruby import.rb\n"
                "  sudo rbprof-bpf compare base head --type alloc --fail-above 0 --min-share 0 -- ruby bench.rb\n",
    .groups = OPTIONS_LAYOUT,
    .takes_operands = true,
};

struct compare {
    struct invocation *invocation;
    struct gate gate;
    struct options options;
    uint64_t max_time_ns;
    bool by_turns;
    char **folders;
    struct rounds rounds;
    struct comparison *comparison;
    uint64_t end_ns;
    uint64_t round_ns; /* the length of the last round */
};

/* Only what is judged is recorded, at a fixed rate: the governor would treat the sides differently. */
static bool choose_recording(struct compare *compare, GError **error)
{
    const char *type = compare->gate.selection.type ? compare->gate.selection.type : TYPE_CPU_TIME;
    struct recording_options *recorder = &compare->options.recorder;
    compare->gate.selection.type = type;
    compare->options.heap = g_str_has_prefix(type, "heap");
    recorder->exact = compare->options.heap || g_str_has_prefix(type, "alloc");
    recorder->rss = g_str_has_prefix(type, "rss");
    recorder->cpu = g_str_has_prefix(type, "cpu");
    recorder->wall = g_str_has_prefix(type, "wall") || g_str_has_prefix(type, "wait");
    recorder->rate_hz = recorder->cpu ? CPU_RATE_HZ : recorder->wall ? WALL_RATE_HZ : recorder->rate_hz;
    recorder->overhead_target = 0;
    if (!options_finish(&compare->options, error))
        return false;
    return recorder->cpu || recorder->wall || recorder->exact || recorder->rss ||
           fail(error, "compare cannot record \"%s\"; --type takes cpu, wall, alloc, heap, rss, or one of their types",
                type);
}

/* With SCHEDULE_TWINS the sides share one core in slices of a few ms, so the machine's speed is the same for both. That
 * holds for CPU time alone: in wall time each would wait for the other. */
static enum schedule choose_schedule(const struct compare *compare, const struct round *first)
{
    double cores =
        (double)(first->results[SIDE_BASE].cpu_ns + first->results[SIDE_NEW].cpu_ns) / (double)first->duration_ns;
    bool twins = compare->options.recorder.cpu && !compare->by_turns && cores <= MOST_TWIN_CORES &&
                 !file_is_same(compare->folders[SIDE_BASE], compare->folders[SIDE_NEW]);
    return twins ? SCHEDULE_TWINS : SCHEDULE_TURNS;
}

static void start_comparison(struct compare *compare, enum schedule schedule)
{
    struct criteria criteria = compare->gate.criteria;
    criteria.schedule = schedule;
    criteria.fail_above = criteria.gated ? criteria.fail_above : UNGATED_LIMIT;
    comparison_free(compare->comparison);
    compare->comparison = comparison_new(&criteria);
}

static bool add_round(struct compare *compare, struct round *round, GError **error)
{
    for (enum side side = 0; side < SIDES; side++) {
        struct profile *profile =
            selection_apply(&compare->gate.selection, g_steal_pointer(&round->profiles[side]), error);
        if (!profile || !gate_add_run(&compare->gate, compare->comparison, side, profile, error))
            return false;
    }
    compare->round_ns = round->duration_ns;
    return true;
}

static void print_output(const struct launcher *launcher)
{
    g_autofree char *output = launcher_output(launcher);
    g_auto(GStrv) lines = g_strsplit(g_strchomp(output), "\n", -1);
    guint count = g_strv_length(lines);
    for (guint index = count - MIN(count, OUTPUT_LINES); index < count; index++)
        print_line(stderr, "%s", lines[index]);
}

/* Fails unless the round is complete. */
static bool check_round(struct compare *compare, const struct round *round, GError **error)
{
    switch (round->end) {
    case ROUND_COMMAND_FAILED:
        print_output(compare->rounds.launchers[round->failed]);
        return fail(error, "%s ended with status %d in %s; it must succeed in both folders, every time",
                    compare->options.operands[0], round->results[round->failed].status,
                    compare->folders[round->failed]);
    case ROUND_OUT_OF_TIME:
        compare->invocation->failure_status = STATUS_UNDECIDED;
        return fail(
            error, "%s did not end within --max-time, and is still running; give %s", compare->options.operands[0],
            compare->comparison->criteria.schedule == SCHEDULE_TWINS ? "--by-turns if the sides block each other"
                                                                     : "more time, or a shorter job");
    default:
        return round->end == ROUND_COMPLETE;
    }
}

static bool has_time(const struct compare *compare)
{
    return monotonic_ns() + (uint64_t)(ROUND_MARGIN * (double)compare->round_ns) <= compare->end_ns;
}

static bool warm_up(struct compare *compare, enum schedule *schedule, GError **error)
{
    start_comparison(compare, SCHEDULE_TURNS);
    g_auto(Round) round = rounds_next(&compare->rounds, SCHEDULE_TURNS, compare->end_ns + GRACE_NS, error);
    if (!check_round(compare, &round, error))
        return false;
    const struct stats *stats = recorder_stats(compare->rounds.session.recorder);
    summary_warn_of_refusals(stats, 0);
    if (stats->processes == 0)
        return fail(error, "%s ran no Ruby that could be profiled; see `rbprof-bpf doctor`",
                    compare->options.operands[0]);
    *schedule = choose_schedule(compare, &round);
    return add_round(compare, &round, error);
}

/* Leaves a comparison that has been judged. */
static bool run_rounds(struct compare *compare, enum schedule schedule, GError **error)
{
    print_line(stderr, "Comparing %s, with the sides %s.%s", compare->comparison->type,
               schedule == SCHEDULE_TWINS ? "at once on one core" : "by turns",
               compare->options.recorder.cpu ? " To count waits too, add --type wall." : "");
    bool fresh = true; /* the comparison has no round of this schedule */
    while (has_time(compare)) {
        uint64_t give_up_ns = MAX(compare->end_ns, monotonic_ns() + MOST_OVERRUN * compare->round_ns) + GRACE_NS;
        g_auto(Round) round = rounds_next(&compare->rounds, schedule, give_up_ns, error);
        if (round.end == ROUND_COMMAND_FAILED && schedule == SCHEDULE_TWINS) {
            print_line(stderr, "The command failed while both sides ran at once, so they will run by turns.");
            schedule = SCHEDULE_TURNS;
            fresh = true;
            continue;
        }
        if (fresh)
            start_comparison(compare, schedule);
        fresh = false;
        if (!check_round(compare, &round, error) || !add_round(compare, &round, error))
            return false;
        enum sequential_result look = sequential_look(compare->comparison, error);
        if (look == LOOK_FINAL || look == LOOK_FAILED)
            return look == LOOK_FINAL;
        if (look == LOOK_UNCLEAR)
            print_line(stderr, "Not clear after %u runs a side.", compare->comparison->runs[SIDE_BASE]->len);
    }
    bool judged = sequential_finish(compare->comparison, error);
    if (judged || !fresh)
        return judged;
    /* The warm-up may lack the samples from before its Ruby was recognised. */
    compare->invocation->failure_status = STATUS_UNDECIDED;
    g_prefix_error(error, "--max-time left room only for the warm-up: ");
    return false;
}

static bool run(struct compare *compare, GError **error)
{
    if (g_strv_length(compare->folders) != SIDES || !compare->options.operands[0])
        return fail(error, "compare takes two folders, then -- and a command; see `rbprof-bpf compare --help`");
    compare->end_ns = monotonic_ns() + compare->max_time_ns;
    enum schedule schedule = SCHEDULE_TURNS;
    if (!choose_recording(compare, error) || !gate_open_reports(&compare->gate, error) ||
        !rounds_start(&compare->rounds, compare->folders, compare->gate.invoker, error) ||
        !warm_up(compare, &schedule, error) || !run_rounds(compare, schedule, error))
        return false;
    summary_print_warnings(recorder_stats(compare->rounds.session.recorder));
    return gate_report(&compare->gate, compare->comparison, &compare->invocation->status, error);
}

bool compare_main(struct invocation *invocation, GError **error)
{
    struct compare compare = {invocation, .max_time_ns = DEFAULT_MAX_TIME_NS,
                              .rounds.session.options = &compare.options};
    const struct flag table[] = {
        {"max-time", "TIME", "judge what there is after this long (5m)", .duration_ns = &compare.max_time_ns},
        {"by-turns", NULL, "never run both sides at once, as when they share a database", .on = &compare.by_turns},
    };
    g_autoptr(GArray) flags = flags_new(table, G_N_ELEMENTS(table));
    gate_init(&compare.gate, flags);
    options_init(&compare.options, SYNTAX.groups, flags);

    /* Options may stand before or after the folders, so only -- ends them. */
    char **argv = invocation->argv;
    int own = 0;
    while (argv[own] && strcmp(argv[own], "--") != 0)
        own++;
    compare.options.operands = argv + MIN(own + 1, invocation->argc);
    argv[own] = NULL;
    compare.folders = flags_parse(&SYNTAX, flags, own, argv, error);
    bool judged = compare.folders && run(&compare, error);

    rounds_clear(&compare.rounds);
    comparison_free(compare.comparison);
    options_clear(&compare.options);
    gate_clear(&compare.gate);
    return judged;
}
