/* What is learnt from machine code, which is that of fixtures/mock_ruby.c. */
#include "binary/code/common_forms.h"
#include "ruby/symbols/half_push.h"
#include "ruby/vm/vm_globals.h"

#include "fixtures/mock_types.h"
#include "support/expect.h"
#include "support/fixtures.h"

TestSuite(code, .timeout = TEST_TIMEOUT_SECONDS);

Test(code, the_collector_is_found_by_following_rb_gc_count)
{
    struct ruby_process *process = own_process();
    g_autoptr(Memory) memory = memory_open(ruby_process_pid(process), NULL);
    cr_assert(memory);
    g_autofree char *file = fixture_path("padded.so");
    g_autoptr(RubyBinary) binary = binary_of_file(elf_file_open(file, NULL), file);
    struct ruby_image image = {binary, memory, ruby_process_bias(process)};
    struct collector_path path;
    g_autoptr(GError) error = NULL;
    cr_expect_not(vm_globals_trace_collector(&image, &path, &error));
    cr_expect(error_is(error, ERROR_NOT_READY));

    static struct rb_objspace objspace;
    static struct rb_vm_struct vm;
    vm.objspace = (word)&objspace;
    ((void (*)(const struct rb_vm_struct *))own_symbol("mock_set_vm"))(&vm);
    cr_assert(vm_globals_trace_collector(&image, &path, NULL));
    cr_expect_eq(path.vm_pointer, elf_file_symbol(image.binary->file, "current_vm"));
    cr_expect_eq(path.vm_objspace, offsetof(struct rb_vm_struct, objspace));
    cr_expect_eq(path.gc_count, offsetof(struct rb_objspace, profile.count));
}

#ifdef __x86_64__

enum {
    R13 = 2,
    RSI = 13,
    RDI = 14,
    TOP_FRAME = 0x70000,
    TOP_EP = 0x50000,
};

static bool half_pushed_at(const char *place, uint64_t rdi)
{
    struct ruby_process *process = own_process();
    struct interruption at = {
        .ip = own_symbol(place), .top_frame = TOP_FRAME, .top_ep = TOP_EP, .registers = {[RSI] = TOP_EP, [RDI] = rdi}};
    cr_assert(at.ip, "no %s", place);
    return top_frame_is_half_pushed(ruby_process_binary(process), ruby_process_bias(process), &at);
}

Test(code, a_frame_is_half_pushed_while_its_iseq_or_environment_is_yet_to_be_written)
{
    static const char *const PLACES[] = {"stores_iseq", "stores_ep", "stores_vector", "stores_environment"};
    for (size_t index = 0; index < G_N_ELEMENTS(PLACES); index++)
        cr_expect(half_pushed_at(PLACES[index], TOP_FRAME), "%s", PLACES[index]);
}

Test(code, a_store_on_a_branch_counts_only_in_ruby_2)
{
    struct ruby_binary *binary = ruby_process_binary(own_process());
    layout_set_series_fields(&binary->build.layout, (struct ruby_version){2, 7, 8});
    cr_expect(half_pushed_at("stores_on_a_branch", TOP_FRAME));
    layout_set_series_fields(&binary->build.layout, (struct ruby_version){3, 0, 0});
    cr_expect_not(half_pushed_at("stores_on_a_branch", TOP_FRAME));
}

Test(code, a_frame_is_whole_when_the_code_only_runs_it_or_pushes_the_next)
{
    static const char *const PLACES[] = {"stores_pc",       "stores_next_frame", "loads_iseq",
                                         "loses_the_frame", "calls_first",       "dispatches_first"};
    for (size_t index = 0; index < G_N_ELEMENTS(PLACES); index++)
        cr_expect_not(half_pushed_at(PLACES[index], TOP_FRAME), "%s", PLACES[index]);
}

Test(code, a_frame_is_whole_when_no_register_points_near_it)
{
    cr_expect_not(half_pushed_at("stores_environment", 0));
}

/* Copies the code as the kernel does for a JIT's. r13 holds the caller's frame, and rdi points to the top one's
 * address. */
static bool half_pushed_in_jit_at(const char *place)
{
    struct interruption at = {.ip = 0x90000,
                              .top_frame = TOP_FRAME,
                              .top_frame_pointer = 0x30000,
                              .top_ep = TOP_EP,
                              .registers = {[R13] = TOP_FRAME + 56, [RDI] = 0x30000},
                              .outside_binary = 1};
    memcpy(at.code, (const void *)own_symbol(place), sizeof(at.code));
    return top_frame_is_half_pushed(ruby_process_binary(own_process()), ruby_process_bias(own_process()), &at);
}

Test(code, a_frame_is_half_pushed_by_jit_code_that_reloads_its_address)
{
    struct ruby_binary *binary = ruby_process_binary(own_process());
    layout_set_series_fields(&binary->build.layout, (struct ruby_version){3, 3, 0});
    cr_expect_not(half_pushed_in_jit_at("reloads_the_frame"));
    layout_set_series_fields(&binary->build.layout, (struct ruby_version){3, 1, 2});
    cr_expect(half_pushed_in_jit_at("reloads_the_frame"));
    cr_expect_not(half_pushed_in_jit_at("stores_pc"));
    cr_expect_not(half_pushed_in_jit_at("spins"));
}

/* All that the search for a half-pushed frame takes from an instruction. */
static char *meaning_of(const struct instruction *instruction)
{
    struct machine machine = {.bias = 0x100000, .known = (1U << GENERAL_REGISTERS) - 1};
    for (size_t number = 0; number < GENERAL_REGISTERS; number++)
        machine.values[number] = (number + 1) * UINT64_C(0x10000000019);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%u bytes;", instruction->length);
    uint64_t address;
    if (instruction->effect >= EFFECT_CALL) {
        bool direct = instruction->base == REGISTER_BIAS && !instruction->indirect;
        g_string_append_printf(text, " effect %u to %lx", instruction->effect, direct ? instruction->offset : 0);
        return g_string_free(text, FALSE);
    }
    if (instruction->effect == EFFECT_STORE && machine_operand(&machine, instruction, &address))
        g_string_append_printf(text, " stores %u at %lx;", instruction->width, address);
    if (instruction->effect == EFFECT_LOAD && register_mask(instruction->value) &&
        machine_operand(&machine, instruction, &address))
        g_string_append_printf(text, " loads %u from %lx;", instruction->value, address);
    machine_step(&machine, instruction);
    for (size_t number = 0; number < GENERAL_REGISTERS; number++)
        g_string_append_printf(text, " %lx", machine.known >> number & 1 ? machine.values[number] : 0);
    return g_string_free(text, FALSE);
}

Test(code, the_common_forms_of_instruction_mean_what_the_disassembler_says)
{
    static const uint8_t PREFIXES[] = {0x66, 0xf2, 0xf3, 0x64};
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    struct code *code = code_new(NULL, NULL);
    uint32_t known = 0;
    for (uint32_t trial = 0; trial < 60000; trial++) {
        uint8_t bytes[15];
        for (size_t index = 0; index < sizeof(bytes); index++)
            bytes[index] = (uint8_t)g_rand_int(random);
        size_t at = 0;
        if (trial % 4 == 0)
            bytes[at++] = PREFIXES[bytes[14] % sizeof(PREFIXES)];
        if (g_rand_boolean(random))
            bytes[at++] = 0x40 | (bytes[13] & 0xf);
        if (trial % 3 == 0)
            bytes[at] = 0x0f;
        struct instruction common, full;
        if (!common_form_decode(bytes, sizeof(bytes), TOP_FRAME, &common))
            continue;
        known++;
        bool valid = code_decode_bytes(code, bytes, sizeof(bytes), TOP_FRAME, &full);
        g_autofree char *found = meaning_of(&common);
        g_autofree char *wanted = valid ? meaning_of(&full) : NULL;
        if (g_strcmp0(found, wanted) != 0 || common_form_decode(bytes, common.length - 1U, TOP_FRAME, &common))
            cr_expect_fail("%02x %02x %02x %02x %02x: %s, not %s", bytes[0], bytes[1], bytes[2], bytes[3], bytes[4],
                           found, wanted);
    }
    cr_expect_gt(known, 15000);
    code_free(code);
}

Test(code, the_search_for_a_store_ends_in_an_endless_loop)
{
    layout_set_series_fields(&ruby_process_binary(own_process())->build.layout, (struct ruby_version){2, 7, 8});
    cr_expect_not(half_pushed_at("loops", TOP_FRAME));
    cr_expect_not(half_pushed_at("spins", TOP_FRAME));
}

#endif
