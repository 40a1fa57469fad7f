/* `diff`: compares profiles, and is the gate for CI. */
#include "cli/analysis/gate.h"
#include "cli/commands.h"
#include "diff/judge.h"
#include "format/pprof/profile_files.h"
#include "util/os/files.h"

static const struct command_syntax SYNTAX = {
    .usage = "[OPTIONS] BASE NEW",
    .description =
        "Compares two profiles, or two folders of repeated runs, and says where any growth starts. Its status is\n"
        "0 for no regression, 1 for a regression, 2 for trouble, and 3 if it cannot decide.",
    .examples = "  rbprof-bpf diff before.pb.gz after.pb.gz -o diff.html\n"
                "  rbprof-bpf diff base head --fail-above 10% -o gate.md -o gate.xml\n"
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

static bool add_side(struct gate *gate, struct comparison *comparison, enum side side, const char *path, GError **error)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    if (!profile_files_find(path, files, error))
        return false;
    for (guint index = 0; index < files->len; index++) {
        char *file = files->pdata[index];
        if (!check_not_an_output(file, gate->paths, error))
            return false;
        struct profile *profile = selection_load(&gate->selection, &file, 1, error);
        if (!profile)
            return false;
        if (!gate_add_run(gate, comparison, side, profile, error)) {
            g_prefix_error(error, "cannot compare %s: ", file);
            return false;
        }
    }
    return true;
}

bool diff_main(struct invocation *invocation, GError **error)
{
    g_autoptr(GArray) flags = flags_new(NULL, 0);
    g_auto(Gate) gate;
    gate_init(&gate, flags);
    char **operands = flags_parse(&SYNTAX, flags, invocation->argc, invocation->argv, error);
    if (!operands)
        return false;
    if (g_strv_length(operands) != SIDES)
        return fail(error, "diff takes two profiles or folders, the base and the new; see `rbprof-bpf diff --help`");
    if (!gate_open_reports(&gate, error))
        return false;
    g_autoptr(Comparison) comparison = comparison_new(&gate.criteria);
    return add_side(&gate, comparison, SIDE_BASE, operands[SIDE_BASE], error) &&
           add_side(&gate, comparison, SIDE_NEW, operands[SIDE_NEW], error) && comparison_judge(comparison, 1, error) &&
           gate_report(&gate, comparison, &invocation->status, error);
}
