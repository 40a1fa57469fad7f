/* Machine frames among Ruby frames. Both stacks are written root first, a word a frame.
 *
 * A Ruby frame is NAME, or NAME=FUNCTION for a C method. A machine frame is its function's name: "loop" is the
 * interpreter, "jit" is generated code, a name in rb_ or vm_ is the VM's, one in lib_ is a library's, and any other is
 * the extension's. One in vm_ is dispatch, and calls through a pointer. A "?" in front says that it has no symbol. */
#include "native/merge_stacks.h"
#include "support/expect.h"

enum {
    FILE_BYTES = 1 << 20,
    VM = 0,
    LIBRARY,
    EXTENSION,
    FILES
};

static struct region regions[FILES];
static GHashTable *sites; /* by name */
static struct backtrace backtrace;
static struct machine_stack stack;
static bool was_whole;

static void free_site(gpointer site)
{
    g_free(((struct code_site *)site)->function);
    g_free(site);
}

static void set_up(void)
{
    sites = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_site);
    for (uint64_t file = 0; file < FILES; file++)
        regions[file] = (struct region){.start = (file + 1) * FILE_BYTES, .end = (file + 2) * FILE_BYTES};
}

static void tear_down(void)
{
    g_hash_table_unref(sites);
}

TestSuite(merge_stacks, .init = set_up, .fini = tear_down, .timeout = TEST_TIMEOUT_SECONDS);

static struct machine_frame frame_called(const char *word)
{
    const char *name = word + (word[0] == '?');
    bool loop = strcmp(name, "loop") == 0;
    bool dispatch = g_str_has_prefix(name, "vm_");
    int file = loop || dispatch || g_str_has_prefix(name, "rb_") ? VM
               : g_str_has_prefix(name, "lib_")                  ? LIBRARY
                                                                 : EXTENSION;
    if (strcmp(name, "jit") == 0)
        return (struct machine_frame){.in_vm = true, .runs_ruby = true};

    struct code_site *site = g_hash_table_lookup(sites, name);
    if (!site) {
        char *key = g_strdup(name);
        struct native_function function = {
            .start = regions[file].start + g_hash_table_size(sites),
            .role = loop                       ? ROLE_LOOP
                    : dispatch && name == word ? ROLE_DISPATCH
                                               : ROLE_OTHER,
            .named = name == word,
            .frame = {.name = key},
        };
        site = g_new(struct code_site, 1);
        *site = (struct code_site){
            .function = g_memdup2(&function, sizeof(function)), .frame = function.frame, .calls_indirectly = dispatch};
        g_hash_table_insert(sites, key, site);
    }
    return (struct machine_frame){site, &regions[file], 0, file == VM, loop};
}

/* A machine stack that begins with "…" was not unwound to its root. */
static char *merged(const char *ruby, const char *machine)
{
    static struct ruby_frame gap = {.name = (char *)"GAP"};
    g_auto(GStrv) words = g_strsplit(machine, " ", -1);
    stack.whole = !words[0] || strcmp(words[0], "…") != 0;
    stack.knows_loop = true;
    stack.count = 0;
    for (guint index = g_strv_length(words); index-- > !stack.whole;)
        stack.frames[stack.count++] = frame_called(words[index]);

    g_auto(GStrv) methods = g_strsplit(ruby, " ", -1);
    guint count = backtrace.count = g_strv_length(methods);
    g_autofree struct ruby_frame *frames = g_new0(struct ruby_frame, count);
    for (guint index = 0; index < count; index++) {
        char *function = strchr(methods[index], '=');
        frames[index] = (struct ruby_frame){.name = methods[index], .file = (char *)"file"};
        if (function) {
            *function = '\0';
            struct machine_frame frame = frame_called(function + 1);
            frames[index].function = frame.site ? frame.site->function->start : 0;
            frames[index].kind = frame.in_vm ? FRAME_KIND_CORE : FRAME_KIND_EXTENSION;
        }
        backtrace.entries[count - 1 - index].frame = &frames[index];
    }
    was_whole = merge_stacks(&backtrace, true, &stack, &gap);

    GString *text = g_string_new(NULL);
    for (uint32_t index = backtrace.count; index-- > 0;)
        g_string_append_printf(text, "%s%s", backtrace.entries[index].frame->name, index ? " " : "");
    cr_expect_eq(was_whole, !strstr(text->str, "GAP"), "%s", text->str);
    return g_string_free(text, FALSE);
}

Test(merge_stacks, the_leaf_gets_what_it_called_without_the_dispatch_or_what_started_the_vm)
{
    expect_text(merged("Main Zip=zip", "start rb_run loop vm_call zip rb_ensure lib_deflate"),
                "Main Zip zip rb_ensure lib_deflate");
    expect_text(merged("Main Work", "start loop rb_concat lib_memcpy"), "Main Work rb_concat lib_memcpy");
    expect_text(merged("Main Zip=zip", "start loop jit zip"), "Main Zip zip");
    expect_text(merged("Main Work", "start loop jit"), "Main Work");
}

Test(merge_stacks, a_caller_gets_only_frames_from_outside_the_vm)
{
    expect_text(merged("Main Parse=parse Block Each=rb_each Inner",
                       "loop vm_call parse lib_xml on_tag rb_funcall loop vm_call rb_each rb_yield loop"),
                "Main Parse parse lib_xml on_tag Block Each Inner");
}

Test(merge_stacks, methods_that_call_each_other_share_a_stretch)
{
    expect_text(merged("Main Dump=dump Join=rb_join Text=text",
                       "loop vm_call dump write rb_funcall vm_call0 rb_join vm_call0 text lib_copy"),
                "Main Dump dump write Join Text text lib_copy");
}

Test(merge_stacks, a_method_that_made_a_tail_call_is_known_by_its_file)
{
    expect_text(merged("Main Run=run Block", "loop vm_call body rb_yield loop"), "Main Run body Block");
    expect_text(merged("Main Run=run Block", "loop vm_call rb_yield loop"), "Main Run Block");
    expect_text(merged("Main Run=run", "loop vm_call lib_run"), "Main Run lib_run");
}

Test(merge_stacks, frames_that_could_be_either_methods_are_left_out_and_both_are_marked)
{
    expect_text(merged("Main A=a X B=b Y", "loop vm_call body rb_yield loop vm_call rb_yield loop"),
                "Main A GAP X B GAP Y");
    expect_text(merged("Main A=a X B=b Y", "loop vm_call body rb_yield loop vm_call body rb_yield loop"),
                "Main A body X B body Y");
}

Test(merge_stacks, a_block_that_is_pushed_but_not_running_does_not_get_its_callers_frames)
{
    expect_text(merged("Main Each=each Block", "loop vm_call each rb_yield"), "Main Each each Block");
    expect_text(merged("Main Each=rb_each Block", "loop vm_call rb_each rb_yield"), "Main Each Block");
    expect_text(merged("Main Each=each Block", "loop vm_call body rb_yield"), "Main Each Block GAP");
}

Test(merge_stacks, a_block_that_has_ended_leaves_the_frames_to_the_method_that_called_it)
{
    expect_text(merged("Main Each=each Block Each=each", "loop vm_call each loop vm_call each loop"),
                "Main Each each Block Each each");
}

Test(merge_stacks, an_unwinding_that_stops_short_is_marked_only_where_frames_may_be_missing)
{
    expect_text(merged("Main Zip=zip", "… lib_inner lib_leaf"), "Main Zip GAP lib_inner lib_leaf");
    expect_text(merged("Main Each=rb_each Block Zip=zip", "… loop vm_call zip"), "Main Each Block Zip zip");
    expect_text(merged("Main Run=run Block Zip=zip", "… loop vm_call zip"), "Main Run GAP Block Zip zip");
    expect_text(merged("Main Work", "…"), "Main Work GAP");
}

Test(merge_stacks, a_stripped_vms_dispatch_is_learnt_from_a_method_whose_function_is_seen)
{
    expect_text(merged("Main Work", "loop ?vm_sendish ?vm_call"), "Main Work vm_sendish vm_call");
    expect_text(merged("Main Zip=zip", "loop ?vm_sendish ?vm_call zip"), "Main Zip zip");
    expect_text(merged("Main Work", "loop ?vm_sendish ?vm_call"), "Main Work");
}

Test(merge_stacks, too_many_frames_are_cut_on_the_side_of_the_root)
{
    g_autoptr(GString) machine = g_string_new("loop vm_call walk");
    for (int depth = 0; depth < 3000; depth++)
        g_string_append(machine, " descend");
    g_autofree char *text = merged("Main Walk=walk", g_string_append(machine, " leaf")->str);
    cr_expect(g_str_has_prefix(text, "Main Walk GAP descend") && g_str_has_suffix(text, "descend leaf"));
    cr_expect_leq(backtrace.count, 2 + MAX_MERGED_FRAMES);
}

Test(merge_stacks, whatever_the_machine_stack_the_ruby_frames_stay_in_order_and_so_do_its_own)
{
    static const char *const METHODS[] = {"R", "R", "A=a", "B=b", "E=rb_each"};
    static const char *const FUNCTIONS[] = {"loop", "jit",     "vm_call", "?vm_other", "a",
                                            "b",    "rb_each", "body",    "lib_x"};
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    for (int round = 0; round < 5000; round++) {
        g_autoptr(GString) ruby = g_string_new(METHODS[random_below(random, G_N_ELEMENTS(METHODS))]);
        g_autoptr(GString) machine = g_string_new(random_below(random, 4) ? "lib_start" : "…");
        for (uint32_t count = random_below(random, 8); count > 0; count--)
            g_string_append_printf(ruby, " %s", METHODS[random_below(random, G_N_ELEMENTS(METHODS))]);
        for (uint32_t count = random_below(random, 14); count > 0; count--)
            g_string_append_printf(machine, " %s", FUNCTIONS[random_below(random, G_N_ELEMENTS(FUNCTIONS))]);
        g_autofree char *text = merged(ruby->str, machine->str);

        g_auto(GStrv) words = g_strsplit(text, " ", -1);
        const char *methods = ruby->str;
        const char *functions = machine->str;
        for (char **word = words; *word; word++) {
            if (g_ascii_islower(**word)) {
                functions = strstr(functions, *word);
                cr_assert(functions++, "%s from %s", text, machine->str);
            } else if (strcmp(*word, "GAP") != 0) {
                cr_assert_eq(*methods, **word, "%s from %s", text, ruby->str);
                methods = strchrnul(methods, ' ');
                methods += *methods != '\0';
            }
        }
        cr_assert_eq(*methods, '\0', "%s from %s", text, ruby->str);
    }
}
