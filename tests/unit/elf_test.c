/* ELF files, debug files and layouts from DWARF, on the builds of fixtures/mock_ruby.c. */
#include "binary/debug_file.h"

#include "ruby/layout/features.h"

#include "fixtures/mock_types.h"
#include "support/expect.h"
#include "support/fixtures.h"

#include "../fuzz/targets.h"

#include <elf.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

static char *root; /* a scratch folder */

static void set_up(void)
{
    root = g_dir_make_tmp("rbprof-unit-XXXXXX", NULL);
    cr_assert(root);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status;
    (void)type;
    (void)position;
    return remove(path);
}

static void tear_down(void)
{
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    g_free(root);
}

TestSuite(elf, .init = set_up, .fini = tear_down, .timeout = TEST_TIMEOUT_SECONDS);

static struct elf_file *open_fixture(const char *name)
{
    g_autofree char *path = fixture_path(name);
    struct elf_file *file = elf_file_open(path, NULL);
    cr_assert(file, "%s", path);
    return file;
}

/* Gives the whole path of `path` under the root, whose folders it makes. */
static char *prepare(const char *path)
{
    char *whole = g_build_filename(root, path, NULL);
    g_autofree char *folder = g_path_get_dirname(whole);
    g_mkdir_with_parents(folder, 0700);
    return whole;
}

static void install(const char *fixture, const char *path)
{
    g_autoptr(GBytes) bytes = fixture_bytes(fixture);
    g_autofree char *whole = prepare(path);
    cr_assert(g_file_set_contents(whole, g_bytes_get_data(bytes, NULL), (gssize)g_bytes_get_size(bytes), NULL));
}

static Elf64_Shdr *section_in(GByteArray *file, const char *name)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)file->data;
    Elf64_Shdr *section = (Elf64_Shdr *)(file->data + header->e_shoff);
    const char *names = (const char *)file->data + section[header->e_shstrndx].sh_offset;
    while (strcmp(names + section->sh_name, name) != 0)
        section++;
    return section;
}

Test(elf, symbols_and_strings_are_read)
{
    g_autoptr(ElfFile) file = open_fixture("dwarf5.so");
    expect_text(elf_file_string(file, elf_file_exported(file, "ruby_version")), "3.4.77");
    cr_expect_eq(elf_file_exported(file, "ruby_vers"), 0);
    cr_expect_eq(elf_file_exported(file, "current_vm"), 0);
    cr_expect_neq(elf_file_symbol(file, "current_vm"), 0);
    cr_expect_not(elf_file_imports(file, "rb_gc_count"));
    expect_text(elf_file_string(file, UINT64_MAX), NULL);
}

Test(elf, ruby_is_known_by_its_contents_and_not_by_its_name)
{
    g_autoptr(RubyBinary) binary = binary_of_file(open_fixture("stripped.so"), "/bin/anything");
    cr_assert(binary);
    cr_expect_str_eq(binary->release, "3.4.77");
    cr_expect_null(binary_of_file(elf_file_open("/proc/self/exe", NULL), "/bin/ruby"));
}

Test(elf, a_fifo_a_folder_and_a_script_are_refused_without_waiting)
{
    GError *error = NULL;
    g_autofree char *fifo = prepare("fifo");
    cr_assert_eq(mkfifo(fifo, 0600), 0);
    cr_expect_null(elf_file_open(fifo, &error));
    expect_error(error, "cannot read");
    cr_expect_null(elf_file_open(root, &error));
    expect_error(error, "directory");
    cr_expect_null(elf_file_open("Makefile", &error));
    expect_error(error, "not a 64-bit ELF");
}

Test(elf, a_file_cut_short_anywhere_is_survived)
{
    g_autoptr(GBytes) bytes = fixture_bytes("dwarf5.so");
    for (size_t size = 0; size < g_bytes_get_size(bytes); size += size < 512 ? 1 : 61)
        fuzz_elf(g_bytes_get_data(bytes, NULL), size);
}

Test(elf, a_file_cut_short_while_it_is_open_gives_nothing)
{
    install("dwarf5.so", "ruby");
    g_autofree char *path = prepare("ruby");
    g_autoptr(ElfFile) file = elf_file_open(path, NULL);
    cr_assert_eq(truncate(path, 0), 0);
    cr_expect_eq(elf_file_symbol(file, "ruby_version"), 0);
    cr_expect_not(layout_of_file(file, root, &(struct layout){0}, NULL));
}

Test(elf, any_word_of_a_section_header_may_be_huge)
{
    static const uint64_t HUGE_VALUES[] = {UINT64_MAX, INT64_MAX, UINT32_MAX};
    g_autoptr(GByteArray) file = g_bytes_unref_to_array(fixture_bytes("stripped.so"));
    for (size_t at = ((const Elf64_Ehdr *)file->data)->e_shoff; at < file->len; at += sizeof(uint64_t)) {
        uint64_t *place = (uint64_t *)(file->data + at);
        uint64_t original = *place;
        for (size_t index = 0; index < G_N_ELEMENTS(HUGE_VALUES); index++) {
            *place = HUGE_VALUES[index];
            fuzz_elf(file->data, file->len);
        }
        *place = original;
    }
}

Test(elf, dwarf_that_claims_to_inflate_to_gigabytes_is_refused)
{
    g_autoptr(GByteArray) bytes = g_bytes_unref_to_array(fixture_bytes("compressed.so"));
    uint64_t size = UINT64_C(1) << 40;
    memcpy(bytes->data + section_in(bytes, ".debug_info")->sh_offset + offsetof(Elf64_Chdr, ch_size), &size,
           sizeof(size));
    g_autoptr(ElfFile) file = elf_file_of_bytes(bytes->data, bytes->len);
    GError *error = NULL;
    cr_expect_not(layout_of_file(file, root, &(struct layout){0}, &error));
    expect_error(error, "over the limit");
}

static uint32_t first_bit_set(const void *object)
{
    const uint8_t *bytes = object;
    uint32_t bit = 0;
    while (!(bytes[bit / 8] >> bit % 8 & 1))
        bit++;
    return bit;
}

Test(elf, a_layout_from_any_form_of_dwarf_agrees_with_the_compiler)
{
    static const char *const FORMS[] = {"dwarf2.so", "dwarf4.so", "dwarf5.so", "compressed.so", "stripped.debug"};
    static const struct rb_thread_struct THREAD = {.status = 1};
    static const struct rb_objspace OBJSPACE = {.flags.during_gc = 1};
    for (size_t index = 0; index < G_N_ELEMENTS(FORMS); index++) {
        g_autoptr(ElfFile) file = open_fixture(FORMS[index]);
        g_autoptr(GError) error = NULL;
        struct layout layout = {.version = {3, 4, 77}};
        cr_assert(layout_of_file(file, root, &layout, &error), "%s: %s", FORMS[index], error->message);

        const struct ruby_layout *fields = &layout.fields;
        cr_expect_eq(fields->env_magic_mask, VM_FRAME_MAGIC_MASK);
        cr_expect_eq(fields->frame_size, sizeof(struct rb_control_frame_struct));
        cr_expect_eq(fields->body_first_line_size, sizeof(int));
        cr_expect_eq(fields->body_label, offsetof(struct rb_iseq_constant_body, location.label));
        cr_expect_eq(fields->proc_iseq, offsetof(rb_proc_t, block.as.captured.code.iseq));
        cr_expect_eq(fields->vm_main_thread, offsetof(struct rb_vm_struct, main_thread));
        cr_expect_eq(fields->thread_status, first_bit_set(&THREAD));
        cr_expect_eq(fields->gc_running, first_bit_set(&OBJSPACE));
        cr_expect_not(layout_has(fields->vm_ractors));
    }
}

Test(elf, dwarf_that_lacks_a_counter_of_the_collector_loses_gc_time_and_names_the_counter)
{
    g_autoptr(ElfFile) whole = open_fixture("dwarf5.so");
    g_autoptr(ElfFile) changed = open_fixture("new_collector.so");
    struct layout layout = {.version = {9, 0, 0}};
    cr_assert(layout_of_file(whole, root, &layout, NULL));
    expect_text(feature_problem(&layout.fields, false, FEATURE_GC), NULL);
    cr_assert(layout_of_file(changed, root, &layout, NULL));
    expect_text(feature_problem(&layout.fields, false, FEATURE_GC),
                "its layout does not describe the collector: it lacks gc_major_count "
                "(rb_objspace.profile.major_gc_count)");
}

Test(elf, dwarf_that_lacks_what_a_stack_needs_is_told_from_no_dwarf)
{
    g_autoptr(ElfFile) changed = open_fixture("new_frames.so");
    g_autoptr(ElfFile) stripped = open_fixture("stripped.so");
    struct layout layout = {.version = {9, 0, 0}};
    GError *error = NULL;
    cr_assert_not(layout_of_file(changed, root, &layout, &error));
    cr_expect(error_is(error, ERROR_MISMATCH));
    expect_error(error, "it lacks ec_frame (rb_execution_context_struct.cfp)");
    cr_assert_not(layout_of_file(stripped, root, &layout, &error));
    cr_expect_not(error_is(error, ERROR_MISMATCH));
    expect_error(error, "no DWARF");
}

Test(elf, a_debug_file_alone_gives_its_release_by_its_macros)
{
    g_autoptr(ElfFile) with = open_fixture("macros.so");
    g_autoptr(ElfFile) without = open_fixture("dwarf5.so");
    struct layout layout = {0};
    GError *error = NULL;
    cr_expect_not(layout_of_file(without, root, &layout, &error));
    expect_error(error, "which release");
    cr_assert(layout_of_file(with, root, &layout, NULL));
    cr_expect(layout.version.major == 3 && layout.version.minor == 4 && layout.version.patch == 77);
}

/* In the sandbox, which asks this process for each file. */
static bool finds_dwarf_as(uid_t user, const char *path, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_new();
    g_autoptr(Parser) parser = parser_new_slow(sandbox, PARSER_MAX_BYTES);
    g_autoptr(ElfFile) file = open_fixture("stripped.so");
    struct target_root target = target_root_at(root, user);
    return ruby_parse_dwarf(parser, &(struct dwarf_request){elf_file_descriptor(file), path, &target, MEBIBYTE},
                            &(struct layout){.version = {3, 4, 77}}, error);
}

static bool finds_dwarf(GError **error)
{
    return finds_dwarf_as(geteuid(), "/mock/lib/libruby.so", error);
}

Test(elf, a_debug_file_is_found_in_each_place_that_a_debugger_looks)
{
    g_autoptr(ElfFile) file = open_fixture("stripped.so");
    g_autofree char *id = elf_file_build_id(file);
    g_autofree char *by_id = g_strdup_printf("/usr/lib/debug/.build-id/%.2s/%s.debug", id, id + 2);
    const char *const places[] = {by_id, "/mock/lib/stripped.debug", "/mock/lib/.debug/stripped.debug",
                                  "/usr/lib/debug/mock/lib/stripped.debug"};
    for (size_t index = 0; index < G_N_ELEMENTS(places); index++) {
        install("stripped.debug", places[index]);
        cr_expect(finds_dwarf(NULL), "%s", places[index]);
        g_autofree char *whole = prepare(places[index]);
        remove(whole);
    }
}

Test(elf, the_debug_file_of_another_build_is_not_used)
{
    GError *error = NULL;
    install("dwarf4.so", "/mock/lib/stripped.debug");
    cr_expect_not(finds_dwarf(&error));
    expect_error(error, "no DWARF");
}

Test(elf, a_binary_is_not_taken_for_its_debug_file_of_the_same_name)
{
    install("stripped.so", "/mock/lib/stripped.debug");
    install("stripped.debug", "/usr/lib/debug/mock/lib/stripped.debug");
    cr_expect(finds_dwarf(NULL));
}

Test(elf, a_link_to_a_debug_file_does_not_lead_out_of_the_root)
{
    g_autofree char *outside = fixture_path("stripped.debug");
    g_autofree char *link = prepare("/mock/lib/stripped.debug");
    cr_assert_eq(symlink(outside, link), 0);
    cr_expect_not(finds_dwarf(NULL));
}

Test(elf, a_debug_file_is_not_sought_beside_the_same_path_on_the_host)
{
    g_autofree char *beside_its_debug_file = fixture_path("stripped.so");
    cr_expect_not(finds_dwarf_as(geteuid(), beside_its_debug_file, NULL));
}

Test(elf, a_debug_file_that_the_target_may_not_read_is_not_used)
{
    const uid_t stranger = geteuid() + 12345;
    g_autofree char *path = prepare("/stripped.debug");
    install("stripped.debug", "/stripped.debug");
    cr_assert(chmod(root, 0755) == 0 && chmod(path, 0644) == 0);
    cr_expect(finds_dwarf_as(stranger, "/libruby.so", NULL));
    cr_assert_eq(chmod(path, 0600), 0);
    cr_expect_not(finds_dwarf_as(stranger, "/libruby.so", NULL));
}

/* linked.so says that its DWARF continues in ../common.debug, which has the build id of dwarf5.so. */
static bool reads_linked_dwarf(GError **error)
{
    g_autoptr(ElfFile) file = open_fixture("linked.so");
    return layout_of_file(file, root, &(struct layout){.version = {3, 4, 77}}, error);
}

Test(elf, dwarf_may_continue_in_one_regular_file)
{
    GError *error = NULL;
    g_autofree char *path = prepare("/mock/common.debug");
    cr_assert_eq(mkfifo(path, 0600), 0);
    cr_expect_not(reads_linked_dwarf(&error));
    expect_error(error, "continues in /mock/common.debug");
    install("dwarf4.so", "/mock/common.debug");
    cr_expect_not(reads_linked_dwarf(&error));
    expect_error(error, "of another build");
    install("linked.so", "/mock/common.debug");
    cr_expect_not(reads_linked_dwarf(&error));
    expect_error(error, "in yet another");
    install("dwarf5.so", "/mock/common.debug");
    cr_expect(reads_linked_dwarf(NULL));
}
