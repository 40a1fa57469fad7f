/* The unwinder, on this process's own stack, and the names of what it finds. */
#include "native/kernel.h"
#include "native/modules/symbols.h"
#include "native/unwind.h"
#include "profile/labels.h"
#include "support/expect.h"
#include "support/fixtures.h"
#include "support/scratch.h"
#include "util/clock.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/auxv.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    COPY_BYTES = 32 * 1024
};

static struct sandbox *sandbox;
static struct modules *modules;
static struct space *space;
static struct native_capture *capture;
static struct machine_stack stack;

static void set_up(void)
{
    scratch_enter();
    sandbox = sandbox_new();
    modules = modules_new(sandbox);
    space = space_new(modules, getpid(), NULL);
    capture = g_malloc0(sizeof(*capture) + COPY_BYTES);
}

static void tear_down(void)
{
    g_free(capture);
    space_free(space);
    modules_free(modules);
    sandbox_free(sandbox);
    scratch_leave();
}

TestSuite(unwind, .init = set_up, .fini = tear_down, .timeout = TEST_TIMEOUT_SECONDS);

/* The kernel does the copying, which the sanitizer would object to. */
static void take_capture(void)
{
    ucontext_t context;
    getcontext(&context);
#if defined(__x86_64__)
    static const int ORDER[] = {REG_R15, REG_R14, REG_R13, REG_R12, REG_RBP, REG_RBX};
    for (size_t index = 0; index < G_N_ELEMENTS(ORDER); index++)
        capture->general[index] = (uint64_t)context.uc_mcontext.gregs[ORDER[index]];
    capture->ip = (uint64_t)context.uc_mcontext.gregs[REG_RIP];
    capture->sp = (uint64_t)context.uc_mcontext.gregs[REG_RSP];
#else
    memcpy(capture->general, context.uc_mcontext.regs, sizeof(capture->general));
    capture->ip = context.uc_mcontext.pc;
    capture->sp = context.uc_mcontext.sp;
#endif
    g_autoptr(Memory) memory = memory_open(getpid(), NULL);
    capture->stack_start = capture->sp;
    capture->stack_bytes = (uint32_t)pread(memory->fd, capture->stack, COPY_BYTES, (off_t)capture->sp);
}

static void capture_in_library(void (*callback)(void))
{
    g_autofree char *path = fixture_path("unwound.so");
    void *symbol = dlsym(dlopen(path, RTLD_NOW), "mock_outer");
    void (*outer)(void (*)(void), size_t);
    memcpy(&outer, &symbol, sizeof(outer));
    outer(callback, 777);
}

/* The names of the frames that are the mock library's, or that took the capture. */
static char *unwound(void)
{
    unwind(&stack, space, capture, (struct address_range){0}, true);
    GString *text = g_string_new(NULL);
    for (uint32_t index = 0; index < stack.count; index++) {
        const char *name = stack.frames[index].site ? stack.frames[index].site->frame.name : "";
        if (g_str_has_prefix(name, "mock_") || strcmp(name, "take_capture") == 0)
            g_string_append_printf(text, "%s ", name);
    }
    return g_string_free(text, FALSE);
}

static void refresh(void)
{
    cr_assert(space_refresh(space, 1, monotonic_ns(), false));
}

Test(unwind, a_library_that_was_loaded_since_is_unwound_once_the_mappings_are_read_again)
{
    capture_in_library(take_capture);
    expect_text(unwound(), "take_capture ");
    cr_expect(stack.lost && !stack.whole);

    refresh();
    expect_text(unwound(), "take_capture mock_sized mock_large mock_outer ");
    cr_expect(stack.whole);
}

Test(unwind, mappings_are_not_read_again_for_a_sample_from_before_the_last_reading_or_with_no_change)
{
    uint64_t earlier_ns = monotonic_ns();
    refresh();
    cr_expect_not(space_refresh(space, 1, monotonic_ns(), false));
    cr_expect_not(space_refresh(space, 2, earlier_ns, true));
}

Test(unwind, a_child_keeps_its_parents_files_when_it_cannot_be_read)
{
    capture_in_library(take_capture);
    refresh();
    struct space *parent = space;
    space = space_new(modules, INT32_MAX, parent);
    space_free(parent);
    space_refresh(space, 2, monotonic_ns(), true);
    modules_trim(modules);

    expect_text(unwound(), "take_capture mock_sized mock_large mock_outer ");
}

#if defined(__x86_64__)
static void on_signal(int number)
{
    (void)number;
    take_capture();
}

static void raise_signal(void)
{
    sigaction(SIGURG, &(struct sigaction){.sa_handler = on_signal}, NULL);
    raise(SIGURG);
}

Test(unwind, a_signal_handler_leads_to_the_code_that_was_interrupted)
{
    capture_in_library(raise_signal);
    refresh();
    expect_text(unwound(), "take_capture mock_sized mock_large mock_outer ");
}
#endif

Test(unwind, a_copy_that_is_cut_short_gives_the_start_of_the_true_stack_and_is_not_whole)
{
    capture_in_library(take_capture);
    refresh();
    g_autofree char *all = unwound();
    for (capture->stack_bytes = 0; capture->stack_bytes < 3000; capture->stack_bytes += 37) {
        g_autofree char *part = unwound();
        cr_expect(g_str_has_prefix(all, part) && !strstr(part, "mock_outer") && !stack.whole, "%s", part);
    }
}

Test(unwind, any_bytes_for_a_stack_end_the_unwinding_within_its_bounds)
{
    capture_in_library(take_capture);
    refresh();
    g_autoptr(GRand) random = g_rand_new_with_seed(TEST_SEED);
    for (int round = 0; round < 500; round++) {
        uint32_t words = capture->stack_bytes / 8;
        uint64_t word;
        memcpy(&word, capture->stack + (size_t)8 * random_below(random, words), sizeof(word));
        for (int place = 0; place < 20; place++)
            memcpy(capture->stack + (size_t)8 * random_below(random, words), &word, sizeof(word));
        g_free(unwound());
        cr_assert(stack.count >= 1 && stack.count <= words + 1);
    }
}

Test(unwind, the_vdso_has_tables_too)
{
    const struct region *region = space_find(space, getauxval(AT_SYSINFO_EHDR));
    cr_assert(region && region->module);
    g_autoptr(ElfFile) vdso = elf_file_new(dup(elf_file_descriptor(module_file(region->module, getpid()))), NULL);
    uint64_t address =
        elf_file_exported(vdso, G_N_ELEMENTS(capture->general) == 15 ? "__vdso_time" : "__kernel_clock_getres");
    const struct code_site *site = module_site(region->module, address, false, getpid());
    cr_expect(site->rule && site->function->named);
    cr_expect_str_eq(site->frame.file, "[vdso]");
}

Test(unwind, generated_code_takes_in_the_room_that_is_reserved_after_it)
{
    g_autoptr(Maps) maps = maps_parse("1000-2000 ---p 00000000 00:00 0\n"
                                      "3000-4000 r-xp 00000000 00:00 0    [anon:Ruby:rb_yjit_reserve_addr_space]\n"
                                      "4000-9000 ---p 00000000 00:00 0\n"
                                      "9000-a000 r-xp 00000000 08:01 7    /lib/a.so\n"
                                      "b000-c000 r-xp 00000000 00:00 0    [vdso]\n");
    cr_assert_eq(maps->generated->len, 1);
    struct address_range range = g_array_index(maps->generated, struct address_range, 0);
    cr_expect(range.start == 0x3000 && range.end == 0x9000 && maps->vdso.start == 0xb000 && maps->mappings->len == 1);
}

Test(unwind, symbols_are_demangled_and_lose_their_versions_and_suffixes)
{
    expect_text(symbol_to_name("_ZNSt6vectorIiSaIiEE9push_backERKi"),
                "std::vector<int, std::allocator<int> >::push_back");
    expect_text(symbol_to_name("_ZN4shop4Cart5totalEl.cold"), "shop::Cart::total");
    expect_text(symbol_to_name("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
    expect_text(symbol_to_name("_RNvNtCs1234_4shop6parser5parse"), "shop::parser::parse");
    expect_text(symbol_to_name("memcpy@@GLIBC_2.14"), "memcpy");
    expect_text(symbol_to_name("gc_mark.isra.0.part.1"), "gc_mark");
    expect_text(symbol_to_name("_Znot mangled"), "_Znot mangled");
}

Test(unwind, a_symbol_that_doubles_with_each_part_is_cut)
{
    g_autoptr(GString) symbol = g_string_new("_Z1fI1AIiiE");
    for (const char *part = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *part; part++)
        g_string_append_printf(symbol, "S0_IS%c_S%c_E", *part, *part);
    g_string_append(symbol, "Evv");
    g_autofree char *name = symbol_to_name(symbol->str);
    cr_expect(g_str_has_prefix(name, "f<A<int, int>, A<A<int, int>, A<int, int> >") && strlen(name) == 1024, "%s",
              name);
}

/* Leaf first. */
static char *kernel_stack(const char *kallsyms, const uint64_t *addresses, uint32_t count, bool waiting)
{
    static struct backtrace backtrace;
    backtrace.count = 0;
    unlink("kallsyms");
    scratch_write("kallsyms", kallsyms, strlen(kallsyms));
    struct kernel_names *names = kernel_names_new("kallsyms");
    if (addresses)
        kernel_add_frames(names, &backtrace, addresses, count, waiting);
    else
        kernel_add_listed_frames(names, &backtrace, kallsyms);
    GString *text = g_string_new(NULL);
    for (uint32_t index = 0; index < backtrace.count; index++) {
        cr_expect_str_eq(backtrace.entries[index].frame->file, FILE_KERNEL);
        g_string_append_printf(text, "%s;", backtrace.entries[index].frame->name);
    }
    kernel_names_free(names);
    return g_string_free(text, FALSE);
}

Test(unwind, kernel_frames_are_named_without_the_hook_and_never_by_a_guess)
{
    static const char KALLSYMS[] = "1000 T hook\n2000 t __schedule\n3000 t read.isra.0\t[disk]\n3100 D data\n"
                                   "4000 T _etext\n";
    static const uint64_t ADDRESSES[] = {0x1010, 0x3000, 0x3200, 0x4010, 0x900000};
    expect_text(kernel_stack(KALLSYMS, ADDRESSES, 5, false), "hook;__schedule;read;In the kernel;");
    expect_text(kernel_stack(KALLSYMS, ADDRESSES, 3, true), "__schedule;read;");
    expect_text(kernel_stack("0000 T hook\n", ADDRESSES, 5, false), "In the kernel;");
    expect_text(kernel_stack("[<0>] poll+0x3d/0x5a\n[<0>] 0xffff\n[<0>] entry+0x1/0x2 [x]\n", NULL, 0, true),
                "poll;entry;");
    expect_text(kernel_stack("", NULL, 0, true), "In the kernel;");
}
