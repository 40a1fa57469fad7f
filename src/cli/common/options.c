#include "cli/common/options.h"

#include "cli/commands.h"
#include "cli/common/process_list.h"
#include "cli/terminal/terminal.h"
#include "options/values.h"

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

enum {
    OPTION_CGROUP = LONG_ONLY,
    OPTION_CONTAINER,
    OPTION_POD,
    OPTION_MATCH,
    OPTION_MAX_FRAMES,
    OPTION_NO_NATIVE_FILENAMES,
    OPTION_LAYOUT,
    OPTION_FORMAT,
    OPTION_JSON,
    OPTION_USER,
    OPTION_STATS,
    OPTION_PERIOD,
    OPTION_REPEAT,
    OPTION_TIMELINE,
    OPTION_GVL_THRESHOLD,
    OPTION_OVERHEAD_TARGET,
    OPTION_ALLOC_EXACT,
    OPTION_HEAP_SAMPLE_EVERY,
    OPTION_NO_HEAP_SIZE,
    OPTION_NATIVE,
    OPTION_TRACE_CONTEXT,
    OPTION_NO_ENDPOINTS,
    OPTION_COMMAND_LINES,
};

static const struct flag FLAGS[] = {
    {"pid", 'p', OPTIONS_PID, "PID[,PID…]", "these processes, and their descendants"},
    {"cgroup", OPTION_CGROUP, OPTIONS_TARGETS, "PATH", "the processes in this cgroup and below it"},
    {"container", OPTION_CONTAINER, OPTIONS_TARGETS, "ID", "those in this container; the id's start will do"},
    {"pod", OPTION_POD, OPTIONS_TARGETS, "[NS/]NAME", "those in this Kubernetes pod"},
    {"match", OPTION_MATCH, OPTIONS_TARGETS, "REGEX", "those whose title or command line matches"},
    {"output", 'o', OPTIONS_RECORD, "FILE", "where to write, in the format of its extension; - is standard output"},
    {"output", 'o', OPTIONS_OUTPUT, "FILE", "where to write (standard output)"},
    {"duration", 'd', OPTIONS_SAMPLING, "TIME", "stop after this long: 30, 500ms, 1.5s, 2m, 1h"},
    {"rate", 'r', OPTIONS_SAMPLING, "HZ", "samples for each second of CPU time (99)"},
    {"collect", 'c', OPTIONS_SAMPLING, "LIST", "what to collect: cpu, wall, alloc, heap, or all (cpu,wall)"},
    {"native", OPTION_NATIVE, OPTIONS_SAMPLING, NULL, "add C and kernel frames to CPU and wall samples"},
    {"period", OPTION_PERIOD, OPTIONS_RECORD, "TIME", "write a file for each period; -o is then a folder"},
    {"repeat", OPTION_REPEAT, OPTIONS_RECORD, "N", "run the command N times, for diff; -o is then a folder"},
    {"timeline", OPTION_TIMELINE, OPTIONS_RECORD | OPTIONS_TIMELINE, NULL,
     "keep each sample's time, and time GC pauses"},
    {"gvl-threshold", OPTION_GVL_THRESHOLD, OPTIONS_SAMPLING, "TIME",
     "a GVL wait this long gets its own sample (10ms)"},
    {"overhead-target", OPTION_OVERHEAD_TARGET, OPTIONS_SAMPLING, "PCT",
     "of one core, for each process; up to 20, or off (2)"},
    {"alloc-exact", OPTION_ALLOC_EXACT, OPTIONS_RECORD, NULL, "count every allocation; slow, and not governed"},
    {"heap-sample-every", OPTION_HEAP_SAMPLE_EVERY, OPTIONS_SAMPLING, "N", "track one sampled allocation in N (1)"},
    {"no-heap-size", OPTION_NO_HEAP_SIZE, OPTIONS_SAMPLING, NULL, "count live objects without measuring them"},
    {"trace-context", OPTION_TRACE_CONTEXT, OPTIONS_SAMPLING, "MODE",
     "whose trace ids to read: datadog, otel, auto or off (auto)"},
    {"no-endpoints", OPTION_NO_ENDPOINTS, OPTIONS_SAMPLING, NULL, "leave out the names of traced requests"},
    {"command-lines", OPTION_COMMAND_LINES, OPTIONS_SAMPLING, NULL,
     "name processes by their whole title, with arguments"},
    {"user", OPTION_USER, OPTIONS_RECORD, "USER", "who runs the command (under sudo, the invoking user)"},
    {"stats", OPTION_STATS, OPTIONS_RECORD, "FILE", "write samples, losses and cost as JSON"},
    {"quiet", 'q', OPTIONS_RECORD, NULL, "print only warnings and errors"},
    {"max-frames", OPTION_MAX_FRAMES, OPTIONS_FRAMES, "N", "cut the middle out of deeper stacks; 5 to 3000 (400)"},
    {"no-native-filenames", OPTION_NO_NATIVE_FILENAMES, OPTIONS_FRAMES, NULL,
     "give C methods their caller's file and line"},
    {"layout", OPTION_LAYOUT, OPTIONS_LAYOUT, "FILE", "a VM layout made by `rbprof-bpf layout`; may be repeated"},
    {"format", OPTION_FORMAT, OPTIONS_FORMAT, "FORMAT", "text or json (text)"},
    {"json", OPTION_JSON, OPTIONS_FORMAT, NULL, "the same as --format json"},
};

static bool set_scope(struct options *options, enum scope_kind kind, const char *name, const char *value,
                      GError **error)
{
    bool more_pids = kind == SCOPE_PIDS && options->scope_kind == SCOPE_PIDS;
    if (options->scope_kind != SCOPE_HOST && !more_pids)
        return fail(error, "--%s names a second target; give only one", name);
    g_autofree char *earlier = options->scope_argument;
    options->scope_kind = kind;
    options->scope_argument = more_pids ? g_strconcat(earlier, ",", value, NULL) : g_strdup(value);
    return true;
}

static bool set_collect(struct options *options, const char *value, GError **error)
{
    struct recording_options *recorder = &options->recorder;
    g_autofree char *lower = g_ascii_strdown(value, -1);
    g_auto(GStrv) words = g_strsplit(lower, ",", -1);
    bool known = words[0] != NULL;
    recorder->cpu = recorder->wall = recorder->allocations = options->heap = false;
    for (char **word = words; *word; word++) {
        bool all = strcmp(g_strstrip(*word), "all") == 0;
        bool cpu = all || strcmp(*word, "cpu") == 0;
        bool wall = all || strcmp(*word, "wall") == 0;
        bool heap = all || strcmp(*word, "heap") == 0;
        bool allocations = heap || strcmp(*word, "alloc") == 0;
        recorder->allocations |= allocations;
        options->heap |= heap;
        recorder->cpu |= cpu;
        recorder->wall |= wall;
        known &= cpu || wall || allocations;
    }
    return known ||
           fail(error, "--collect takes cpu, wall, alloc, heap or all, separated by commas, not \"%s\"", value);
}

static bool set_overhead_target(struct recording_options *recorder, const char *name, const char *value, GError **error)
{
    recorder->overhead_target = 0;
    return g_ascii_strcasecmp(value, "off") == 0 ||
           parse_percentage(name, value, MAX_OVERHEAD_PERCENT, &recorder->overhead_target, error);
}

static bool set_trace_context(struct recording_options *recorder, const char *value, GError **error)
{
    static const char *const MODES[] = {"off", [TRACER_DATADOG] = "datadog", [TRACER_OTEL] = "otel",
                                        [TRACER_DATADOG | TRACER_OTEL] = "auto"};
    for (uint32_t tracers = 0; tracers < G_N_ELEMENTS(MODES); tracers++) {
        if (g_ascii_strcasecmp(value, MODES[tracers]) == 0) {
            recorder->tracers = tracers | (recorder->tracers & TRACE_ENDPOINTS);
            return true;
        }
    }
    return fail(error, "--trace-context takes auto, datadog, otel or off, not \"%s\"", value);
}

static bool apply(void *target, const struct flag *option, char *value, GError **error)
{
    struct options *options = target;
    struct recording_options *recorder = &options->recorder;
    switch (option->code) {
    case 'p':
        return set_scope(options, SCOPE_PIDS, option->name, value, error);
    case OPTION_CGROUP:
        return set_scope(options, SCOPE_CGROUP, option->name, value, error);
    case OPTION_CONTAINER:
        return set_scope(options, SCOPE_CONTAINER, option->name, value, error);
    case OPTION_POD:
        return set_scope(options, SCOPE_POD, option->name, value, error);
    case OPTION_MATCH:
        return set_scope(options, SCOPE_MATCH, option->name, value, error);
    case 'd':
        return parse_duration(option->name, value, &options->duration_ns, error);
    case 'r':
        return parse_count(option->name, value, 1, MAX_RATE_HZ, &recorder->rate_hz, error);
    case 'c':
        return set_collect(options, value, error);
    case OPTION_PERIOD:
        return parse_period(option->name, value, &options->period_ns, error);
    case OPTION_REPEAT:
        return parse_count(option->name, value, 1, MAX_REPEAT, &options->repeat, error);
    case OPTION_GVL_THRESHOLD:
        return parse_duration(option->name, value, &recorder->gvl_threshold_ns, error);
    case OPTION_OVERHEAD_TARGET:
        return set_overhead_target(recorder, option->name, value, error);
    case OPTION_MAX_FRAMES:
        return parse_count(option->name, value, FEWEST_FRAMES, MOST_FRAMES, &recorder->frames.max_frames, error);
    case OPTION_HEAP_SAMPLE_EVERY:
        return parse_count(option->name, value, 1, MAX_HEAP_SAMPLE_EVERY, &recorder->heap_every, error);
    case OPTION_TRACE_CONTEXT:
        return set_trace_context(recorder, value, error);
    case OPTION_FORMAT:
        return parse_choice(option->name, value, "text", "json", &options->json, error);
    case 'o':
        options->output = value;
        break;
    case OPTION_USER:
        options->user = value;
        break;
    case OPTION_STATS:
        options->stats = value;
        break;
    case OPTION_TIMELINE:
        recorder->timeline = true;
        break;
    case OPTION_ALLOC_EXACT:
        recorder->exact = true;
        break;
    case OPTION_NATIVE:
        recorder->native = true;
        break;
    case OPTION_NO_HEAP_SIZE:
        recorder->heap_sizes = false;
        break;
    case OPTION_NO_ENDPOINTS:
        recorder->tracers &= ~(uint32_t)TRACE_ENDPOINTS;
        break;
    case OPTION_COMMAND_LINES:
        recorder->command_lines = true;
        break;
    case 'q':
        options->quiet = true;
        break;
    case OPTION_NO_NATIVE_FILENAMES:
        recorder->frames.native_filenames = false;
        break;
    case OPTION_LAYOUT:
        g_ptr_array_insert(options->layout_files, (gint)options->layout_files->len - 1, value);
        break;
    default: /* --json */
        options->json = true;
    }
    return true;
}

void options_init(struct options *options)
{
    *options = (struct options){
        .layout_files = g_ptr_array_new(),
        .recorder = {.rate_hz = DEFAULT_RATE_HZ,
                     .cpu = true,
                     .wall = true,
                     .heap_sizes = true,
                     .heap_every = 1,
                     .tracers = TRACER_DATADOG | TRACER_OTEL | TRACE_ENDPOINTS,
                     .overhead_target = DEFAULT_OVERHEAD_TARGET,
                     .gvl_threshold_ns = DEFAULT_GVL_THRESHOLD_NS,
                     .frames = {.max_frames = DEFAULT_MAX_FRAMES, .native_filenames = true}},
    };
    g_ptr_array_add(options->layout_files, NULL);
}

struct flag_table options_flags(struct options *options)
{
    return (struct flag_table){FLAGS, G_N_ELEMENTS(FLAGS), apply, options};
}

void options_finish(struct options *options)
{
    options->recorder.allocations |= options->recorder.exact;
    if (!options->heap && (options->recorder.heap_every > 1 || !options->recorder.heap_sizes))
        print_warning("--heap-sample-every and --no-heap-size do nothing without --collect heap");
    if (options->recorder.native && !options->recorder.cpu && !options->recorder.wall) {
        print_warning("--native does nothing without --collect cpu or wall");
        options->recorder.native = false;
    }
    if (!options->heap)
        options->recorder.heap_every = 0;
}

bool options_parse(struct options *options, const struct command_syntax *syntax, int argc, char **argv, GError **error)
{
    return options_parse_with(options, syntax, &(struct flag_table){0}, argc, argv, error);
}

bool options_parse_with(struct options *options, const struct command_syntax *syntax, const struct flag_table *own,
                        int argc, char **argv, GError **error)
{
    options_init(options);
    g_autoptr(GError) problem = NULL;
    const struct flag_table tables[] = {options_flags(options), *own};
    options->operands = flags_parse(syntax, tables, own->count ? 2 : 1, argc, argv, &problem);
    if (problem)
        return fail(error, "%s", problem->message);
    options->help = !options->operands;
    if (syntax->takes_command && options->operands && options->operands[0] && options->scope_kind != SCOPE_HOST)
        return fail(error, "\"%s\" would be a second target; give either a command or processes", options->operands[0]);
    options_finish(options);
    return true;
}

void options_clear(struct options *options)
{
    g_clear_pointer(&options->scope_argument, g_free);
    g_clear_pointer(&options->layout_files, g_ptr_array_unref);
}

int options_run(const struct command_syntax *syntax, int argc, char **argv,
                bool (*body)(const struct options *options, GError **error))
{
    g_autoptr(GError) error = NULL;
    g_auto(Options) options = {0};
    if (!options_parse(&options, syntax, argc, argv, &error) || (!options.help && !body(&options, &error)))
        return print_failure(error, STATUS_TROUBLE);
    return finish_stdout(0);
}

struct ruby_catalog *options_catalog(const struct options *options, GError **error)
{
    return ruby_catalog_new((char *const *)options->layout_files->pdata, error);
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
