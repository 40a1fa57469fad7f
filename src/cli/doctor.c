/* `doctor`: tries each thing that recording does, and says what to do about those that fail. */
#include "cli/commands.h"
#include "loader/features.h"
#include "loader/loader.h"
#include "record/command_options.h"
#include "ruby/process/process_list.h"
#include "ruby/sites/sites.h"
#include "ruby/threads/snapshot.h"
#include "util/json.h"
#include "util/os/terminal.h"
#include "util/text.h"

#include <string.h>
#include <sys/utsname.h>

enum {
    JSON_VERSION = 1
};

#define SEE_KERNEL "see the kernel's checks above"

/* What the kernel can record. */
struct abilities {
    bool time;
    bool memory;
};

static const struct command_syntax SYNTAX = {
    .usage = "[OPTIONS]",
    .description =
        "Says for each feature whether this kernel, and with -p this process, supports it, and what to do if\n"
        "not. It exits with 0 once it has made its report, whatever that says.",
    .examples = "  sudo rbprof-bpf doctor\n"
                "  sudo rbprof-bpf doctor -p 1234\n",
    .groups = OPTIONS_PID | OPTIONS_LAYOUT | OPTIONS_FORMAT,
};

/* Takes the subject, adds its section to the report, and gives the list of its checks. */
static json_t *add_section(json_t *sections, json_t *subject)
{
    json_t *checks = json_array();
    json_array_append_new(sections, json_pack("{so so}", "subject", subject, "checks", checks));
    return checks;
}

static void add_check(json_t *checks, const char *feature, bool supported, const char *detail)
{
    g_autofree char *text = detail ? text_from_bytes(detail, strlen(detail)) : NULL;
    json_array_append_new(checks, json_pack("{ss sb ss?}", "feature", feature, "supported", supported, "detail", text));
}

static void ignore_record(void *context, const struct record_header *record, size_t size)
{
    (void)context;
    (void)record;
    (void)size;
}

/* With no process in the table, the programs sample nothing. */
static bool check_programs(struct recording_options options, bool wall, GError **error)
{
    options.wall = options.timeline = wall;
    struct probe_settings settings = recorder_probe_settings(&options);
    g_autoptr(Loader) loader = features_check_basics(error) ? loader_new(&settings, ignore_record, NULL, error) : NULL;
    return loader && loader_start_sampling(loader, error);
}

static bool check_memory_programs(struct recording_options options, GError **error)
{
    options.allocations = options.heap_sizes = options.rss = true;
    options.heap_every = 1;
    return features_check_uprobes(error) && check_programs(options, false, error);
}

static struct abilities examine_kernel(json_t *sections, const struct recording_options *options)
{
    struct utsname host;
    uname(&host);
    json_t *checks = add_section(sections, json_sprintf("Linux %s on %s", host.release, host.machine));
    for (const struct feature *feature = features(); feature->name; feature++) {
        g_autoptr(GError) problem = NULL;
        bool supported = feature->check(&problem);
        add_check(checks, feature->name, supported, supported ? NULL : problem->message);
    }
    g_autoptr(GError) problem = NULL;
    bool all_load = check_programs(*options, true, &problem);
    g_autoptr(GError) cpu_problem = NULL;
    bool cpu_loads = all_load || check_programs(*options, false, &cpu_problem);
    add_check(checks, "CPU profiles", cpu_loads, cpu_loads ? "the BPF programs load and attach" : cpu_problem->message);
    add_check(checks, "wall time and GVL waits", all_load,
              all_load ? "the scheduler hook loads and attaches" : problem->message);
    g_autoptr(GError) memory_problem = NULL;
    bool memory_loads = check_memory_programs(*options, &memory_problem);
    add_check(checks, "allocations and the live heap", memory_loads,
              memory_loads ? "their BPF programs load" : memory_problem->message);
    return (struct abilities){cpu_loads, memory_loads};
}

static bool has_site(struct ruby_binary *binary, enum site_kind kind)
{
    const GArray *sites = binary->heap_sites;
    for (guint index = 0; index < sites->len; index++)
        if (g_array_index(sites, struct site, index).kind == kind)
            return true;
    return false;
}

/* Why allocations cannot be followed from sites of this kind, or NULL. */
static const char *allocation_problem(const struct ruby_process *process, enum site_kind kind, struct abilities kernel)
{
    struct ruby_binary *binary = ruby_process_binary(process);
    if (!kernel.memory)
        return SEE_KERNEL;
    const char *refusal = ruby_process_allocation_problem(process, kind == SITE_ALLOCATION);
    if (refusal)
        return refusal;
    if (!has_site(binary, SITE_SWEEP) || !has_site(binary, kind))
        return "its allocator's code was not recognised, so allocations will have no stacks; use a Ruby that was built "
               "with the usual compiler flags";
    return NULL;
}

static void examine_memory(json_t *checks, const struct ruby_process *process, struct abilities kernel)
{
    struct ruby_binary *binary = ruby_process_binary(process);
    const char *sampled = allocation_problem(process, SITE_REFILL, kernel);
    const char *exact = allocation_problem(process, SITE_ALLOCATION, kernel);
    add_check(checks, "allocation sampling", !sampled, sampled);
    add_check(checks, "exact allocation counts", !exact, exact);
    bool blind = layout_has(binary->build.layout.gc_compact_count) && !has_site(binary, SITE_COMPACTED);
    const char *caveat = blind ? "but a compaction will lose the tracked objects, so avoid GC.compact" : NULL;
    add_check(checks, "the live heap", !sampled, sampled ? sampled : caveat);
}

static void examine_process(json_t *sections, const struct process_list_entry *entry, struct abilities kernel)
{
    struct ruby_binary *binary = ruby_process_binary(entry->process);
    /* People paste this into bug reports, so it has no arguments. */
    struct naming naming = {0};
    naming_read(&naming, ruby_process_pid(entry->process));
    json_t *checks =
        add_section(sections, json_sprintf("Process %d: %s", ruby_process_pid(entry->process), naming_name(&naming)));
    naming_clear(&naming);
    g_autofree char *identity = g_strdup_printf("Ruby %s in %s", binary->release, binary->path);
    add_check(checks, "CRuby", true, identity);
    if (entry->problem) {
        add_check(checks, "VM layout", false, entry->problem);
        return;
    }
    g_autofree char *source = g_strdup_printf("from the %s; it passed the live check", binary->source);
    add_check(checks, "VM layout", true, source);

    g_autoptr(GError) problem = NULL;
    g_autoptr(Names) names = names_new();
    g_autoptr(GPtrArray) threads = ruby_snapshot(entry->process, names, MOST_FRAMES, &problem);
    g_autofree char *count =
        threads ? g_strdup_printf("%u thread%s read", threads->len, plural(threads->len, "s")) : NULL;
    add_check(checks, "snapshots", threads != NULL, threads ? count : problem->message);
    add_check(checks, "CPU profiles", kernel.time, kernel.time ? NULL : SEE_KERNEL);
    add_check(checks, "wall time and GVL waits", kernel.time, kernel.time ? NULL : SEE_KERNEL);
    bool timed = binary->gc_sites->len > 0;
    add_check(checks, "timed GC pauses", timed,
              timed ? NULL
              : binary->losses[FEATURE_GC]
                  ? binary->losses[FEATURE_GC]
                  : "no place for probes was found in its code; --timeline will show pauses by their CPU samples, so "
                    "raise --rate for more detail");
    examine_memory(checks, entry->process, kernel);
    for (enum ruby_feature feature = 0; feature < FEATURE_COUNT; feature++)
        if (binary->losses[feature] && feature != FEATURE_ALLOCATIONS && !layout_series_is_built_in(binary->version))
            add_check(checks, feature_name(feature), false, binary->losses[feature]);
}

static bool examine_processes(json_t *sections, const struct options *options, struct abilities kernel, GError **error)
{
    g_autoptr(RubyCatalog) catalog = options_catalog(options, error);
    if (!catalog || options->scope_kind == SCOPE_HOST)
        return catalog != NULL;
    g_autoptr(Scope) scope = options_scope(options, error);
    if (!scope)
        return false;
    ruby_catalog_want_sites(catalog, RUBY_GC_SITES | RUBY_HEAP_SITES);
    g_autoptr(ProcessList) list = process_list_take(catalog, scope);
    for (guint index = 0; index < list->entries->len; index++)
        examine_process(sections, list->entries->pdata[index], kernel);
    return list->entries->len > 0 || process_list_vet_pids(catalog, scope, error);
}

static void print_report(const json_t *sections)
{
    size_t index;
    json_t *section;
    json_array_foreach (sections, index, section) {
        print_heading(stdout, "%s", json_text_at(section, "subject"));
        size_t number;
        json_t *check;
        json_array_foreach (json_object_get(section, "checks"), number, check) {
            const char *detail = json_text_at(check, "detail");
            print_line(stdout, "  %-4s%s%s%s", json_is_true(json_object_get(check, "supported")) ? "ok" : "NO",
                       json_text_at(check, "feature"), detail ? ": " : "", detail ? detail : "");
        }
    }
}

bool doctor_main(struct invocation *invocation, GError **error)
{
    g_auto(Options) options = {0};
    if (!options_parse(&options, &SYNTAX, NULL, invocation->argc, invocation->argv, error))
        return false;
    g_autoptr(json_t) sections = json_array();
    struct abilities kernel = examine_kernel(sections, &options.recorder);
    if (!examine_processes(sections, &options, kernel, error))
        return false;
    if (options.json)
        json_print(json_pack("{si s{} sO}", "version", JSON_VERSION, "units", "sections", sections));
    else
        print_report(sections);
    return true;
}
