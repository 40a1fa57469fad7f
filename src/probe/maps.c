/* The maps that user space reads and writes. */
#include "probe/features.h"
#include "probe/internal.h"

#include <bpf/bpf.h>
#include <string.h>

enum {
    BATCH_ENTRIES = 256
};

static int processes_map(const struct probes *probes)
{
    return bpf_map__fd(probes->programs->maps.processes);
}

bool probes_get_process(const struct probes *probes, uint32_t pid, struct process_entry *entry)
{
    return bpf_map_lookup_elem(processes_map(probes), &pid, entry) == 0;
}

bool probes_add_process(struct probes *probes, const struct process_entry *entry)
{
    int result = bpf_map_update_elem(processes_map(probes), &entry->image.pid, entry, BPF_NOEXIST);
    if (result == -E2BIG)
        __atomic_fetch_add(&probes_state(probes)->lost_processes, 1, __ATOMIC_RELAXED);
    return result == 0;
}

/* See bpf/updates.c. */
static bool run_update(struct probes *probes, const struct process_entry *entry, uint64_t sets_pace)
{
    probes->programs->bss->requested_entry = *entry;
    struct bpf_test_run_opts run = {.sz = sizeof(run), .ctx_in = &sets_pace, .ctx_size_in = sizeof(sets_pace)};
    return bpf_prog_test_run_opts(bpf_program__fd(probes->programs->progs.update_process), &run) == 0 && run.retval;
}

bool probes_update_process(struct probes *probes, const struct process_entry *entry)
{
    return run_update(probes, entry, false);
}

void probes_remove_process(struct probes *probes, uint32_t pid)
{
    bpf_map_delete_elem(processes_map(probes), &pid);
}

bool probes_add_build(struct probes *probes, const struct ruby_build *build, uint16_t *index, GError **error)
{
    guint position;
    if (!g_ptr_array_find(probes->builds, build, &position)) {
        if (!g_ptr_array_find(probes->builds, NULL, &position))
            position = probes->builds->len;
        if (position >= MAX_BUILDS)
            return fail(error, "there are over %d different Ruby binaries; narrow the target", MAX_BUILDS);
        if (bpf_map_update_elem(bpf_map__fd(probes->programs->maps.builds), &position, build, BPF_ANY) != 0)
            return features_explain("give a layout to the BPF programs", error);
        probes->programs->bss->builds_added++;
        g_ptr_array_set_size(probes->builds, (gint)MAX(probes->builds->len, position + 1));
        probes->builds->pdata[position] = (gpointer)build;
    }
    *index = (uint16_t)position;
    return true;
}

/* The next build to get the index must not meet them, and they would fill the map in the end. */
static void drop_sites(struct probes *probes, uint16_t build)
{
    int map = bpf_map__fd(probes->programs->maps.sites);
    uint64_t key;
    bool more = bpf_map_get_next_key(map, NULL, &key) == 0;
    while (more) {
        uint64_t present = key;
        more = bpf_map_get_next_key(map, &present, &key) == 0;
        if (site_build(present) == build)
            bpf_map_delete_elem(map, &present);
    }
}

void probes_forget_build(struct probes *probes, const struct ruby_build *build)
{
    guint position;
    if (!g_ptr_array_find(probes->builds, build, &position))
        return;
    probes->builds->pdata[position] = NULL;
    drop_sites(probes, (uint16_t)position);
}

uint64_t probes_losses_of(struct probes *probes, const struct image_id *image, bool forget)
{
    int map = bpf_map__fd(probes->programs->maps.losses);
    uint64_t count;
    if (probes_state(probes)->lost_samples == 0 || bpf_map_lookup_elem(map, image, &count) != 0)
        return 0;
    if (forget)
        bpf_map_delete_elem(map, image);
    return count;
}

static bool same_image(const struct image_id *a, const struct image_id *b)
{
    return a->pid == b->pid && a->born_ns == b->born_ns;
}

void probes_report_identity(struct probes *probes, bool wanted)
{
    probes->programs->bss->reports_identity = wanted;
}

void probes_set_pace(struct probes *probes, const struct image_id *image, const struct pace *pace)
{
    run_update(probes, &(struct process_entry){.image = *image, .pace = *pace}, true);
}

GArray *probes_threads(const struct probes *probes)
{
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(struct thread_entry));
    uint32_t keys[BATCH_ENTRIES];
    uint32_t position;
    for (int error = !probes->wall, batches = 0; !error; batches++) {
        guint filled = entries->len;
        uint32_t count = BATCH_ENTRIES;
        g_array_set_size(entries, filled + count);
        error = bpf_map_lookup_batch(bpf_map__fd(probes->programs->maps.threads), batches ? &position : NULL, &position,
                                     keys, &g_array_index(entries, struct thread_entry, filled), &count, NULL);
        g_array_set_size(entries, filled + (!error || error == -ENOENT ? count : 0));
    }
    return entries;
}

void probes_drop_thread(struct probes *probes, uint32_t tid)
{
    bpf_map_delete_elem(bpf_map__fd(probes->programs->maps.threads), &tid);
    bpf_map_delete_elem(bpf_map__fd(probes->programs->maps.adopted), &tid);
}

GArray *probes_drop_threads(struct probes *probes, const struct image_id *image)
{
    GArray *entries = probes_threads(probes);
    for (guint index = entries->len; index-- > 0;) {
        const struct thread_entry *entry = &g_array_index(entries, struct thread_entry, index);
        if (same_image(&entry->image, image))
            probes_drop_thread(probes, entry->tid);
        else
            g_array_remove_index_fast(entries, index);
    }
    return entries;
}

bool probes_adopt_wait(struct probes *probes, const struct thread_entry *entry)
{
    struct thread_entry now;
    if (bpf_map_lookup_elem(bpf_map__fd(probes->programs->maps.threads), &entry->tid, &now) != 0 ||
        now.clock.switches != entry->clock.switches || now.clock.phase != PHASE_SKIPPED)
        return false;
    int result =
        bpf_map_update_elem(bpf_map__fd(probes->programs->maps.adopted), &entry->tid, &entry->clock.switches, BPF_ANY);
    if (result == -E2BIG)
        __atomic_fetch_add(&probes_state(probes)->lost_threads, 1, __ATOMIC_RELAXED);
    return result == 0;
}
