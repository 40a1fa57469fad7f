#include "agent/config/settings.h"

#include "agent/config/config.h"
#include "agent/config/destinations.h"
#include "agent/config/rules.h"
#include "agent/config/tags.h"
#include "agent/metrics/metrics_server.h"
#include "export/batch.h"
#include "options/values.h"

#include <string.h>
#include <sys/stat.h>

#define DEFAULT_STATE_FOLDER "/var/lib/rbprof-bpf"
#define DEFAULT_PERIOD_NS (60 * SECOND_NS)
#define LONGEST_PERIOD_NS (3600 * SECOND_NS)
#define DEFAULT_HOST_OVERHEAD 0.02

enum {
    DEFAULT_SPOOL_BYTES = 256 << 20,
    LEAST_SPOOL_BYTES = 4 << 10,
    DEFAULT_MEMORY_BYTES = 256 << 20,
    LEAST_MEMORY_BYTES = 32 << 20,
    MAX_HOST_PERCENT = 100,
};

static bool set_host_overhead(const struct flag *flag, const char *value, GError **error)
{
    double share = 0;
    bool valid =
        g_ascii_strcasecmp(value, "off") == 0 || parse_percentage(flag->name, value, MAX_HOST_PERCENT, &share, error);
    *(double *)flag->target = share * (double)sysconf(_SC_NPROCESSORS_ONLN);
    return valid;
}

static bool set_holders_share(const struct flag *flag, const char *value, GError **error)
{
    *(double *)flag->target = 0;
    return g_ascii_strcasecmp(value, "off") == 0 ||
           parse_percentage(flag->name, value, MAX_HOST_PERCENT, flag->target, error);
}

static bool set_period(const struct flag *flag, const char *value, GError **error)
{
    uint64_t *period_ns = flag->target;
    return parse_period(flag->name, value, period_ns, error) &&
           (*period_ns <= LONGEST_PERIOD_NS || fail(error, "--period must be at most 1h, not %s", value));
}

static bool set_metrics(const struct flag *flag, const char *value, GError **error)
{
    *(const char **)flag->target = value;
    return metrics_server_check_address(value, error);
}

static GArray *flags_of(struct agent_settings *settings, struct user_tags *tags)
{
    struct flag table[] = {
        {"config", "FILE", "YAML with a key for each option; options given here win", .text = &settings->config},
        {"check-config", NULL, "check the file and the options, and exit", .on = &settings->check_only},
        {"dry-run", NULL, "profile, and print what would be sent instead of sending it", .on = &settings->dry_run},
        {"output-dir", "DIR", "write the profiles into this folder", .parse = destinations_parse_flag,
         .target = settings->destinations, .variant = DESTINATION_FOLDER},
        {"datadog", "URL", "send them to Datadog's agent or intake", .parse = destinations_parse_flag,
         .target = settings->destinations, .variant = DESTINATION_DATADOG},
        {"pyroscope", "URL", "send them to Pyroscope", .parse = destinations_parse_flag,
         .target = settings->destinations, .variant = DESTINATION_PYROSCOPE},
        {"otlp", "URL", "send them by OTLP over HTTP", .parse = destinations_parse_flag,
         .target = settings->destinations, .variant = DESTINATION_OTLP},
        {"period", "TIME", "the length of a profile; up to 1h (60s; with Pyroscope, 15s)", .parse = set_period,
         .target = &settings->period_ns},
        {"state-dir", "DIR", "where the spool is kept (" DEFAULT_STATE_FOLDER ")", .text = &settings->state_folder},
        {"spool-size", "SIZE", "the most to keep for destinations that are down (256MB)",
         .bytes = &settings->spool_bytes, .least = LEAST_SPOOL_BYTES},
        {"tag", "KEY=VALUE", "a tag for every profile; may be repeated", .parse = tags_parse_flag, .target = tags},
        {"no-gems", NULL, "leave out the list of gems and their versions", .off = &settings->gems},
        {"include", "RULE", "only these: command=REGEX, user=NAME or cgroup=PATTERN", .parse = rules_parse_flag,
         .target = settings->include},
        {"exclude", "RULE", "never these; both may be repeated", .parse = rules_parse_flag,
         .target = settings->exclude},
        {"metrics", "ADDR", "serve /metrics and /healthz on [HOST]:PORT", .parse = set_metrics,
         .target = &settings->metrics},
        {"memory-limit", "SIZE", "the agent's own resident memory (256MB)", .bytes = &settings->memory_bytes,
         .least = LEAST_MEMORY_BYTES},
        {"holders-every", "TIME", "read who holds each process's heap this often (never)",
         .period_ns = &settings->holders.every_ns},
        {"holders-at", "PCT", "and at this much of its cgroup's memory limit (off)", .parse = set_holders_share,
         .target = &settings->holders.at_share},
        {"holders-memory", "SIZE", "the most that one such read may take (256MB)",
         .bytes = &settings->holders.memory_bytes, .least = LEAST_MEMORY_BYTES},
        {"host-overhead", "PCT", "of all the host's CPUs, for all profiling; or off (2)", .parse = set_host_overhead,
         .target = &settings->options.recorder.host_overhead},
    };
    for (struct flag *flag = table; flag < table + G_N_ELEMENTS(table); flag++)
        flag->nonempty = flag->value && flag->parse != tags_parse_flag;
    return flags_new(table, G_N_ELEMENTS(table));
}

static struct agent_settings *settings_new(void)
{
    const char *from_systemd = g_getenv("STATE_DIRECTORY");
    struct agent_settings *settings = g_new(struct agent_settings, 1);
    *settings = (struct agent_settings){
        .spool_bytes = DEFAULT_SPOOL_BYTES,
        .memory_bytes = DEFAULT_MEMORY_BYTES,
        .holders.memory_bytes = DEFAULT_MEMORY_BYTES,
        .gems = true,
        .tags = json_object(),
        .include = rules_new(),
        .exclude = rules_new(),
        .destinations = destinations_new(),
        .warnings = g_ptr_array_new_with_free_func(g_free),
        .strings = g_string_chunk_new(PATH_MAX),
    };
    settings->state_folder =
        from_systemd && from_systemd[0]
            ? g_string_chunk_insert_len(settings->strings, from_systemd, (gssize)strcspn(from_systemd, ":"))
            : DEFAULT_STATE_FOLDER;
    if (!tags_set(settings->tags, TAG_HOST, g_get_host_name(), NULL))
        tags_set(settings->tags, TAG_HOST, "unknown", NULL);
    return settings;
}

void settings_free(struct agent_settings *settings)
{
    if (!settings)
        return;
    options_clear(&settings->options);
    json_decref(settings->tags);
    g_ptr_array_unref(settings->include);
    g_ptr_array_unref(settings->exclude);
    g_ptr_array_unref(settings->destinations);
    g_ptr_array_unref(settings->warnings);
    g_string_chunk_free(settings->strings);
    g_free(settings->sampling);
    g_free(settings);
}

/* Options that add to a list replace the file's list. */
static void clear_overridden_lists(struct agent_settings *settings, const struct agent_settings *flags)
{
    struct options *options = &settings->options;
    if (flags->include->len > 0)
        g_ptr_array_set_size(settings->include, 0);
    if (flags->exclude->len > 0)
        g_ptr_array_set_size(settings->exclude, 0);
    if (flags->options.layout_files->len > 0)
        g_array_set_size(options->layout_files, 0);
    if (flags->options.scope_kind != SCOPE_HOST) {
        options->scope_kind = SCOPE_HOST;
        g_clear_pointer(&options->scope_argument, g_free);
    }
}

/* `flags` is NULL, or what an earlier reading of the flags alone gave. */
static struct agent_settings *read_all(const struct command_syntax *syntax, const struct agent_settings *flags,
                                       char **argv, GError **error)
{
    g_autoptr(AgentSettings) settings = settings_new();
    struct user_tags tags = {settings->tags, settings->warnings};
    g_autoptr(GArray) table = flags_of(settings, &tags);
    options_init(&settings->options, syntax->groups, table);
    settings->options.recorder.endless = true;
    settings->options.recorder.host_overhead = DEFAULT_HOST_OVERHEAD * (double)sysconf(_SC_NPROCESSORS_ONLN);
    if (flags && flags->config) {
        if (!config_apply(flags->config, table, settings->strings, settings->warnings, error))
            return NULL;
        clear_overridden_lists(settings, flags);
    }
    guint from_file = settings->destinations->len;
    if (!flags_parse(syntax, table, (int)g_strv_length(argv), argv, error))
        return NULL;
    destinations_override(settings->destinations, from_file);
    return g_steal_pointer(&settings);
}

/* All that a recorder is made from, so that a reload can tell whether it needs a new one. */
static char *describe_sampling(const struct options *options)
{
    const struct recording_options *recorder = &options->recorder;
    GString *text = g_string_new(options->scope_argument);
    g_string_append_printf(text, " %d %d%d%d%d%d%d%d%d%d", options->scope_kind, recorder->cpu, recorder->wall,
                           recorder->timeline, recorder->allocations, recorder->heap_sizes, recorder->rss,
                           recorder->native, recorder->frames.native_filenames, recorder->command_lines);
    g_string_append_printf(text, " %u %u %u %u %" G_GUINT64_FORMAT " %a %a", recorder->rate_hz, recorder->heap_every,
                           recorder->tracers, recorder->frames.max_frames, recorder->gvl_threshold_ns,
                           recorder->overhead_target, recorder->host_overhead);
    g_string_append_printf(text, " %s", label_rules_checksum(recorder->label_rules));
    for (char **path = (char **)options->layout_files->data; *path; path++) {
        struct stat status = {0};
        stat(*path, &status);
        g_string_append_printf(text, " %s %ld.%ld", *path, (long)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    }
    return g_string_free(text, FALSE);
}

static uint64_t default_period_ns(const GPtrArray *destinations)
{
    for (guint index = 0; index < destinations->len; index++)
        if (((const struct destination *)destinations->pdata[index])->kind == DESTINATION_PYROSCOPE)
            return PYROSCOPE_STEP_NS;
    return DEFAULT_PERIOD_NS;
}

struct agent_settings *settings_load(const struct command_syntax *syntax, char **argv, GError **error)
{
    g_autoptr(AgentSettings) flags = read_all(syntax, NULL, argv, error);
    g_autoptr(AgentSettings) settings = flags ? read_all(syntax, flags, argv, error) : NULL;
    if (!settings || !destinations_finish(settings->destinations, settings->state_folder, error))
        return NULL;
    if (!settings->period_ns)
        settings->period_ns = default_period_ns(settings->destinations);
    settings->syntax = syntax;
    settings->argv = argv;
    if (!options_finish(&settings->options, error))
        return NULL;
    settings->sampling = describe_sampling(&settings->options);
    return g_steal_pointer(&settings);
}
