#include "proc/process_name.h"

#include "util/text.h"

#include <fnmatch.h>
#include <string.h>

#define PATH_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+./@"

/* Shell patterns for a title, without the folder of its first word and with a space at its end. */
static const struct role {
    const char *pattern;
    const char *name;
} ROLES[] = {
    {"puma: cluster worker *", "puma: cluster worker"},
    {"puma: mold *", "puma: mold"},
    {"puma *", "puma"},
    {"unicorn* master *", "unicorn master"},
    {"unicorn* worker\\[*", "unicorn worker"},
    {"pitchfork* monitor - *", "pitchfork monitor"},
    {"pitchfork* master - *", "pitchfork monitor"},
    {"* (gen:[0-9]*) worker\\[*", "pitchfork worker"},
    {"* (gen:[0-9]*) mold - *", "pitchfork mold"},
    {"* (gen:[0-9]*) service - *", "pitchfork service"},
    {"Passenger AppPreloader: *", "Passenger AppPreloader"},
    {"Passenger *App: *", "Passenger RubyApp"},
    {"* (*C=*/* R=*/* L=*) ", "falcon server"},
    {"Falcon Application *", "falcon application"},
    {"Falcon Proxy *", "falcon proxy"},
    {"Falcon Redirector *", "falcon redirector"},
    {"sidekiq *", "sidekiq"},
    {"resque: *", "resque"},
    {"*resque-[0-9]*: *", "resque"},
    {"solid-queue-worker(*", "solid-queue-worker"},
    {"solid-queue-dispatcher(*", "solid-queue-dispatcher"},
    {"solid-queue-scheduler(*", "solid-queue-scheduler"},
    {"solid-queue-*supervisor(*", "solid-queue-supervisor"},
    {"good_job supervisor *", "good_job supervisor"},
    {"good_job subprocess *", "good_job subprocess"},
    {"delayed_job*_monitor ", "delayed_job monitor"},
    {"delayed_job[. ]*", "delayed_job"},
    {"spring server *", "spring server"},
    {"spring app *", "spring app"},
    /* What Spring calls the commands that it forks. */
    {"rails[_ ]*", "rails"},
    {"rake *", "rake"},
    {"rspec *", "rspec"},
};

/* Ruby's long options, as shell patterns. */
static const char *const WITHOUT_VALUE[] = {"--*=*",    "--enable-*", "--disable-*", "--jit",     "--jit-*",   "--?jit",
                                            "--?jit-*", "--debug",    "--debug-*",   "--verbose", "--yydebug", NULL};
static const char *const WITH_VALUE[] = {"--enable", "--disable",         "--encoding",     "--*ternal-encoding",
                                         "--parser", "--backtrace-limit", "--crash-report", NULL};

enum option_kind {
    OPTION_ALONE,
    OPTION_BEFORE_VALUE,
    OPTION_CODE,
    OPTION_UNKNOWN, /* the next word may be its value, the script or an argument */
};

static bool matches_any(const char *const *patterns, const char *word)
{
    while (*patterns && fnmatch(*patterns, word, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

/* Short options may be joined, as in -wIlib or -0777ne. */
static enum option_kind kind_of(const char *option)
{
    if (option[1] == '-') {
        if (matches_any(WITHOUT_VALUE, option))
            return OPTION_ALONE;
        return matches_any(WITH_VALUE, option) ? OPTION_BEFORE_VALUE : OPTION_UNKNOWN;
    }
    for (const char *letter = option + 1; *letter; letter++) {
        if (*letter == 'e')
            return OPTION_CODE;
        if (strchr("CEIXr", *letter))
            return letter[1] ? OPTION_ALONE : OPTION_BEFORE_VALUE;
        if (strchr("Fix:", *letter))
            return OPTION_ALONE;
        if (*letter == 'K' && letter[1])
            letter++;
        else if (!strchr("KSTUWacdlnpsvwy" G_CSET_DIGITS, *letter))
            return OPTION_UNKNOWN;
    }
    return option[1] ? OPTION_ALONE : OPTION_UNKNOWN; /* with "-" the program is on standard input */
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* An installed command goes by its own name. */
static char *name_of_file(const char *path)
{
    g_autofree char *name = text_from_bytes(base_name(path), strlen(base_name(path)));
    if (!name[0] || g_str_equal(name, "-"))
        return g_strdup("ruby");
    return g_strconcat(g_ascii_isalpha(name[0]) && !strchr(name, '.') ? "" : "ruby ", name, NULL);
}

static bool is_bundler(const char *script)
{
    return matches_any((const char *const[]){"bundle", "bundler", "bundle[0-9]*", "bundler[0-9]*", NULL},
                       base_name(script));
}

/* Not an option, an assignment or a line for the shell. */
static bool is_plain_path(const char *word)
{
    return word[0] && word[0] != '-' && !word[strspn(word, PATH_CHARACTERS)];
}

static const char *next_word(const char *word, const char *end)
{
    return MIN(word + strlen(word) + 1, end);
}

char *process_name_of_arguments(const char *bytes, size_t length)
{
    const char *end = bytes + length;
    const char *word = next_word(bytes, end);
    /* A title is one word, with any spaces in it. */
    if (!word[0] || !g_str_has_prefix(base_name(bytes), "ruby"))
        return NULL;

    for (; word[0] == '-' && !g_str_equal(word, "--"); word = next_word(word, end)) {
        enum option_kind kind = kind_of(word);
        if (kind == OPTION_CODE || kind == OPTION_UNKNOWN)
            return g_strdup(kind == OPTION_CODE ? "ruby -e" : "ruby");
        if (kind == OPTION_BEFORE_VALUE)
            word = next_word(word, end);
    }
    const char *script = word[0] == '-' ? next_word(word, end) : word;
    const char *verb = next_word(script, end);
    const char *command = next_word(verb, end);
    bool bundled = is_bundler(script) && g_str_equal(verb, "exec") && is_plain_path(command);
    return name_of_file(bundled ? command : script);
}

char *process_name_of_script(const char *script, const char *title)
{
    static const char *const SCRIPTS[] = {"*.rb",    "bin/*",    "*/bin/*",    "exe/*",
                                          "*/exe/*", "script/*", "*/script/*", NULL};
    g_autofree char *first = g_strndup(title, strcspn(title, " "));
    return name_of_file(is_bundler(script) && is_plain_path(first) && matches_any(SCRIPTS, first) ? first : script);
}

const char *process_role_of(const char *title)
{
    const char *slash = memrchr(title, '/', strcspn(title, " "));
    g_autofree char *text = g_strconcat(slash ? slash + 1 : title, " ", NULL);
    for (const struct role *role = ROLES; role < ROLES + G_N_ELEMENTS(ROLES); role++)
        if (fnmatch(role->pattern, text, 0) == 0)
            return role->name;
    return NULL;
}
