#include "ruby/process/process.h"

#include "proc/procfs.h"
#include "ruby/vm/encodings.h"
#include "util/clock.h"
#include "walk/heap/pages.h"

#define RETRY_NS (5 * MILLISECOND_NS)
#define PATIENCE_NS (100 * MILLISECOND_NS)
#define BOOT_NS (3 * SECOND_NS) /* a process younger than this may still be setting up its VM */

struct ruby_process {
    pid_t pid;
    const struct ruby_catalog *catalog;
    struct ruby_binary *binary;
    uint64_t bias;
    struct maps *maps;
    struct calibration calibration;
    struct jit_reading jit;
};

struct ruby_process *ruby_process_find(struct ruby_catalog *catalog, pid_t pid, GError **error)
{
    g_autoptr(RubyProcess) process = g_new0(struct ruby_process, 1);
    process->pid = pid;
    process->catalog = catalog;
    process->maps = maps_read(pid, error);
    struct ruby_mapping found;
    if (!process->maps || !ruby_catalog_find(catalog, pid, process->maps, &found, error))
        return NULL;
    process->binary = found.binary;
    process->bias = found.bias;
    process->calibration = ruby_catalog_calibration(catalog, target_root_of(pid, found.user));
    process->binary->processes++;
    return g_steal_pointer(&process);
}

struct ruby_process *ruby_process_fork(const struct ruby_process *parent, pid_t pid)
{
    struct ruby_process *child = g_memdup2(parent, sizeof(*parent));
    child->jit.is_final &= child->jit.name != NULL;
    child->pid = pid;
    child->calibration = ruby_catalog_calibration(parent->catalog, target_root_of(pid, parent->calibration.root.user));
    child->binary->processes++;
    maps_ref(child->maps);
    return child;
}

void ruby_process_free(struct ruby_process *process)
{
    if (!process)
        return;
    if (process->binary) {
        process->binary->processes--;
        process->binary->used_ns = monotonic_ns();
    }
    maps_unref(process->maps);
    g_free(process);
}

pid_t ruby_process_pid(const struct ruby_process *process)
{
    return process->pid;
}

struct ruby_binary *ruby_process_binary(const struct ruby_process *process)
{
    return process->binary;
}

struct sandbox *ruby_process_sandbox(const struct ruby_process *process)
{
    return process->calibration.sandbox;
}

uint64_t ruby_process_bias(const struct ruby_process *process)
{
    return process->bias;
}

bool ruby_process_check(struct ruby_process *process, GError **error)
{
    struct ruby_binary *binary = process->binary;
    if (!binary->source && !ruby_calibrate(binary, process->bias, process->pid, &process->calibration, error))
        return false;
    return ruby_parse_sites(binary, &binary->build.layout, ruby_catalog_wanted_sites(process->catalog), error);
}

bool ruby_error_may_pass(const GError *error)
{
    return error_is(error, ERROR_NOT_READY) || error_is(error, ERROR_MISMATCH);
}

bool ruby_process_check_patiently(struct ruby_process *process, GError **error)
{
    for (uint64_t waited_ns = 0;; waited_ns += RETRY_NS) {
        g_autoptr(GError) problem = NULL;
        if (ruby_process_check(process, &problem))
            return true;
        struct process_status status;
        bool booting =
            error_is(problem, ERROR_NOT_READY) && procfs_status(process->pid, &status) && status.age_ns < BOOT_NS;
        if (!ruby_error_may_pass(problem) || (waited_ns >= PATIENCE_NS && !booting)) {
            g_propagate_error(error, g_steal_pointer(&problem));
            return false;
        }
        g_usleep(RETRY_NS / 1000);
    }
}

struct walk *ruby_process_walker(const struct ruby_process *process, GError **error)
{
    return walker_open(&process->binary->build, process->bias, process->pid, error);
}

const char *ruby_process_file_at(struct ruby_process *process, uint64_t address)
{
    const struct mapping *mapping = maps_find(process->maps, address);
    if (mapping)
        return mapping->path;

    /* An extension that was loaded since. A process that has ended shows no mappings, so the old ones are kept. */
    g_autoptr(Maps) fresh = maps_read(process->pid, NULL);
    mapping = fresh ? maps_find(fresh, address) : NULL;
    if (!mapping)
        return NULL;
    maps_unref(process->maps);
    process->maps = g_steal_pointer(&fresh);
    return mapping->path;
}

char *ruby_process_decode(struct ruby_process *process, const char *bytes, size_t length, uint32_t encoding)
{
    if (encodings_wanted(process->binary, bytes, length, encoding)) {
        g_autoptr(Memory) memory = memory_open(process->pid, NULL);
        if (memory)
            encodings_read(&(struct ruby_image){.binary = process->binary, .memory = memory, .bias = process->bias});
    }
    return encodings_decode(process->binary, bytes, length, encoding);
}

struct description *ruby_process_describe(const struct ruby_process *process, const struct description *paged_out)
{
    g_autoptr(Walk) walk = ruby_process_walker(process, NULL);
    if (!walk)
        return NULL;
    walk->frame = paged_out->frame;

    /* The reading also pages the names in, so the kernel will manage next time even if this comes too late. */
    bool current = walk_open(walk) && (!walk->frame.method_entry || walk_load_method(walk, walk->frame.method_entry)) &&
                   walk_describe_frame(walk) && walk_open(walk) && walk->vm.young_epoch == paged_out->epoch;
    return current ? g_memdup2(&walk->description, sizeof(walk->description)) : NULL;
}

const char *ruby_process_allocation_problem(const struct ruby_process *process, bool exact)
{
    const struct ruby_binary *binary = process->binary;
    g_autoptr(Walk) walk = exact && binary->build.globals.zjit_entry ? ruby_process_walker(process, NULL) : NULL;
    if (walk && jit_allocates_uncounted(walk))
        return "its ZJIT allocates in code that cannot be probed; leave out --alloc-exact, or run it with YJIT";
    return binary->losses[FEATURE_ALLOCATIONS];
}

struct jit_reading ruby_process_jit(struct ruby_process *process)
{
    if (!process->jit.is_final)
        process->jit = jit_read(process);
    return process->jit;
}
