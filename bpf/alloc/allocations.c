/* The program behind the uprobes in the allocator and the collector, and in malloc: see shared/sites.h and
 * shared/buffers.h. */
#include "alloc/alloc_sampler.h"
#include "alloc/buffer_sampler.h"
#include "alloc/object_report.h"
#include "core/sample.h"
#include "core/tasks.h"
#include "walk/heap/pages.h"

enum {
    KEYS_A_BATCH = 64,
    REPORT_ALL = MAX_PENDING,
    REPORT_NONE,
    /* A method such as String#gsub! hands its buffer to another object as it ends, so a refill does not hurry to
     * settle. */
    SETTLING_NS = 5 * 1000 * 1000,
    LONGEST_WALK_NS = 1000 * 1000, /* of a stack, or of the tracked objects */
    LONGEST_PASS_OVER_NS = 30 * 1000,
    FLOOD_NS = 1 << 22,
    STACK_EPOCH = 1,     /* a stack's key has the epoch hashed in, so the frame cache needs none */
    STACK_SENT = 1 << 8, /* beside a site's byte */
};

/* The entry of `pending` that this thread has until the next sweep. With too many threads, some have to share. */
__noinline int allocation_claim(walk_ref ref)
{
    const struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap)
        return 0;
    uint32_t tid = walk->sample.header.tid;
    for (int index = 0; index < MAX_PENDING; index++) {
        struct pending_claim *claim = &heap->claims[index];
        if (!claim->claimants) {
            __sync_fetch_and_add(&claim->claimants, 1);
            if (*(volatile uint32_t *)&claim->claimants == 1)
                claim->tid = tid;
        }
        if (claim->tid == tid)
            return index;
    }
    return (int)(tid % MAX_PENDING);
}

/* Without Ractors one thread allocates at a time, and any may report another's object. */
static __always_inline uint32_t pending_index(walk_ref ref, struct walk *walk)
{
    return has_several_ractors(walk) ? (uint32_t)allocation_claim(ref) : 0;
}

/* Sends a pending object, now that it has a class, and tracks it. */
__noinline int allocation_report(walk_ref ref, uint32_t index)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    struct pending_object *pending = heap ? pending_at(heap, index) : NULL;
    if (!pending || !pending->address)
        return 0;
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t address = pending->address;
    pending->address = 0;
    uint64_t flags = peek(walk, address);
    if (!settings.exact) {
        bool has_class = !has_type(layout, flags, layout->type_imemo);
        uint64_t class = has_class ? peek(walk, address + layout->object_class) : 0;
        pending->site ^= (uint8_t)(mix(flags & layout->type_mask, class) >> 32);
        pending->weight = sampler_final_weight(ref, index);
    }
    if (!pending->weight)
        return 0;
    __sync_fetch_and_add(&heap->totals.reported, 1);

    struct object_record *record = &walk->heap.object;
    *record = (struct object_record){
        .stack_key = pending->stack_key,
        .weight = pending->weight,
        .most_weight = pending->most_weight,
        .place = pending->place,
        .bytes = (uint32_t)walk_object_bytes(ref, address),
        .slot_bytes = (uint16_t)slot_bytes_in(walk, page_of(walk, address)),
    };
    if (!record->bytes || (record->bytes >= LARGE_OBJECT_BYTES && walk->heap.buffer && malloc_plan_of(walk)))
        record->bytes = record->slot_bytes;
    if (!object_send(ref, walk, address, flags))
        __sync_fetch_and_add(&heap->totals.unsent, record->weight);
    /* The heap has no row for what was skipped, so here a sample keeps its whole weight. */
    return settings.heap_every && flags && live_objects_track(ref, address, record->origin, record->weight, 0);
}

/* A Ractor that is running may not have filled its slot yet. */
__noinline int allocation_report_if_swept(walk_ref ref, uint32_t index)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    uint64_t address = heap ? pending_at(heap, index)->address : 0;
    return walk && address && !is_beyond_sweep(walk, address) && allocation_report(ref, index);
}

/* Reports one pending object, all or none. After a sweep that was not seen, their slots may hold others. */
__noinline int allocation_update(walk_ref ref, uint32_t reports)
{
    struct heap_state *heap = heap_of(walk_of(ref));
    if (!heap)
        return 0;
    if (live_objects_catch_up(ref)) {
        __builtin_memset(heap->pending, 0, sizeof(heap->pending));
        heap->buffers.pending.sweeps = SWEEPS_UNSEEN;
        if (!heap->buffers.pending.outlasts_minors)
            heap->buffers.pending.count = 0;
    }
    if (reports != REPORT_ALL)
        return reports != REPORT_NONE && allocation_report(ref, reports);
    for (uint32_t index = 0; index < MAX_PENDING; index++)
        if (heap->pending[index].address)
            allocation_report_if_swept(ref, index);
    return 1;
}

/* Reports the thread's last pending object, and decides on the allocation into the walk's slot. */
__noinline int allocation_is_sampled(walk_ref ref, uint32_t kind, uint64_t now_ns)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!heap || !is_pointer(walk->heap.slot))
        return 0;
    walk->heap.pending_index = pending_index(ref, walk);
    struct pending_object *pending = pending_at(heap, walk->heap.pending_index);
    walk->faults = 0;
    if (peek(walk, walk->heap.slot) != 0 || walk->faults || pending->address == walk->heap.slot)
        return 0;
    if (heap->has_spaces && !spaces_enter_by_slot(ref, now_ns))
        return 0;
    walk_count_collections(ref);
    allocation_update(ref, walk->heap.pending_index);
    if (heap->buffers.pending.count && now_ns > heap->buffers.pending.time_ns + SETTLING_NS) {
        if (buffers_enter(heap))
            buffer_settle(ref);
        buffers_leave(heap);
    }
    walk->faults = 0;
    if (!settings.exact)
        return kind == SITE_REFILL ? sampler_at_refill(ref, now_ns) : sampler_in_trace(ref);
    pending->weight = pending->most_weight = 1;
    return 1;
}

/* Settles the last request, and decides on this one. Call it between buffers_enter and buffers_leave. The thread need
 * not hold the GVL: up to Ruby 3.3, Zlib grows its strings without it. */
__noinline int request_is_sampled(walk_ref ref, uint32_t tier, uint64_t bytes, uint64_t now_ns)
{
    struct walk *walk = walk_of(ref);
    struct heap_state *heap = heap_of(walk);
    if (!walk || !heap)
        return 0;
    bool has_spaces = spaces_are_followed(ref, now_ns);
    if (!has_spaces && gc_flag(walk, walk->build.layout.gc_running))
        return 0;
    struct pending_buffer *pending = &heap->buffers.pending;
    uint32_t weight = buffer_draw(ref, tier, bytes, now_ns);
    if ((!weight && !pending->count) || !walk_find_thread(ref, current_thread_pointer(), now_ns))
        return 0;
    if (has_spaces &&
        (!walk_enter_objspace(ref, thread_objspace(walk)) || gc_flag(walk, walk->build.layout.gc_running)))
        return 0;
    walk_count_collections(ref);
    allocation_update(ref, REPORT_NONE);
    buffer_settle(ref);
    if (!weight)
        return 0;
    pending->time_ns = now_ns;
    pending->request_bytes = bytes;
    pending->weight = weight;
    pending->tier = (uint8_t)tier;
    pending->sweeps = 0;
    pending->in_extension = buffer_is_in_extension(ref);
    heap->buffers.callers.context = walk->thread.ec;
    buffer_note_candidates(ref);
    return pending->count > 0;
}

__noinline int allocation_hash_keys(walk_ref ref, uint32_t first)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    for (uint64_t index = first; index < (uint64_t)first + KEYS_A_BATCH; index++) {
        if (index >= walk->sample.key_count)
            return 0;
        uint64_t place = index;
        OPAQUE(place);
        walk->sample.stack_key = mix(walk->sample.stack_key, walk->sample.keys[place % SAMPLE_MAX_KEYS]);
    }
    return 1;
}

/* Gives the stack that has just been walked its key, and if it is wanted sends it, unless user space has it. Returns a
 * byte's hash of its frames alone, with STACK_SENT. */
__noinline uint32_t allocation_send_stack(walk_ref ref, uint32_t wanted)
{
    struct walk *walk = walk_of(ref);
    if (!walk)
        return 0;
    struct sample_record *sample = &walk->sample;
    sample->stack_key = walk->salt;
    for (uint32_t first = 0; first < SAMPLE_MAX_KEYS; first += KEYS_A_BATCH)
        if (!allocation_hash_keys(ref, first))
            break;
    uint32_t site = (uint8_t)(sample->stack_key >> 32);

    sample->stack_key =
        mix(mix(sample->stack_key, walk->vm.young_epoch), state.origin_generation << 32 | sample->header.tid);
    sample->stack_key = mix(mix(mix(sample->stack_key, sample->thread_key), sample->title_key), sample->flags);
    const struct trace_facts *trace = &sample->trace;
    sample->stack_key =
        mix(mix(mix(sample->stack_key, trace->span_id), trace->request.endpoint_key), trace->ended.root_span_id);
    const struct frame_labels *labels = &trace->frames;
    sample->stack_key =
        mix(mix(mix(sample->stack_key, labels->request.id), labels->request.endpoint_key), labels->late.id);
    for (uint32_t index = 0; index < MAX_OWN_LABELS; index++)
        sample->stack_key = mix(sample->stack_key, labels->keys[index]);
    if (!wanted || walk_recall(ref, sample->stack_key) == STACK_EPOCH || !sample_send(ref))
        return site;
    walk_remember(ref, sample->stack_key, STACK_EPOCH);
    return site | STACK_SENT;
}

/* Once nothing is pending, the VM's count and that of the reports can be compared. */
static __always_inline void compare_counts(walk_ref ref, const struct walk *walk, struct heap_state *heap)
{
    if (!walk_count_objects(ref))
        return;
    heap->objects = walk->heap.objects;
    uint64_t accounted = heap->totals.allocated_at + heap->totals.reported;
    if (walk->heap.objects.allocated >= accounted)
        heap->totals.missed = walk->heap.objects.allocated - accounted;
}

static __always_inline void end_cycle(walk_ref ref, const struct walk *walk, struct heap_state *heap, uint64_t now_ns)
{
    heap->collected_allocated = heap->objects.allocated;
    heap->collected_ns = now_ns;
    for (uint32_t pool = 0, pools = pool_count(&walk->build.layout); pool < pools; pool++)
        pool_end_cycle(ref, pool);
}

static __always_inline void follow_sweep(walk_ref ref, struct walk *walk, struct heap_state *heap, uint64_t now_ns)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (walk->vm.collections.all <= heap->seen.all || !gc_flag(walk, layout->gc_running))
        return;
    uint32_t major = (peek32(walk, walk->vm.objspace + layout->gc_latest_info) & layout->gc_major_mask) != 0;
    walk->heap.marked = walk->vm.collections;
    walk->heap.marked.all--;
    walk->heap.marked.major -= major;
    allocation_update(ref, REPORT_ALL);
    buffer_settle_before_sweep(ref);
    __builtin_memset(heap->claims, 0, sizeof(heap->claims));
    compare_counts(ref, walk, heap);
    end_cycle(ref, walk, heap, now_ns);
    live_objects_after_marking(ref, heap, major, now_ns);
    heap->seen = walk->vm.collections;
}

/* With the lock. */
static __always_inline void drop_what_was_missed(struct heap_state *heap)
{
    uint32_t minors = heap->missed_minors, majors = heap->missed_majors;
    if (!minors && !majors)
        return;
    uint32_t certain = majors ? 0 : heap->old_count;
    __sync_fetch_and_add(&state.lost_objects, heap->count - certain);
    heap->count = heap->old_count = certain;
    __sync_fetch_and_add(&heap->missed_minors, -minors);
    __sync_fetch_and_add(&heap->missed_majors, -majors);
    __sync_fetch_and_add(&heap->version, 2);
}

/* Other Ractors go on allocating, and may be sweeping too, unless the collection is a global one. */
static __always_inline void follow_sweep_of_space(walk_ref ref, struct walk *walk, struct heap_state *heap,
                                                  uint64_t now_ns)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (!spaces_begin_sweep(ref, now_ns))
        return;
    bool is_global = !walk->heap.swept_objspace;
    bool major = is_global || (peek32(walk, walk->vm.objspace + layout->gc_latest_info) & layout->gc_major_mask);
    allocation_update(ref, REPORT_ALL);
    if (buffers_enter(heap))
        buffer_settle_before_sweep(ref);
    buffers_leave(heap);
    if (is_global) {
        __builtin_memset(heap->claims, 0, sizeof(heap->claims));
        compare_counts(ref, walk, heap);
    } else if (walk_count_objects(ref)) {
        heap->objects = walk->heap.objects;
    }
    end_cycle(ref, walk, heap, now_ns);
    if (!spaces_lock(ref)) {
        __sync_fetch_and_add(major ? &heap->missed_majors : &heap->missed_minors, 1);
        return;
    }
    drop_what_was_missed(heap);
    live_objects_after_marking(ref, heap, major, now_ns);
    heap->seen.all++;
    live_objects_leave(heap);
}

static __always_inline void follow_compaction(walk_ref ref, struct walk *walk, struct heap_state *heap)
{
    /* Every Ractor is stopped, and the site is passed once for each object space, after all have moved their objects.
     */
    if (heap->has_spaces) {
        live_objects_pass(ref, PASS_FOLLOW, 0);
        return;
    }
    if (walk->vm.collections.compactions <= heap->seen.compactions)
        return;
    walk->heap.marked = walk->vm.collections;
    walk->heap.marked.compactions--;
    allocation_update(ref, REPORT_ALL);
    live_objects_pass(ref, PASS_FOLLOW, 0);
    heap->seen = walk->vm.collections;
}

static __always_inline void finish(walk_ref ref, struct walk *walk, struct heap_state *heap)
{
    walk_count_collections(ref);
    walk->heap.swept_objspace = 0;
    allocation_update(ref, REPORT_ALL);
    buffer_settle(ref);
    compare_counts(ref, walk, heap);
    if (settings.heap_sizes)
        live_objects_pass(ref, PASS_MEASURE, 0);
    heap->last_rss_bytes = resident_bytes(current_task());
    heap->finished_ns = clock_now();
}

static __always_inline uint64_t trap_ns(uint32_t kind)
{
    return kind == TRAP_EMULATED ? state.costs.trap_ns[TRAP_EMULATED] : state.costs.trap_ns[TRAP_STEPPED];
}

/* The program can be preempted, and a longer time than it could have needed is another task's. */
static __always_inline uint64_t time_since(uint64_t start_ns, bool has_walked)
{
    uint64_t elapsed_ns = clock_now() - start_ns;
    uint64_t longest_ns = has_walked ? LONGEST_WALK_NS : LONGEST_PASS_OVER_NS;
    return elapsed_ns < longest_ns ? elapsed_ns : longest_ns;
}

/* A record without weight, so that user space plans the process's probes afresh. */
__noinline int allocation_wake(uint64_t born_ns, uint32_t pid)
{
    struct object_record record = {.header = {.image = {.born_ns = born_ns, .pid = pid}, .kind = RECORD_OBJECT}};
    return ring_send(&record, sizeof(record), true);
}

/* A flood of traps at a probe that is attached throughout must not last until user space next looks. */
static __always_inline void charge_traps(const struct image_id *image, uint64_t *total_ns, uint64_t cost_ns,
                                         uint64_t duty)
{
    uint64_t before_ns = *total_ns;
    *total_ns = before_ns + cost_ns;
    if (duty == FULL_DUTY && before_ns % FLOOD_NS + cost_ns >= FLOOD_NS)
        allocation_wake(image->born_ns, image->pid);
}

static __always_inline void charge(struct heap_state *heap, uint64_t cost_ns)
{
    heap->totals.other_ns += cost_ns;
    heap->budget.balance_ns -= (int64_t)cost_ns;
}

/* Inlined, since the walker needs all the depth of calls that the verifier allows. */
static __always_inline bool take_stack(walk_ref ref, const struct walk *walk)
{
    int begun = sample_begin(ref, walk->sample.header.image.pid, RECORD_ALLOCATION);
    if (begun == SAMPLE_OF_RUBY_THREAD)
        sample_thread(ref);
    return begun != SAMPLE_NOT_BEGUN;
}

/* A sampled object is left pending. */
static __always_inline void follow_allocation(walk_ref ref, struct walk *walk, struct heap_state *heap,
                                              const struct site *site, uint64_t now_ns)
{
    bool sampled = allocation_is_sampled(ref, site->kind, now_ns);
    if (sampled && take_stack(ref, walk)) {
        struct pending_object *pending = pending_at(heap, walk->heap.pending_index);
        uint32_t sent = allocation_send_stack(ref, pending->weight);
        pending->site = (uint8_t)sent;
        pending->stack_key = walk->sample.stack_key;
        pending->address = walk->heap.slot;
        heap->budget.balance_ns -= sent & STACK_SENT ? state.costs.stack_ns : 0;
        live_objects_make_room(ref, heap, true);
    }
    /* The duty cycle pays for the traps at refills, and the heap's budget for all else. */
    uint64_t cost_ns = trap_ns(site->trap) + time_since(now_ns, sampled);
    uint64_t refill_ns = site->kind != SITE_REFILL ? 0 : sampled ? trap_ns(site->trap) : cost_ns;
    charge_traps(&walk->sample.header.image, &heap->totals.refill_ns, refill_ns,
                 walk->heap.pace.share_ppm ? walk->heap.pace.duty : 0);
    if (now_ns < walk->heap.pace.window_start_ns || now_ns > walk->heap.pace.window_end_ns)
        heap->totals.late_ns += refill_ns;
    charge(heap, cost_ns - refill_ns);
}

static __always_inline void handle_site(walk_ref ref, struct walk *walk, struct heap_state *heap,
                                        const struct site *site, const struct sampled_registers *registers,
                                        uint64_t now_ns)
{
    bool has_spaces = layout_has(walk->build.layout.ractor_objspace) && spaces_are_followed(ref, now_ns);
    walk->heap.swept_objspace = 0;
    if (site->kind == SITE_REFILL || site->kind == SITE_ALLOCATION) {
        bpf_probe_read_kernel(&walk->heap.slot, WORD, &registers->general[site->slot_register % GENERAL_REGISTERS]);
        follow_allocation(ref, walk, heap, site, now_ns);
        return;
    }
    if (site->kind == SITE_SWEEP && has_spaces)
        follow_sweep_of_space(ref, walk, heap, now_ns);
    else if (site->kind == SITE_SWEEP || site->kind == SITE_MAJOR)
        follow_sweep(ref, walk, heap, now_ns);
    else if (site->kind == SITE_COMPACTED)
        follow_compaction(ref, walk, heap);
    else
        finish(ref, walk, heap);
    charge(heap, trap_ns(site->trap) + time_since(now_ns, true));
}

/* Returns whether the request was sampled. */
static __always_inline bool follow_request(uint32_t pid, struct heap_state *heap, uint32_t tier, uint64_t bytes,
                                           uint64_t now_ns)
{
    walk_ref ref = walk_claim();
    struct walk *walk = walk_of(ref);
    if (!walk) {
        __sync_fetch_and_add(&state.lost_allocations, 1);
        return false;
    }
    bool sampled = buffers_enter(heap) && sample_open(ref, pid) && request_is_sampled(ref, tier, bytes, now_ns) &&
                   take_stack(ref, walk);
    if (sampled) {
        if (allocation_send_stack(ref, true) & STACK_SENT)
            heap->buffers.budget.balance_ns -= state.costs.stack_ns;
        heap->buffers.pending.stack_key = walk->sample.stack_key;
        live_objects_make_room(ref, heap, walk_holds_gvl(ref));
    }
    buffers_leave(heap);
    walk_release(walk);
    return sampled;
}

/* A tier's duty cycle pays for its traps, and the buffers' budget for the samples. */
static __always_inline int handle_malloc_trap(const struct sampled_registers *registers,
                                              const struct process_entry *process, struct heap_state *heap,
                                              uint64_t now_ns)
{
    const struct malloc_plan *plan = bpf_map_lookup_elem(&malloc_plans, &process->image);
    const struct malloc_site *site = plan ? malloc_site_at(plan, registers->ip) : NULL;
    uint64_t tier = site ? site->tier : MALLOC_TIERS;
    OPAQUE(tier);
    if (!site || tier >= MALLOC_TIERS)
        return 0;
    uint64_t bytes = 0;
    bpf_probe_read_kernel(&bytes, WORD, &registers->general[site->size_register % GENERAL_REGISTERS]);
    /* A hash's entries are a little less than its whole size. */
    bool in_window = plan->windows[tier].is_open;
    bool is_due = bytes >= LARGE_OBJECT_BYTES * 3 / 4 && (!site->most_bytes || bytes <= site->most_bytes) && in_window;
    bool sampled = is_due && follow_request(process->image.pid, heap, (uint32_t)tier, bytes, now_ns);
    uint64_t cost_ns = time_since(now_ns, sampled);
    charge_traps(&process->image, &heap->buffers.trap_ns[tier], trap_ns(site->trap) + (sampled ? 0 : cost_ns),
                 plan->share_ppm ? plan->windows[tier].duty : 0);
    heap->buffers.late_ns[tier] += in_window ? 0 : trap_ns(site->trap) + cost_ns;
    bool is_partial = in_window && plan->windows[tier].duty < FULL_DUTY;
    heap->buffers.taken_ns[tier] += is_partial ? trap_ns(site->trap) - state.costs.cold_ns + cost_ns : 0;
    if (sampled) {
        heap->buffers.pending.in_window = is_partial;
        heap->buffers.pending.outlasts_minors = plan->skips_minors && !is_partial;
        heap->buffers.budget.balance_ns -= (int64_t)cost_ns;
    }
    heap->totals.buffer_ns += trap_ns(site->trap) + cost_ns;
    return 0;
}

static __always_inline int handle_trap(const struct sampled_registers *registers, uint64_t address, bool inherited)
{
    uint32_t pid = current_pid();
    const struct process_entry *process = bpf_map_lookup_elem(&processes, &pid);
    if (!process || process->state != PROCESS_RUBY || (inherited && process->pace.allocations.probed_pid == pid))
        return 0;
    uint64_t now_ns = clock_now();
    uint64_t key = site_key(process->build, address - process->bias);
    const struct site *site = bpf_map_lookup_elem(&sites, &key);
    struct heap_state *heap = bpf_map_lookup_elem(&heaps, &process->image);
    if (!heap || heap->finished_ns)
        return 0;
    if (!site)
        return inherited ? 0 : handle_malloc_trap(registers, process, heap, now_ns);
    /* A child's pace has its parent's window until its own probes are attached. */
    if (inherited && !settings.exact && (site->kind == SITE_REFILL || site->kind == SITE_ALLOCATION))
        return 0;
    /* A full trace that has done its work goes on until user space detaches it. */
    if (site->kind == SITE_ALLOCATION && !settings.exact && !heap->dealias.traps_wanted) {
        charge(heap, trap_ns(site->trap));
        return 0;
    }

    walk_ref ref = walk_claim();
    struct walk *walk = walk_of(ref);
    if (!walk) {
        __sync_fetch_and_add(&state.lost_allocations, 1);
        return 0;
    }
    walk->heap.pace = process->pace.allocations;
    if (sample_open(ref, pid))
        handle_site(ref, walk, heap, site, registers, now_ns);
    walk_release(walk);
    return 0;
}

SEC("uprobe")
int on_heap_site(struct sampled_registers *registers)
{
    return handle_trap(registers, registers->ip, false);
}

/* A forked child has its parent's breakpoints, but the parent's uprobes filter it out. Until it has its own, its traps
 * are seen at the tracepoint notifier_run: on x86 an int3 runs the kernel's die notifiers, with the ip one byte past
 * the site. So a trap may come here several times, and then to a uprobe too. Only the first changes anything. */
SEC("raw_tp")
int on_inherited_site(const void *arguments)
{
    (void)arguments;
    if (!state.has_heap_forks)
        return 0;
    const void *registers = user_registers();
    return handle_trap(registers, instruction_pointer_of(registers) - 1, true);
}

/* For a process that ends without tearing its VM down. It runs before the process loses its entry; on older kernels
 * its memory has gone by then, and the counts of the last sample or collection stand. */
SEC("tp_btf/sched_process_exit")
int on_heap_exit(uint64_t *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[0];
    if (task->signal->live.counter != 0)
        return 0;
    uint32_t pid = visible_pid(task);
    const struct process_entry *process = bpf_map_lookup_elem(&processes, &pid);
    struct heap_state *heap = process ? bpf_map_lookup_elem(&heaps, &process->image) : NULL;
    if (!heap || heap->finished_ns)
        return 0;

    /* Several exiting threads may each find `live` at 0. */
    __sync_fetch_and_add(&heap->exits, 1);
    walk_ref ref = *(volatile uint32_t *)&heap->exits == 1 ? walk_claim() : NO_WALK;
    struct walk *walk = walk_of(ref);
    if (walk && sample_open(ref, pid))
        finish(ref, walk, heap);
    if (walk)
        walk_release(walk);
    heap->oom_victim = task->signal->oom_mm != NULL;
    heap->finished_ns = clock_now();
    return 0;
}
