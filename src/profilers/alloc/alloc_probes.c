#include "profilers/alloc/alloc_probes.h"

#include "binary/code/insn_scan.h"

#define FORKS_PAUSE_NS (500 * MILLISECOND_NS)

enum {
    RELEASED_AT_ONCE = 8,
    MOST_PARKED = 256, /* each keeps a descriptor, and adds a little to every trap at its sites */
};

struct alloc_probes {
    struct loader *loader;
    struct parked_probes *parked;
    const struct tracked_process *process;
    struct probe_group
        collector;             /* in an exact count it has the allocator's sites too, since they also stay attached */
    struct probe_group majors; /* these two replace it in a storm; the first has SITE_MAJOR for SITE_SWEEP */
    struct probe_group minors;
    struct probe_group refills;
    struct probe_group trace;
    uint16_t sweep_trap; /* enum trap_kind */
    bool lacks_room;     /* for a site, in the kernel */
};

/* Tells whether there were any. In some builds a refill's site is also an allocation's, and then stays a refill's. */
static bool add_sites(struct alloc_probes *probes, struct probe_group *group, enum site_kind kind)
{
    struct ruby_binary *binary = ruby_process_binary(probes->process->ruby);
    const GArray *sites = binary->heap_sites;
    guint before = group->offsets->len;
    for (guint index = 0; index < sites->len; index++) {
        const struct site *site = &g_array_index(sites, struct site, index);
        uint64_t offset;
        if (site->kind != kind || !elf_file_offset_of(binary->file, site->address, &offset) ||
            insn_scan_is_among(probes->refills.offsets, offset))
            continue;
        probes->lacks_room |= !loader_add_site(probes->loader, &binary->build, site);
        g_array_append_val(group->offsets, offset);
        probes->sweep_trap = kind == SITE_SWEEP ? site->trap : probes->sweep_trap;
    }
    return group->offsets->len > before;
}

void parked_probes_release(struct parked_probes *parked, struct loader *loader, guint kept)
{
    while (parked->uprobes.length > kept)
        loader_detach(loader, g_queue_pop_head(&parked->uprobes));
}

struct alloc_probes *alloc_probes_new(const struct profiler_context *context, struct parked_probes *parked,
                                      const struct tracked_process *process, GError **error)
{
    if (process->forked)
        parked->changed_ns = monotonic_ns();
    struct alloc_probes *probes = g_new(struct alloc_probes, 1);
    *probes = (struct alloc_probes){
        .loader = context->loader,
        .parked = parked,
        .process = process,
        .collector.offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .majors.offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .minors.offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .refills.offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .trace.offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
    };
    /* Optional: without them the tracked objects are lost at a compaction, and a few counts at the exit. */
    add_sites(probes, &probes->collector, SITE_FINISH);
    guint at_exit = probes->collector.offsets->len;
    add_sites(probes, &probes->collector, SITE_COMPACTED);
    g_array_append_vals(probes->majors.offsets, probes->collector.offsets->data, probes->collector.offsets->len);
    bool exact = context->options->exact;
    if (!exact && add_sites(probes, &probes->majors, SITE_MAJOR))
        add_sites(probes, &probes->minors, SITE_SWEEP);
    bool recognised =
        add_sites(probes, &probes->collector, SITE_SWEEP) &&
        add_sites(probes, exact ? &probes->collector : &probes->refills, exact ? SITE_ALLOCATION : SITE_REFILL);
    if (!exact)
        add_sites(probes, &probes->trace, SITE_ALLOCATION);
    /* With only some of its sites, the others' allocations would go to the wrong stacks. */
    if (recognised && !probes->lacks_room)
        return probes;
    fail(error, recognised ? "there are too many different Ruby binaries; narrow the target"
                           : "its allocator's code was not recognised");
    g_array_set_size(probes->collector.offsets, at_exit);
    g_array_set_size(probes->minors.offsets, 0);
    g_array_set_size(probes->refills.offsets, 0);
    g_array_set_size(probes->trace.offsets, 0);
    return probes;
}

enum alloc_probes_result probe_group_set(struct probe_group *group, struct loader *loader, uint32_t pid, int file,
                                         bool wanted)
{
    if (!wanted && group->uprobes)
        loader_detach(loader, g_steal_pointer(&group->uprobes));
    if (!wanted || group->uprobes || group->offsets->len == 0)
        return ALLOC_PROBES_SET;
    if (!loader_can_attach(loader))
        return ALLOC_PROBES_DELAYED;
    group->uprobes = loader_attach(loader, UPROBE_HEAP, (pid_t)pid, file, group->offsets);
    return group->uprobes ? ALLOC_PROBES_SET : ALLOC_PROBES_FAILED;
}

static enum alloc_probes_result set_group(struct alloc_probes *probes, struct probe_group *group, bool wanted)
{
    return probe_group_set(group, probes->loader, probes->process->image.pid,
                           elf_file_descriptor(ruby_process_binary(probes->process->ruby)->file), wanted);
}

void alloc_probes_free(struct alloc_probes *probes)
{
    if (!probes)
        return;
    set_group(probes, &probes->trace, false);
    set_group(probes, &probes->refills, false);
    set_group(probes, &probes->minors, false);
    set_group(probes, &probes->majors, false);
    if (probes->collector.uprobes && probes->process->forked && loader_follow_forks(probes->loader)) {
        g_queue_push_tail(&probes->parked->uprobes, g_steal_pointer(&probes->collector.uprobes));
        probes->parked->changed_ns = monotonic_ns();
    }
    set_group(probes, &probes->collector, false);
    g_array_unref(probes->trace.offsets);
    g_array_unref(probes->refills.offsets);
    g_array_unref(probes->minors.offsets);
    g_array_unref(probes->majors.offsets);
    g_array_unref(probes->collector.offsets);
    g_free(probes);
}

uint32_t alloc_probes_sweep_ns(const struct alloc_probes *probes)
{
    return probes->minors.offsets->len ? loader_state(probes->loader)->costs.trap_ns[probes->sweep_trap] : 0;
}

/* The new probes go in before the old ones come out. */
static enum alloc_probes_result set_collector(struct alloc_probes *probes, struct wanted_probes wanted)
{
    enum alloc_probes_result result = set_group(probes, wanted.in_storm ? &probes->majors : &probes->collector, true);
    if (result == ALLOC_PROBES_SET)
        result = set_group(probes, &probes->minors, wanted.in_storm && wanted.minors && !probes->collector.uprobes);
    if (result == ALLOC_PROBES_SET && !(wanted.in_storm && wanted.minors))
        set_group(probes, wanted.in_storm ? &probes->collector : &probes->majors, false);
    return result;
}

enum alloc_probes_result alloc_probes_set(struct alloc_probes *probes, struct wanted_probes wanted)
{
    enum alloc_probes_result result = set_collector(probes, wanted);
    /* Not all at once, since attaching waits while many are being removed. */
    guint parked = probes->parked->uprobes.length;
    if (parked > MOST_PARKED || (parked > 0 && monotonic_ns() > probes->parked->changed_ns + FORKS_PAUSE_NS))
        parked_probes_release(probes->parked, probes->loader,
                              parked - MIN(parked, loader_can_attach(probes->loader) ? RELEASED_AT_ONCE : 0));
    return result == ALLOC_PROBES_SET ? set_group(probes, &probes->refills, wanted.refills) : result;
}

bool alloc_probes_set_trace(struct alloc_probes *probes, bool wanted)
{
    return set_group(probes, &probes->trace, wanted) == ALLOC_PROBES_SET && probes->trace.uprobes;
}
