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

enum {
    FLAG_DESTINATION = LONG_ONLY, /* and on, by kind */
    FLAG_CONFIG = FLAG_DESTINATION + DESTINATION_KINDS,
    FLAG_CHECK_CONFIG,
    FLAG_DRY_RUN,
    FLAG_PERIOD,
    FLAG_STATE_DIR,
    FLAG_TAG,
    FLAG_NO_GEMS,
    FLAG_INCLUDE,
    FLAG_EXCLUDE,
    FLAG_METRICS,
    FLAG_SPOOL_SIZE,
    FLAG_MEMORY_LIMIT,
    FLAG_HOST_OVERHEAD,
};

static const struct flag FLAGS[] = {
    {"config", FLAG_CONFIG, 0, "FILE", "YAML with a key for each option; options given here win"},
    {"check-config", FLAG_CHECK_CONFIG, 0, NULL, "check the file and the options, and exit"},
    {"dry-run", FLAG_DRY_RUN, 0, NULL, "profile, and print what would be sent instead of sending it"},
    {"output-dir", FLAG_DESTINATION + DESTINATION_FOLDER, 0, "DIR", "write the profiles into this folder"},
    {"datadog", FLAG_DESTINATION + DESTINATION_DATADOG, 0, "URL", "send them to Datadog's agent or intake"},
    {"pyroscope", FLAG_DESTINATION + DESTINATION_PYROSCOPE, 0, "URL", "send them to Pyroscope"},
    {"otlp", FLAG_DESTINATION + DESTINATION_OTLP, 0, "URL", "send them by OTLP over HTTP"},
    {"period", FLAG_PERIOD, 0, "TIME", "the length of a profile; up to 1h (60s)"},
    {"state-dir", FLAG_STATE_DIR, 0, "DIR", "where the spool is kept (" DEFAULT_STATE_FOLDER ")"},
    {"spool-size", FLAG_SPOOL_SIZE, 0, "SIZE", "the most to keep for destinations that are down (256MB)"},
    {"tag", FLAG_TAG, 0, "KEY=VALUE", "a tag for every profile; may be repeated"},
    {"no-gems", FLAG_NO_GEMS, 0, NULL, "leave out the list of gems and their versions"},
    {"include", FLAG_INCLUDE, 0, "RULE", "only these: command=REGEX, user=NAME or cgroup=PATTERN"},
    {"exclude", FLAG_EXCLUDE, 0, "RULE", "never these; both may be repeated"},
    {"metrics", FLAG_METRICS, 0, "ADDR", "serve /metrics and /healthz on [HOST]:PORT"},
    {"memory-limit", FLAG_MEMORY_LIMIT, 0, "SIZE", "the agent's own resident memory (256MB)"},
    {"host-overhead", FLAG_HOST_OVERHEAD, 0, "PCT", "of all the host's CPUs, for all profiling; or off (2)"},
};

void settings_add_tag(struct agent_settings *settings, const char *key, const char *value)
{
    g_autoptr(GError) problem = NULL;
    if (!tags_set_own(settings->tags, key, value, &problem))
        g_ptr_array_add(settings->warnings, g_strdup(problem->message));
}

static void add_tag_text(struct agent_settings *settings, const char *text)
{
    size_t length = strcspn(text, "=:");
    g_autofree char *key = g_strndup(text, length);
    g_autofree char *value = g_strdup(text + length + (text[length] != '\0'));
    settings_add_tag(settings, g_strstrip(key), g_strstrip(value));
}

static bool set_host_overhead(struct recording_options *recorder, const char *name, const char *value, GError **error)
{
    double share = 0;
    bool valid =
        g_ascii_strcasecmp(value, "off") == 0 || parse_percentage(name, value, MAX_HOST_PERCENT, &share, error);
    recorder->host_overhead = share * (double)sysconf(_SC_NPROCESSORS_ONLN);
    return valid;
}

static bool apply(void *target, const struct flag *flag, char *value, GError **error)
{
    struct agent_settings *settings = target;
    if (flag->value && !value[0] && flag->code != FLAG_TAG)
        return fail(error, "--%s is empty; give it a value, or leave it out", flag->name);
    switch (flag->code) {
    case FLAG_PERIOD:
        return parse_period(flag->name, value, &settings->period_ns, error) &&
               (settings->period_ns <= LONGEST_PERIOD_NS || fail(error, "--period must be at most 1h, not %s", value));
    case FLAG_SPOOL_SIZE:
        return parse_size(flag->name, value, LEAST_SPOOL_BYTES, &settings->spool_bytes, error);
    case FLAG_MEMORY_LIMIT:
        return parse_size(flag->name, value, LEAST_MEMORY_BYTES, &settings->memory_bytes, error);
    case FLAG_HOST_OVERHEAD:
        return set_host_overhead(&settings->options.recorder, flag->name, value, error);
    case FLAG_INCLUDE:
    case FLAG_EXCLUDE:
        return rules_add_text(flag->code == FLAG_INCLUDE ? settings->include : settings->exclude, value, error);
    case FLAG_METRICS:
        settings->metrics = value;
        return metrics_server_check_address(value, error);
    case FLAG_CONFIG:
        settings->config = value;
        break;
    case FLAG_STATE_DIR:
        settings->state_folder = value;
        break;
    case FLAG_TAG:
        add_tag_text(settings, value);
        break;
    case FLAG_CHECK_CONFIG:
        settings->check_only = true;
        break;
    case FLAG_DRY_RUN:
        settings->dry_run = true;
        break;
    case FLAG_NO_GEMS:
        settings->gems = false;
        break;
    default: /* a destination */
        destinations_add(settings->destinations, (enum destination_kind)(flag->code - FLAG_DESTINATION))->address =
            g_strdup(value);
    }
    return true;
}

static struct agent_settings *settings_new(void)
{
    const char *from_systemd = g_getenv("STATE_DIRECTORY");
    struct agent_settings *settings = g_new(struct agent_settings, 1);
    *settings = (struct agent_settings){
        .period_ns = DEFAULT_PERIOD_NS,
        .spool_bytes = DEFAULT_SPOOL_BYTES,
        .memory_bytes = DEFAULT_MEMORY_BYTES,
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
    options_init(&settings->options);
    settings->options.recorder.endless = true;
    settings->options.recorder.host_overhead = DEFAULT_HOST_OVERHEAD * (double)sysconf(_SC_NPROCESSORS_ONLN);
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
static void make_way(struct agent_settings *settings, const struct agent_settings *flags)
{
    struct options *options = &settings->options;
    if (flags->include->len > 0)
        g_ptr_array_set_size(settings->include, 0);
    if (flags->exclude->len > 0)
        g_ptr_array_set_size(settings->exclude, 0);
    if (flags->options.layout_files->len > 1)
        g_ptr_array_remove_range(options->layout_files, 0, options->layout_files->len - 1);
    if (flags->options.scope_kind != SCOPE_HOST) {
        options->scope_kind = SCOPE_HOST;
        g_clear_pointer(&options->scope_argument, g_free);
    }
}

/* `flags` is NULL, or what an earlier reading of the flags alone gave. */
static struct agent_settings *read_all(const struct command_syntax *syntax, const struct agent_settings *flags,
                                       int argc, char **argv, GError **error)
{
    g_autoptr(AgentSettings) settings = settings_new();
    const struct flag_table tables[] = {{FLAGS, G_N_ELEMENTS(FLAGS), apply, settings},
                                        options_flags(&settings->options)};
    if (flags && flags->config) {
        if (!config_apply(flags->config, settings, tables, G_N_ELEMENTS(tables), syntax->groups, error))
            return NULL;
        make_way(settings, flags);
    }
    guint from_file = settings->destinations->len;
    if (!flags_parse(syntax, tables, G_N_ELEMENTS(tables), argc, argv, error))
        return NULL;
    destinations_override(settings->destinations, from_file);
    return g_steal_pointer(&settings);
}

/* All that a recorder is made from, so that a reload can tell whether it needs a new one. */
static char *describe_sampling(const struct options *options)
{
    const struct recording_options *recorder = &options->recorder;
    GString *text = g_string_new(options->scope_argument);
    g_string_append_printf(text, " %d %d%d%d%d%d%d%d%d", options->scope_kind, recorder->cpu, recorder->wall,
                           recorder->timeline, recorder->allocations, recorder->heap_sizes, recorder->native,
                           recorder->frames.native_filenames, recorder->command_lines);
    g_string_append_printf(text, " %u %u %u %u %" G_GUINT64_FORMAT " %a %a", recorder->rate_hz, recorder->heap_every,
                           recorder->tracers, recorder->frames.max_frames, recorder->gvl_threshold_ns,
                           recorder->overhead_target, recorder->host_overhead);
    for (char **path = (char **)options->layout_files->pdata; *path; path++) {
        struct stat status = {0};
        stat(*path, &status);
        g_string_append_printf(text, " %s %ld.%ld", *path, (long)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    }
    return g_string_free(text, FALSE);
}

struct agent_settings *settings_load(const struct command_syntax *syntax, int argc, char **argv, GError **error)
{
    g_autoptr(AgentSettings) flags = read_all(syntax, NULL, argc, argv, error);
    g_autoptr(AgentSettings) settings = flags ? read_all(syntax, flags, argc, argv, error) : NULL;
    if (!settings || !destinations_finish(settings->destinations, settings->state_folder, error))
        return NULL;
    options_finish(&settings->options);
    settings->sampling = describe_sampling(&settings->options);
    return g_steal_pointer(&settings);
}
