/* From a synthetic VM's stacks to names. Each test runs on every release in VM_RELEASES. */
#include "support/expect.h"
#include "support/observer.h"

#define LAYOUT (&vm->build.layout)
#define ON_EVERY_RELEASE(sentence) \
    static void sentence(struct vm *vm, struct observer *observer); \
    Test(walker, sentence) \
    { \
        on_every_release(sentence); \
    } \
    static void sentence(struct vm *vm, struct observer *observer)
#define expect_stack(expected) expect_text(backtrace_text(observer_sample(observer, vm->main.address)), expected)

TestSuite(walker, .timeout = TEST_TIMEOUT_SECONDS);

static void on_every_release(void (*test)(struct vm *, struct observer *))
{
    for (size_t index = 0; index < VM_RELEASE_COUNT; index++) {
        g_autoptr(Vm) vm = vm_new(VM_RELEASES[index], 5000);
        g_autoptr(Observer) observer = observer_new(vm);
        test(vm, observer);
    }
}

static void relabel(struct vm *vm, uint64_t iseq, const char *label)
{
    vm_put(vm, vm_body(vm, iseq) + LAYOUT->body_label, vm_string(vm, label));
}

static uint64_t top_method_entry(const struct vm *vm)
{
    return vm_get(vm, vm->main.ep - 2 * sizeof(uint64_t));
}

/* The top frame's method was freed, and a new one has all of its addresses. */
static void reuse(struct vm *vm, uint64_t iseq, const char *label)
{
    vm_redefine(vm, top_method_entry(vm));
    relabel(vm, iseq, label);
}

static void make_old(struct vm *vm, uint64_t object)
{
    vm_put(vm, object, vm_get(vm, object) | LAYOUT->flag_promoted);
}

ON_EVERY_RELEASE(every_kind_of_frame_gets_the_label_of_ruby_3_4)
{
    vm_run_example(vm);
    expect_stack("Integer#+ /app.rb:52; anonymous /app.rb:52; block (2 levels) in Shop::Cart#total /app.rb:41; "
                 "block in Shop::Cart#total /app.rb:21; Array#each /app.rb:11; Shop::Cart#total /app.rb:11; "
                 "Shop::Cart.open /app.rb:11; <main> /srv/a/long/way/down/run.rb:1");
}

ON_EVERY_RELEASE(a_thread_without_frames_is_in_native_code)
{
    expect_stack("In native code");
    vm_put(vm, vm->main.ec + LAYOUT->ec_stack, 0);
    expect_stack("In native code");
}

ON_EVERY_RELEASE(the_top_frame_is_noted_also_when_the_last_sample_had_it)
{
    vm_call(vm, vm_class(vm, "Cart", 0), "total");
    make_old(vm, top_method_entry(vm));
    for (int turn = 0; turn < 4; turn++) {
        observer->walk->sample.flags = 0;
        expect_stack("Cart#total /app.rb:11");
        cr_expect(observer->walk->sample.flags & SAMPLE_TOP_IS_VISIBLE);
        cr_expect_neq(observer->walk->stack.top.iseq, 0);
    }
}

ON_EVERY_RELEASE(a_class_is_named_behind_many_instance_variables)
{
    vm_call(vm, vm_class(vm, "Crowded", 50), "run");
    expect_stack("Crowded#run /app.rb:11");
}

ON_EVERY_RELEASE(a_singleton_method_of_a_plain_object_has_no_owner)
{
    vm_call(vm, vm_singleton_class(vm, vm_string(vm, "an object")), "run");
    expect_stack("run /app.rb:11");
}

ON_EVERY_RELEASE(an_eval_is_named_as_the_method_around_it)
{
    uint64_t method = vm_call(vm, vm_class(vm, "A", 0), "run");
    vm_push(vm, &vm->main, vm_iseq(vm, LAYOUT->iseq_type_eval, "<eval>", "(eval)", 1, method), 0, vm->main.ep);
    expect_stack("A#run (eval):2; A#run /app.rb:11");
}

ON_EVERY_RELEASE(a_frame_without_a_pc_is_shown_only_on_top)
{
    vm_call(vm, 0, "compiled");
    vm_put(vm, vm->main.frame + LAYOUT->frame_pc, 0);
    expect_stack("compiled /app.rb:0");
    vm_call(vm, 0, "leaf");
    expect_stack("leaf /app.rb:11");
}

ON_EVERY_RELEASE(a_file_that_is_being_compiled_has_a_frame_even_if_its_iseq_is_no_object)
{
    uint64_t iseq = vm_iseq(vm, 0, "", "/long.rb", 0, 0);
    uint64_t ep = vm_push(vm, &vm->main, iseq, 0, 0);
    vm_put(vm, iseq, 0);
    vm_put(vm, vm_body(vm, iseq) + LAYOUT->body_label, 0);
    vm_put(vm, ep, LAYOUT->env_local | 1);
    vm_put(vm, vm->main.frame + LAYOUT->frame_pc, 0);
    vm_call(vm, 0, "leaf");
    expect_stack("leaf /app.rb:11; <loading> /long.rb:0");
}

ON_EVERY_RELEASE(a_name_over_the_limit_is_cut_and_marked)
{
    g_autofree char *name = g_strnfill(TEXT_MAX_BYTES + 1, 'n');
    g_autofree char *expected = g_strdup_printf("%.*s… /app.rb:11", TEXT_MAX_BYTES, name);
    vm_call(vm, 0, name);
    expect_stack(expected);
}

ON_EVERY_RELEASE(every_word_of_a_very_long_method_has_its_line)
{
    enum {
        WORDS = 3000
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    for (uint32_t longest_run = 1; longest_run < WORDS; longest_run *= 9) {
        uint32_t starts[WORDS];
        uint32_t count = 0;
        for (uint32_t word = 0; word < WORDS; word += 1 + random_below(random, longest_run))
            starts[count++] = word;
        uint64_t iseq = vm_call(vm, 0, "long");
        vm_set_lines(vm, iseq, starts, count, 100, WORDS);

        for (uint32_t word = 0, run = 0; word < WORDS; word++) {
            run += run + 1 < count && starts[run + 1] == word;
            vm_put(vm, vm->main.frame + LAYOUT->frame_pc, vm_pc_after(vm, iseq, word));
            int32_t line = observer_sample(observer, vm->main.address)->entries[0].frame->line;
            if (line != (int32_t)(100 + run))
                cr_assert_fail("word %u is on line %u, not %d", word, 100 + run, line);
        }
    }
}

ON_EVERY_RELEASE(a_frame_is_described_once_between_collections)
{
    vm_run_example(vm);
    observer_sample(observer, vm->main.address);
    uint32_t described = observer->described;
    observer_sample(observer, vm->main.address);
    cr_expect_eq(observer->described, described);
}

ON_EVERY_RELEASE(a_reused_address_is_described_again_after_a_collection)
{
    uint64_t iseq = vm_call(vm, vm_class(vm, "A", 0), "first");
    expect_stack("A#first /app.rb:11");
    vm_collect(vm, false);
    reuse(vm, iseq, "second");
    expect_stack("A#second /app.rb:11");
}

ON_EVERY_RELEASE(a_method_with_a_serial_number_that_survives_a_collection_is_not_described_again)
{
    vm_call(vm, vm_class(vm, "A", 0), "run");
    expect_stack("A#run /app.rb:11");
    vm_collect(vm, true);
    expect_stack("A#run /app.rb:11");
    cr_expect_eq(observer->described, layout_has(LAYOUT->definition_serial) ? 1 : 2);
}

ON_EVERY_RELEASE(an_eval_is_described_again_though_the_method_around_it_survives)
{
    uint64_t method = vm_call(vm, vm_class(vm, "A", 0), "run");
    make_old(vm, top_method_entry(vm));
    uint64_t eval = vm_iseq(vm, LAYOUT->iseq_type_eval, "<eval>", "first", 1, method);
    vm_push(vm, &vm->main, eval, 0, vm->main.ep);
    expect_stack("A#run first:2; A#run /app.rb:11");
    vm_collect(vm, false);
    vm_put(vm, vm_body(vm, eval) + LAYOUT->body_path, vm_string(vm, "second"));
    expect_stack("A#run second:2; A#run /app.rb:11");
}

ON_EVERY_RELEASE(old_code_is_described_again_only_after_a_major_collection)
{
    uint64_t iseq = vm_call(vm, vm_class(vm, "A", 0), "first");
    make_old(vm, iseq);
    make_old(vm, top_method_entry(vm));
    expect_stack("A#first /app.rb:11");
    vm_collect(vm, false);
    expect_stack("A#first /app.rb:11");
    cr_expect_eq(observer->described, 1);
    vm_collect(vm, true);
    reuse(vm, iseq, "second");
    expect_stack("A#second /app.rb:11");
}

static void mark_incrementally(struct vm *vm)
{
    vm_collect(vm, true);
    vm_put_bits(vm, vm->objspace, LAYOUT->gc_mode, 2, LAYOUT->gc_mode_marking);
    vm_put_bits(vm, vm->objspace, LAYOUT->gc_incremental, 1, 1);
}

ON_EVERY_RELEASE(what_was_seen_during_incremental_marking_is_described_again_after_it)
{
    uint64_t iseq = vm_call(vm, vm_class(vm, "A", 0), "first");
    mark_incrementally(vm);
    expect_stack("A#first /app.rb:11");
    vm_put_bits(vm, vm->objspace, LAYOUT->gc_mode, 2, 0);
    reuse(vm, iseq, "second");
    expect_stack("A#second /app.rb:11");
}

ON_EVERY_RELEASE(what_was_seen_before_incremental_marking_holds_during_it)
{
    vm_call(vm, vm_class(vm, "A", 0), "run");
    expect_stack("A#run /app.rb:11");
    mark_incrementally(vm);
    expect_stack("A#run /app.rb:11");
    cr_expect_eq(observer->described, 1);
}

static void go_to_last_line(struct vm *vm, uint64_t iseq)
{
    vm_put(vm, vm->main.frame + LAYOUT->frame_pc, vm_pc_after(vm, iseq, VM_CODE_WORDS - 1));
}

ON_EVERY_RELEASE(a_method_is_described_once_for_each_chunk_of_its_code)
{
    enum {
        WORDS = 4 * CODE_CHUNK_WORDS
    };
    uint64_t iseq = vm_call(vm, vm_class(vm, "A", 0), "long");
    vm_set_lines(vm, iseq, (const uint32_t[]){0, 100, 700}, 3, 1, WORDS);
    vm_put(vm, vm->main.frame + LAYOUT->frame_pc, vm_pc_after(vm, iseq, 0));
    expect_stack("A#long /app.rb:1");
    observer->described = 0;
    for (uint32_t word = 0; word < WORDS; word++) {
        vm_put(vm, vm->main.frame + LAYOUT->frame_pc, vm_pc_after(vm, iseq, word));
        observer_sample(observer, vm->main.address);
    }
    expect_stack("A#long /app.rb:3");
    cr_expect_leq(observer->described, 4);
}

ON_EVERY_RELEASE(a_line_of_a_new_method_at_the_same_addresses_does_not_get_the_old_name)
{
    uint64_t iseq = vm_call(vm, vm_class(vm, "A", 0), "first");
    expect_stack("A#first /app.rb:11");
    vm_collect(vm, false);
    reuse(vm, iseq, "second");
    go_to_last_line(vm, iseq);
    expect_stack("A#second /app.rb:13");
}

ON_EVERY_RELEASE(another_line_has_the_name_that_its_owner_has_been_given_since)
{
    uint64_t class = vm_class(vm, NULL, 0);
    uint64_t iseq = vm_call(vm, class, "run");
    expect_stack("run /app.rb:11");
    vm_name_class(vm, class, "A", 0);
    go_to_last_line(vm, iseq);
    expect_stack("A#run /app.rb:13");
}

ON_EVERY_RELEASE(moved_code_is_described_again_after_a_compaction)
{
    if (!layout_has(LAYOUT->gc_compact_count))
        return;
    uint64_t iseq = vm_call(vm, vm_class(vm, "A", 0), "first");
    expect_stack("A#first /app.rb:11");
    vm_put(vm, vm->objspace + LAYOUT->gc_compact_count, 1);
    relabel(vm, iseq, "second");
    expect_stack("A#second /app.rb:11");
}

/* As compaction does it, in two steps. Gives the object's new address. */
static uint64_t vacate(struct vm *vm, uint64_t object, size_t size)
{
    uint64_t copy = vm_allocate(vm, size);
    for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
        vm_put(vm, copy + offset, vm_get(vm, object + offset));
        vm_put(vm, object + offset, 0);
    }
    return copy;
}

static void forward(struct vm *vm, uint64_t object, uint64_t destination)
{
    vm_put(vm, object, LAYOUT->type_moved);
    vm_put(vm, object + LAYOUT->moved_destination, destination);
}

ON_EVERY_RELEASE(each_part_of_a_name_is_unknown_while_it_moves_and_right_once_it_has)
{
    for (uint32_t part = 0; layout_has(LAYOUT->moved_destination) && part < 7; part++) {
        uint64_t class = vm_class(vm, "A", 0), singleton = vm_singleton_class(vm, class);
        uint64_t iseq = vm_call(vm, singleton, "run"), body = vm_body(vm, iseq);
        walk_open(observer->walk);
        uint64_t parts[] = {class,
                            singleton,
                            iseq,
                            top_method_entry(vm),
                            walk_class_path(observer->walk, class),
                            vm_get(vm, body + LAYOUT->body_label),
                            vm_get(vm, body + LAYOUT->body_path)};

        uint64_t copy = vacate(vm, parts[part], part < 2 ? LAYOUT->class_size + 256 : WALK_SLOT_BYTES);
        cr_expect_str_eq(observer_sample(observer, vm->main.address)->entries[0].frame->name, "Unknown Frame");
        forward(vm, parts[part], copy);
        g_autofree char *stack = backtrace_text(observer_sample(observer, vm->main.address));
        cr_expect(g_str_has_prefix(stack, "A.run /app.rb:11"), "part %u: %s", part, stack);
    }
}

ON_EVERY_RELEASE(a_class_has_its_name_in_the_next_sample_after_it_gets_it)
{
    uint64_t class = vm_class(vm, NULL, 0);
    make_old(vm, class);
    vm_call(vm, class, "run");
    expect_stack("run /app.rb:11");
    expect_stack("run /app.rb:11");
    cr_expect_eq(observer->described, 1);
    vm_name_class(vm, class, "Late", 0);
    expect_stack("Late#run /app.rb:11");
}

static uint64_t reads_of_a_sample(struct vm *vm, struct observer *observer)
{
    vm->reads = 0;
    observer_sample(observer, vm->main.address);
    return vm->reads;
}

ON_EVERY_RELEASE(the_anonymous_owner_of_an_old_method_is_not_searched_again_after_a_minor_collection)
{
    uint64_t class = vm_class(vm, NULL, 0);
    make_old(vm, vm_call(vm, class, "run"));
    make_old(vm, top_method_entry(vm));
    expect_stack("run /app.rb:11");
    uint64_t reads = reads_of_a_sample(vm, observer);
    vm_collect(vm, false);
    cr_expect_eq(reads_of_a_sample(vm, observer), reads);
    vm_name_class(vm, class, "Late", 0);
    expect_stack("Late#run /app.rb:11");
}

ON_EVERY_RELEASE(a_stack_whose_owners_are_dear_to_name_costs_a_bounded_number_of_reads)
{
    uint64_t class = vm_class(vm, "Wide", 50);
    for (uint32_t depth = 0; depth < MOST_FRAMES; depth++)
        vm_call(vm, class, "run");
    observer->walk->max_frames = MOST_FRAMES;
    cr_expect_lt(reads_of_a_sample(vm, observer), 200 * UINT64_C(1000));
    cr_expect_str_eq(observer->backtrace.entries[0].frame->name, "Wide#run");
}

ON_EVERY_RELEASE(a_paged_out_name_is_unknown_until_it_is_back)
{
    uint64_t iseq = vm_call(vm, vm_class(vm, "A", 0), "run");
    vm_hide(vm, vm_get(vm, vm_body(vm, iseq) + LAYOUT->body_label), 1);
    expect_stack("Unknown Frame");
    cr_expect_eq(observer->paged_out, 1);
    vm_hide(vm, 0, 0);
    expect_stack("A#run /app.rb:11");
}

ON_EVERY_RELEASE(a_paged_out_class_is_not_taken_for_an_anonymous_one)
{
    uint64_t class = vm_class(vm, "A", 0);
    vm_call(vm, class, "run");
    vm_hide(vm, class, 1);
    expect_stack("Unknown Frame");
}

ON_EVERY_RELEASE(a_paged_out_method_definition_is_handed_to_user_space)
{
    uint64_t iseq = vm_call(vm, vm_class(vm, "A", 0), "run");
    vm_hide(vm, vm_get(vm, top_method_entry(vm) + LAYOUT->method_definition), 1);
    expect_stack("Unknown Frame");
    cr_expect_eq(observer->paged_out, 1);
    cr_expect_eq(observer->last_paged_out.iseq, iseq);
    cr_expect_eq(observer->last_paged_out.pc, vm_get(vm, vm->main.frame + LAYOUT->frame_pc));
    cr_expect_eq(observer->last_paged_out.method_entry, top_method_entry(vm));
    vm_hide(vm, 0, 0);
    expect_stack("A#run /app.rb:11");
}

/* A cycle of scopes is the dearest way to fail: some 250 reads for each frame that is tried. */
ON_EVERY_RELEASE(a_stack_whose_descriptions_all_fail_costs_a_bounded_number_of_reads)
{
    for (uint32_t depth = 0; depth < MOST_FRAMES; depth++) {
        uint64_t block = vm_iseq(vm, LAYOUT->iseq_type_block, "b", "/app.rb", 1, 0);
        vm_put(vm, vm_body(vm, block) + LAYOUT->body_parent, block);
        vm_push(vm, &vm->main, block, 0, 0);
    }
    observer->walk->max_frames = MOST_FRAMES;
    for (int sample = 0; sample < 2; sample++) {
        vm->reads = 0;
        cr_expect(observer_sample(observer, vm->main.address)->has_unknown);
        cr_expect_eq(observer->walk->sample.key_count, MOST_FRAMES);
        cr_expect_lt(vm->reads, UINT64_C(2) * MOST_FRAMES);
    }
    cr_expect_eq(observer->described, 0);

    vm_call(vm, 0, "leaf");
    cr_expect_str_eq(observer_sample(observer, vm->main.address)->entries[0].frame->name, "leaf");
}

ON_EVERY_RELEASE(a_cycle_of_environments_gives_one_unknown_frame)
{
    uint64_t method = vm_call(vm, 0, "run");
    uint64_t ep = vm_push(vm, &vm->main, vm_iseq(vm, LAYOUT->iseq_type_block, "b", "/app.rb", 1, method), 0, 8);
    vm_put(vm, ep - sizeof(uint64_t), ep | 1);
    expect_stack("Unknown Frame; run /app.rb:11");
}

ON_EVERY_RELEASE(a_cycle_of_scopes_gives_one_unknown_frame)
{
    vm_call(vm, 0, "run");
    uint64_t block = vm_iseq(vm, LAYOUT->iseq_type_block, "b", "/app.rb", 1, 0);
    vm_put(vm, vm_body(vm, block) + LAYOUT->body_parent, block);
    vm_push(vm, &vm->main, block, 0, vm->main.ep);
    expect_stack("Unknown Frame; run /app.rb:11");
}

ON_EVERY_RELEASE(a_frame_pointer_outside_the_stack_gives_one_unknown_frame)
{
    vm_call(vm, 0, "run");
    vm_put(vm, vm->main.ec + LAYOUT->ec_frame, vm->address);
    expect_stack("Unknown Frame");
}

/* Frame N from the root is on line N, and the stack is `depth` deep. */
static bool keeps_both_ends(const struct backtrace *backtrace, uint32_t depth, uint32_t limit)
{
    bool past_marker = false;
    for (uint32_t index = 0; index < backtrace->count; index++) {
        const struct ruby_frame *frame = backtrace->entries[index].frame;
        if (!past_marker && index > 0 && index + 1 < backtrace->count && strcmp(frame->name, "Truncated Frames") == 0)
            past_marker = true;
        else if ((uint32_t)frame->line != (past_marker ? backtrace->count - index : depth - index))
            return false;
    }
    return backtrace->count == MIN(depth, limit) && past_marker == (depth > limit) &&
           backtrace->truncated == past_marker;
}

Test(walker, a_stack_of_any_depth_keeps_its_root_and_its_leaf_at_any_limit)
{
    static const uint32_t LIMITS[] = {FEWEST_FRAMES, 6, 7, 8, 63, 64, 65, 86, 400, MOST_FRAMES};
    g_autoptr(Vm) vm = vm_new("3.4.8", 5000);
    g_autoptr(Observer) observer = observer_new(vm);
    for (uint32_t depth = 1; depth <= 5000; depth++) {
        vm_push(vm, &vm->main, vm_iseq(vm, LAYOUT->iseq_type_method, "deep", "/app.rb", depth - 1, 0), 0, 0);
        bool near_a_limit = depth < 200 || (depth > 395 && depth < 405) || (depth > 2997 && depth < 3003);
        for (size_t index = 0; (near_a_limit || depth % 499 == 0) && index < G_N_ELEMENTS(LIMITS); index++) {
            observer->walk->max_frames = LIMITS[index];
            if (!keeps_both_ends(observer_sample(observer, vm->main.address), depth, LIMITS[index]))
                cr_assert_fail("at depth %u and limit %u", depth, LIMITS[index]);
        }
    }
}

ON_EVERY_RELEASE(each_of_many_threads_is_found_by_its_native_thread)
{
    struct vm_thread threads[300];
    for (size_t index = 0; index < G_N_ELEMENTS(threads); index++)
        threads[index] = vm_thread(vm, NULL, 0, 0);
    cr_assert(walk_open(observer->walk));
    g_autoptr(GArray) listed = walker_threads(observer->walk);
    cr_assert_eq(listed->len, G_N_ELEMENTS(threads) + 1);
    for (size_t index = 0; index < G_N_ELEMENTS(threads); index += 23) {
        cr_expect_eq(g_array_index(listed, uint64_t, index + 1), threads[index].address);
        cr_expect(walk_find_thread(observer->walk, threads[index].pthread, 0));
        cr_expect_eq(observer->walk->thread.address, threads[index].address);
    }
    cr_expect_not(walk_find_thread(observer->walk, 1, 0));
}

ON_EVERY_RELEASE(a_dead_thread_does_not_keep_its_native_thread)
{
    struct vm_thread thread = vm_thread(vm, NULL, 0, 0);
    cr_assert(walk_open(observer->walk) && walk_find_thread(observer->walk, thread.pthread, 0));
    vm_put_bits(vm, thread.address, LAYOUT->thread_status, 2, LAYOUT->status_killed);
    cr_expect_not(walk_find_thread(observer->walk, thread.pthread, 0));
}

ON_EVERY_RELEASE(cyclic_lists_of_threads_and_ractors_end)
{
    uint64_t node = vm_thread(vm, NULL, 0, 0).address + LAYOUT->thread_node;
    vm_put(vm, node, node);
    vm_put(vm, node + sizeof(uint64_t), node);
    if (vm->ractor)
        vm_put(vm, vm->ractor + LAYOUT->ractor_node, vm->ractor + LAYOUT->ractor_node);
    cr_assert(walk_open(observer->walk));
    cr_expect_not(walk_find_thread(observer->walk, 1, 0));
    g_autoptr(GArray) listed = walker_threads(observer->walk);
    cr_expect_leq(listed->len, WALK_MAX_THREADS);
    cr_expect_lt(vm->reads, UINT64_C(10) * WALK_MAX_THREADS);
}

static char *thread_name(struct observer *observer, uint64_t thread)
{
    const struct backtrace *backtrace = observer_sample(observer, thread);
    return backtrace_thread_name(backtrace, names_thread(observer->names, walk_thread_key(observer->walk)));
}

ON_EVERY_RELEASE(a_thread_goes_by_its_name_or_as_main_or_by_its_block)
{
    uint64_t block = vm_iseq(vm, LAYOUT->iseq_type_block, "b", "/jobs.rb", 7, 0);
    expect_text(thread_name(observer, vm_thread(vm, "worker", block, 0).address), "worker");
    expect_text(thread_name(observer, vm_thread(vm, NULL, block, 0).address), "/jobs.rb:7");
    expect_text(thread_name(observer, vm_thread(vm, NULL, 0, 0).address), "(Unnamed thread from native code)");
    expect_text(thread_name(observer, vm->main.address), "main");
    vm_put(vm, vm->main.address + LAYOUT->thread_name, vm_string(vm, "renamed"));
    expect_text(thread_name(observer, vm->main.address), "renamed");
}
