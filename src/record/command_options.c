#include "record/command_options.h"

#include "options/values.h"
#include "ruby/process/process_list.h"
#include "util/os/terminal.h"

#include <string.h>

#define DEFAULT_OVERHEAD_TARGET 0.02
#define DEFAULT_GVL_THRESHOLD_NS (10 * MILLISECOND_NS)

enum {
    DEFAULT_RATE_HZ = 99, /* just off 100, so that it does not keep step with a program's timers */
    MAX_RATE_HZ = 20000,
    DEFAULT_MAX_FRAMES = 400,
    MAX_OVERHEAD_PERCENT = 20,
    MAX_HEAP_SAMPLE_EVERY = 10000,
    MAX_REPEAT = 500, /* each run holds a descriptor while it waits, and the usual limit is 1024 */
};

static bool set_scope(const struct flag *flag, const char *value, GError **error)
{
    struct options *options = flag->target;
    bool more_pids = flag->variant == SCOPE_PIDS && options->scope_kind == SCOPE_PIDS;
    if (options->scope_kind != SCOPE_HOST && !more_pids)
        return fail(error, "--%s names a second target; give only one", flag->name);
    g_autofree char *earlier = options->scope_argument;
    options->scope_kind = (enum scope_kind)flag->variant;
    options->scope_argument = more_pids ? g_strconcat(earlier, ",", value, NULL) : g_strdup(value);
    return true;
}

static bool set_collect(const struct flag *flag, const char *value, GError **error)
{
    struct options *options = flag->target;
    struct recording_options *recorder = &options->recorder;
    g_autofree char *lower = g_ascii_strdown(value, -1);
    g_auto(GStrv) words = g_strsplit(lower, ",", -1);
    bool known = words[0] != NULL;
    recorder->cpu = recorder->wall = recorder->allocations = recorder->rss = options->heap = false;
    for (char **word = words; *word; word++) {
        bool all = strcmp(g_strstrip(*word), "all") == 0;
        bool cpu = all || strcmp(*word, "cpu") == 0;
        bool wall = all || strcmp(*word, "wall") == 0;
        bool heap = all || strcmp(*word, "heap") == 0;
        bool rss = all || strcmp(*word, "rss") == 0;
        bool allocations = heap || strcmp(*word, "alloc") == 0;
        recorder->allocations |= allocations;
        options->heap |= heap;
        recorder->cpu |= cpu;
        recorder->wall |= wall;
        recorder->rss |= rss;
        known &= cpu || wall || allocations || rss;
    }
    return known ||
           fail(error, "--collect takes cpu, wall, alloc, heap, rss or all, separated by commas, not \"%s\"", value);
}

static bool set_overhead_target(const struct flag *flag, const char *value, GError **error)
{
    struct options *options = flag->target;
    options->recorder.overhead_target = 0;
    return g_ascii_strcasecmp(value, "off") == 0 ||
           parse_percentage(flag->name, value, MAX_OVERHEAD_PERCENT, &options->recorder.overhead_target, error);
}

static bool set_trace_context(const struct flag *flag, const char *value, GError **error)
{
    static const char *const MODES[] = {"off", [TRACER_DATADOG] = "datadog", [TRACER_OTEL] = "otel",
                                        [TRACER_DATADOG | TRACER_OTEL] = "auto"};
    for (uint32_t tracers = 0; tracers < G_N_ELEMENTS(MODES); tracers++) {
        if (g_ascii_strcasecmp(value, MODES[tracers]) == 0) {
            ((struct options *)flag->target)->recorder.tracers = tracers;
            return true;
        }
    }
    return fail(error, "--trace-context takes auto, datadog, otel or off, not \"%s\"", value);
}

static void add_flags(struct options *options, unsigned int groups, GArray *flags)
{
    struct recording_options *recorder = &options->recorder;
    struct flag table[] = {
        {"pid", "PID[,PID…]", "these processes, and their descendants", 'p', OPTIONS_PID, .parse = set_scope,
         .variant = SCOPE_PIDS},
        {"cgroup", "PATH", "the processes in this cgroup and below it", 0, OPTIONS_TARGETS, .parse = set_scope,
         .variant = SCOPE_CGROUP},
        {"container", "ID", "those in this container; the id's start will do", 0, OPTIONS_TARGETS, .parse = set_scope,
         .variant = SCOPE_CONTAINER},
        {"pod", "[NS/]NAME", "those in this Kubernetes pod", 0, OPTIONS_TARGETS, .parse = set_scope,
         .variant = SCOPE_POD},
        {"match", "REGEX", "those whose title or command line matches", 0, OPTIONS_TARGETS, .parse = set_scope,
         .variant = SCOPE_MATCH},
        {"output", "FILE", "where to write, in the format of its extension; - is standard output", 'o', OPTIONS_RECORD,
         .text = &options->output},
        {"output", "FILE", "where to write (standard output)", 'o', OPTIONS_OUTPUT, .text = &options->output},
        {"duration", "TIME", "stop after this long: 30, 500ms, 1.5s, 2m, 1h", 'd', OPTIONS_SAMPLING,
         .duration_ns = &options->duration_ns},
        {"rate", "HZ", "samples for each second of CPU time (99)", 'r', OPTIONS_SAMPLING, .count = &recorder->rate_hz,
         .least = 1, .most = MAX_RATE_HZ},
        {"collect", "LIST", "what to collect: cpu, wall, alloc, heap, rss, or all (cpu,wall)", 'c', OPTIONS_SAMPLING,
         .parse = set_collect},
        {"native", NULL, "add C and kernel frames to CPU and wall samples", 0, OPTIONS_SAMPLING,
         .on = &recorder->native},
        {"period", "TIME", "write a file for each period; -o is then a folder", 0, OPTIONS_RECORD,
         .period_ns = &options->period_ns},
        {"repeat", "N", "run the command N times, for diff; -o is then a folder", 0, OPTIONS_RECORD,
         .count = &options->repeat, .least = 1, .most = MAX_REPEAT},
        {"timeline", NULL, "keep each sample's time, and time GC pauses", 0, OPTIONS_RECORD | OPTIONS_TIMELINE,
         .on = &recorder->timeline},
        {"gvl-threshold", "TIME", "a GVL wait this long gets its own sample (10ms)", 0, OPTIONS_SAMPLING,
         .duration_ns = &recorder->gvl_threshold_ns},
        {"overhead-target", "PCT", "of one core, for each process; up to 20, or off (2)", 0, OPTIONS_SAMPLING,
         .parse = set_overhead_target},
        {"alloc-exact", NULL, "count every allocation; slow, and not governed", 0, OPTIONS_RECORD,
         .on = &recorder->exact},
        {"heap-sample-every", "N", "track one sampled allocation in N (1)", 0, OPTIONS_SAMPLING,
         .count = &recorder->heap_every, .least = 1, .most = MAX_HEAP_SAMPLE_EVERY},
        {"no-heap-size", NULL, "count live objects without measuring them", 0, OPTIONS_SAMPLING,
         .off = &recorder->heap_sizes},
        {"trace-context", "MODE", "whose trace ids to read: datadog, otel, auto or off (auto)", 0, OPTIONS_SAMPLING,
         .parse = set_trace_context},
        {"no-endpoints", NULL, "leave out the names of requests and jobs", 0, OPTIONS_SAMPLING,
         .off = &options->endpoints},
        {"label-rules", "FILE", "further rules that take a label from a frame; off for none at all", 0,
         OPTIONS_SAMPLING | OPTIONS_LABELS, .text = &options->label_rules},
        {"sql", NULL, "label waits for a database with their statement, without literals", 0,
         OPTIONS_SAMPLING | OPTIONS_LABELS, .on = &options->sql},
        {"command-lines", NULL, "name processes by their whole title, with arguments", 0, OPTIONS_SAMPLING,
         .on = &recorder->command_lines},
        {"user", "USER", "who runs the command (under sudo, the invoking user)", 0, OPTIONS_RECORD,
         .text = &options->user},
        {"stats", "FILE", "write samples, losses and cost as JSON", 0, OPTIONS_RECORD, .text = &options->stats},
        {"quiet", NULL, "print only warnings and errors", 'q', OPTIONS_RECORD, .on = &options->quiet},
        {"max-frames", "N", "cut the middle out of deeper stacks; 5 to 3000 (400)", 0, OPTIONS_FRAMES,
         .count = &recorder->frames.max_frames, .least = FEWEST_FRAMES, .most = MOST_FRAMES},
        {"no-native-filenames", NULL, "give C methods their caller's file and line", 0, OPTIONS_FRAMES,
         .off = &recorder->frames.native_filenames},
        {"layout", "FILE", "a VM layout made by `rbprof-bpf layout`; may be repeated", 0, OPTIONS_LAYOUT,
         .list = options->layout_files},
        {"format", "FORMAT", "text or json (text)", 0, OPTIONS_FORMAT, .is_second = &options->json,
         .choices = {"text", "json"}},
        {"json", NULL, "the same as --format json", 0, OPTIONS_FORMAT, .on = &options->json},
    };
    for (struct flag *flag = table; flag < table + G_N_ELEMENTS(table); flag++) {
        flag->target = options;
        if (flag->group & groups)
            g_array_append_vals(flags, flag, 1);
    }
}

void options_init(struct options *options, unsigned int groups, GArray *flags)
{
    *options = (struct options){
        .layout_files = g_array_new(TRUE, FALSE, sizeof(char *)),
        .endpoints = true,
        .recorder = {.rate_hz = DEFAULT_RATE_HZ,
                     .cpu = true,
                     .wall = true,
                     .heap_sizes = true,
                     .heap_every = 1,
                     .tracers = TRACER_DATADOG | TRACER_OTEL,
                     .overhead_target = DEFAULT_OVERHEAD_TARGET,
                     .gvl_threshold_ns = DEFAULT_GVL_THRESHOLD_NS,
                     .frames = {.max_frames = DEFAULT_MAX_FRAMES, .native_filenames = true}},
    };
    add_flags(options, groups, flags);
}

static bool load_label_rules(struct options *options, GError **error)
{
    const char *path = options->label_rules;
    if (path && g_ascii_strcasecmp(path, "off") == 0)
        return !options->sql || fail(error, "--sql is a label rule, so it cannot go with --label-rules off");
    options->recorder.label_rules = label_rules_new();
    if (options->sql)
        label_rules_add_sql(options->recorder.label_rules);
    return !path || label_rules_add_file(options->recorder.label_rules, path, error);
}

bool options_finish(struct options *options, GError **error)
{
    options->recorder.tracers |= options->endpoints ? TRACE_ENDPOINTS : 0;
    options->recorder.allocations |= options->recorder.exact;
    if (!options->heap && (options->recorder.heap_every > 1 || !options->recorder.heap_sizes))
        print_warning("--heap-sample-every and --no-heap-size do nothing without --collect heap");
    if (options->recorder.native && !options->recorder.cpu && !options->recorder.wall) {
        print_warning("--native does nothing without --collect cpu or wall");
        options->recorder.native = false;
    }
    if (options->sql && !options->recorder.wall)
        print_warning("--sql does nothing without --collect wall");
    if (!options->heap)
        options->recorder.heap_every = 0;
    return load_label_rules(options, error);
}

bool options_parse(struct options *options, const struct command_syntax *syntax, const GArray *own_flags, int argc,
                   char **argv, GError **error)
{
    g_autoptr(GArray) flags = flags_new(NULL, 0);
    options_init(options, syntax->groups, flags);
    if (own_flags)
        g_array_append_vals(flags, own_flags->data, own_flags->len);
    options->operands = flags_parse(syntax, flags, argc, argv, error);
    if (!options->operands)
        return false;
    if (syntax->takes_command && options->operands[0] && options->scope_kind != SCOPE_HOST)
        return fail(error, "\"%s\" would be a second target; give either a command or processes", options->operands[0]);
    return options_finish(options, error);
}

void options_clear(struct options *options)
{
    g_clear_pointer(&options->scope_argument, g_free);
    g_clear_pointer(&options->recorder.label_rules, label_rules_unref);
    g_clear_pointer(&options->layout_files, g_array_unref);
}

struct ruby_catalog *options_catalog(const struct options *options, GError **error)
{
    return ruby_catalog_new((char *const *)options->layout_files->data, error);
}

struct scope *options_scope(const struct options *options, GError **error)
{
    return scope_new(options->scope_kind, options->scope_argument, error);
}

struct scope *options_vetted_scope(const struct options *options, struct ruby_catalog *catalog, GError **error)
{
    g_autoptr(Scope) scope = options_scope(options, error);
    return scope && process_list_vet_pids(catalog, scope, error) ? g_steal_pointer(&scope) : NULL;
}
