/* The live check, and the search for a VM's variables. */
#include "ruby/vm/check.h"
#include "ruby/vm/encodings.h"
#include "ruby/vm/vm_globals.h"

#include "support/expect.h"
#include "support/fixtures.h"
#include "support/vm.h"

#include <elf.h>

TestSuite(check, .timeout = TEST_TIMEOUT_SECONDS);

static bool passes(const struct vm *vm, const struct ruby_build *build, GError **error)
{
    g_autoptr(Walk) walk = walker_new(build, VM_BIAS, &vm->memory);
    return check_vm(walk, error) && check_names(walk, error);
}

Test(check, a_layout_passes_on_its_own_series_and_on_no_other)
{
    for (size_t running = 0; running < VM_RELEASE_COUNT; running++) {
        g_autoptr(Vm) vm = vm_new(VM_RELEASES[running], 20);
        cr_expect(passes(vm, &vm->build, NULL), "%s, with no frames", VM_RELEASES[running]);
        vm_run_example(vm);
        for (size_t tried = 0; tried < VM_RELEASE_COUNT; tried++) {
            struct ruby_build build = {vm_layout(VM_RELEASES[tried]).fields, vm->build.globals};
            g_autoptr(GError) error = NULL;
            cr_expect_eq(passes(vm, &build, &error), tried == running, "%s on %s", VM_RELEASES[tried],
                         VM_RELEASES[running]);
            cr_expect(tried == running || error_is(error, ERROR_MISMATCH));
        }
    }
}

Test(check, a_layout_with_one_member_out_of_place_is_refused)
{
    static const char *const MEMBERS[] = {
        "vm_main_thread", "vm_objspace", "thread_vm",  "thread_ec",      "thread_name",    "ec_thread",
        "ec_frame",       "frame_size",  "frame_iseq", "frame_ep",       "iseq_body",      "body_label",
        "body_path",      "class_path",  "gc_count",   "thread_pthread", "class_attached", NULL,
    };
    g_autoptr(Vm) vm = vm_new("3.4.8", 20);
    vm_run_example(vm);
    vm_collect(vm, true);
    for (size_t index = 0; index < LAYOUT_FIELD_COUNT; index++) {
        const struct layout_field *field = &LAYOUT_FIELDS[index];
        struct ruby_build build = vm->build;
        layout_set(&build.layout, field, layout_get(&build.layout, field) + 8);
        if (g_strv_contains(MEMBERS, field->name))
            cr_expect_not(passes(vm, &build, NULL), "%s", field->name);
    }
}

Test(check, a_vm_that_is_still_booting_is_not_a_mismatch)
{
    g_autoptr(Vm) vm = vm_new("3.1.2", 1);
    g_autoptr(GError) error = NULL;
    vm_put(vm, vm->address, 0);
    cr_expect_not(passes(vm, &vm->build, &error));
    cr_expect(error_is(error, ERROR_NOT_READY));
}

/* A binary without symbols, whose segments are those of the synthetic VM's. */
static struct ruby_binary *bare_binary(const struct vm *vm, uint16_t segments)
{
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segments[2];
    } file = {
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_phoff = sizeof(Elf64_Ehdr),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = segments},
        .segments = {{.p_type = PT_LOAD, .p_flags = PF_X, .p_filesz = VM_CONSTANTS_END, .p_memsz = VM_CONSTANTS_END},
                     {.p_type = PT_LOAD,
                      .p_flags = PF_W,
                      .p_vaddr = VM_CONSTANTS_END,
                      .p_memsz = VM_VARIABLES_END - VM_CONSTANTS_END}},
    };
    struct ruby_binary *binary = g_new0(struct ruby_binary, 1);
    binary->file = elf_file_of_bytes(&file, sizeof(file));
    binary->build.layout = vm->build.layout;
    return binary;
}

Test(check, the_variables_of_a_binary_without_symbols_are_found_by_what_they_point_to)
{
    for (size_t release = 0; release < VM_RELEASE_COUNT; release++) {
        g_autoptr(Vm) vm = vm_new(VM_RELEASES[release], 1);
        g_autoptr(RubyBinary) binary = bare_binary(vm, 2);
        vm_put(vm, VM_BIAS + VM_CONSTANTS_END, vm->main.address);
        struct ruby_image image = {binary, &vm->memory, VM_BIAS};
        g_autoptr(Walk) walk = walker_new(&binary->build, VM_BIAS, &vm->memory);
        cr_expect_eq(vm_globals_find_vm_pointer(&image, walk), VM_POINTER);
        cr_assert(vm_globals_complete(&image, walk, NULL));
        struct ruby_build *build = &walk->build;
        build->globals.vm_pointer = VM_POINTER;
        cr_expect_eq(build->globals.constant_end, VM_CONSTANTS_END);
        cr_expect(passes(vm, build, NULL), "%s", VM_RELEASES[release]);
    }
}

Test(check, shapes_are_found_wherever_a_ruby_keeps_them)
{
    for (size_t release = 0; release < VM_RELEASE_COUNT; release++) {
        g_autoptr(Vm) vm = vm_new(VM_RELEASES[release], 1);
        g_autoptr(RubyBinary) binary = bare_binary(vm, 2);
        vm_put(vm, VM_BIAS + VM_CONSTANTS_END, vm->thread_list);
        g_autoptr(Walk) walk = walker_new(&binary->build, VM_BIAS, &vm->memory);
        struct vm_globals *found = &walk->build.globals;
        found->vm_pointer = VM_POINTER;
        cr_assert(vm_globals_complete(&(struct ruby_image){binary, &vm->memory, VM_BIAS}, walk, NULL));
        cr_expect_eq(found->shape_tree, vm->build.globals.shape_tree, "%s", VM_RELEASES[release]);
        cr_expect_eq(found->complex_shape, vm->build.globals.complex_shape, "%s", VM_RELEASES[release]);
    }
}

Test(check, a_binary_whose_shapes_are_not_found_is_still_of_use)
{
    g_autoptr(Vm) vm = vm_new("3.4.8", 1);
    g_autoptr(RubyBinary) binary = bare_binary(vm, 2);
    vm_put(vm, VM_BIAS + VM_SHAPE_TREE, 0);
    g_autoptr(Walk) walk = walker_new(&binary->build, VM_BIAS, &vm->memory);
    cr_expect(vm_globals_complete(&(struct ruby_image){binary, &vm->memory, VM_BIAS}, walk, NULL));
    cr_expect_eq(walk->build.globals.shape_tree, 0);
}

static bool is_any_variable(G_GNUC_UNUSED void *context, G_GNUC_UNUSED uint64_t address, G_GNUC_UNUSED uint64_t value)
{
    return true;
}

Test(check, the_variable_that_a_symbol_names_is_tried_before_the_others)
{
    g_autoptr(Vm) vm = vm_new("3.4.8", 1);
    g_autoptr(RubyBinary) binary = bare_binary(vm, 2);
    vm_put(vm, VM_BIAS + VM_CONSTANTS_END, vm->main.address);
    struct ruby_image image = {binary, &vm->memory, VM_BIAS};
    cr_expect_eq(vm_globals_search_variables(&image, 0, is_any_variable, NULL), VM_CONSTANTS_END);
    cr_expect_eq(vm_globals_search_variables(&image, VM_SYMBOL_TABLE, is_any_variable, NULL), VM_SYMBOL_TABLE);
}

Test(check, a_binary_without_segments_has_no_variables)
{
    g_autoptr(Vm) vm = vm_new("3.1.2", 1);
    g_autoptr(RubyBinary) binary = bare_binary(vm, 0);
    g_autoptr(Walk) walk = walker_new(&binary->build, VM_BIAS, &vm->memory);
    cr_expect_not(vm_globals_complete(&(struct ruby_image){binary, &vm->memory, VM_BIAS}, walk, NULL));
}

Test(check, the_names_of_encodings_are_read_from_the_vm)
{
    static const char *const NAMES[] = {"ASCII-8BIT", "UTF-8", "US-ASCII", "UTF-16BE", "", "", "", "", "", "EUC-JP"};
    g_autoptr(Vm) vm = vm_new("3.1.2", 1);
    const struct ruby_layout *layout = &vm->build.layout;
    uint64_t table = vm_allocate(vm, G_N_ELEMENTS(NAMES) * layout->encoding_entry_size);
    for (size_t index = 0; index < G_N_ELEMENTS(NAMES); index++) {
        uint64_t name = vm_allocate(vm, 4096);
        vm_write(vm, name, NAMES[index], strlen(NAMES[index]));
        vm_put(vm, table + index * layout->encoding_entry_size + layout->encoding_entry_name, name);
    }
    vm_put(vm, VM_BIAS + VM_SPARE_VARIABLE, table);

    g_autoptr(RubyBinary) binary = bare_binary(vm, 2);
    cr_expect_not(encodings_wanted(binary, BYTES("plain"), 9));
    cr_expect(encodings_wanted(binary, BYTES("\xa4\xa2"), 9));
    expect_text(encodings_decode(binary, BYTES("\xa4\xa2"), 9), "\\xA4\\xA2");
    encodings_read(&(struct ruby_image){binary, &vm->memory, VM_BIAS});
    expect_text(encodings_decode(binary, BYTES("\xa4\xa2"), 9), "あ");
    expect_text(encodings_decode(binary, BYTES("\0a\0b"), 3), "ab");
    expect_text(encodings_decode(binary, BYTES("\xa4\xa2"), 200), "\\xA4\\xA2");
}
