/* The maps that user space reads and writes. */
#include "loader/features.h"
#include "loader/internal.h"

#include <bpf/bpf.h>

enum {
    BATCH_ENTRIES = 256,
    MOST_LOOKUPS = 256, /* of threads, which cost as much as going through the empty buckets of their map */
};

static int processes_map(const struct loader *loader)
{
    return bpf_map__fd(loader->programs->maps.processes);
}

bool loader_get_process(const struct loader *loader, uint32_t pid, struct process_entry *entry)
{
    return bpf_map_lookup_elem(processes_map(loader), &pid, entry) == 0;
}

bool loader_get_image(const struct loader *loader, const struct image_id *image, struct process_entry *entry)
{
    return loader_get_process(loader, image->pid, entry) && same_image(&entry->image, image);
}

bool loader_add_process(struct loader *loader, const struct process_entry *entry)
{
    int result = bpf_map_update_elem(processes_map(loader), &entry->image.pid, entry, BPF_NOEXIST);
    if (result == -E2BIG)
        __atomic_fetch_add(&loader_state(loader)->lost_processes, 1, __ATOMIC_RELAXED);
    return result == 0;
}

/* See bpf/core/processes/updates.c. */
static bool run_update(struct loader *loader, const struct process_entry *entry, uint64_t sets_pace)
{
    loader->programs->bss->requested_entry = *entry;
    struct bpf_test_run_opts run = {.sz = sizeof(run), .ctx_in = &sets_pace, .ctx_size_in = sizeof(sets_pace)};
    return bpf_prog_test_run_opts(bpf_program__fd(loader->programs->progs.update_process), &run) == 0 && run.retval;
}

bool loader_update_process(struct loader *loader, const struct process_entry *entry)
{
    return run_update(loader, entry, false);
}

void loader_remove_process(struct loader *loader, uint32_t pid)
{
    bpf_map_delete_elem(processes_map(loader), &pid);
}

bool loader_find_peer(void *context, pid_t pid, int32_t descriptor, uint64_t inode, struct socket_peer *peer)
{
    const struct programs *programs = ((const struct loader *)context)->programs;
    const uint64_t arguments[] = {(uint64_t)pid, (uint64_t)descriptor, inode};
    struct bpf_test_run_opts run = {.sz = sizeof(run), .ctx_in = arguments, .ctx_size_in = sizeof(arguments)};
    bool found = bpf_prog_test_run_opts(bpf_program__fd(programs->progs.find_peer), &run) == 0 && run.retval;
    *peer = programs->bss->found_peer;
    return found;
}

bool loader_add_build(struct loader *loader, const struct ruby_build *build, uint16_t *index, GError **error)
{
    guint position;
    if (!g_ptr_array_find(loader->builds, build, &position)) {
        if (!g_ptr_array_find(loader->builds, NULL, &position))
            position = loader->builds->len;
        if (position >= MAX_BUILDS)
            return fail(error, "there are over %d different Ruby binaries; narrow the target", MAX_BUILDS);
        if (bpf_map_update_elem(bpf_map__fd(loader->programs->maps.builds), &position, build, BPF_ANY) != 0)
            return features_explain("give a layout to the BPF programs", error);
        loader->programs->bss->builds_added++;
        g_ptr_array_set_size(loader->builds, (gint)MAX(loader->builds->len, position + 1));
        loader->builds->pdata[position] = (gpointer)build;
    }
    *index = (uint16_t)position;
    return true;
}

/* The next build to get the index must not meet them, and they would fill the map in the end. */
static void drop_sites(struct loader *loader, uint16_t build)
{
    int map = bpf_map__fd(loader->programs->maps.sites);
    uint64_t key;
    bool more = bpf_map_get_next_key(map, NULL, &key) == 0;
    while (more) {
        uint64_t present = key;
        more = bpf_map_get_next_key(map, &present, &key) == 0;
        if (site_build(present) == build)
            bpf_map_delete_elem(map, &present);
    }
}

void loader_forget_build(struct loader *loader, const struct ruby_build *build)
{
    guint position;
    if (!g_ptr_array_find(loader->builds, build, &position))
        return;
    loader->builds->pdata[position] = NULL;
    drop_sites(loader, (uint16_t)position);
}

uint64_t loader_take_losses(struct loader *loader, const struct image_id *image)
{
    int map = bpf_map__fd(loader->programs->maps.losses);
    uint64_t count;
    if (loader_state(loader)->lost_samples == 0 || bpf_map_lookup_elem(map, image, &count) != 0)
        return 0;
    bpf_map_delete_elem(map, image);
    return count;
}

void loader_report_identity(struct loader *loader, bool wanted)
{
    loader->programs->bss->reports_identity = wanted;
}

void loader_report_environment(struct loader *loader, bool wanted)
{
    loader->programs->bss->reports_environment = wanted;
}

void loader_set_pace(struct loader *loader, const struct image_id *image, const struct pace *pace)
{
    run_update(loader, &(struct process_entry){.image = *image, .pace = *pace}, true);
}

static void read_known_threads(const struct loader *loader, GArray *entries)
{
    struct thread_entry entry;
    for (guint index = 0; index < loader->tids->len; index++)
        if (bpf_map_lookup_elem(bpf_map__fd(loader->programs->maps.threads),
                                &g_array_index(loader->tids, uint32_t, index), &entry) == 0)
            g_array_append_val(entries, entry);
}

static void read_all_threads(struct loader *loader, GArray *entries)
{
    uint32_t keys[BATCH_ENTRIES];
    uint32_t position;
    for (int error = 0, batches = 0; !error; batches++) {
        guint filled = entries->len;
        uint32_t count = BATCH_ENTRIES;
        g_array_set_size(entries, filled + count);
        error = bpf_map_lookup_batch(bpf_map__fd(loader->programs->maps.threads), batches ? &position : NULL, &position,
                                     keys, &g_array_index(entries, struct thread_entry, filled), &count, NULL);
        g_array_set_size(entries, filled + (!error || error == -ENOENT ? count : 0));
    }
    g_array_set_size(loader->tids, 0);
    for (guint index = 0; index < entries->len; index++)
        g_array_append_val(loader->tids, g_array_index(entries, struct thread_entry, index).tid);
}

GArray *loader_threads(struct loader *loader)
{
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(struct thread_entry));
    uint64_t started = __atomic_load_n(&loader_state(loader)->clocks_started, __ATOMIC_ACQUIRE);
    if (started == loader->clocks_started && loader->tids->len <= MOST_LOOKUPS)
        read_known_threads(loader, entries);
    else
        read_all_threads(loader, entries);
    loader->clocks_started = started;
    return entries;
}

void loader_drop_thread(struct loader *loader, uint32_t tid)
{
    bpf_map_delete_elem(bpf_map__fd(loader->programs->maps.threads), &tid);
    bpf_map_delete_elem(bpf_map__fd(loader->programs->maps.backfilled), &tid);
}

GArray *loader_drop_threads(struct loader *loader, const struct image_id *image)
{
    GArray *entries = loader_threads(loader);
    for (guint index = entries->len; index-- > 0;) {
        const struct thread_entry *entry = &g_array_index(entries, struct thread_entry, index);
        if (same_image(&entry->image, image))
            loader_drop_thread(loader, entry->tid);
        else
            g_array_remove_index_fast(entries, index);
    }
    return entries;
}

bool loader_backfill_wait(struct loader *loader, const struct thread_entry *entry)
{
    struct thread_entry now;
    if (bpf_map_lookup_elem(bpf_map__fd(loader->programs->maps.threads), &entry->tid, &now) != 0 ||
        now.clock.switches != entry->clock.switches || now.clock.phase != PHASE_SKIPPED)
        return false;
    int result = bpf_map_update_elem(bpf_map__fd(loader->programs->maps.backfilled), &entry->tid,
                                     &entry->clock.switches, BPF_ANY);
    if (result == -E2BIG)
        __atomic_fetch_add(&loader_state(loader)->lost_threads, 1, __ATOMIC_RELAXED);
    return result == 0;
}

bool loader_set_label_program(struct loader *loader, const struct label_program *program, GError **error)
{
    uint32_t index = 0;
    return bpf_map_update_elem(bpf_map__fd(loader->programs->maps.label_programs), &index, program, BPF_ANY) == 0 ||
           features_explain("give the label rules to the BPF programs", error);
}
