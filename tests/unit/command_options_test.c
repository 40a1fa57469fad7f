/* The options that choose what is collected. */
#include "record/command_options.h"

#include "support/expect.h"

TestSuite(options, .timeout = TEST_TIMEOUT_SECONDS);

static struct recording_options parse(const char *line, GError **error)
{
    static const struct command_syntax SYNTAX = {.groups = OPTIONS_RECORD | OPTIONS_SAMPLING};
    g_autofree char *command = g_strstrip(g_strconcat("record ", line, NULL));
    g_auto(GStrv) words = g_strsplit(command, " ", -1);
    g_auto(Options) options = {0};
    bool parsed = options_parse(&options, &SYNTAX, NULL, (int)g_strv_length(words), words, error);
    cr_expect_eq(parsed, error == NULL, "%s", line);
    return options.recorder;
}

Test(options, memory_is_not_collected_unless_it_is_asked_for)
{
    struct recording_options usual = parse("", NULL);
    cr_expect(!usual.allocations && !usual.exact && usual.heap_every == 0);
    struct recording_options alloc = parse("--collect alloc", NULL);
    cr_expect(alloc.allocations && alloc.heap_every == 0 && !alloc.cpu && !alloc.wall);
}

Test(options, the_heap_and_exact_counts_each_imply_allocations)
{
    struct recording_options heap = parse("--collect heap", NULL);
    cr_expect(heap.allocations && heap.heap_every == 1 && heap.heap_sizes && !heap.cpu);
    struct recording_options exact = parse("--alloc-exact", NULL);
    cr_expect(exact.allocations && exact.exact && exact.heap_every == 0 && exact.cpu);
}

Test(options, all_includes_the_heap_and_its_options_apply_in_any_order)
{
    struct recording_options all = parse("--heap-sample-every 10 --no-heap-size -c all", NULL);
    cr_expect(all.cpu && all.wall && all.allocations && all.heap_every == 10 && !all.heap_sizes);
}

Test(options, a_bad_value_is_refused_with_the_name_of_its_option)
{
    GError *error = NULL;
    parse("-c heap --heap-sample-every 0", &error);
    expect_error(error, "--heap-sample-every");
    parse("-c alloc,leaks", &error);
    expect_error(error, "--collect takes cpu, wall, alloc, heap, rss or all");
}
