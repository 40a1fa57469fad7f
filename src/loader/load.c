/* Loading and attaching. */
#include "loader/cpu_clocks.h"
#include "loader/features.h"
#include "loader/internal.h"
#include "loader/startup/kernel_types.h"
#include "loader/startup/parallel_load.h"
#include "proc/procfs.h"
#include "shared/walk.h"
#include "util/clock.h"
#include "util/os/files.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define RATE_LIMIT_FILE "/proc/sys/kernel/perf_event_max_sample_rate"

enum {
    /* The ring holds a quarter of a second of typical samples from every CPU. */
    TYPICAL_SAMPLE_BYTES = 2048,
    TYPICAL_NATIVE_SAMPLE_BYTES = 128 * 1024, /* four times over: the reader is woken when a quarter is in use */
    SPARSE_HZ = 400,                          /* over all CPUs */
    NICENESS = -10,
    VERIFIER_STATISTICS = 4,
    MIN_RING_BYTES = 2 * 1024 * 1024,
    MIN_TICKS_RING_BYTES = 512 * 1024,
    EXACT_RING_BYTES = 16 * 1024 * 1024,  /* about a second of allocations */
    NATIVE_RING_BYTES = 16 * 1024 * 1024, /* beyond this, waking the reader more often is cheaper than the memory */
    MAX_RING_BYTES = 64 * 1024 * 1024,
};

/* Targets can fill the ring as fast as it is drained, and the caller has timers and signals to attend to. */
static int handle_record(void *context, void *record, size_t size)
{
    struct loader *loader = context;
    loader->handler(loader->context, record, size);
    loader->bytes_to_drain -= MIN(size, loader->bytes_to_drain);
    return loader->bytes_to_drain > 0 ? 0 : -1;
}

/* The CPU samples of given processes come at an even rate. Other records come in bursts. */
static bool has_only_ticks(const struct probe_settings *options)
{
    return !options->discover_processes && !options->wall && !options->allocations && !options->faults &&
           !options->time_gc;
}

/* Half holds 131,072 frames. One that is pushed out is only named again. */
static uint32_t frame_cache_buckets(const struct loader *loader)
{
    bool sparse = has_only_ticks(&loader->settings) && (uint64_t)loader->cpus * loader->settings.rate_hz <= SPARSE_HZ;
    return sparse ? FRAME_CACHE_BUCKETS / 2 : FRAME_CACHE_BUCKETS;
}

static uint32_t ring_bytes(const struct loader *loader)
{
    const struct probe_settings *options = &loader->settings;
    uint64_t samples = (uint64_t)loader->cpus * options->rate_hz / 4;
    uint64_t native_bytes = options->native ? MIN(samples * TYPICAL_NATIVE_SAMPLE_BYTES, NATIVE_RING_BYTES) : 0;
    uint64_t second_bytes = MIN(4 * samples * TYPICAL_SAMPLE_BYTES, MIN_RING_BYTES);
    uint64_t spare_bytes = has_only_ticks(options) ? second_bytes : MIN_RING_BYTES;
    uint64_t wanted = MAX(MAX(samples * TYPICAL_SAMPLE_BYTES, native_bytes), spare_bytes);
    uint32_t bytes = options->exact ? EXACT_RING_BYTES : MIN_TICKS_RING_BYTES;
    while (bytes < wanted && bytes < MAX_RING_BYTES)
        bytes *= 2;
    return bytes;
}

/* A waking costs as much as dozens of samples. So an even flow may fill half of a ring that holds a second of it. */
static uint32_t wake_bytes(const struct loader *loader)
{
    const struct probe_settings *options = &loader->settings;
    uint64_t second_bytes = (uint64_t)loader->cpus * options->rate_hz * TYPICAL_SAMPLE_BYTES;
    bool roomy = has_only_ticks(options) && !options->native && second_bytes <= options->ring_bytes;
    return options->ring_bytes / (roomy ? 2 : 4);
}

/* Given processes use a few entries of these tables, which take 11 MB when full. A recording of the host keeps them
 * preallocated, so that it still has room when the host is out of memory. */
static void allocate_tables_on_demand(struct programs *programs)
{
    bpf_map__set_map_flags(programs->maps.processes, BPF_F_NO_PREALLOC);
    bpf_map__set_type(programs->maps.builds, BPF_MAP_TYPE_HASH);
    bpf_map__set_map_flags(programs->maps.builds, BPF_F_NO_PREALLOC);
}

static bool configure(struct loader *loader, GError **error)
{
    struct stat namespace;
    if (stat("/proc/self/ns/pid", &namespace) != 0)
        return fail_errno(error, "cannot find our PID namespace at /proc/self/ns/pid");

    struct probe_settings *options = &loader->settings;
    options->pid_namespace = (uint32_t) namespace.st_ino;
    options->clock_offset_ns = procfs_own_clock_offset_ns();
    options->page_bytes = (uint32_t)getpagesize();
    options->page_shift = g_bit_storage(options->page_bytes) - 1;
    options->own_pid = (uint32_t)getpid();
    options->page_salt = (uint64_t)g_random_int() << 32 | g_random_int();
    options->ring_bytes = ring_bytes(loader);
    options->wake_bytes = wake_bytes(loader);

    struct programs *programs = loader->programs;
    programs->rodata->settings = *options;
    /* Unknown to the targets, so that none can choose addresses whose keys collide with another's. */
    programs->bss->state.key_salt = (uint64_t)g_random_int() << 32 | g_random_int();
    bpf_map__set_max_entries(programs->maps.ring, options->ring_bytes);
    programs->rodata->frame_cache_buckets = frame_cache_buckets(loader);
    bpf_map__set_max_entries(programs->maps.frame_cache, programs->rodata->frame_cache_buckets);
    bpf_map__set_max_entries(programs->maps.walks, WALKS_A_CPU * (uint32_t)loader->cpus);
    bpf_map__set_max_entries(programs->maps.threads, options->wall ? MAX_THREADS : 1);
    bpf_map__set_max_entries(programs->maps.backfilled, options->wall ? MAX_THREADS : 1);
    if (!options->discover_processes && features_has_growing_maps())
        allocate_tables_on_demand(programs);
    /* Each of these takes the verifier as long as the sampler does. */
    bpf_program__set_autoload(programs->progs.on_switch, options->wall);
    bpf_program__set_autoload(programs->progs.find_peer, options->wall);
    bpf_program__set_autoload(programs->progs.on_gc_flag, options->time_gc);
    bpf_program__set_autoload(programs->progs.on_heap_site, options->allocations);
    bpf_program__set_autoload(programs->progs.on_heap_fork, options->allocations);
    bpf_program__set_autoload(programs->progs.on_heap_exit, options->allocations);
    bpf_program__set_autoload(programs->progs.on_address_search, options->faults);
    bpf_program__set_autoattach(programs->progs.on_switch, false);
    bpf_program__set_autoattach(programs->progs.on_heap_fork, false);
    bpf_program__set_autoattach(programs->progs.on_heap_exit, false);
    if (options->time_gc || options->allocations)
        loader_prepare_uprobes(loader);
    loader_size_heaps(loader, options); /* last: it depends on how uprobes are attached */
    return true;
}

/* Above this rate the kernel drops samples and tells nobody. */
static bool check_rate(uint32_t rate_hz, GError **error)
{
    g_autofree char *text = NULL;
    guint64 limit =
        g_file_get_contents(RATE_LIMIT_FILE, &text, NULL, NULL) ? g_ascii_strtoull(text, NULL, 10) : rate_hz;
    return rate_hz <= limit ||
           fail(error,
                "--rate %u is over the kernel's limit of %" G_GUINT64_FORMAT "; lower it, or raise " RATE_LIMIT_FILE,
                rate_hz, limit);
}

/* Each CPU takes two descriptors. And a new process must be examined within milliseconds, however busy the host. */
static void raise_limits(void)
{
    if (getpriority(PRIO_PROCESS, 0) == 0)
        setpriority(PRIO_PROCESS, 0, NICENESS);
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

G_GNUC_PRINTF(2, 0)
static int print_libbpf_message(enum libbpf_print_level level, const char *format, va_list arguments)
{
    (void)level;
    return vfprintf(stderr, format, arguments);
}

/* A tracepoint runs its programs in the order of their attaching, and the heap's need the process's entry. */
static bool attach_lifecycle(struct programs *programs, bool allocations)
{
    if (allocations)
        programs->links.on_heap_exit = bpf_program__attach(programs->progs.on_heap_exit);
    if (programs__attach(programs) != 0)
        return false;
    if (allocations)
        programs->links.on_heap_fork = bpf_program__attach(programs->progs.on_heap_fork);
    return !allocations || (programs->links.on_heap_exit && programs->links.on_heap_fork);
}

static bool attach_signals(struct loader *loader)
{
    const struct bpf_program *program = loader->programs->progs.on_signal;
    return (loader->programs->links.on_signal = bpf_program__attach_raw_tracepoint(program, "signal_generate")) &&
           (loader->signal_delivery = bpf_program__attach_raw_tracepoint(program, "signal_deliver"));
}

unsigned int loader_descriptors_to_come(const struct loader *loader)
{
    return loader->clocks ? 0 : (loader->settings.faults ? 4 : 2) * (unsigned int)loader->cpus;
}

/* libbpf has freed the kernel's BTF by now, and does not read the programs' ELF file again. */
static void release_loading_memory(void)
{
    size_t size;
    const char *file = programs__elf_bytes(&size);
    size_t page = (size_t)getpagesize();
    size_t ahead = -(uintptr_t)file % page;
    madvise((void *)(file + ahead), (size - ahead) / page * page, MADV_DONTNEED);
    malloc_trim(0);
}

static bool load(struct loader *loader, GError **error)
{
    bool debug = g_getenv("RBPROF_DEBUG");
    libbpf_set_print(debug ? print_libbpf_message : NULL);
    /* Only libbpf's own loading prints the verifier's log. */
    if (!debug)
        parallel_load_set_up();
    raise_limits();
    loader->cpus = libbpf_num_possible_cpus();
    if (loader->cpus <= 0)
        return fail(error, "cannot count the CPUs in /sys/devices/system/cpu; mount /sys");
    g_auto(descriptor) types = memfd_create("kernel types", MFD_CLOEXEC);
    g_autofree char *types_path = g_strdup_printf("/proc/self/fd/%d", types);
    loader->programs = programs__open_opts(&(struct bpf_object_open_opts){
        .sz = sizeof(struct bpf_object_open_opts),
        .btf_custom_path = types >= 0 ? types_path : NULL,
        .kernel_log_level = debug ? VERIFIER_STATISTICS : 0,
    });
    if (!loader->programs)
        return features_explain("open the BPF programs", error);
    if (!configure(loader, error))
        return false;
    kernel_types_write(types, bpf_object__btf(loader->programs->obj));
    bool loaded = programs__load(loader->programs) == 0 || features_explain("load the BPF programs", error);
    bool verified = parallel_load_finish();
    if (!loaded || !verified)
        return loaded && features_explain("load the BPF programs", error);
    release_loading_memory();
    loader->ring = ring_buffer__new(bpf_map__fd(loader->programs->maps.ring), handle_record, loader, NULL);
    if (!loader->ring)
        return features_explain("map the BPF ring buffer", error);
    loader_stock_chunks(loader);
    return ((loader_set_hooked(loader, true) || !loader->settings.wall) && attach_signals(loader) &&
            attach_lifecycle(loader->programs, loader->settings.allocations)) ||
           features_explain("attach to the scheduler's tracepoints", error);
}

struct loader *loader_new(const struct probe_settings *settings, record_handler handler, void *context, GError **error)
{
    g_autoptr(Loader) loader = g_new0(struct loader, 1);
    loader->builds = g_ptr_array_new();
    loader->tids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    loader->settings = *settings;
    loader->handler = handler;
    loader->context = context;
    bool ready = check_rate(settings->rate_hz, error) && load(loader, error) &&
                 features_check_descriptors(loader_descriptors_to_come(loader), error);
    return ready ? g_steal_pointer(&loader) : NULL;
}

void loader_free(struct loader *loader)
{
    if (!loader)
        return;
    loader_await_detaching(loader);
    g_clear_pointer(&loader->spare_descriptors, g_async_queue_unref);
    bpf_link__destroy(loader->signal_delivery);
    cpu_clocks_free(loader->clocks);
    g_ptr_array_unref(loader->builds);
    g_array_unref(loader->tids);
    ring_buffer__free(loader->ring);
    programs__destroy(loader->programs);
    g_free(loader);
}

bool loader_start_sampling(struct loader *loader, GError **error)
{
    loader->clocks = cpu_clocks_new(loader->programs->progs.on_cpu_clock, loader->cpus, loader->settings.rate_hz,
                                    loader->settings.faults, error);
    return loader->clocks != NULL;
}

void loader_stop_sampling(struct loader *loader)
{
    g_clear_pointer(&loader->clocks, cpu_clocks_free);
    loader_set_hooked(loader, false);
}

bool loader_set_hooked(struct loader *loader, bool hooked)
{
    if (!hooked)
        g_clear_pointer(&loader->programs->links.on_switch, bpf_link__destroy);
    else if (loader->settings.wall && !loader->programs->links.on_switch)
        loader->programs->links.on_switch = bpf_program__attach(loader->programs->progs.on_switch);
    return loader->programs->links.on_switch != NULL;
}

int loader_descriptor(const struct loader *loader)
{
    return ring_buffer__epoll_fd(loader->ring);
}

void loader_drain(struct loader *loader)
{
    loader->bytes_to_drain = loader->settings.ring_bytes;
    ring_buffer__consume(loader->ring);
}

struct probe_state *loader_state(struct loader *loader)
{
    return &loader->programs->bss->state;
}

uint64_t loader_page_salt(const struct loader *loader)
{
    return loader->settings.page_salt;
}
