/* Uprobes, each scoped to one process, so that others that map the same file pay nothing.
 *
 * The kernel takes a tenth of a second to remove a uprobe. Where it can, one link holds all of a process's, and either
 * way they are removed on other threads, so that the ring is not left undrained. */
#include "loader/internal.h"
#include "util/clock.h"
#include "util/os/files.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/syscall.h>

enum {
    DETACHING_THREADS = 8,
    LAST_DETACHING_THREADS = 64, /* at the end; they mostly wait, and the kernel lets them do so together */
    MAX_WAITING_LINKS = 32,      /* beyond this, processes come and go faster than their probes can */
    MAX_SPARE_DESCRIPTORS = 8,
    ATTACH_UPROBE_MULTI = 48,
    UNTIMED_ATTACH_NS = 100 * 1000, /* the wakings around an attachment, and the target's faults and TLB flushes */
    ATTACH_SMOOTHING = 4,
};

static const struct probe_costs USUAL_COSTS = {
    {[TRAP_EMULATED] = 2000, [TRAP_STEPPED] = 10000}, .cold_ns = 1300, .attach_ns = 300 * 1000};

/* The part of union bpf_attr for such a link, which the headers of older distributions lack. */
struct multi_link_request {
    uint32_t program;
    uint32_t target;
    uint32_t attach_type;
    uint32_t flags;
    uint64_t path;
    uint64_t offsets;
    uint64_t counter_offsets;
    uint64_t cookies;
    uint32_t count;
    uint32_t uprobe_flags;
    uint32_t pid;
    uint32_t zero;
};

/* One multi-link, or else a list of single links. */
struct uprobes {
    int multi;
    struct bpf_link *single;
    struct uprobes *next;
};

static int link_multi(int program, const char *path, const uint64_t *offsets, uint32_t count, pid_t pid)
{
    struct multi_link_request request = {
        .program = (uint32_t)program,
        .attach_type = ATTACH_UPROBE_MULTI,
        .path = (uintptr_t)path,
        .offsets = (uintptr_t)offsets,
        .count = count,
        .pid = (uint32_t)pid,
    };
    return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));
}

/* "/" is no regular file, so neither attempt attaches anything. The second tells kernels whose pid filter covers the
 * whole process, which refuse a negative pid first, from the early ones in which it covered a single thread. */
static bool kernel_has_multi_links(void)
{
    const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
    struct bpf_prog_load_opts options = {.sz = sizeof(options),
                                         .expected_attach_type = (enum bpf_attach_type)ATTACH_UPROBE_MULTI};
    g_auto(descriptor) program =
        bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", nothing, G_N_ELEMENTS(nothing), &options);
    const uint64_t offset = 0;
    return program >= 0 && link_multi(program, "/", &offset, 1, 0) < 0 && errno == EBADF &&
           link_multi(program, "/", &offset, 1, -1) < 0 && errno == EINVAL;
}

static struct bpf_program *program_of(const struct loader *loader, enum uprobe_program program)
{
    return program == UPROBE_HEAP ? loader->programs->progs.on_heap_site : loader->programs->progs.on_gc_flag;
}

static void close_spare(gpointer spare)
{
    close(GPOINTER_TO_INT(spare));
}

void loader_prepare_uprobes(struct loader *loader)
{
    loader->spare_descriptors = g_async_queue_new_full(close_spare);
    loader->programs->bss->state.costs = USUAL_COSTS;
    loader->has_multi_links = kernel_has_multi_links();
    if (!loader->has_multi_links)
        return;
    bpf_program__set_expected_attach_type(program_of(loader, UPROBE_GC_FLAG),
                                          (enum bpf_attach_type)ATTACH_UPROBE_MULTI);
    bpf_program__set_expected_attach_type(program_of(loader, UPROBE_HEAP), (enum bpf_attach_type)ATTACH_UPROBE_MULTI);
}

/* Links come and go several times a second. Each takes over a spare descriptor and hands it back, so that a tool that
 * lists /proc/PID/fdinfo and then reads each entry, to add up BPF run time, finds none closed. */
static int in_spare_descriptor(struct loader *loader, int link)
{
    int spare = GPOINTER_TO_INT(g_async_queue_try_pop(loader->spare_descriptors));
    if (spare == 0 || dup3(link, spare, O_CLOEXEC) < 0)
        return link;
    close(link);
    return spare;
}

static void release_multi(struct loader *loader, int link)
{
    if (link > 0 && g_async_queue_length(loader->spare_descriptors) < MAX_SPARE_DESCRIPTORS &&
        dup3(bpf_program__fd(program_of(loader, UPROBE_HEAP)), link, O_CLOEXEC) >= 0)
        g_async_queue_push(loader->spare_descriptors, GINT_TO_POINTER(link));
    else
        close(link);
}

static struct uprobes *attach_singly(struct loader *loader, const struct bpf_program *program, pid_t pid,
                                     const char *path, const GArray *offsets)
{
    struct uprobes *list = NULL;
    for (guint index = 0; index < offsets->len; index++) {
        struct bpf_link *link =
            bpf_program__attach_uprobe(program, false, pid, path, g_array_index(offsets, uint64_t, index));
        if (!link) {
            loader_detach(loader, list);
            return NULL;
        }
        list = g_memdup2(&(struct uprobes){.single = link, .next = list}, sizeof(*list));
    }
    return list;
}

/* Attaching singly waits for every removal that is under way. */
bool loader_can_attach(const struct loader *loader)
{
    return g_atomic_int_get(&loader->links_in_removal) <= (loader->has_multi_links ? MAX_WAITING_LINKS : 0);
}

bool loader_detach_at_once(const struct loader *loader)
{
    return loader->has_multi_links;
}

static struct uprobes *attach(struct loader *loader, enum uprobe_program program, pid_t pid, int file,
                              const GArray *offsets)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    if (!loader->has_multi_links)
        return attach_singly(loader, program_of(loader, program), pid, path, offsets);
    int link = link_multi(bpf_program__fd(program_of(loader, program)), path, &g_array_index(offsets, uint64_t, 0),
                          offsets->len, pid);
    if (link < 0)
        return NULL;
    return g_memdup2(&(struct uprobes){.multi = in_spare_descriptor(loader, link)}, sizeof(struct uprobes));
}

/* The kernel visits every process that maps the file, to attach and to remove, so the cost grows with their number. */
struct uprobes *loader_attach(struct loader *loader, enum uprobe_program program, pid_t pid, int file,
                              const GArray *offsets)
{
    guint links = loader->has_multi_links ? 1 : offsets->len;
    if (offsets->len == 0 || !loader_can_attach(loader) ||
        !descriptors_can_be_kept(loader_descriptors_to_come(loader) + (loader->has_multi_links ? 1 : 2 * links)))
        return NULL;
    uint64_t started_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct uprobes *uprobes = attach(loader, program, pid, file, offsets);
    uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns + UNTIMED_ATTACH_NS +
                       links * (uint64_t)g_atomic_int_get(&loader->removal_ns);
    uint32_t *mean_ns = &loader_state(loader)->costs.attach_ns;
    *mean_ns += (uint32_t)MIN(cost_ns, SECOND_NS) / ATTACH_SMOOTHING - *mean_ns / ATTACH_SMOOTHING;
    return uprobes;
}

static void destroy_link(gpointer data, gpointer owner)
{
    struct loader *loader = owner;
    struct uprobes *link = data;
    uint64_t started_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (link->single)
        bpf_link__destroy(link->single);
    else
        release_multi(loader, link->multi);
    g_free(link);
    g_atomic_int_set(&loader->removal_ns, (gint)MIN(clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns, SECOND_NS));
    g_atomic_int_add(&loader->links_in_removal, -1);
}

void loader_detach(struct loader *loader, struct uprobes *uprobes)
{
    if (!loader->detacher)
        loader->detacher = g_thread_pool_new(destroy_link, loader, DETACHING_THREADS, FALSE, NULL);
    while (uprobes) {
        struct uprobes *next = uprobes->next;
        g_atomic_int_inc(&loader->links_in_removal);
        g_thread_pool_push(loader->detacher, uprobes, NULL);
        uprobes = next;
    }
}

void loader_await_detaching(struct loader *loader)
{
    if (loader->own_uprobes)
        loader_detach(loader, g_steal_pointer(&loader->own_uprobes));
    if (!loader->detacher)
        return;
    if (loader->has_multi_links)
        g_thread_pool_set_max_threads(loader->detacher, LAST_DETACHING_THREADS, NULL);
    g_thread_pool_free(g_steal_pointer(&loader->detacher), FALSE, TRUE);
}
