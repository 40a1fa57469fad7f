/* The agent's settings: the config file, its errors, and how flags override it. */
#include "agent/config/rules.h"
#include "agent/config/settings.h"
#include "export/destination.h"

#include "support/expect.h"
#include "support/scratch.h"

#include <unistd.h>

TestSuite(config, .init = scratch_enter, .fini = scratch_leave, .timeout = TEST_TIMEOUT_SECONDS);

static const struct command_syntax SYNTAX = {.groups = OPTIONS_PID | OPTIONS_TARGETS | OPTIONS_FRAMES | OPTIONS_LAYOUT |
                                                       OPTIONS_SAMPLING | OPTIONS_TIMELINE};

struct loaded {
    GStrv words;
    struct agent_settings *settings;
    GError *error;
};

static void loaded_clear(struct loaded *loaded)
{
    settings_free(loaded->settings);
    g_strfreev(loaded->words);
    g_clear_error(&loaded->error);
}

typedef struct loaded Loaded;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Loaded, loaded_clear)

static struct loaded load_bytes(const char *bytes, size_t length, const char *flags)
{
    unlink("etc/agent.yaml");
    scratch_write("etc/agent.yaml", bytes, length);
    g_autofree char *line = g_strconcat("agent --config etc/agent.yaml ", flags, NULL);
    struct loaded loaded = {.words = g_strsplit(g_strstrip(line), " ", -1)};
    loaded.settings = settings_load(&SYNTAX, loaded.words, &loaded.error);
    return loaded;
}

static struct loaded load(const char *text, const char *flags)
{
    struct loaded loaded = load_bytes(text, strlen(text), flags);
    cr_assert(loaded.settings, "%s", loaded.error->message);
    return loaded;
}

static const struct destination *destination_of(const struct loaded *loaded, guint index)
{
    cr_assert(index < loaded->settings->destinations->len);
    return loaded->settings->destinations->pdata[index];
}

static char *tag_of(const struct loaded *loaded, const char *key)
{
    return g_strdup(json_string_value(json_object_get(loaded->settings->tags, key)));
}

Test(config, with_no_destination_profiles_go_under_the_state_folder)
{
    g_auto(Loaded) loaded = load("# nothing\n---\n", "--state-dir /srv/state");
    cr_expect(loaded.settings->destinations->len == 1 && !loaded.settings->metrics);
    expect_text(g_strdup(destination_of(&loaded, 0)->address), "/srv/state/profiles");
}

Test(config, a_file_reads_the_same_however_it_was_saved_or_spelled)
{
    static const char CLEAN[] = "rate: 49\nheap_size: false\ncollect: [cpu, heap]\ntags:\n  Env: café\n";
    gsize length;
    g_autofree char *wide = g_convert(CLEAN, -1, "UTF-16", "UTF-8", NULL, &length, NULL);
    static const char *const OTHERS[] = {
        CLEAN,
        "\xef\xbb\xbfRATE: '49'\r\nNo-Heap-Size: Yes\r\nCollect: CPU, Heap\r\nTag: Env=café\r\nmetrics:\r\n",
        "{\"rate\": 49, \"heap-size\": false, \"collect\": [\"heap\", \"cpu\"], \"tags\": [\"Env:caf\\u00e9\"]}",
    };
    g_auto(Loaded) first = load_bytes(wide, length, "");
    cr_assert(first.settings);
    const struct recording_options *recorder = &first.settings->options.recorder;
    cr_expect(recorder->rate_hz == 49 && !recorder->heap_sizes && !recorder->wall && recorder->heap_every == 1);
    for (size_t index = 0; index < G_N_ELEMENTS(OTHERS); index++) {
        g_auto(Loaded) other = load(OTHERS[index], "");
        expect_text(g_strdup(other.settings->sampling), first.settings->sampling);
        expect_text(tag_of(&other, "Env"), "café");
    }
}

Test(config, flags_win_wherever_they_stand_and_replace_lists)
{
    g_auto(Loaded) loaded = load("period: 10s\nrate: 5\nmatch: puma\ntags: {env: file, zone: a}\n"
                                 "include: [command=a, command=b]\nexclude: [user=1, user=2]\n",
                                 "--rate 7 --tag env=flag --include user=3 -p 1");
    const struct agent_settings *settings = loaded.settings;
    cr_expect(settings->period_ns == 10 * SECOND_NS && settings->options.recorder.rate_hz == 7);
    cr_expect(settings->include->len == 1 && settings->exclude->len == 2);
    cr_expect(settings->options.scope_kind == SCOPE_PIDS);
    expect_text(tag_of(&loaded, "env"), "flag");
    expect_text(tag_of(&loaded, "zone"), "a");
}

Test(config, one_flag_replaces_the_url_of_one_entry_and_keeps_its_secret)
{
    scratch_write("etc/token", BYTES("\xef\xbb\xbf s3cret\r\n"));
    g_auto(Loaded) loaded = load("otlp: {token_file: token, timeout: 2s}\npyroscope: [http://a, http://b]\n",
                                 "--otlp http://flag --pyroscope http://c");
    cr_expect(loaded.settings->destinations->len == 2 && destination_of(&loaded, 0)->timeout_ns == 2 * SECOND_NS);
    expect_text(g_strdup(destination_of(&loaded, 0)->address), "http://flag");
    expect_text(g_strdup(destination_of(&loaded, 0)->token), "s3cret");
    expect_text(g_strdup(destination_of(&loaded, 1)->address), "http://c");
}

Test(config, several_of_a_kind_get_names_of_their_own_and_may_share_by_alias)
{
    g_auto(Loaded) loaded = load("otlp:\n- {url: 'http://a', tenant: &t shop}\n- {url: 'http://b', tenant: *t}\n", "");
    expect_text(g_strdup(destination_of(&loaded, 0)->name), "otlp");
    expect_text(g_strdup(destination_of(&loaded, 1)->name), "otlp-2");
    expect_text(g_strdup(destination_of(&loaded, 1)->tenant), "shop");
}

Test(config, the_key_in_the_environment_goes_to_the_intake_alone)
{
    g_setenv("DD_API_KEY", "k3y", TRUE);
    g_auto(Loaded) loaded = load("datadog: [http://localhost:8126, https://intake.profile.example]\n", "");
    expect_text(g_strdup(destination_of(&loaded, 0)->api_key), NULL);
    expect_text(g_strdup(destination_of(&loaded, 1)->api_key), "k3y");
}

Test(config, an_invalid_tag_is_dropped_with_one_warning)
{
    g_auto(Loaded) loaded = load("tags: {good: 1, 'a b': 1, empty: , comma: 'a,b', process_id: 7}\n", "--tag :x");
    cr_expect(loaded.settings->warnings->len == 5 && json_object_size(loaded.settings->tags) == 2);
}

Test(config, an_error_names_the_file_and_line_and_never_a_secret)
{
    static const char *const CASES[][2] = {
        {"rate: 5\nperoid: 1s\n", "agent.yaml:2: there is no key \"peroid\" here; did you mean \"period\"?"},
        {"datadog:\n  url: http://a\n  timout: 1\n", ":3: there is no key \"timout\" here; did you mean \"timeout\"?"},
        {"include:\n- zzzz: 1\n", ":2: there is no key \"zzzz\" here; the keys are command, user, cgroup"},
        {"\n\nmax_frames: 1\n", ":3: max_frames takes a whole number"},
        {"rate: 1\nRate: 2\n", ":2: \"Rate\" is already on line 1"},
        {"rate: [1]\n", ":1: rate takes a single value, not a list"},
        {"timeline: maybe\n", ":1: timeline takes true or false"},
        {"period: 2h\n", ":1: period must be at most 1h"},
        {"rate:5\n", ":1: a config is lines of `key: value`"},
        {"tags:\n\tenv: a\n", ":2: this is not valid YAML"},
        {"rate: 1\ntag: caf\xe9\n", ":2: this is not UTF-8 text"},
        {"rate: 1\n---\nrate: 2\n", ":3: a second document"},
        {"tags: &a [*a]\n", ":1: this alias names no earlier anchor"},
        {"? [a]\n: 1\n", ":1: a key must be a word"},
        {"tag: \"a=\\0\"\n", ":1: a value holds a NUL"},
        {"exclude:\n- command: '('\n", ":2: "},
        {"exclude:\n- command:\n", ":2: this rule has no command, user or cgroup"},
        {"exclude: user=nobody-at-all\n", ":1: there is no user"},
        {"metrics: http\n", ":1: metrics takes HOST:PORT"},
        {"datadog:\n  api_key: hush\n", ":2: a secret does not go in the config; use api_key_file or api_key_env"},
        {"otlp:\n  token_env: hush\n", ":2: the variable that token_env names is not set"},
        {"otlp:\n  token_file: none\n", "etc/none"},
        {"\notlp: ftp://me:hush@a\n", ":2: \"ftp://a\" is not a URL"},
        {"otlp: {name: ../x}\n", ":1: a name starts with a letter"},
        {"otlp: {tenant: a}\n", "the destination otlp: it has no url"},
        {"otlp: {url: 'http://a', name: folder}\noutput_dir: out\n", "another destination has the same name"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++) {
        g_auto(Loaded) loaded = load_bytes(CASES[index][0], strlen(CASES[index][0]), "");
        cr_expect(!loaded.settings && !strstr(loaded.error->message, "hush"), "%s", CASES[index][0]);
        expect_error(loaded.error, CASES[index][1]);
    }
}

Test(config, a_file_beyond_the_limits_is_refused)
{
    static const struct {
        size_t length;
        const char *part;
    } CASES[] = {{200000, "nested more than 16 deep"}, {300000, "etc/agent.yaml"}};
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++) {
        g_autofree char *brackets = g_strnfill(CASES[index].length, '[');
        g_auto(Loaded) loaded = load_bytes(brackets, CASES[index].length, "");
        expect_error(loaded.error, CASES[index].part);
    }
}

Test(config, any_damage_gives_settings_or_an_error)
{
    static const char WHOLE[] = "rate: 9\ntags: &t {a: b}\ninclude:\n- {command: x, user: 0}\n- cgroup=/a\n"
                                "otlp:\n- url: http://a\n  timeout: 1s\noutput_dir: {path: o, max_age: 1h}\ntag: *t\n";
    static const char MARKS[] = "{}[]:,-&*'\"\n \t#?~";
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    uint32_t refused = 0;
    for (int round = 0; round < 500; round++) {
        g_autofree char *text = g_strdup(WHOLE);
        for (uint32_t edits = random_below(random, 3); edits > 0; edits--)
            text[random_below(random, sizeof(WHOLE) - 1)] = MARKS[random_below(random, sizeof(MARKS) - 1)];
        g_auto(Loaded) loaded = load_bytes(text, strlen(text), "");
        cr_assert(!loaded.settings != !loaded.error, "%s", text);
        refused += !loaded.settings;
    }
    cr_expect(refused > 100 && refused < 400);
}
