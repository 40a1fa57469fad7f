/* `diff`: compares profiles, and is the gate for CI. */
#include "cli/analysis/gate.h"
#include "cli/commands.h"
#include "diff/judge.h"
#include "diff/versions/traffic.h"
#include "export/delivery/folder.h"
#include "format/pprof/profile_files.h"
#include "util/os/files.h"

static const struct command_syntax SYNTAX = {
    .usage = "[OPTIONS] BASE [NEW]",
    .description =
        "Compares two profiles, or two folders of repeated runs, and says where any growth starts. An agent's\n"
        "periods are compared at the same traffic to each endpoint, and --base and --new choose them from one folder.\n"
        "Its status is 0 for no regression, 1 for a regression, 2 for trouble, and 3 if it cannot decide.",
    .examples = "  rbprof-bpf diff before.pb.gz after.pb.gz -o diff.html\n"
                "  rbprof-bpf diff base head --fail-above 10% -o gate.md -o gate.xml\n"
                "  rbprof-bpf diff profiles --label service=shop --base version=41 --new version=42\n"
                "  rbprof-bpf diff base.pb.gz head.pb.gz --type alloc-samples --fail-above 0 --min-share 0.1%\n",
    .takes_operands = true,
};

static bool check_not_an_output(const char *file, const GArray *outputs, GError **error)
{
    for (guint index = 0; index < outputs->len; index++)
        if (g_file_test(file, G_FILE_TEST_IS_REGULAR) && file_is_same(file, g_array_index(outputs, char *, index)))
            return fail(error, "-o would replace the profile %s; give the report another name", file);
    return true;
}

struct input {
    const char *condition; /* from --base or --new, or NULL */
    GPtrArray *files;
};

/* A folder of runs may have other folders in it, so those count only if it has no profiles itself. */
static bool find_files(const struct gate *gate, const char *path, struct input *input, GError **error)
{
    bool has_runs = !input->condition && profile_files_find(path, FOLDER_ALONE, input->files, NULL);
    if (!has_runs && !profile_files_find(path, FOLDER_AND_BELOW, input->files, error))
        return false;
    for (guint index = 0; index < input->files->len; index++)
        if (!check_not_an_output(input->files->pdata[index], gate->paths, error))
            return false;
    return true;
}

static bool has_periods(const struct input *input)
{
    return input->condition ||
           (input->files->len > 1 && folder_read_name(input->files->pdata[0], &(struct folder_name){0}));
}

static bool add_runs(struct gate *gate, struct comparison *comparison, enum side side, const GPtrArray *files,
                     GError **error)
{
    for (guint index = 0; index < files->len; index++) {
        g_autoptr(GPtrArray) file = g_ptr_array_new();
        g_ptr_array_add(file, files->pdata[index]);
        struct profile *profile = selection_load(&gate->selection, file, error);
        if (!profile)
            return false;
        if (!gate_add_run(gate, comparison, side, profile, error)) {
            g_prefix_error(error, "cannot compare %s: ", (const char *)files->pdata[index]);
            return false;
        }
    }
    return true;
}

static bool load_periods(struct gate *gate, const struct input *input, const char *type, struct traffic_side *side,
                         GError **error)
{
    struct selection *selection = &gate->selection;
    side->profile = input->condition ? selection_load_where(selection, input->condition, input->files, error)
                                     : selection_load(selection, input->files, error);
    side->process_ns = selection->process_ns;
    if (!side->profile || !parse_sample_type(type, side->profile, &side->type, error))
        return false;
    return !input->condition || profile_sample_count(side->profile) > 0 ||
           fail(error, "no sample%s has %s; `rbprof-bpf report --group-by` lists a label's or tag's values",
                selection->options->len > 0 ? " that passes the filters" : "", input->condition);
}

/* Periods are not runs of the same work, so each side's are merged into one. */
static bool add_periods(struct gate *gate, struct comparison *comparison, const struct input inputs[SIDES],
                        GError **error)
{
    struct traffic_side sides[SIDES] = {0};
    struct traffic_side *base = &sides[SIDE_BASE];
    bool going =
        load_periods(gate, &inputs[SIDE_BASE], gate->selection.type, base, error) &&
        load_periods(gate, &inputs[SIDE_NEW], profile_type_name(base->profile, base->type), &sides[SIDE_NEW], error);
    if (going)
        comparison->endpoints = traffic_level(sides);
    for (enum side side = 0; side < SIDES; side++) {
        g_autoptr(Profile) profile = sides[side].profile;
        going = going && gate_add_run(gate, comparison, side, g_steal_pointer(&profile), error);
    }
    return going;
}

bool diff_main(struct invocation *invocation, GError **error)
{
    g_autoptr(GPtrArray) base_files = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) new_files = g_ptr_array_new_with_free_func(g_free);
    struct input inputs[SIDES] = {{.files = base_files}, {.files = new_files}};
    const struct flag table[] = {
        {"base", "KEY=VALUE", "the base is the samples with this tag or label, such as version=41",
         .text = &inputs[SIDE_BASE].condition},
        {"new", "KEY=VALUE", "and the new side those with this one", .text = &inputs[SIDE_NEW].condition},
    };
    g_autoptr(GArray) flags = flags_new(table, G_N_ELEMENTS(table));
    g_auto(Gate) gate;
    gate_init(&gate, flags);
    char **operands = flags_parse(&SYNTAX, flags, invocation->argc, invocation->argv, error);
    if (!operands)
        return false;
    guint count = g_strv_length(operands);
    if (count != SIDES && !(count == 1 && inputs[SIDE_BASE].condition && inputs[SIDE_NEW].condition))
        return fail(error,
                    "diff takes two profiles or folders, the base and the new, or one with --base and --new; see "
                    "`rbprof-bpf diff --help`");
    if (!gate_open_reports(&gate, error) || !find_files(&gate, operands[0], &inputs[SIDE_BASE], error) ||
        !find_files(&gate, operands[count - 1], &inputs[SIDE_NEW], error))
        return false;
    g_autoptr(Comparison) comparison = comparison_new(&gate.criteria);
    bool added = has_periods(&inputs[SIDE_BASE]) || has_periods(&inputs[SIDE_NEW])
                     ? add_periods(&gate, comparison, inputs, error)
                     : add_runs(&gate, comparison, SIDE_BASE, base_files, error) &&
                           add_runs(&gate, comparison, SIDE_NEW, new_files, error);
    return added && comparison_judge(comparison, 1, error) &&
           gate_report(&gate, comparison, &invocation->status, error);
}
