/* `report`: merges and filters profiles, and shows or converts the result. */
#include "cli/analysis/selection.h"
#include "cli/commands.h"
#include "export/batch.h"
#include "export/files/output.h"
#include "format/callers.h"
#include "format/pprof/profile_files.h"
#include "format/summary/holders.h"
#include "format/summary/summary.h"
#include "profile/comments.h"
#include "profile/labels.h"
#include "profile/stacks/required_files.h"
#include "profile/transform/groups.h"
#include "util/os/terminal.h"

#include <string.h>
#include <unistd.h>

static const struct command_syntax SYNTAX = {
    .usage = "[OPTIONS] FILE…",
    .description =
        "Merges pprof profiles, from this profiler or another, and shows or converts the result. A folder\n"
        "stands for the profiles in it and below it. Values add up, but a live heap is that of the last period.",
    .examples = "  rbprof-bpf report app.pb.gz\n"
                "  rbprof-bpf report app.pb.gz --app --callers 'Cart#total'\n"
                "  rbprof-bpf report app.pb.gz --format lines --type heap-live-size\n"
                "  rbprof-bpf report profiles --type wall-time --no-idle --group-by thread\n"
                "  rbprof-bpf report profiles --label service=shop --since 14:30 --until 14:35 --group-by version\n"
                "  rbprof-bpf report app.pb.gz --focus 'Cart#' --label 'state!=had cpu' -o flame.html\n",
    .takes_operands = true,
};

static const char *const STORED_TAGS[] = {TAG_SERVICE, TAG_ENV, TAG_VERSION};

struct request {
    struct view view;
    const struct format *format;
    const char *output;
    const char *callers; /* the method whose callers are wanted, or NULL */
};

static bool set_format(const struct flag *flag, const char *value, GError **error)
{
    return (((struct request *)flag->target)->format = format_named(value, error)) != NULL;
}

static bool set_source(const struct flag *flag, const char *value, GError **error)
{
    ((struct view *)flag->target)->source_folder = value;
    return g_file_test(value, G_FILE_TEST_IS_DIR) || fail(error, "--source takes a folder, and %s is none", value);
}

static bool choose_format(struct request *request, GError **error)
{
    bool to_stdout = strcmp(request->output, "-") == 0;
    if (!request->format)
        request->format = to_stdout ? format_named("top", error) : format_for_path(request->output, error);
    if (!request->format)
        return false;
    if (request->view.with_source && !request->format->interactive)
        return fail(error, "--include-source is for the format html; give -o FILE.html, or use --format lines");
    if (request->callers && request->view.group_by)
        return fail(error, "--callers does not go with --group-by; choose one group with --label");
    if (request->view.group_by && request->format->encode == summary_encode)
        return fail(error, "the summary does not go with --group-by; choose one group with --label");
    if (request->callers && request->format->encode != top_encode && request->format->encode != lines_encode &&
        request->format->encode != json_encode)
        return fail(error, "--callers is shown as a table or as JSON; for the format %s, use --focus",
                    request->format->name);
    return !(to_stdout && request->format->binary && isatty(STDOUT_FILENO)) ||
           fail(error, "that would write a binary profile to the terminal; redirect it, or name a file with -o");
}

static bool find_files(char **operands, GPtrArray *files, GError **error)
{
    for (char **operand = operands; *operand; operand++)
        if (!profile_files_find(*operand, FOLDER_AND_BELOW, files, error))
            return false;
    return files->len > 0 || fail(error, "report needs a profile; see `rbprof-bpf report --help`");
}

static bool check_samples(const struct selection *selection, const struct profile *profile, const GPtrArray *files,
                          GError **error)
{
    if (profile_sample_count(profile) > 0 || selection->options->len > 0)
        return true;
    return fail(error, "%s%s no samples; record for longer, or while the program is at work",
                (const char *)files->pdata[0], files->len > 1 ? " and the other profiles have" : " is empty: it has");
}

static bool has_app_frame(const struct profile *profile)
{
    g_autofree enum provenance *provenances = provenance_by_function(profile);
    for (uint32_t number = 0; number < profile_function_count(profile); number++)
        if (provenances[number] == PROVENANCE_APP)
            return true;
    return false;
}

/* Takes the profile. Files and activities are found first, since that needs the libraries' frames. */
static struct profile *rewrite_stacks(const struct request *request, const struct hiding *hiding,
                                      struct profile *profile)
{
    if (hiding->app_only && profile_sample_count(profile) > 0 && !has_app_frame(profile))
        print_warning("no frame is the app's; if it is installed as a gem, use --hide in place of --app");
    if (request->view.group_by && g_ascii_strcasecmp(request->view.group_by, LABEL_REQUIRED_FILE) == 0)
        profile = required_files_as_label(profile);
    if (request->view.group_by && g_ascii_strcasecmp(request->view.group_by, LABEL_ACTIVITY) == 0)
        profile = activities_as_label(profile);
    if (request->format->of_files)
        profile = required_files_as_stacks(profile);
    if (!hiding_is_on(hiding) || request->format->interactive)
        return profile;
    g_autoptr(Profile) whole = profile;
    return hiding_apply(hiding, whole);
}

static bool check_frames(const struct request *request, GError **error)
{
    return request->format->encode != summary_encode || !comment_of(request->view.profile, COMMENT_FILTERED_FRAMES) ||
           fail(error, "the summary needs whole stacks, to tell what each wait is for; leave out --app and --hide");
}

/* NULL if a profile came from stdin. */
static char *arguments_for(char **operands, const struct selection *selection)
{
    if (g_strv_contains((const char *const *)operands, "-"))
        return NULL;
    GString *arguments = g_string_new(NULL);
    for (char **operand = operands; *operand; operand++)
        summary_add_path(arguments, *operand);
    return g_string_free(g_string_append(arguments, selection->options->str), FALSE);
}

/* A heap's table of frames comes after the holders. */
static GBytes *encode(const struct format *format, const struct view *view)
{
    g_autoptr(GBytes) encoded = format_encode(format, view);
    if (!encoded || format->encode != top_encode || view->group_by || !profile_has_holders(view->profile))
        return g_steal_pointer(&encoded);
    GString *text = g_string_new(NULL);
    holders_add_lines(text, view->profile, view->rows ? view->rows : DEFAULT_HOLDERS);
    g_string_append_len(g_string_append_c(text, '\n'), g_bytes_get_data(encoded, NULL),
                        (gssize)g_bytes_get_size(encoded));
    return g_string_free_to_bytes(text);
}

static bool report(struct request *request, struct selection *selection, char **operands, GError **error)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    if (!choose_format(request, error) || !find_files(operands, files, error))
        return false;
    selection->keeps_periods = request->format->interactive;
    g_autoptr(Credentials) invoker = credentials_behind_sudo();
    g_autoptr(Output) output = output_open(request->output, invoker, error);
    if (request->view.group_by)
        g_ptr_array_add(selection->kept_tags, (gpointer)request->view.group_by);
    /* A stored merge, or a page, can still be split by these. */
    bool splits_later = request->format->binary || request->format->interactive;
    for (size_t index = 0; splits_later && files->len > 1 && index < G_N_ELEMENTS(STORED_TAGS); index++)
        g_ptr_array_add(selection->kept_tags, (gpointer)STORED_TAGS[index]);
    g_autoptr(Profile) profile = output ? selection_load(selection, files, error) : NULL;
    if (!profile || !check_samples(selection, profile, files, error))
        return false;
    struct view *view = &request->view;
    view->profile = profile = rewrite_stacks(request, &selection->hiding, profile);
    if (!check_frames(request, error) || !parse_sample_type(selection->type, profile, &view->type, error) ||
        (view->group_by && !(view->group_by = groups_resolve(profile, view->group_by, error))))
        return false;
    profile_header(profile)->default_type = view->type;
    if (profile_magnitude(profile, view->type) == 0)
        print_warning("there are no samples of %s%s", profile_type_name(profile, view->type),
                      selection->options->len == 0 ? "" : " that pass the filters");

    g_autofree char *arguments = arguments_for(operands, selection);
    view->arguments = arguments;
    view->hiding = &selection->hiding;
    g_autoptr(GBytes) encoded =
        request->callers ? callers_encode(view, request->callers, request->format->encode == json_encode, error)
                         : encode(request->format, view);
    if (!encoded && error && *error)
        return false;
    if (!encoded)
        return fail(error,
                    "%s%s would pass the limit of %zu MiB in the format %s; narrow it with --focus or --label, or use "
                    "--format top",
                    (const char *)files->pdata[0], files->len > 1 ? " and the other profiles" : "",
                    format_limit(profile) >> 20, request->format->name);
    return output_write(output, g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded), error);
}

bool report_main(struct invocation *invocation, GError **error)
{
    struct request request = {.output = "-"};
    struct view *view = &request.view;
    const struct flag table[] = {
        {"format", "FORMAT", "top, lines, summary, requires, folded, html, speedscope, firefox, pprof or json (top)",
         .parse = set_format, .target = &request},
        {"output", "FILE", "where to write; its extension gives the format", 'o', .text = &request.output},
        {"group-by", "LABEL",
         "endpoint, thread, state, class, pid, any other label or tag, activity, gem, or \"required file\"",
         .text = &view->group_by},
        {"callers", "NAME", "show this method's callers and callees, each with its line", .text = &request.callers,
         .nonempty = true},
        {"sort", "COLUMN", "self or total (self)", .is_second = &view->by_total, .choices = {"self", "total"}},
        {"limit", "N", "the most rows of a table", 'n', .count = &view->rows, .least = 1, .most = INT32_MAX},
        {"source", "FOLDER", "where the source is, if it has moved since the recording", .parse = set_source,
         .target = view},
        {"include-source", NULL, "put the source around each sampled line in the HTML page", .on = &view->with_source},
    };
    g_autoptr(GArray) flags = flags_new(table, G_N_ELEMENTS(table));
    g_auto(Selection) selection;
    selection_init(&selection, flags);
    char **operands = flags_parse(&SYNTAX, flags, invocation->argc, invocation->argv, error);
    return operands && report(&request, &selection, operands, error);
}
