/* `layout`: the generator of layouts, those built in among them. */
#include "binary/program.h"
#include "cli/commands.h"
#include "export/files/output.h"
#include "record/command_options.h"
#include "ruby/process/binary_parser.h"
#include "util/os/files.h"
#include "util/os/terminal.h"

#include <stdlib.h>
#include <string.h>

#define MAX_DWARF_BYTES (1024 * MEBIBYTE)

static const struct command_syntax SYNTAX = {
    .usage = "[OPTIONS] FILE",
    .description =
        "Prints the VM layout of a Ruby binary, as --layout reads it. FILE is a ruby, a libruby or a program\n"
        "that embeds Ruby, with DWARF in it or in a debug file that a debugger would find.",
    .examples = "  rbprof-bpf layout /opt/ruby/lib/libruby.so > ruby.layout.json\n"
                "  sudo rbprof-bpf record --layout ruby.layout.json -p 1234\n",
    .groups = OPTIONS_OUTPUT,
    .takes_operands = true,
};

static bool read_dwarf(struct sandbox *sandbox, int fd, const char *path, const struct target_root *root,
                       struct layout *layout, GError **error)
{
    g_autoptr(Parser) parser = parser_new_slow(sandbox, 2 * MAX_DWARF_BYTES);
    return ruby_parse_dwarf(parser, &(struct dwarf_request){fd, path, root, MAX_DWARF_BYTES}, layout, error);
}

/* Reads the first that holds the VM: the file itself, or else the libruby that it links. A debug file has no code to
 * say that it is Ruby, so it is tried last. */
static bool make_layout(const char *path, struct layout *layout, GError **error)
{
    g_auto(descriptor) named = file_open_regular(path);
    g_autofree char *real_path = named < 0 ? NULL : realpath(path, NULL);
    if (!real_path)
        return fail_errno(error, "cannot read %s", path);
    g_autoptr(Sandbox) sandbox = sandbox_new();
    struct target_root root = target_root_at("/", geteuid());
    g_autoptr(GPtrArray) files = program_ruby_files(sandbox, real_path, &root);

    g_autoptr(GError) problem = NULL;
    for (guint index = 0; index < files->len; index++) {
        g_auto(descriptor) fd = file_open_regular(files->pdata[index]);
        g_autoptr(Parser) parser = parser_new(sandbox, PARSER_MAX_BYTES);
        struct ruby_identity identity;
        if (fd < 0 || !ruby_parse_identity(parser, fd, &identity, NULL))
            continue;
        g_autofree char *release = g_strndup(identity.release, sizeof(identity.release));
        if (ruby_version_parse(release, &layout->version))
            return read_dwarf(sandbox, fd, files->pdata[index], &root, layout, &problem) ||
                   fail(error, "cannot make a layout of %s: %s; %s", (const char *)files->pdata[index],
                        problem->message,
                        error_is(problem, ERROR_MISMATCH) ? UPGRADE_REMEDY
                                                          : "install its debug symbols, or use a build made with -g");
    }
    if (read_dwarf(sandbox, named, real_path, &root, layout, &problem))
        return true;
    if (error_is(problem, ERROR_MISMATCH))
        return fail(error, "cannot make a layout of %s: %s; " UPGRADE_REMEDY, path, problem->message);
    return fail(error, "%s does not hold the Ruby VM, nor its debug symbols: %s; name a ruby or a libruby", path,
                problem->message);
}

static void warn_of_losses(const struct layout *layout)
{
    if (layout_series_is_built_in(layout->version))
        return;
    for (enum ruby_feature feature = 0; feature < FEATURE_COUNT; feature++) {
        g_autofree char *problem = feature_problem(&layout->fields, false, feature);
        if (problem)
            print_warning("this Ruby will be profiled without %s: %s; " UPGRADE_REMEDY, feature_name(feature), problem);
    }
}

bool layout_main(struct invocation *invocation, GError **error)
{
    g_auto(Options) options = {0};
    if (!options_parse(&options, &SYNTAX, NULL, invocation->argc, invocation->argv, error))
        return false;
    const char *path = options.operands[0];
    if (!path || options.operands[1])
        return fail(error, "layout takes one file; see `rbprof-bpf layout --help`");
    struct layout layout = {0};
    if (!make_layout(path, &layout, error))
        return false;
    warn_of_losses(&layout);

    g_autofree char *json = layout_to_json(&layout);
    g_autoptr(Credentials) invoker = credentials_behind_sudo();
    g_autoptr(Output) output = output_open(options.output ? options.output : "-", invoker, error);
    return output && output_write(output, json, strlen(json), error);
}
