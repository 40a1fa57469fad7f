/* `agent`: reads its settings, and checks them or runs the agent. */
#include "agent/agent.h"
#include "cli/commands.h"
#include "export/destination.h"
#include "util/os/terminal.h"

static const struct command_syntax SYNTAX = {
    .usage = "[OPTIONS]",
    .description = "Profiles every Ruby process on the host without a pause, and ships a profile of each for every\n"
                   "period. With no destination it writes them under its state folder. SIGHUP reloads the config.",
    .examples = "  sudo rbprof-bpf agent --output-dir /var/log/profiles\n"
                "  sudo rbprof-bpf agent --pyroscope http://localhost:4040 --tag env=production\n"
                "  sudo rbprof-bpf agent --config /etc/rbprof-bpf/agent.yaml\n"
                "  rbprof-bpf agent --config agent.yaml --check-config\n",
    .groups = OPTIONS_PID | OPTIONS_TARGETS | OPTIONS_FRAMES | OPTIONS_LAYOUT | OPTIONS_SAMPLING | OPTIONS_TIMELINE,
};

/* Of the targets only a pattern can be judged, since the others need not exist yet. */
static bool check(const struct agent_settings *settings, GError **error)
{
    const struct options *options = &settings->options;
    g_autoptr(Scope) scope =
        scope_new(options->scope_kind == SCOPE_MATCH ? SCOPE_MATCH : SCOPE_HOST, options->scope_argument, error);
    struct ruby_catalog *catalog = scope ? options_catalog(options, error) : NULL;
    if (!catalog)
        return false;
    ruby_catalog_free(catalog);
    for (guint index = 0; index < settings->warnings->len; index++)
        print_warning("%s", (const char *)settings->warnings->pdata[index]);
    print_line(stdout, "%s is valid. Profiles go to:", settings->config ? settings->config : "The command line");
    for (guint index = 0; index < settings->destinations->len; index++) {
        const struct destination *destination = settings->destinations->pdata[index];
        g_autofree char *address = destination_describe(destination);
        print_line(stdout, "  %s (%s)", address, destination->name);
    }
    return true;
}

bool agent_main(struct invocation *invocation, GError **error)
{
    g_autoptr(AgentSettings) settings = settings_load(&SYNTAX, invocation->argv, error);
    if (settings && settings->check_only)
        return check(settings, error);
    return settings && agent_run(g_steal_pointer(&settings), error);
}
