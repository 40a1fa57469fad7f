#include "native/native.h"

#include "native/kernel.h"
#include "native/merge_stacks.h"
#include "profile/labels.h"

_Static_assert(MOST_FRAMES + MAX_MERGED_FRAMES + NATIVE_MAX_KERNEL_FRAMES < SAMPLE_MAX_KEYS, "a backtrace holds all");

struct native {
    struct modules *modules;
    struct kernel_names *kernel;
    GHashTable *spaces; /* by pid */
    struct ruby_frame gap;
    struct machine_stack stack;
};

struct native *native_new(struct sandbox *sandbox)
{
    struct native *native = g_new0(struct native, 1);
    native->modules = modules_new(sandbox);
    native->kernel = kernel_names_new("/proc/kallsyms");
    native->spaces = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)space_free);
    native->gap = (struct ruby_frame){.name = g_ref_string_new_intern(FRAME_NATIVE_GAP),
                                      .file = g_ref_string_new_intern(""),
                                      .kind = FRAME_KIND_PLACEHOLDER};
    return native;
}

void native_free(struct native *native)
{
    if (!native)
        return;
    g_hash_table_unref(native->spaces);
    modules_free(native->modules);
    kernel_names_free(native->kernel);
    g_ref_string_release(native->gap.name);
    g_ref_string_release(native->gap.file);
    g_free(native);
}

bool native_lacks_kernel_names(const struct native *native)
{
    return kernel_names_are_hidden(native->kernel);
}

void native_begin_process(struct native *native, uint32_t pid, uint32_t parent)
{
    modules_trim(native->modules);
    const struct space *inherited = g_hash_table_lookup(native->spaces, GUINT_TO_POINTER(parent));
    g_hash_table_insert(native->spaces, GUINT_TO_POINTER(pid), space_new(native->modules, (pid_t)pid, inherited));
}

void native_end_process(struct native *native, uint32_t pid)
{
    g_hash_table_remove(native->spaces, GUINT_TO_POINTER(pid));
}

static void unwind_sample(struct native *native, struct space *space, const struct native_sample *sample, bool to_root)
{
    const struct native_capture *capture = sample->capture;
    const struct vm_globals *globals = &ruby_process_binary(sample->process)->build.globals;
    uint64_t bias = ruby_process_bias(sample->process);
    struct address_range vm_code = {bias + globals->constant_start, bias + globals->constant_end};

    if (capture->code_pages)
        space_refresh(space, capture->code_pages, sample->time_ns, false);
    unwind(&native->stack, space, capture, vm_code, to_root);
    if (native->stack.lost && space_refresh(space, capture->code_pages, sample->time_ns, true))
        unwind(&native->stack, space, capture, vm_code, to_root);
}

bool native_extend(struct native *native, struct backtrace *backtrace, const struct native_sample *sample)
{
    modules_trim(native->modules);
    struct space *space = sample->process
                              ? g_hash_table_lookup(native->spaces, GINT_TO_POINTER(ruby_process_pid(sample->process)))
                              : NULL;
    native->stack.count = 0;
    native->stack.whole = false;
    if (space && sample->capture)
        unwind_sample(native, space, sample, !sample->has_ruby || merge_stacks_needs_root(backtrace));

    bool whole = merge_stacks(backtrace, sample->has_ruby, &native->stack, &native->gap);
    if (sample->capture && sample->kernel_stack)
        kernel_add_listed_frames(native->kernel, backtrace, sample->kernel_stack);
    else if (sample->capture)
        kernel_add_frames(native->kernel, backtrace, sample->capture->kernel, sample->capture->kernel_count,
                          sample->waiting);
    return whole;
}
