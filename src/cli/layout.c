/* `layout`: the generator of layouts, those built in among them. */
#include "cli/commands.h"
#include "cli/options.h"
#include "export/output.h"
#include "target/program.h"

#include <stdlib.h>
#include <string.h>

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

/* `path` itself if it holds the VM, or else the libruby that it links. */
static struct ruby_binary *find_ruby(struct elf_file *file, const char *path)
{
    struct ruby_binary *binary = ruby_binary_new(file, path);
    g_autoptr(GPtrArray) files = program_files(path, "ruby");
    for (guint index = 1; index < files->len && !binary; index++) {
        file = elf_file_open(files->pdata[index], NULL);
        binary = file ? ruby_binary_new(file, files->pdata[index]) : NULL;
    }
    return binary;
}

static bool make_layout(const char *path, struct layout *layout, GError **error)
{
    g_autoptr(ElfFile) file = elf_file_open(path, error);
    if (!file)
        return false;
    /* A debug file, which has no code. */
    g_autoptr(GError) problem = NULL;
    if (!elf_file_has_section(file, ".text"))
        return layout_from_dwarf(file, NULL, layout, &problem) ||
               fail(error, "cannot make a layout of %s: %s; name the binary that it belongs to", path,
                    problem->message);

    g_autofree char *real_path = realpath(path, NULL);
    g_autoptr(RubyBinary) binary = find_ruby(g_steal_pointer(&file), real_path ? real_path : path);
    if (!binary)
        return fail(error, "%s does not hold the Ruby VM; name a ruby or a libruby", path);
    return ruby_binary_read_dwarf(binary, NULL, layout, &problem) ||
           fail(error, "cannot make a layout of %s: %s; install its debug symbols, or use a build made with -g",
                binary->path, problem->message);
}

static bool print_layout(const struct options *options, GError **error)
{
    const char *path = options->operands[0];
    if (!path || options->operands[1])
        return fail(error, "layout takes one file; see `rbprof-bpf layout --help`");
    struct layout layout = {0};
    if (!make_layout(path, &layout, error))
        return false;

    g_autofree char *json = layout_to_json(&layout);
    g_autoptr(Account) invoker = account_behind_sudo();
    g_autoptr(Output) output = output_open(options->output ? options->output : "-", invoker, error);
    return output && output_write(output, json, strlen(json), error);
}

int layout_main(int argc, char **argv)
{
    return options_run(&SYNTAX, argc, argv, print_layout);
}
