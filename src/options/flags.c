#include "options/flags.h"

#include "options/values.h"

#include <getopt.h>
#include <stdio.h>

enum {
    HELP_COLUMN = 28,
    FIRST_LONG_CODE = 256, /* getopt's code for a flag is its letter, or else this plus its index */
};

static const struct flag HELP = {"help", NULL, "print this help", .letter = 'h'};

GArray *flags_new(const struct flag *table, size_t count)
{
    return g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(struct flag)), table, (guint)count);
}

bool flag_set(const struct flag *flag, const char *value, GError **error)
{
    if (flag->nonempty && !value[0])
        return fail(error, "--%s is empty; give it a value, or leave it out", flag->name);
    if (flag->parse)
        return flag->parse(flag, value, error);
    if (flag->count)
        return parse_count(flag->name, value, flag->least, flag->most, flag->count, error);
    if (flag->bytes)
        return parse_size(flag->name, value, flag->least, flag->bytes, error);
    if (flag->duration_ns)
        return parse_duration(flag->name, value, flag->duration_ns, error);
    if (flag->period_ns)
        return parse_period(flag->name, value, flag->period_ns, error);
    if (flag->is_second)
        return parse_choice(flag->name, value, flag->choices[0], flag->choices[1], flag->is_second, error);
    if (flag->list)
        g_array_append_val(flag->list, value);
    else if (flag->text)
        *flag->text = value;
    else if (flag->on)
        *flag->on = true;
    else
        *flag->off = false;
    return true;
}

static int code_of(const GArray *flags, guint index)
{
    char letter = g_array_index(flags, struct flag, index).letter;
    return letter ? letter : FIRST_LONG_CODE + (int)index;
}

static const struct flag *flag_with(const GArray *flags, int code)
{
    for (guint index = 0; index < flags->len; index++)
        if (code_of(flags, index) == code)
            return &g_array_index(flags, struct flag, index);
    return NULL;
}

static void print_help(const struct command_syntax *syntax, const GArray *flags, const char *command)
{
    printf("Usage: rbprof-bpf %s %s\n\n%s\n\nOptions:\n", command, syntax->usage, syntax->description);
    for (guint index = 0; index < flags->len; index++) {
        const struct flag *flag = &g_array_index(flags, struct flag, index);
        g_autofree char *letter = flag->letter ? g_strdup_printf("-%c,", flag->letter) : g_strdup("   ");
        g_autofree char *form = g_strdup_printf("%s --%s %s", letter, flag->name, flag->value ? flag->value : "");
        printf("  %s%*s%s\n", form, (int)MAX(1, HELP_COLUMN - g_utf8_strlen(form, -1)), "", flag->help);
    }
    printf("\nExamples:\n%s", syntax->examples);
}

static void complain(const GArray *flags, int code, const char *command, const char *word, GError **error)
{
    const struct flag *flag = flag_with(flags, optopt);
    g_autofree char *shown = optopt ? g_strdup_printf("-%c", optopt) : g_strdup(word);
    if (code == ':' && flag)
        fail(error, "--%s needs a value: --%s %s", flag->name, flag->name, flag->value);
    else if (flag && g_str_has_prefix(word, "--"))
        fail(error, "--%s takes no value", flag->name);
    else
        fail(error, "%s has no option %s; see `rbprof-bpf %s --help`", command, shown, command);
}

char **flags_parse(const struct command_syntax *syntax, GArray *flags, int argc, char **argv, GError **error)
{
    g_array_append_val(flags, HELP);
    g_autofree struct option *words = g_new0(struct option, flags->len + 1);
    g_autoptr(GString) letters = g_string_new(syntax->takes_command ? "+:" : ":");
    for (guint index = 0; index < flags->len; index++) {
        const struct flag *flag = &g_array_index(flags, struct flag, index);
        words[index] =
            (struct option){flag->name, flag->value ? required_argument : no_argument, NULL, code_of(flags, index)};
        if (flag->letter)
            g_string_append_printf(letters, "%c%s", flag->letter, flag->value ? ":" : "");
    }
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, letters->str, words, NULL)) != -1;) {
        const struct flag *flag = flag_with(flags, code);
        if (!flag)
            complain(flags, code, argv[0], argv[optind - 1], error);
        else if (code == HELP.letter)
            print_help(syntax, flags, argv[0]);
        else if (flag_set(flag, optarg, error))
            continue;
        return NULL;
    }
    if (argv[optind] && !syntax->takes_operands) {
        fail(error, "%s does not take \"%s\"; name a process with -p", argv[0], argv[optind]);
        return NULL;
    }
    return argv + optind;
}
