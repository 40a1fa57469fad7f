#include "sample/rules/rules.h"

#include "support/expect.h"

#define RULE "rules:\n  - method: Shop::Cart#total\n"
#define VALUE(text) RULE "    label: tenant\n    value: " text "\n"

TestSuite(rules, .timeout = TEST_TIMEOUT_SECONDS);

static void expect_refused(const char *yaml, const char *message)
{
    g_autoptr(LabelRules) rules = label_rules_new();
    GError *error = NULL;
    cr_expect_not(label_rules_add(rules, "f", yaml, strlen(yaml), &error), "%s", yaml);
    expect_error(error, message);
}

Test(rules, a_mistake_gets_its_line_and_its_cause)
{
    static const char *const CASES[][2] = {
        {"version: 2\nrules: []\n", "f:1: this rbprof-bpf reads version 1"},
        {"rules: all\n", "f:1: expected `rules:`"},
        {"rules:\n  - label: a\n    value: b\n", "f:2: a rule needs a method"},
        {RULE "    lable: tenant\n", "f:3: there is no key \"lable\" here; did you mean \"label\"?"},
        {RULE "    label: tenant\n", "f:2: a rule has both a label and a value"},
        {RULE "    label: Thread Name\n    value: a\n", "f:3: profiles have a label"},
        {RULE "    job: self\n    request: env\n", "only one of request, job and task"},
        {RULE "    job: self.@a\n", "f:3: \"self.@a\" must be only self"},
        {"rules:\n  - job: self\n    method: total\n", "f:3: \"total\" is no method"},
        {VALUE("{slug}"), "f:4: a value that starts with { needs quotes"},
        {VALUE("{@slug}"), "f:4: this is not valid YAML"},
        {VALUE("'{@slug'"), "f:4: expected } or one of"},
        {VALUE("'{user.name}'"), "f:4: a rule cannot call the method name"},
        {VALUE("'{Current}'"), "f:4: expected self, an argument or a local variable"},
        {VALUE("'{a[-1]}'"), "f:4: expected \"key\", :key or an index from 0"},
        {VALUE("a") "    length: 0\n", "f:5: length takes a number of bytes"},
        {VALUE("a") "    only: cpu\n", "f:5: only takes the word waits"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++)
        expect_refused(CASES[index][0], CASES[index][1]);
}

static void expect_too_many(const char *start, const char *before, const char *after, const char *end,
                            const char *message)
{
    g_autoptr(GString) yaml = g_string_new(start);
    for (int number = 0; number < 200; number++)
        g_string_append_printf(yaml, "%s%d%s", before, number, after);
    expect_refused(g_string_append(yaml, end)->str, message);
}

Test(rules, each_limit_is_named_when_it_is_passed)
{
    expect_too_many("rules:\n", "  - {method: A#b, value: a, label: l", "}\n", "", "at most 7 labels");
    expect_too_many("rules:\n", "  - {job: self, method: A#b", "}\n", "", "at most 127 methods");
    expect_too_many(RULE "    label: a\n    value: '", "{a", "}", "'\n", "may have 16 parts");
    expect_too_many(RULE "    label: a\n    value: '{a", ".@a", "", "}'\n", "may take 96 steps");
}

Test(rules, a_file_from_windows_and_keys_in_capitals_are_read_alike)
{
    g_autoptr(LabelRules) rules = label_rules_new();
    cr_assert(label_rules_add(
        rules, "f", BYTES("\xef\xbb\xbfRules:\r\n  - Method: A#b\r\n    Label: tenant\r\n    Value: '{@a}'\r\n"),
        NULL));
    cr_expect_str_eq(label_rules_own_label(rules, 0)->name, "tenant");
    cr_expect_null(label_rules_own_label(rules, 1));
}

Test(rules, a_damaged_file_is_read_or_refused_with_a_line)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    static const char SIGNS[] = "{}[]\"':.@#-\n (\xff";
    for (int round = 0; round < 300; round++) {
        char yaml[] = VALUE("'{a[\"b\"][:c][0].@d.class} of {self.source_file(@e).literal}'") "    job: self\n";
        for (int edit = 0; edit < 2; edit++)
            yaml[random_below(random, sizeof(yaml) - 1)] = SIGNS[random_below(random, sizeof(SIGNS) - 1)];
        g_autoptr(LabelRules) rules = label_rules_new();
        g_autoptr(GError) error = NULL;
        if (!label_rules_add(rules, "f", BYTES(yaml), &error))
            cr_expect(g_regex_match_simple("^f:[1-9]: .", error->message, 0, 0), "%s", error->message);
    }
}
