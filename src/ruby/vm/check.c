#include "ruby/vm/check.h"

#include "walk/threads/fibers.h"

#include <limits.h>
#include <setjmp.h>

enum {
    FAR_SERIAL = 600, /* in the second chunk of symbols, which every Ruby fills as it boots */
};

static bool mismatch(GError **error, const char *what)
{
    return fail_as(error, ERROR_MISMATCH, "%s", what);
}

static bool load_main_thread(struct walk *walk)
{
    return walk_load_thread(walk, main_thread_of(walk)) &&
           peek(walk, walk->thread.ec + walk->build.layout.ec_thread) == walk->thread.address;
}

/* A collection is counted just before it is counted as minor or major. */
static bool counters_agree(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (!layout_has(layout->gc_count))
        return true;
    uint64_t kinds =
        peek(walk, walk->vm.objspace + layout->gc_minor_count) + peek(walk, walk->vm.objspace + layout->gc_major_count);
    return peek(walk, walk->vm.objspace + layout->gc_count) - kinds <= 1;
}

bool check_vm_has_booted(struct walk *walk, uint64_t vm)
{
    return vm && peek(walk, vm);
}

bool check_vm(struct walk *walk, GError **error)
{
    bool opened = walk_open(walk);
    if (!check_vm_has_booted(walk, walk->vm.address))
        return fail_as(error, ERROR_NOT_READY, "its VM is still starting");
    if (!opened)
        return mismatch(error, "its object space cannot be read");
    if (!load_main_thread(walk))
        return mismatch(error, "its main thread is not where the layout says");

    uint64_t main_thread = walk->thread.address;
    uint64_t pthread = native_word(walk, walk->build.layout.thread_pthread);
    /* Any word would pass walk_find_thread below, so first check that it is readable, as a real pthread_t is. */
    uint64_t first_word;
    if (!read_into(walk, pthread, &first_word, sizeof(first_word)))
        return mismatch(error, "its threads' native ids are not where the layout says");
    if (!walk_find_thread(walk, pthread, 0) || walk->thread.address != main_thread)
        return mismatch(error, "its list of threads is not where the layout says");

    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t name = peek(walk, main_thread + layout->thread_name);
    if (name != layout->nil && (peek(walk, name) & layout->type_mask) != layout->type_string)
        return mismatch(error, "its threads' names are not where the layout says");
    return counters_agree(walk) || mismatch(error, "its collector's counters are not where the layout says");
}

static bool classes_are_named(struct walk *walk)
{
    uint64_t class = peek(walk, peek(walk, walk->vm.address) + walk->build.layout.object_class);
    uint64_t metaclass = peek(walk, class + walk->build.layout.object_class);
    uint32_t singleton = walk->build.layout.flag_singleton;

    walk->faults = 0;
    return !(peek(walk, class) & singleton) && (peek(walk, metaclass) & singleton) &&
           walk_attached_object(walk, metaclass) == class &&
           walker_string_is(walk, walk_class_path(walk, class), "RubyVM");
}

bool check_names(struct walk *walk, GError **error)
{
    if (!classes_are_named(walk))
        return mismatch(error, "the names of its classes are not where the layout says");
    if (!walk_copy_string(walk, walk_symbol_name(walk, FAR_SERIAL), TEXT_NAME))
        return mismatch(error, "its table of symbols is not as expected");

    /* The first frame is there even while no Ruby code runs. A fiber's has no iseq, but then there are others. */
    if (!walk_open(walk) || !load_main_thread(walk) || !walk_stack(walk) ||
        (walker_select_first_frame(walk) ? !walk_describe_frame(walk) : !walk->sample.key_count))
        return mismatch(error, "its frames are not where the layout says");
    /* The leaf's end of a running thread changes as it is read, so only the root's half is checked. */
    for (uint32_t index = walk->sample.key_count / 2; index < walk->sample.key_count; index++)
        if (walk->sample.keys[index] == KEY_UNKNOWN)
            return mismatch(error, "its frames cannot be named with the layout");
    return true;
}

/* Patch releases move the collector's fields most often, so the offsets that rb_gc_count uses replace the layout's. */
static void apply_path(struct ruby_build *build, const struct collector_path *path)
{
    struct ruby_layout *layout = &build->layout;
    uint32_t shift = path->gc_count - layout->gc_count;
    uint32_t *counters[] = {&layout->gc_latest_info,   &layout->gc_minor_count, &layout->gc_major_count,
                            &layout->gc_compact_count, &layout->gc_count,       &layout->gc_freed,
                            &layout->gc_pooled_slots};
    for (size_t index = 0; index < G_N_ELEMENTS(counters); index++)
        if (layout_has(*counters[index]))
            *counters[index] += shift;
    layout->vm_objspace = path->vm_objspace;
    build->globals.vm_pointer = path->vm_pointer;
}

/* Without symbols this takes thousands of small reads, and a process that is starting runs on unprobed meanwhile. */
static bool complete_globals(const struct ruby_image *image, struct ruby_build *build, GError **error)
{
    g_autoptr(Memory) memory = memory_cached(image->memory);
    g_autoptr(Walk) walk = walker_new(build, image->bias, memory);
    bool complete = vm_globals_complete(&(struct ruby_image){image->binary, memory, image->bias}, walk, error);
    *build = walk->build;
    return complete;
}

static bool running_fiber_says_so(struct walk *walk, uint64_t fiber)
{
    const struct ruby_layout *layout = &walk->build.layout;
    return layout->fiber_status / CHAR_BIT + WORD <= WALK_STRUCT_BYTES && load_fiber(walk, fiber) &&
           fiber + layout->fiber_ec == walk->thread.ec && fiber_status(walk) &&
           bits_in(walk->body_copy, layout->fiber_status, WALK_STRUCT_BYTES) <= UINT8_MAX;
}

static void shift_fiber_fields(struct ruby_layout *layout, int32_t bytes)
{
    uint32_t *offsets[] = {&layout->fiber_proc, &layout->fiber_resumer, &layout->fiber_resuming, &layout->fiber_size};
    uint32_t *bits[] = {&layout->fiber_status, &layout->fiber_transferred, &layout->fiber_yielding,
                        &layout->fiber_blocking};
    for (size_t index = 0; index < G_N_ELEMENTS(offsets); index++)
        *offsets[index] += layout_has(*offsets[index]) ? (uint32_t)bytes : 0;
    for (size_t index = 0; index < G_N_ELEMENTS(bits); index++)
        *bits[index] += layout_has(*bits[index]) ? (uint32_t)(bytes * CHAR_BIT) : 0;
}

/* A fiber's links and flags come after a jump buffer: the five words of __builtin_setjmp, or the C library's jmp_buf,
 * as in Debian 13. A build in which the running fiber has its flags after neither is profiled without its fibers. */
static void check_fibers(struct walk *walk)
{
    const int32_t growth = (int32_t)(sizeof(jmp_buf) - sizeof(void *[5]));
    const int32_t shifts[] = {0, growth, -growth};
    struct ruby_layout *layout = &walk->build.layout;
    uint64_t fiber =
        layout_has(layout->fiber_status) && load_main_thread(walk) ? peek(walk, walk->thread.ec + layout->ec_fiber) : 0;
    if (!fiber)
        return;
    for (size_t index = 0; index < G_N_ELEMENTS(shifts); index++) {
        shift_fiber_fields(layout, shifts[index]);
        if (running_fiber_says_so(walk, fiber))
            return;
        shift_fiber_fields(layout, -shifts[index]);
    }
    layout->thread_root_fiber = layout->thread_scheduler = LAYOUT_ABSENT;
}

static bool try_candidate(const struct ruby_image *image, const struct layout_candidate *candidate,
                          const struct collector_path *path, struct ruby_build *result, GError **error)
{
    g_autoptr(Walk) walk = walker_new(&(struct ruby_build){.layout = candidate->fields}, image->bias, image->memory);
    if (path && candidate->origin != LAYOUT_OF_DWARF && layout_has(candidate->fields.gc_count))
        apply_path(&walk->build, path);
    else if (candidate->approximate)
        return mismatch(error, "its collector cannot be found with another release's layout");
    else if (!(walk->build.globals.vm_pointer = path ? path->vm_pointer : vm_globals_find_vm_pointer(image, walk)))
        return fail_as(error, ERROR_NOT_READY, "no running VM was found in it");

    if (!check_vm(walk, error) || !complete_globals(image, &walk->build, error))
        return false;
    check_fibers(walk);
    if (!check_names(walk, error))
        return false;
    *result = walk->build;
    return true;
}

bool check_candidates(const struct ruby_image *image, const struct layout_candidate *candidates, size_t count,
                      struct candidate_choice *choice, GError **error)
{
    g_autoptr(GError) problem = NULL;
    struct collector_path traced;
    bool has_path = count > 0 && layout_has(candidates->fields.vm_objspace) && layout_has(candidates->fields.gc_count);
    const struct collector_path *path =
        has_path && vm_globals_trace_collector(image, &traced, &problem) ? &traced : NULL;
    if (!error_is(problem, ERROR_NOT_READY)) {
        g_clear_error(&problem);
        for (choice->index = 0; choice->index < count; choice->index++)
            if (try_candidate(image, &candidates[choice->index], path, &choice->build, problem ? NULL : &problem))
                return true;
    }
    g_propagate_error(error, g_steal_pointer(&problem));
    return false;
}
