#include "ruby/vm/candidates.h"

#include "ruby/vm/check.h"

/* The binary's own code outranks any layout but its own DWARF's: patch releases move the collector's fields most. */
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

static bool try_candidate(const struct ruby_image *image, const struct layout_candidate *candidate,
                          const struct collector_path *path, struct ruby_build *result, GError **error)
{
    g_autoptr(Walk) walk = walker_new(&(struct ruby_build){.layout = candidate->fields}, image->bias, image->memory);
    if (path && candidate->origin != LAYOUT_OF_DWARF)
        apply_path(&walk->build, path);
    else if (candidate->approximate)
        return fail_as(error, ERROR_MISMATCH, "its collector cannot be found with another release's layout");
    else if (!(walk->build.globals.vm_pointer = path ? path->vm_pointer : vm_globals_find_vm_pointer(image, walk)))
        return fail_as(error, ERROR_NOT_READY, "no running VM was found in it");

    if (!check_vm(walk, error) || !complete_globals(image, &walk->build, error) || !check_names(walk, error))
        return false;
    *result = walk->build;
    return true;
}

bool candidates_try(const struct ruby_image *image, const struct layout_candidate *candidates, size_t count,
                    struct candidate_choice *choice, GError **error)
{
    g_autoptr(GError) problem = NULL;
    struct collector_path traced;
    const struct collector_path *path = vm_globals_trace_collector(image, &traced, &problem) ? &traced : NULL;
    if (!error_is(problem, ERROR_NOT_READY)) {
        g_clear_error(&problem);
        for (choice->index = 0; choice->index < count; choice->index++)
            if (try_candidate(image, &candidates[choice->index], path, &choice->build, problem ? NULL : &problem))
                return true;
    }
    g_propagate_error(error, g_steal_pointer(&problem));
    return false;
}
