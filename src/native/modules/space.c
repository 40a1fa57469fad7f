#include "native/modules/space.h"

#include "util/clock.h"

/* A JIT changes the count of code pages all the time, and a large process's mappings take a millisecond to read. */
#define JIT_REFRESH_NS (5 * SECOND_NS)
#define LOST_REFRESH_NS SECOND_NS

enum {
    MAX_REGIONS = 4096
};

struct space {
    struct modules *modules;
    pid_t pid;
    GArray *regions; /* ascending; shared with forked children, and so never changed */
    /* Of struct address_range: the latest and the one before, since code is not executable while it is written. */
    GArray *generated[2];
    uint64_t read_ns;
    uint64_t code_pages; /* in the last sample from before then */
};

static void clear_region(gpointer region)
{
    module_release(((struct region *)region)->module);
}

static GArray *new_regions(void)
{
    GArray *regions = g_array_new(FALSE, FALSE, sizeof(struct region));
    g_array_set_clear_func(regions, clear_region);
    return regions;
}

static void add_region(const struct space *space, GArray *regions, const struct mapping *mapping,
                       const struct process_owner *owner)
{
    struct region region = {mapping->start, mapping->end, .offset = mapping->offset, .inode = mapping->inode};
    const struct region *known = space_find(space, mapping->start);
    if (known && known->module && known->start == region.start && known->offset == region.offset &&
        known->inode == region.inode)
        region.module = module_acquire(known->module);
    else
        region.module =
            mapping->path ? modules_open(space->modules, mapping, space->pid, owner) : modules_vdso(space->modules);
    g_array_append_val(regions, region);
}

/* Two that overlap are equal, so a search for one address finds the region that holds it. */
static gint compare_regions(gconstpointer left, gconstpointer right)
{
    const struct region *a = left;
    const struct region *b = right;
    return (a->start >= b->end) - (b->start >= a->end);
}

static void read_mappings(struct space *space)
{
    space->read_ns = monotonic_ns();
    g_autoptr(Maps) maps = maps_read(space->pid, NULL);
    /* A process that has ended shows none. One that has become another program has its vDSO elsewhere. */
    struct process_owner owner;
    if (!maps || maps->mappings->len == 0 || !process_owner_of(space->pid, &owner) ||
        (space->regions->len > 0 && maps->vdso.start && !space_find(space, maps->vdso.start)))
        return;

    GArray *regions = new_regions();
    for (guint index = 0; index < MIN(maps->mappings->len, MAX_REGIONS); index++)
        add_region(space, regions, &g_array_index(maps->mappings, struct mapping, index), &owner);
    if (maps->vdso.start)
        add_region(space, regions, &(struct mapping){.start = maps->vdso.start, .end = maps->vdso.end}, &owner);
    g_array_sort(regions, compare_regions);
    g_array_unref(space->regions);
    space->regions = regions;
    g_array_unref(space->generated[1]);
    space->generated[1] = space->generated[0];
    space->generated[0] = g_array_ref(maps->generated);
}

struct space *space_new(struct modules *modules, pid_t pid, const struct space *parent)
{
    struct space *space = g_new(struct space, 1);
    *space = parent ? *parent : (struct space){.modules = modules};
    space->pid = pid;
    space->regions = parent ? g_array_ref(parent->regions) : new_regions();
    for (size_t age = 0; age < G_N_ELEMENTS(space->generated); age++)
        space->generated[age] =
            parent ? g_array_ref(parent->generated[age]) : g_array_new(FALSE, FALSE, sizeof(struct address_range));
    if (!parent)
        read_mappings(space);
    return space;
}

void space_free(struct space *space)
{
    if (!space)
        return;
    g_array_unref(space->regions);
    g_array_unref(space->generated[0]);
    g_array_unref(space->generated[1]);
    g_free(space);
}

pid_t space_pid(const struct space *space)
{
    return space->pid;
}

bool space_refresh(struct space *space, uint64_t code_pages, uint64_t sampled_ns, bool lost)
{
    if (sampled_ns <= space->read_ns) {
        space->code_pages = code_pages;
        return false;
    }
    uint64_t age_ns = sampled_ns - space->read_ns;
    bool due = code_pages == space->code_pages ? lost && age_ns >= LOST_REFRESH_NS
                                               : lost || space->generated[0]->len == 0 || age_ns >= JIT_REFRESH_NS;
    if (due) {
        space->code_pages = code_pages;
        read_mappings(space);
    }
    return due;
}

const struct region *space_find(const struct space *space, uint64_t address)
{
    const GArray *regions = space->regions;
    return regions->len && address != UINT64_MAX ? bsearch(&(struct region){address, .end = address + 1}, regions->data,
                                                           regions->len, sizeof(struct region), compare_regions)
                                                 : NULL;
}

bool space_is_generated(const struct space *space, uint64_t address)
{
    for (size_t age = 0; age < G_N_ELEMENTS(space->generated); age++) {
        for (guint index = 0; index < space->generated[age]->len; index++) {
            const struct address_range *range = &g_array_index(space->generated[age], struct address_range, index);
            if (address >= range->start && address < range->end)
                return true;
        }
    }
    return false;
}
