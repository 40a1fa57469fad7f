#include "options/flags.h"

#include <getopt.h>
#include <stdio.h>

enum {
    HELP_COLUMN = 28
};

static const struct flag HELP = {"help", 'h', 0, NULL, "print this help"};

/* A flag that the command takes. */
struct offer {
    const struct flag *flag;
    const struct flag_table *table; /* NULL for --help */
    int code;                       /* for getopt: unique among the tables */
};

static GArray *offers_of(const struct command_syntax *syntax, const struct flag_table *tables, size_t table_count)
{
    GArray *offers = g_array_new(FALSE, FALSE, sizeof(struct offer));
    for (const struct flag_table *table = tables; table < tables + table_count; table++) {
        for (const struct flag *flag = table->flags; flag < table->flags + table->count; flag++) {
            struct offer offer = {flag, table, flag->code < LONG_ONLY ? flag->code : LONG_ONLY + (int)offers->len};
            if (!flag->group || (flag->group & syntax->groups))
                g_array_append_val(offers, offer);
        }
    }
    return g_array_append_vals(offers, &(struct offer){&HELP, NULL, HELP.code}, 1);
}

static const struct offer *offer_with(const GArray *offers, int code)
{
    for (guint index = 0; index < offers->len; index++)
        if (g_array_index(offers, struct offer, index).code == code)
            return &g_array_index(offers, struct offer, index);
    return NULL;
}

static void print_help(const struct command_syntax *syntax, const GArray *offers, const char *command)
{
    printf("Usage: rbprof-bpf %s %s\n\n%s\n\nOptions:\n", command, syntax->usage, syntax->description);
    for (guint index = 0; index < offers->len; index++) {
        const struct flag *flag = g_array_index(offers, struct offer, index).flag;
        g_autofree char *letter = flag->code < LONG_ONLY ? g_strdup_printf("-%c,", flag->code) : g_strdup("   ");
        g_autofree char *form = g_strdup_printf("%s --%s %s", letter, flag->name, flag->value ? flag->value : "");
        printf("  %s%*s%s\n", form, (int)MAX(1, HELP_COLUMN - g_utf8_strlen(form, -1)), "", flag->help);
    }
    printf("\nExamples:\n%s", syntax->examples);
}

/* Fills `long_options`, and gives the short ones. */
static char *tables_for_getopt(const struct command_syntax *syntax, const GArray *offers, struct option *long_options)
{
    GString *letters = g_string_new(syntax->takes_command ? "+:" : ":");
    for (guint index = 0; index < offers->len; index++) {
        const struct offer *offer = &g_array_index(offers, struct offer, index);
        const struct flag *flag = offer->flag;
        long_options[index] =
            (struct option){flag->name, flag->value ? required_argument : no_argument, NULL, offer->code};
        if (flag->code < LONG_ONLY)
            g_string_append_printf(letters, "%c%s", flag->code, flag->value ? ":" : "");
    }
    return g_string_free(letters, FALSE);
}

static bool complain(const GArray *offers, int code, const char *command, const char *word, GError **error)
{
    const struct offer *offer = offer_with(offers, optopt);
    if (code == ':' && offer)
        return fail(error, "--%s needs a value: --%s %s", offer->flag->name, offer->flag->name, offer->flag->value);
    if (offer && g_str_has_prefix(word, "--"))
        return fail(error, "--%s takes no value", offer->flag->name);
    g_autofree char *shown = optopt ? g_strdup_printf("-%c", optopt) : g_strdup(word);
    return fail(error, "%s has no option %s; see `rbprof-bpf %s --help`", command, shown, command);
}

char **flags_parse(const struct command_syntax *syntax, const struct flag_table *tables, size_t table_count, int argc,
                   char **argv, GError **error)
{
    g_autoptr(GArray) offers = offers_of(syntax, tables, table_count);
    g_autofree struct option *long_options = g_new0(struct option, offers->len + 1);
    g_autofree char *letters = tables_for_getopt(syntax, offers, long_options);
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, letters, long_options, NULL)) != -1;) {
        const struct offer *offer = offer_with(offers, code);
        if (!offer)
            complain(offers, code, argv[0], argv[optind - 1], error);
        else if (!offer->table)
            print_help(syntax, offers, argv[0]);
        else if (offer->table->apply(offer->table->target, offer->flag, optarg, error))
            continue;
        return NULL;
    }
    if (argv[optind] && !syntax->takes_operands) {
        fail(error, "%s does not take \"%s\"; name a process with -p", argv[0], argv[optind]);
        return NULL;
    }
    return argv + optind;
}
