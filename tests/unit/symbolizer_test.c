/* Labels, the table of names, and backtraces, from descriptions that the tests write. */
#include "ruby/symbols/label.h"

#include "support/expect.h"
#include "support/fixtures.h"
#include "support/observer.h"

#define LABEL(...) label_compose(&(struct label_parts){__VA_ARGS__})
#define STACK(native, ...) stack_text(native, (const uint64_t[]){__VA_ARGS__, KEY_NONE})

/* The keys of frames, each on the line of its number. */
#define KEY(number) ((number)*CODE_CHUNK_WORDS)

enum {
    METHOD = KEY(10),
    HANDLER = KEY(11),
    CORE = KEY(12),
    EXTENSION = KEY(13),
    BUILTIN = KEY(14),
    OTHER = KEY(15),
};

static struct names *names;
static struct description description;
static struct backtrace backtrace;

static void set_text(enum text_slot slot, const char *text)
{
    if (!text)
        return;
    size_t length = strlen(text);
    description.texts[slot] =
        (struct text){.present = 1, .start = (uint16_t)description.byte_count, .length = (uint16_t)length};
    g_strlcpy((char *)description.bytes + description.byte_count, text, TEXT_MAX_BYTES);
    description.byte_count += (uint32_t)length;
}

/* The whole chunk is on it. */
static void set_line(int32_t line)
{
    description.lines = (struct line_table){.words = CODE_CHUNK_WORDS,
                                            .first_rank = 1,
                                            .entry_bytes = sizeof(line),
                                            .entry_size = sizeof(line),
                                            .entry_position = LAYOUT_ABSENT};
    memcpy(description.bytes, &line, sizeof(line));
    description.byte_count = MAX(description.byte_count, sizeof(line));
}

static void describe(uint64_t key, const char *name, const char *path, uint32_t flags)
{
    memset(&description, 0, offsetof(struct description, bytes));
    description.header.kind = RECORD_FRAME;
    description.key = key;
    description.flags = flags;
    set_line((int32_t)(key / CODE_CHUNK_WORDS));
    set_text(TEXT_NAME, name);
    set_text(TEXT_PATH, path);
}

static void learn(struct ruby_process *process)
{
    names_learn(names, process, &description, sizeof(description));
}

static void learn_frame(uint64_t key, const char *name, const char *path, uint32_t flags, uint64_t function)
{
    describe(key, name, path, flags);
    description.address = function;
    learn(own_process());
}

static void set_up(void)
{
    names = names_new();
    learn_frame(METHOD, "run", "/app.rb", 0, 0);
    learn_frame(HANDLER, "run", "/app.rb", FRAME_HANDLER, 0);
    learn_frame(CORE, "each", NULL, FRAME_C_METHOD, own_symbol("rb_gc_count"));
    learn_frame(EXTENSION, "parse", NULL, FRAME_C_METHOD, (uintptr_t)set_up);
}

static void tear_down(void)
{
    names_free(names);
}

TestSuite(symbolizer, .init = set_up, .fini = tear_down, .timeout = TEST_TIMEOUT_SECONDS);

/* With no folders in it. The keys end at KEY_NONE. */
static char *stack_text(bool native_filenames, const uint64_t *keys)
{
    uint32_t count = 0;
    while (keys[count] != KEY_NONE)
        count++;
    backtrace_build(&backtrace, names, keys, count, &(struct backtrace_options){MOST_FRAMES, native_filenames});
    g_autofree char *text = backtrace_text(&backtrace);
    g_autoptr(GRegex) folders = g_regex_new("/[^;]*/|/", 0, 0, NULL);
    return g_regex_replace_literal(folders, text, -1, 0, "", 0, NULL);
}

Test(symbolizer, a_label_has_its_block_depth_and_its_owner)
{
    expect_text(LABEL(.name = "<main>"), "<main>");
    expect_text(LABEL(.name = "total", .owner = "Shop::Cart"), "Shop::Cart#total");
    expect_text(LABEL(.name = "post", .owner = "Ledger", .singleton = true), "Ledger.post");
    expect_text(LABEL(.name = "post", .singleton = true, .block = true, .block_depth = 1), "block in post");
    expect_text(LABEL(.name = "a", .owner = "A", .block = true, .block_depth = 3), "block (3 levels) in A#a");
}

Test(symbolizer, only_a_template_loses_its_generated_suffix)
{
    static const char *const CASES[][3] = {
        {"_show_erb__123_45", "show.erb", "_show_erb"},
        {"_show_erb___123_45", "show.erb", "_show_erb"},
        {"_show__123_45", "show.rb", "_show__123_45"},
        {"_show__123_45", NULL, "_show__123_45"},
        {"step_1_2", "a.erb", "step_1_2"},
        {"step__1", "a.erb", "step__1"},
        {"step__1_", "a.erb", "step__1_"},
        {"step__1_2x", "a.erb", "step__1_2x"},
        {"__1_2", "a.erb", "__1_2"},
        {"", "a.erb", ""},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++)
        expect_text(LABEL(.name = CASES[index][0], .file = CASES[index][1]), CASES[index][2]);
}

Test(symbolizer, a_c_method_is_in_its_library_unless_it_is_a_leaf_of_ruby_itself)
{
    expect_text(STACK(true, CORE, EXTENSION, CORE, METHOD),
                "each app.rb:10; parse run:0; each padded.so:0; run app.rb:10");
    expect_text(STACK(true, EXTENSION, METHOD), "parse run:0; run app.rb:10");
    expect_text(STACK(true, CORE), "each padded.so:0");
}

Test(symbolizer, without_native_filenames_a_c_method_stands_where_its_caller_does)
{
    expect_text(STACK(false, EXTENSION, CORE, METHOD, CORE), "parse app.rb:10; each app.rb:10; run app.rb:10; each");
}

Test(symbolizer, a_c_method_borrows_no_place_across_an_unknown_frame)
{
    expect_text(STACK(false, CORE, KEY_UNKNOWN, METHOD), "each; Unknown Frame; run app.rb:10");
    cr_expect(backtrace.has_unknown);
}

Test(symbolizer, a_rescue_clause_stands_in_for_its_method_but_not_for_a_gap)
{
    expect_text(STACK(true, HANDLER, HANDLER, METHOD, METHOD), "run app.rb:11; run app.rb:10");
    expect_text(STACK(true, HANDLER, KEY_GAP, METHOD), "run app.rb:11; Truncated Frames; run app.rb:10");
    cr_expect(backtrace.truncated);
}

Test(symbolizer, a_method_built_into_ruby_4_hides_what_it_is_made_of)
{
    learn_frame(BUILTIN, "tap", "<internal:kernel>", 0, 0);
    expect_text(STACK(false, CORE, BUILTIN, METHOD),
                "each <internal:kernel>:14; tap <internal:kernel>:14; run app.rb:10");
    layout_set_series_fields(&ruby_process_binary(own_process())->build.layout, (struct ruby_version){4, 0, 0});
    learn_frame(BUILTIN, "tap", "<internal:kernel>", 0, 0);
    expect_text(STACK(false, CORE, BUILTIN, METHOD), "tap app.rb:10; run app.rb:10");
}

Test(symbolizer, a_cut_stack_has_one_marker_wherever_the_walker_left_its_gap)
{
    enum {
        DEEPEST = 40
    };
    const struct ruby_frame *marker = names_placeholder(names, PLACEHOLDER_TRUNCATED);
    uint64_t keys[DEEPEST];
    for (uint32_t index = 0; index < DEEPEST; index++)
        learn_frame(keys[index] = OTHER + KEY((uint64_t)index), "deep", "/app.rb", 0, 0);

    for (uint32_t limit = FEWEST_FRAMES; limit < DEEPEST; limit++) {
        for (uint32_t gap = 1; gap + 1 < DEEPEST; gap++) {
            keys[gap] = KEY_GAP;
            backtrace_build(&backtrace, names, keys, DEEPEST, &(struct backtrace_options){.max_frames = limit});
            keys[gap] = OTHER + KEY((uint64_t)gap);
            uint32_t markers = 0;
            uint32_t misplaced = 0;
            for (uint32_t index = 0; index < backtrace.count; index++) {
                const struct ruby_frame *frame = backtrace.entries[index].frame;
                markers += frame == marker;
                misplaced +=
                    frame != marker && KEY((uint64_t)frame->line) != keys[markers ? DEEPEST - limit + index : index];
            }
            if (backtrace.count != limit || markers != 1 || misplaced > 0)
                cr_assert_fail("with limit %u and the gap at %u", limit, gap);
        }
    }
}

Test(symbolizer, a_later_description_replaces_the_earlier_even_if_it_is_unreadable)
{
    learn_frame(METHOD, "other", "/app.rb", 0, 0);
    expect_text(STACK(true, METHOD), "other app.rb:10");
    learn_frame(METHOD, NULL, "/app.rb", 0, 0);
    expect_text(STACK(true, METHOD), "Unknown Frame");
}

Test(symbolizer, a_text_outside_its_description_names_nothing)
{
    describe(OTHER, "name", "/app.rb", 0);
    names_learn(names, NULL, &description, offsetof(struct description, bytes) + description.byte_count - 1);
    expect_text(STACK(true, OTHER), "Unknown Frame");
    description.texts[TEXT_PATH].length++;
    learn(NULL);
    expect_text(STACK(true, OTHER), "Unknown Frame");
}

Test(symbolizer, a_name_that_was_not_paged_in_is_read_from_the_binary)
{
    describe(OTHER, "....", "/app.rb", 0);
    description.texts[TEXT_NAME].address = own_symbol("ruby_engine") - ruby_process_bias(own_process());
    learn(own_process());
    cr_expect_str_eq(names_frame(names, OTHER)->name, "ruby");
}

Test(symbolizer, a_key_is_found_only_as_what_it_was_described_as)
{
    describe(OTHER, NULL, NULL, 0);
    description.byte_count = 0;
    set_text(TEXT_NAME, "puma: worker");
    description.header.kind = RECORD_TITLE;
    learn(NULL);
    cr_expect_str_eq(names_text(names, OTHER, RECORD_TITLE), "puma: worker");
    cr_expect_str_eq(names_frame(names, OTHER)->name, "Unknown Frame");
    cr_expect_null(names_thread(names, OTHER));
    cr_expect_null(names_text(names, METHOD, RECORD_TITLE));
}

static uint64_t fill_generation(void)
{
    static uint64_t next_key = OTHER;
    uint64_t first = next_key;
    describe(0, NULL, NULL, 0);
    description.header.kind = RECORD_CLASS;
    while (!names_turn_over(names)) {
        description.key = next_key++;
        learn(NULL);
    }
    return next_key - first;
}

Test(symbolizer, a_name_outlives_one_turn_over_and_not_two)
{
    cr_expect_gt(fill_generation(), 50000);
    cr_expect_str_eq(names_frame(names, METHOD)->name, "run");
    fill_generation();
    cr_expect_str_eq(names_frame(names, METHOD)->name, "Unknown Frame");
}

Test(symbolizer, keys_that_are_described_alike_share_a_frame_until_one_is_described_anew)
{
    describe(METHOD, "run", "/app.rb", 0);
    description.key = OTHER;
    learn(NULL);
    cr_expect_eq(names_frame(names, OTHER), names_frame(names, METHOD));
    set_line(99);
    learn(NULL);
    cr_expect_eq(names_frame(names, OTHER)->line, 99);
    cr_expect_eq(names_frame(names, METHOD)->line, 10);
}

Test(symbolizer, a_pc_that_is_first_sampled_after_a_turn_over_has_its_line)
{
    fill_generation();
    cr_expect_str_eq(names_frame(names, METHOD + 7)->name, "run");
    cr_expect_eq(names_frame(names, METHOD + 7)->line, 10);
}

Test(symbolizer, a_later_description_holds_for_every_pc_that_was_sampled)
{
    expect_text(STACK(true, METHOD + 1, METHOD + CODE_CHUNK_WORDS - 1), "run app.rb:10; run app.rb:10");
    describe(METHOD, "other", "/app.rb", 0);
    set_line(3);
    learn(NULL);
    expect_text(STACK(true, METHOD + 1, METHOD + CODE_CHUNK_WORDS - 1), "other app.rb:3; other app.rb:3");
}

Test(symbolizer, a_table_of_lines_outside_its_description_gives_no_line)
{
    describe(OTHER, "job", "/jobs.rb", 0);
    description.lines.start = (uint16_t)description.byte_count;
    learn(NULL);
    cr_expect_str_eq(names_frame(names, OTHER)->name, "job");
    cr_expect_eq(names_frame(names, OTHER)->line, 0);
}

Test(symbolizer, one_key_that_keeps_changing_makes_it_turn_over)
{
    describe(METHOD, "run", "/app.rb", 0);
    for (int32_t line = 1; !names_turn_over(names); line++) {
        cr_assert_lt(line, 1000 * 1000);
        set_line(line);
        learn(NULL);
    }
}

Test(symbolizer, the_keys_of_processes_that_have_ended_make_it_turn_over_long_before_it_is_full)
{
    describe(OTHER, "job", "/jobs.rb", 0);
    for (uint32_t pid = 1; !names_turn_over(names); pid++) {
        cr_assert_lt(pid, 50000);
        description.header.image.pid = pid;
        description.key += CODE_CHUNK_WORDS;
        learn(NULL);
        names_end_process(names, pid);
    }
}

Test(symbolizer, a_thread_is_not_named_after_the_wrapper_of_the_logging_gem)
{
    char block[] = "/gems/logging/diagnostic_context.rb:471";
    describe(OTHER + KEY(1), "job", "/jobs.rb", FRAME_BLOCK);
    description.first_line = 7;
    learn(NULL);
    learn_frame(OTHER, "wrap", "/gems/logging/diagnostic_context.rb", FRAME_BLOCK, 0);
    g_free(STACK(true, METHOD, OTHER + KEY(1), CORE, OTHER));
    expect_text(backtrace_thread_name(&backtrace, &(struct ruby_thread){.block = block}), "/jobs.rb:7");
}

Test(symbolizer, an_m_n_thread_keeps_its_id_on_any_native_thread)
{
    struct ruby_thread shared = {.shared = true, .address = 0x1000};
    g_autofree char *id = backtrace_thread_id(&shared, 7);
    expect_text(backtrace_thread_id(&shared, 8), id);
    expect_text(backtrace_thread_id(&(struct ruby_thread){0}, 7), "7");
}
