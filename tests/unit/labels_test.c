/* The `state` and GC labels, from the facts that the walker gathers. */
#include "ruby/symbols/gc_labels.h"
#include "ruby/threads/state.h"

#include "support/expect.h"
#include "support/vm.h"

#include <sys/stat.h>
#include <sys/syscall.h>

#define expect_state(expected, leaf, ...) \
    cr_expect_str_eq(state_under(leaf, "", (struct wait_facts){__VA_ARGS__}), expected)

TestSuite(state, .timeout = TEST_TIMEOUT_SECONDS);
TestSuite(gc_labels, .timeout = TEST_TIMEOUT_SECONDS);

/* `library` is empty for a method of Ruby's own. */
static const char *state_under(const char *leaf, const char *library, struct wait_facts facts)
{
    g_autofree struct backtrace *backtrace = g_new0(struct backtrace, 1);
    g_autofree char *name = g_strdup(leaf);
    g_autofree char *file = g_strdup(library);
    struct ruby_frame frame = {.name = name, .file = file, .kind = file[0] ? FRAME_KIND_EXTENSION : FRAME_KIND_CORE};
    backtrace->entries[backtrace->count++].frame = &frame;
    return thread_state_name(thread_state_of(&facts, backtrace));
}

Test(state, the_kind_of_descriptor_tells_network_from_disk_and_pipes)
{
    expect_state("network", "IO#read", .syscall = SYS_read, .descriptor_mode = S_IFSOCK);
    expect_state("network", "IO#wait_readable", .syscall = SYS_ppoll, .descriptor_mode = S_IFSOCK);
    expect_state("disk", "IO#read", .syscall = SYS_read, .descriptor_mode = S_IFREG);
    expect_state("disk", "IO#fsync", .syscall = SYS_fsync, .descriptor_mode = S_IFDIR);
    expect_state("waiting", "IO#read", .syscall = SYS_read, .descriptor_mode = S_IFIFO);
    expect_state("waiting", "IO#gets", .syscall = SYS_read, .descriptor_mode = S_IFCHR);
}

Test(state, the_system_call_decides_whatever_the_method_is_called)
{
    expect_state("sleeping", "Native.call", .syscall = SYS_clock_nanosleep);
    expect_state("blocked", "Native.call", .syscall = SYS_flock);
    expect_state("waiting", "Native.call", .syscall = SYS_wait4);
    expect_state("waiting", "Native.call", .syscall = SYS_pselect6);
    expect_state("disk", "Native.call", .syscall = SYS_openat, .flags = WAIT_UNINTERRUPTIBLE);
    expect_state("disk", "Native.call", .syscall = NO_SYSCALL, .flags = WAIT_UNINTERRUPTIBLE);
    expect_state("unknown", "Native.call", .syscall = SYS_ioctl);
}

Test(state, a_wait_for_the_gvl_is_one_under_any_method)
{
    expect_state("waiting for gvl", "Kernel#sleep", .syscall = SYS_futex, .flags = WAIT_FOR_GVL);
    expect_state("waiting for gvl", "IO#read", .syscall = NO_SYSCALL, .flags = WAIT_SEEN_IN_QUEUE);
    expect_state("waiting for gvl", "IO#read", .syscall = NO_SYSCALL, .flags = WAIT_PARKED | WAIT_RUNNABLE);
    expect_state("waiting for gvl", "Integer#times", .syscall = SYS_futex, .flags = WAIT_RUNNABLE);
}

Test(state, a_lock_that_is_not_the_gvl_is_not_taken_for_it)
{
    expect_state("blocked", "Monitor#enter", .syscall = SYS_futex, .flags = WAIT_FOR_MUTEX);
    expect_state("blocked", "Native.call", .syscall = SYS_futex, .flags = WAIT_RUNNABLE | WAIT_HOLDS_GVL);
    expect_state("waiting", "Native.call", .syscall = SYS_futex, .flags = WAIT_RUNNABLE | WAIT_OUTSIDE_GVL);
}

Test(state, the_method_settles_what_looks_alike_to_the_kernel)
{
    expect_state("sleeping", "Kernel#sleep", .syscall = SYS_futex);
    expect_state("sleeping", "Kernel#sleep", .syscall = SYS_ppoll);
    expect_state("sleeping", "Kernel#sleep", .syscall = NO_SYSCALL, .flags = WAIT_PARKED);
    expect_state("blocked", "Thread#join", .syscall = SYS_futex);
    expect_state("waiting", "Thread::Queue#pop", .syscall = SYS_futex);
    expect_state("waiting", "Thread::Queue#pop", .syscall = NO_SYSCALL, .flags = WAIT_PARKED);
    struct wait_facts resolving = {.syscall = SYS_futex};
    cr_expect_str_eq(state_under("Addrinfo.getaddrinfo", "/lib/socket.so", resolving), "network");
}

static char *gc_text(const struct ruby_layout *layout, enum gc_phase phase, uint32_t reasons)
{
    struct gc_labels labels = gc_labels_of(layout, (struct gc_facts){.phase = (uint16_t)phase, .reasons = reasons});
    return g_strjoin("; ", labels.cause, labels.type, labels.reason, NULL);
}

Test(gc_labels, a_minor_collection_has_a_cause_and_no_reason)
{
    for (size_t index = 0; index < VM_RELEASE_COUNT; index++) {
        const struct ruby_layout layout = vm_layout(VM_RELEASES[index]).fields;
        expect_text(gc_text(&layout, GC_SWEEPING_IN_STEPS, layout.gc_by_allocation), "object allocation; minor");
        expect_text(gc_text(&layout, GC_AT_ONCE, layout.gc_by_malloc), "malloc(); minor");
        expect_text(gc_text(&layout, GC_AT_ONCE, layout.gc_by_method), "GC.start(); minor");
        expect_text(gc_text(&layout, GC_AT_ONCE, layout.gc_by_c_api), "rb_gc(); minor");
        expect_text(gc_text(&layout, GC_AT_ONCE, layout.gc_by_stress), "stress; minor");
        expect_text(gc_text(&layout, GC_AT_ONCE, layout.gc_by_stress | layout.gc_by_malloc), "stress; minor");
        expect_text(gc_text(&layout, GC_AT_ONCE, 0), "unknown; minor");
    }
}

Test(gc_labels, a_major_collection_tells_its_reason_and_how_far_it_has_come)
{
    for (size_t index = 0; index < VM_RELEASE_COUNT; index++) {
        const struct ruby_layout layout = vm_layout(VM_RELEASES[index]).fields;
        expect_text(gc_text(&layout, GC_AT_ONCE, layout.gc_by_method | layout.gc_for_force),
                    "GC.start(); major; requested (FORCE)");
        expect_text(gc_text(&layout, GC_MARKING_IN_STEPS, layout.gc_for_no_free),
                    "unknown; major (ongoing, marking); not enough free slots (NOFREE)");
        expect_text(gc_text(&layout, GC_SWEEPING_IN_STEPS, layout.gc_for_old_generation),
                    "unknown; major (ongoing, sweeping); old generation full (OLDGEN)");
        expect_text(gc_text(&layout, GC_IDLE, layout.gc_for_shady),
                    "unknown; major; too many objects without write barriers (SHADY)");
        expect_text(gc_text(&layout, GC_IDLE, layout.gc_for_old_malloc),
                    "unknown; major; heap bytes allocated threshold (OLDMALLOC)");
    }
}
