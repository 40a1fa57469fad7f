#include "profilers/alloc/malloc_probes.h"

#include "proc/procfs.h"
#include "profilers/alloc/alloc_probes.h"
#include "profilers/alloc/duty_cycle.h"
#include "profilers/alloc/weights.h"
#include "profilers/alloc/window_weights.h"

#include <string.h>

#define RETRY_NS (2 * MILLISECOND_NS)
#define LONGEST_RETRY_NS SECOND_NS
#define FORK_DELAY_NS (20 * MILLISECOND_NS) /* most children exec or exit sooner */

/* A process that is on standby gets its probes once it has run for this long, or has grown by this much. */
#define ACTIVE_CPU_NS SECOND_NS
#define ACTIVE_GROWTH_BYTES (UINT64_C(4) << 20)

/* Of the allocations' allowance. The samples of all tiers get what TIER_LARGE's part leaves beside its traps. */
static const double PARTS[MALLOC_TIERS] = {[TIER_HUGE] = 0.2, [TIER_LARGE] = 0.2, [TIER_GROWN] = 0.1};

/* Of the most that buffers may cost. The other two tiers share the rest, and each has what the other does not use. */
#define GROWN_PART 0.05
#define HUGE_PART 0.75 /* of that rest, if both are busy */

enum window_state {
    WINDOW_NONE, /* its samples have been weighed, or the probe is attached throughout */
    WINDOW_TO_COME,
    WINDOW_OPEN,
    WINDOW_CLOSED,
};

struct tier {
    struct probe_group group;
    struct duty duty;
    double unprobed_ns; /* up to the end of this cycle */
    uint64_t trap_ns;   /* these two are the kernel's totals at the start of the cycle */
    uint64_t late_ns;
    bool delayed; /* as in struct cycle */
    enum window_state window;

    /* For a cycle with a window. */
    struct window_weights *weights;
    struct probed_cycle probed;
    uint64_t taken_ns;      /* the kernel's total when the last window closed */
    uint64_t count_at_plan; /* these three are the VM's counts of allocations, or 0 if they are unknown */
    uint64_t count_weighed;
    uint64_t count_at_opening;
};

struct malloc_probes {
    struct malloc_catalog *catalog;
    const struct profiled_process *profiled;
    struct malloc_library *library; /* NULL until it is found */
    uint64_t start_ns;              /* when to look for it, or to attach; NEVER_NS once that has failed */
    uint64_t added_ns;
    bool on_standby;
    uint64_t first_cpu_ns; /* these two are from the start of the standby */
    uint64_t first_rss_bytes;
    struct tier tiers[MALLOC_TIERS];
    struct malloc_plan plan; /* as the kernel has it */
    struct window_totals totals;
};

static void take_library(struct malloc_probes *probes, struct malloc_library *library)
{
    probes->library = library;
    for (uint32_t index = 0; index < library->site_count; index++)
        g_array_append_val(probes->tiers[library->sites[index].tier].group.offsets, library->offsets[index]);
}

struct malloc_probes *malloc_probes_new(struct malloc_catalog *catalog, const struct profiled_process *profiled,
                                        const struct malloc_probes *parent)
{
    const struct tracked_process *process = profiled->tracked;
    struct malloc_probes *probes = g_new(struct malloc_probes, 1);
    *probes = (struct malloc_probes){catalog, profiled, .added_ns = monotonic_ns(),
                                     .start_ns = process->forked ? process->image.born_ns + FORK_DELAY_NS : 0};
    for (struct tier *tier = probes->tiers; tier < probes->tiers + MALLOC_TIERS; tier++) {
        tier->group.offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        tier->weights = window_weights_new();
        duty_init(&tier->duty, false, false, probes->added_ns);
        tier->duty.needs_whole = true;
    }
    if (parent && parent->library)
        take_library(probes, malloc_library_ref(parent->library));
    return probes;
}

void malloc_probes_stand_by(struct malloc_probes *probes)
{
    pid_t pid = (pid_t)probes->profiled->tracked->image.pid;
    probes->on_standby = true;
    probes->first_cpu_ns = process_cpu_ns(pid);
    probes->first_rss_bytes = procfs_rss(pid);
}

void malloc_probes_note_flood(struct malloc_probes *probes, uint64_t now_ns)
{
    for (struct tier *tier = probes->tiers; tier < probes->tiers + MALLOC_TIERS; tier++)
        duty_note_flood(&tier->duty, now_ns);
}

static bool stays_on_standby(struct malloc_probes *probes, uint64_t now_ns)
{
    pid_t pid = (pid_t)probes->profiled->tracked->image.pid;
    if (process_cpu_ns(pid) < probes->first_cpu_ns + ACTIVE_CPU_NS &&
        procfs_rss(pid) < probes->first_rss_bytes + ACTIVE_GROWTH_BYTES)
        return true;
    probes->on_standby = false;
    probes->added_ns = now_ns;
    for (struct tier *tier = probes->tiers; tier < probes->tiers + MALLOC_TIERS; tier++)
        tier->duty.budget.updated_ns = now_ns;
    return false;
}

static enum alloc_probes_result set_tier(struct malloc_probes *probes, struct tier *tier, bool wanted)
{
    return probe_group_set(&tier->group, probes->profiled->context->loader, probes->profiled->tracked->image.pid,
                           probes->library ? probes->library->file : -1, wanted);
}

static void stop_probing(struct malloc_probes *probes)
{
    for (struct tier *tier = probes->tiers; tier < probes->tiers + MALLOC_TIERS; tier++)
        set_tier(probes, tier, false);
    if (probes->plan.sites[0].address)
        loader_set_malloc_plan(probes->profiled->context->loader, &probes->profiled->tracked->image, NULL);
    probes->plan = (struct malloc_plan){0};
    probes->start_ns = NEVER_NS;
}

void malloc_probes_free(struct malloc_probes *probes)
{
    if (!probes)
        return;
    stop_probing(probes);
    for (struct tier *tier = probes->tiers; tier < probes->tiers + MALLOC_TIERS; tier++) {
        g_array_unref(tier->group.offsets);
        window_weights_free(tier->weights);
    }
    malloc_library_unref(probes->library);
    g_free(probes);
}

static enum malloc_tier largest_tier(const struct malloc_probes *probes)
{
    return probes->tiers[TIER_HUGE].group.offsets->len > 0 ? TIER_HUGE : TIER_LARGE;
}

struct buffer_totals malloc_probes_totals(const struct malloc_probes *probes)
{
    if (!probes || !probes->library || probes->on_standby)
        return (struct buffer_totals){.correction = 1};
    const struct tier *tier = &probes->tiers[largest_tier(probes)];
    const struct window_totals *totals = &probes->totals;
    return (struct buffer_totals){
        .duty = 1 - tier->unprobed_ns / (double)MAX(tier->duty.cycle_end_ns - probes->added_ns, 1),
        .correction = totals->bytes > 0 ? totals->bytes / totals->raw_bytes : 1,
        .relative_variance = totals->bytes > 0 ? totals->variance / (totals->bytes * totals->bytes) : 0,
    };
}

/* One that comes after its window was weighed keeps the kernel's weight. */
void malloc_probes_add_sample(struct malloc_probes *probes, struct profile_builder *builder, row_id row,
                              const struct object_record *record)
{
    struct tier *tier = probes && record->place < MALLOC_TIERS ? &probes->tiers[record->place] : NULL;
    double bytes = (double)record->weight * record->bytes;
    if (tier && (tier->window == WINDOW_OPEN || tier->window == WINDOW_CLOSED))
        window_weights_add(tier->weights, row, record->weight, record->bytes);
    else
        weights_enter_buffers(builder, row, (struct buffer_estimate){bytes, bytes * (bytes - record->bytes), 0});
}

/* A process that has gone is worth no warning. */
static void give_up(struct malloc_probes *probes)
{
    const struct profiled_process *profiled = probes->profiled;
    stop_probing(probes);
    g_autoptr(Walk) vm = profiler_open_vm(profiled->context, profiled->tracked);
    if (!vm)
        return;
    g_clear_pointer(&probes->library, malloc_library_unref);
    profiled->context->stats->lowest_buffer_duty = 0;
}

static bool find_library(struct malloc_probes *probes, uint64_t now_ns)
{
    g_autoptr(GError) problem = NULL;
    struct malloc_library *library = malloc_catalog_find(probes->catalog, probes->profiled->tracked->ruby, &problem);
    if (library)
        take_library(probes, library);
    else if (error_is(problem, ERROR_PENDING))
        probes->start_ns = now_ns + CLAMP((now_ns - MIN(probes->added_ns, now_ns)) / 8, RETRY_NS, LONGEST_RETRY_NS);
    else
        give_up(probes);
    return library != NULL;
}

static struct allowance allowance_of(const struct malloc_probes *probes, enum malloc_tier number)
{
    const struct limits *limits = probes->profiled->limits;
    struct allowance allowance = limits->allocations;
    allowance.share *= probes->profiled->context->options->exact ? 0 : PARTS[number];
    allowance.most = limits->most_for_buffers * (number == TIER_GROWN ? GROWN_PART : 1 - GROWN_PART);
    if (number != TIER_GROWN) {
        double other = probes->tiers[number == TIER_HUGE ? TIER_LARGE : TIER_HUGE].duty.load / TRAPS_PART;
        allowance.most -= MIN(other, allowance.most * (number == TIER_HUGE ? 1 - HUGE_PART : HUGE_PART));
    }
    return allowance;
}

static uint64_t count_allocations(const struct malloc_probes *probes)
{
    g_autoptr(Walk) vm = profiler_open_vm(probes->profiled->context, probes->profiled->tracked);
    return vm ? vm->heap.objects.allocated : 0;
}

static uint64_t count_since(uint64_t count, uint64_t earlier)
{
    return earlier ? count - MIN(earlier, count) : 0;
}

/* A window may be no longer than an attachment takes. So it starts once the probe is there, and keeps its length. */
static void delay_window(struct tier *tier, uint64_t now_ns)
{
    struct allocation_pace *pace = &tier->duty.pace;
    pace->window_end_ns += now_ns - pace->window_start_ns;
    pace->window_start_ns = now_ns;
    tier->duty.cycle_end_ns = MAX(tier->duty.cycle_end_ns, pace->window_end_ns);
}

static bool set_window(struct malloc_probes *probes, struct tier *tier, enum window_state state)
{
    tier->window = state;
    probes->plan.windows[tier - probes->tiers].is_open = state == WINDOW_OPEN;
    /* Once probing has stopped, the kernel has no plan, and must get none. */
    return probes->start_ns != NEVER_NS &&
           loader_set_malloc_plan(probes->profiled->context->loader, &probes->profiled->tracked->image, &probes->plan);
}

/* At both ends of a window the VM's count is read just before the kernel is told, so that they span the same work. */
static bool open_window(struct malloc_probes *probes, struct tier *tier)
{
    tier->count_at_opening = count_allocations(probes);
    delay_window(tier, monotonic_ns());
    return set_window(probes, tier, WINDOW_OPEN);
}

/* A window that the period's end cuts short stands for less time, and one that closes late for no more. */
static void close_window(struct malloc_probes *probes, struct tier *tier, uint64_t count)
{
    const struct allocation_pace *pace = &tier->duty.pace;
    uint64_t now_ns = monotonic_ns();
    set_window(probes, tier, WINDOW_CLOSED);
    struct heap_state heap;
    bool has_heap = loader_get_heap(probes->profiled->context->loader, &probes->profiled->tracked->image, &heap);
    tier->probed = (struct probed_cycle){
        .window_allocations = count_since(count, tier->count_at_opening),
        .stands_for_ns = (double)(MIN(now_ns, pace->window_end_ns) - pace->window_start_ns) * FULL_DUTY / pace->duty,
        .window_ns = (double)(now_ns - pace->window_start_ns + 1),
        .taken_ns = has_heap ? (double)(heap.buffers.taken_ns[tier - probes->tiers] - tier->taken_ns) : 0,
        .scale = (double)pace->scale / FULL_DUTY,
    };
    tier->taken_ns += (uint64_t)tier->probed.taken_ns;
}

/* Hands over the cycle so far. */
static void weigh_cycle(struct tier *tier, uint64_t count)
{
    struct probed_cycle cycle = tier->window == WINDOW_CLOSED ? tier->probed : (struct probed_cycle){0};
    cycle.allocations = count_since(count, tier->count_weighed);
    window_weights_end_cycle(tier->weights, &cycle);
    tier->count_weighed = MAX(count, tier->count_weighed);
    tier->window = tier->window == WINDOW_CLOSED ? WINDOW_NONE : tier->window;
}

void malloc_probes_flush(struct malloc_probes *probes, uint64_t allocated)
{
    for (struct tier *tier = probes->tiers; tier < probes->tiers + MALLOC_TIERS; tier++) {
        if (tier->window == WINDOW_OPEN)
            close_window(probes, tier, allocated);
        if (tier->duty.pace.duty < FULL_DUTY)
            weigh_cycle(tier, allocated);
        window_weights_enter(tier->weights, probes->profiled->context->builder, &probes->totals);
    }
}

/* What the duty cycle needs to know of the cycle that has ended. It counts only the planned part of a window. */
static struct cycle end_cycle(const struct malloc_probes *probes, struct tier *tier, const struct heap_state *heap,
                              uint64_t count)
{
    const struct allocation_pace *pace = &tier->duty.pace;
    struct cycle cycle = {.cost_ns = heap->buffers.trap_ns[tier - probes->tiers] - tier->trap_ns,
                          .late_ns = heap->buffers.late_ns[tier - probes->tiers] - tier->late_ns,
                          .attach_ns = loader_state(probes->profiled->context->loader)->costs.attach_ns,
                          .delayed = tier->delayed};
    tier->trap_ns += cycle.cost_ns;
    tier->late_ns += cycle.late_ns;
    tier->delayed = false;
    if (pace->duty == FULL_DUTY)
        return cycle;
    weigh_cycle(tier, count);
    double planned = MIN((double)(pace->window_end_ns - pace->window_start_ns) / MAX(tier->probed.window_ns, 1), 1);
    cycle.late_ns += (uint64_t)((double)(cycle.cost_ns - MIN(cycle.late_ns, cycle.cost_ns)) * (1 - planned));
    cycle.allocations = count_since(count, tier->count_at_plan);
    cycle.refilled = (uint64_t)((double)tier->probed.window_allocations * planned);
    tier->probed = (struct probed_cycle){0};
    return cycle;
}

/* Starts a new cycle in each tier that is due one. False if the kernel has no room for the plan. */
static bool plan_cycles(struct malloc_probes *probes, GRand *random, const struct gc_storm *storm, uint64_t now_ns)
{
    const struct profiler_context *context = probes->profiled->context;
    const struct image_id *image = &probes->profiled->tracked->image;
    struct malloc_plan plan = probes->plan;
    memcpy(plan.sites, probes->library->sites, sizeof(plan.sites));
    struct heap_state heap;
    bool has_heap = false;
    for (enum malloc_tier number = 0; number < MALLOC_TIERS; number++) {
        struct tier *tier = &probes->tiers[number];
        if (tier->group.offsets->len == 0 || now_ns < tier->duty.cycle_end_ns)
            continue;
        if (!has_heap && !(has_heap = loader_get_heap(context->loader, image, &heap)))
            return false;
        struct allowance allowance = allowance_of(probes, number);
        const struct allocation_pace *pace = &tier->duty.pace;
        uint64_t count = pace->duty < FULL_DUTY ? count_allocations(probes) : 0;
        struct cycle cycle = end_cycle(probes, tier, &heap, count);
        if (pace->duty < FULL_DUTY)
            gc_storm_add_costs(storm, &cycle, pace->window_end_ns - pace->window_start_ns);
        duty_plan(&tier->duty, &allowance, &cycle, random, now_ns);
        bool whole = pace->duty == FULL_DUTY;
        tier->count_at_plan = tier->count_weighed = count || whole ? count : count_allocations(probes);
        tier->unprobed_ns += (double)(tier->duty.cycle_end_ns - now_ns) * (FULL_DUTY - pace->duty) / FULL_DUTY;
        tier->window = whole ? WINDOW_NONE : WINDOW_TO_COME;
        plan.windows[number] = (struct malloc_window){whole, pace->duty, pace->scale};
    }
    context->stats->lowest_buffer_duty =
        MIN(context->stats->lowest_buffer_duty, (double)plan.windows[largest_tier(probes)].duty / FULL_DUTY);
    plan.share_ppm = probes->tiers[TIER_LARGE].duty.pace.share_ppm;
    plan.earned_ppm = probes->tiers[TIER_LARGE].duty.pace.earned_ppm;
    if (has_heap && heap.buffers.interval_bytes > LARGE_OBJECT_BYTES)
        plan.most_ppm = (uint32_t)(probes->profiled->limits->most_for_buffers * (1 - TRAPS_PART) * 1e6);
    plan.skips_minors = storm->is_on;
    bool is_same = memcmp(&plan, &probes->plan, sizeof(plan)) == 0;
    probes->plan = plan;
    return is_same || loader_set_malloc_plan(context->loader, image, &plan);
}

bool malloc_probes_have_window(const struct malloc_probes *probes, uint64_t now_ns)
{
    for (size_t index = 0; probes && index < MALLOC_TIERS; index++) {
        const struct tier *tier = &probes->tiers[index];
        if (tier->window == WINDOW_OPEN ||
            (tier->window == WINDOW_TO_COME && now_ns >= tier->duty.pace.window_start_ns))
            return true;
    }
    return false;
}

uint64_t malloc_probes_tick(struct malloc_probes *probes, GRand *random, const struct gc_storm *storm, uint64_t now_ns)
{
    if (probes->on_standby && stays_on_standby(probes, now_ns))
        return NEVER_NS;
    if (now_ns < probes->start_ns || (!probes->library && !find_library(probes, now_ns)))
        return probes->start_ns;
    for (struct tier *tier = probes->tiers; tier < probes->tiers + MALLOC_TIERS; tier++) {
        if (tier->window == WINDOW_TO_COME && now_ns >= tier->duty.pace.window_start_ns)
            delay_window(tier, now_ns);
        else if (tier->window == WINDOW_OPEN && now_ns >= tier->duty.pace.window_end_ns)
            close_window(probes, tier, count_allocations(probes));
    }
    bool failed = !plan_cycles(probes, random, storm, now_ns);
    uint64_t due_ns = NEVER_NS;
    for (struct tier *tier = probes->tiers; !failed && tier < probes->tiers + MALLOC_TIERS; tier++) {
        bool wanted = tier->window == WINDOW_OPEN || duty_wants_probe(&tier->duty, now_ns);
        enum alloc_probes_result result = set_tier(probes, tier, wanted);
        failed = result == ALLOC_PROBES_FAILED;
        if (wanted && result == ALLOC_PROBES_SET && tier->window == WINDOW_TO_COME)
            failed = !open_window(probes, tier);
        tier->delayed |= result == ALLOC_PROBES_DELAYED;
        /* A tier that is attached throughout waits for the recorder's next round. */
        if (result == ALLOC_PROBES_DELAYED)
            due_ns = MIN(due_ns, now_ns + 5 * RETRY_NS);
        else if (tier->window == WINDOW_OPEN)
            due_ns = MIN(due_ns, tier->duty.pace.window_end_ns);
        else if (tier->duty.pace.duty < FULL_DUTY)
            due_ns = MIN(due_ns, duty_next_change(&tier->duty, now_ns));
    }
    if (failed)
        give_up(probes);
    return failed ? NEVER_NS : due_ns;
}
