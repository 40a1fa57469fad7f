/* `heap`: reads running processes' whole heaps, and says who holds them. */
#include "cli/commands.h"
#include "export/files/output.h"
#include "format/format.h"
#include "format/summary/holders.h"
#include "holders/holders.h"
#include "profile/copy.h"
#include "record/command_options.h"
#include "ruby/process/process_list.h"
#include "sample/labels/process_naming.h"
#include "util/os/terminal.h"

#include <string.h>
#include <unistd.h>

static const struct command_syntax SYNTAX = {
    .usage = "[OPTIONS] [TARGET]",
    .description = "Reads a running Ruby's whole heap without stopping it, and says which constant, global or other\n"
                   "variable holds the memory. It keeps the names of variables, and no keys or values.\n"
                   "With no target it reads every Ruby on the host.",
    .examples = "  sudo rbprof-bpf heap -p 1234\n"
                "  sudo rbprof-bpf heap -p 1234 -o before.pb.gz\n"
                "  sudo rbprof-bpf heap --match puma -o heap.html\n",
    .groups = OPTIONS_PID | OPTIONS_TARGETS | OPTIONS_LAYOUT,
};

static struct profile *read_heap(const struct process_list_entry *entry, GError **error)
{
    struct read_budget budget = read_budget_start(0, 0);
    pid_t pid = ruby_process_pid(entry->process);
    if (entry->problem) {
        fail(error, "process %d: %s", pid, entry->problem);
        return NULL;
    }
    struct naming naming = {0};
    naming_read(&naming, pid);
    naming_recover(&naming, entry->process);
    struct profile *profile = holders_of_process(entry->process, naming_name(&naming), &budget, error);
    naming_clear(&naming);
    return profile;
}

static void add_profile(struct profile *all, const struct profile *profile)
{
    g_autoptr(Copier) copier = copier_new(all, profile);
    for (uint32_t index = 0; index < profile_comment_count(profile); index++) {
        const char *comment = profile_comment(profile, index);
        g_autofree char *key = g_strndup(comment, strcspn(comment, "="));
        if (!comment_of(all, key))
            profile_add_comment(all, "%s", comment);
    }
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        copier_add(copier, &sample, NO_ROOT);
    }
}

/* Of several processes, one that cannot be read is only a warning. */
static struct profile *read_heaps(const struct process_list *list, GError **error)
{
    struct profile *all = NULL;
    for (guint index = 0; index < list->entries->len; index++) {
        g_autoptr(GError) problem = NULL;
        g_autoptr(Profile) profile = read_heap(list->entries->pdata[index], &problem);
        if (profile && all)
            add_profile(all, profile);
        else if (profile)
            all = g_steal_pointer(&profile);
        else if (all || index + 1 < list->entries->len)
            print_warning("%s", problem->message);
        else
            g_propagate_error(error, g_steal_pointer(&problem));
    }
    if (list->entries->len == 0)
        fail(error, "there is no Ruby process to look at; `rbprof-bpf ps` lists those that are running");
    return all;
}

/* As for `record`, a name that tells no format gets pprof. */
static const struct format *format_of(const char *path, GError **error)
{
    const struct format *format = format_for_path(path, NULL);
    if (strcmp(path, "-") != 0 || !isatty(STDOUT_FILENO))
        return format ? format : format_named("pprof", error);
    fail(error, "-o - would write a binary profile to the terminal; redirect it, or name a file");
    return NULL;
}

bool heap_main(struct invocation *invocation, GError **error)
{
    const char *path = NULL;
    uint32_t rows = DEFAULT_HOLDERS;
    const struct flag table[] = {
        {"output", "FILE", "write a profile of all paths; its extension gives the format", 'o', .text = &path,
         .nonempty = true},
        {"limit", "N", "the most holders and classes in the table (10)", 'n', .count = &rows, .least = 1,
         .most = INT32_MAX},
    };
    g_autoptr(GArray) flags = flags_new(table, G_N_ELEMENTS(table));
    g_auto(Options) options = {0};
    if (!options_parse(&options, &SYNTAX, flags, invocation->argc, invocation->argv, error))
        return false;
    g_autoptr(Credentials) invoker = credentials_behind_sudo();
    const struct format *format = path ? format_of(path, error) : NULL;
    g_autoptr(Output) output = format ? output_open(path, invoker, error) : NULL;
    g_autoptr(RubyCatalog) catalog = output || !path ? options_catalog(&options, error) : NULL;
    g_autoptr(Scope) scope = catalog ? options_vetted_scope(&options, catalog, error) : NULL;
    if (!scope)
        return false;

    g_autoptr(ProcessList) list = process_list_take(catalog, scope);
    process_list_warn_of_unreadable(list);
    g_autoptr(Profile) profile = read_heaps(list, error);
    if (!profile)
        return false;
    g_autoptr(GString) text = g_string_new(NULL);
    holders_add_table(text, profile, rows);
    fputs(text->str, output ? stderr : stdout);
    if (!output)
        return true;
    struct view view = {.profile = profile, .type = profile_get_header(profile)->default_type, .by_total = true};
    g_autoptr(GBytes) encoded = format_encode(format, &view);
    return output_write(output, g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded), error);
}
