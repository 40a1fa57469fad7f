/* `diff`: compares profiles, and is the gate for CI. */
#include "cli/diff.h"

#include "cli/commands.h"
#include "export/files/output.h"
#include "format/pprof/profile_files.h"
#include "options/values.h"
#include "util/os/terminal.h"

#include <string.h>
#include <sys/stat.h>

#define DEFAULT_MIN_SHARE 0.01
#define MOST_GROWTH_PERCENT 100000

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

struct report {
    struct output *output;
    const struct verdict_format *format;
};

static bool set_fail_above(const struct flag *flag, const char *value, GError **error)
{
    struct criteria *criteria = flag->target;
    criteria->gated = true;
    return parse_percentage_from_zero(flag->name, value, MOST_GROWTH_PERCENT, &criteria->fail_above, error);
}

static bool set_min_share(const struct flag *flag, const char *value, GError **error)
{
    return parse_percentage_from_zero(flag->name, value, 100, flag->target, error);
}

static bool set_format(const struct flag *flag, const char *value, GError **error)
{
    return (((struct gate_request *)flag->target)->format = verdict_format_named(value, error)) != NULL;
}

static void clear_report(gpointer report)
{
    output_free(((struct report *)report)->output);
}

void gate_request_init(struct gate_request *request, GArray *flags)
{
    *request = (struct gate_request){
        .criteria.min_share = DEFAULT_MIN_SHARE,
        .paths = g_array_new(FALSE, FALSE, sizeof(char *)),
        .reports = g_array_new(FALSE, FALSE, sizeof(struct report)),
    };
    g_array_set_clear_func(request->reports, clear_report);
    struct criteria *criteria = &request->criteria;
    const struct flag table[] = {
        {"fail-above", "PCT", "fail if a function or the total grows by more, beyond noise", .parse = set_fail_above,
         .target = criteria},
        {"min-share", "PCT", "of the base's total, that growth must be to count (1)", .parse = set_min_share,
         .target = &criteria->min_share},
        {"normalize", NULL, "judge functions apart from the machine's speed", .on = &criteria->normalize},
        {"format", "FORMAT", "text, json, markdown, junit or html (text)", .parse = set_format, .target = request},
        {"output", "FILE", "also write .txt, .json, .md, .xml or .html; may be repeated", 'o', .list = request->paths},
    };
    g_array_append_vals(flags, table, G_N_ELEMENTS(table));
    selection_init(&request->selection, flags);
}

void gate_request_clear(struct gate_request *request)
{
    g_array_unref(request->reports);
    credentials_free(request->invoker);
    g_array_unref(request->paths);
    selection_clear(&request->selection);
}

static bool add_report(GArray *reports, const char *path, const struct verdict_format *format,
                       const struct credentials *owner, GError **error)
{
    struct report report = {output_open(path, owner, error), format};
    if (!report.output)
        return false;
    g_array_append_val(reports, report);
    for (guint index = 0; index + 1 < reports->len; index++)
        if (output_is_same(g_array_index(reports, struct report, index).output, report.output))
            return fail(error, "%s is named twice with -o", output_name(report.output));
    return true;
}

/* A file's extension says its format, and --format is for those that have none. Any of the formats is text, so .txt
 * does not overrule --format. */
static const struct verdict_format *format_of(const struct gate_request *request, const char *path, GError **error)
{
    const struct verdict_format *text = verdict_format_named("text", NULL);
    if (!request->format)
        return strcmp(path, "-") == 0 ? text : verdict_format_for_path(path, error);
    const struct verdict_format *by_name = verdict_format_for_path(path, NULL);
    return by_name && by_name != text ? by_name : request->format;
}

/* Stdout gets a report too, in --format if no file has that. */
bool gate_open_reports(struct gate_request *request, GError **error)
{
    const struct selection *selection = &request->selection;
    request->criteria.filtered =
        !filter_is_empty(selection->filter) || selection->since.given || selection->until.given;
    request->invoker = credentials_behind_sudo();
    const struct verdict_format *unused = request->format;
    bool stdout_is_used = false;
    for (guint index = 0; index < request->paths->len; index++) {
        const char *path = g_array_index(request->paths, char *, index);
        const struct verdict_format *format = format_of(request, path, error);
        if (!format || !add_report(request->reports, path, format, request->invoker, error))
            return false;
        unused = format == request->format ? NULL : unused;
        stdout_is_used |= strcmp(path, "-") == 0;
    }
    return stdout_is_used || add_report(request->reports, "-", unused ? unused : verdict_format_named("text", NULL),
                                        request->invoker, error);
}

bool gate_add_run(struct gate_request *request, struct comparison *comparison, enum side side, struct profile *profile,
                  GError **error)
{
    uint32_t type;
    if (parse_sample_type(comparison->type ? comparison->type : request->selection.type, profile, &type, error))
        return comparison_add(comparison, side, profile, type, error);
    profile_free(profile);
    return false;
}

int gate_report(const struct gate_request *request, const struct comparison *comparison, GError **error)
{
    for (guint index = 0; index < request->reports->len; index++) {
        const struct report *report = &g_array_index(request->reports, struct report, index);
        g_autoptr(GBytes) encoded = report->format->encode(comparison);
        if (!encoded) {
            fail(error,
                 "the page for %s would be too large; narrow it with --focus or --label, or choose another format",
                 output_name(report->output));
            return STATUS_TROUBLE;
        }
        if (!output_write(report->output, g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded), error))
            return STATUS_TROUBLE;
    }
    g_autofree char *reason = verdict_reason(comparison);
    if (!reason)
        return comparison->verdict == VERDICT_REGRESSION ? STATUS_REGRESSION : 0;
    print_line(stderr, "rbprof-bpf: cannot decide: %s", reason);
    return STATUS_TOO_FEW_SAMPLES;
}

static bool check_not_an_output(const char *file, const GArray *outputs, GError **error)
{
    struct stat input;
    struct stat output;
    if (stat(file, &input) != 0 || !S_ISREG(input.st_mode))
        return true;
    for (guint index = 0; index < outputs->len; index++)
        if (stat(g_array_index(outputs, char *, index), &output) == 0 && output.st_dev == input.st_dev &&
            output.st_ino == input.st_ino)
            return fail(error, "-o would replace the profile %s; give the report another name", file);
    return true;
}

static bool add_side(struct gate_request *request, struct comparison *comparison, enum side side, const char *path,
                     GError **error)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    if (!profile_files_find(path, files, error))
        return false;
    for (guint index = 0; index < files->len; index++) {
        char *file = files->pdata[index];
        if (!check_not_an_output(file, request->paths, error))
            return false;
        struct profile *profile = selection_load(&request->selection, &file, 1, error);
        if (!profile)
            return false;
        if (!gate_add_run(request, comparison, side, profile, error)) {
            g_prefix_error(error, "cannot compare %s: ", file);
            return false;
        }
    }
    return true;
}

static int diff(struct gate_request *request, char **operands, GError **error)
{
    if (g_strv_length(operands) != SIDES) {
        fail(error, "diff takes two profiles or folders, the base and the new; see `rbprof-bpf diff --help`");
        return STATUS_TROUBLE;
    }
    if (!gate_open_reports(request, error))
        return STATUS_TROUBLE;
    g_autoptr(Comparison) comparison = comparison_new(&request->criteria);
    if (!add_side(request, comparison, SIDE_BASE, operands[SIDE_BASE], error) ||
        !add_side(request, comparison, SIDE_NEW, operands[SIDE_NEW], error) || !comparison_judge(comparison, 1, error))
        return STATUS_TROUBLE;
    return gate_report(request, comparison, error);
}

int diff_main(int argc, char **argv, GError **error)
{
    g_autoptr(GArray) flags = flags_new(NULL, 0);
    g_auto(GateRequest) request;
    gate_request_init(&request, flags);
    char **operands = flags_parse(&SYNTAX, flags, argc, argv, error);
    return operands ? diff(&request, operands, error) : 0;
}
