/* Which fibers a stack goes on through. */
#include "support/expect.h"
#include "support/observer.h"
#include "walk/threads/fibers.h"

#define LAYOUT (&vm->build.layout)
#define expect_methods(expected) expect_text(methods_of(vm), expected)

enum kind {
    BLOCKING,
    NON_BLOCKING,
    ENUMERATOR, /* non-blocking, as from Ruby 3.3 */
};

TestSuite(resumers, .timeout = TEST_TIMEOUT_SECONDS);

static void call(struct vm *vm, const char *method)
{
    vm_call(vm, vm_class(vm, "A", 0), method);
}

/* Makes it the main thread's running fiber, in one method. The first is the root. */
static uint64_t start_fiber(struct vm *vm, enum kind kind, uint64_t resumer, const char *method)
{
    uint64_t fiber = vm_allocate(vm, WALK_STRUCT_BYTES);
    uint64_t thread = vm->main.address;
    vm->main = vm_thread(vm, NULL, vm_iseq(vm, LAYOUT->iseq_type_block, "block", "/app.rb", 1, 0), 3000);
    uint64_t proc = vm_get(vm, vm->main.address + LAYOUT->thread_proc);
    for (uint32_t offset = 0; offset < WALK_EC_BYTES; offset += WORD)
        vm_put(vm, fiber + LAYOUT->fiber_ec + offset, vm_get(vm, vm->main.ec + offset));
    vm->main.address = thread;
    vm->main.ec = fiber + LAYOUT->fiber_ec;
    vm_put(vm, vm->main.ec + LAYOUT->ec_thread, thread);
    vm_put(vm, thread + LAYOUT->thread_ec, vm->main.ec);
    if (!vm_get(vm, thread + LAYOUT->thread_root_fiber))
        vm_put(vm, thread + LAYOUT->thread_root_fiber, fiber);

    vm_put(vm, fiber + LAYOUT->fiber_proc, proc);
    vm_put(vm, fiber + LAYOUT->fiber_resumer, resumer);
    if (kind == ENUMERATOR)
        vm_put_bits(vm, vm_get(vm, proc + LAYOUT->data_pointer), (uint64_t)LAYOUT->proc_block_type * 8, 8,
                    LAYOUT->block_type_iseq + 1);
    if (layout_has(LAYOUT->fiber_blocking))
        vm_put_bits(vm, fiber, LAYOUT->fiber_blocking, 1, kind == BLOCKING);
    call(vm, method);
    return fiber;
}

static struct vm *vm_with_scheduler(void)
{
    struct vm *vm = vm_new("3.4.8", 1);
    vm_put(vm, vm->main.address + LAYOUT->thread_scheduler, vm_allocate(vm, WALK_SLOT_BYTES));
    return vm;
}

static char *methods_of(struct vm *vm)
{
    g_autoptr(Observer) observer = observer_new(vm);
    const struct backtrace *backtrace = observer_sample(observer, vm->main.address);
    GString *text = g_string_new(NULL);
    for (uint32_t index = 0; index < backtrace->count; index++)
        g_string_append_printf(text, "%s%s", index ? " " : "", backtrace->entries[index].frame->name);
    return g_string_free(text, FALSE);
}

Test(resumers, without_a_scheduler_every_resumer_is_a_caller)
{
    for (size_t index = 0; index < VM_RELEASE_COUNT; index++) {
        g_autoptr(Vm) vm = vm_new(VM_RELEASES[index], 1);
        uint64_t root = start_fiber(vm, BLOCKING, 0, "root");
        start_fiber(vm, ENUMERATOR, start_fiber(vm, NON_BLOCKING, root, "plain"), "rows");
        expect_methods("A#rows A#plain A#root");
    }
}

Test(resumers, a_task_that_a_scheduler_resumes_stands_alone_but_for_its_enumerators)
{
    g_autoptr(Vm) vm = vm_with_scheduler();
    uint64_t parent = start_fiber(vm, NON_BLOCKING, start_fiber(vm, BLOCKING, 0, "loop"), "parent");
    expect_methods("A#parent");
    uint64_t child = start_fiber(vm, NON_BLOCKING, parent, "child");
    expect_methods("A#child");
    start_fiber(vm, ENUMERATOR, child, "rows");
    expect_methods("A#rows A#child");
}

Test(resumers, a_task_that_was_transferred_to_is_the_caller_of_all_that_it_resumes)
{
    g_autoptr(Vm) vm = vm_with_scheduler();
    start_fiber(vm, BLOCKING, 0, "loop");
    start_fiber(vm, NON_BLOCKING, start_fiber(vm, NON_BLOCKING, 0, "task"), "plain");
    expect_methods("A#plain A#task");
}

Test(resumers, a_fiber_that_is_yielding_to_the_root_still_has_it_as_its_caller)
{
    g_autoptr(Vm) vm = vm_new("3.4.8", 1);
    uint64_t root = start_fiber(vm, BLOCKING, 0, "root");
    uint64_t fiber = start_fiber(vm, ENUMERATOR, 0, "rows");
    vm_put_bits(vm, root, LAYOUT->fiber_status, 2, LAYOUT->fiber_running);
    expect_methods("A#rows");
    vm_put_bits(vm, fiber, LAYOUT->fiber_yielding, 1, 1);
    expect_methods("A#rows A#root");
}

Test(resumers, before_ruby_3_the_resumer_of_a_fiber_that_was_transferred_to_is_not_trusted)
{
    g_autoptr(Vm) vm = vm_new("2.7.2", 1);
    uint64_t fiber = start_fiber(vm, BLOCKING, start_fiber(vm, BLOCKING, 0, "root"), "other");
    vm_put_bits(vm, fiber, LAYOUT->fiber_transferred, 1, 1);
    expect_methods("A#other");
}

Test(resumers, a_resumer_that_cannot_be_read_or_is_another_threads_is_an_unknown_frame)
{
    g_autoptr(Vm) vm = vm_new("3.4.8", 1);
    uint64_t root = start_fiber(vm, BLOCKING, 0, "root");
    uint64_t fiber = start_fiber(vm, ENUMERATOR, root, "rows");
    vm_put(vm, root + LAYOUT->fiber_ec + LAYOUT->ec_thread, vm->address);
    expect_methods("A#rows Unknown Frame");
    vm_put(vm, fiber + LAYOUT->fiber_resumer, 1ULL << 40);
    expect_methods("A#rows Unknown Frame");
}

Test(resumers, a_circle_of_resumers_is_cut)
{
    g_autoptr(Vm) vm = vm_new("3.4.8", 1);
    start_fiber(vm, BLOCKING, 0, "root");
    uint64_t fiber = start_fiber(vm, ENUMERATOR, 0, "rows");
    vm_put(vm, fiber + LAYOUT->fiber_resumer, fiber);
    g_autofree char *methods = methods_of(vm);
    cr_expect(g_str_has_suffix(methods, "A#rows Truncated Frames"), "%s", methods);
}

Test(resumers, deep_fibers_keep_the_outermost_root_at_the_largest_limit)
{
    g_autoptr(Vm) vm = vm_new("3.4.8", 1);
    uint64_t iseq = vm_iseq(vm, LAYOUT->iseq_type_method, "descend", "/app.rb", 10, 0);
    uint64_t entry = vm_method_entry(vm, vm_class(vm, "A", 0), NULL, 0);
    uint64_t fiber = 0;
    for (int count = 0; count < 8; count++) {
        fiber = start_fiber(vm, BLOCKING, fiber, count ? "inner" : "root");
        for (int depth = 0; depth < 1400; depth++)
            vm_push(vm, &vm->main, iseq, entry, 0);
    }
    g_autofree char *methods = methods_of(vm);
    g_auto(GStrv) parts = g_strsplit(methods, "Truncated Frames", -1);
    cr_expect(g_str_has_suffix(methods, "A#descend A#root"));
    cr_expect_eq(g_strv_length(parts), 2);
}
