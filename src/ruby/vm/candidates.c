#include "ruby/vm/candidates.h"

#include "ruby/vm/check.h"

/* The binary's own code outranks any table: patch releases move the collector's fields most. */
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

/* This takes thousands of small reads, and a process that is starting runs on unprobed meanwhile. */
static bool complete_globals(const struct ruby_image *image, struct ruby_build *build, GError **error)
{
    g_autoptr(Memory) cache = memory_cached(image->memory);
    struct ruby_image cached = {.binary = image->binary, .memory = cache, .bias = image->bias};
    g_autoptr(RubyReader) reader = ruby_reader_new(build, cached.bias, cached.memory, NULL, NULL);
    bool complete = vm_globals_complete(&cached, reader, error);
    *build = ruby_reader_walk(reader)->build;
    return complete;
}

static bool try_candidate(const struct ruby_image *image, const struct layout_candidate *candidate,
                          const struct collector_path *path, struct ruby_build *result, GError **error)
{
    struct ruby_build build = {.layout = candidate->fields};
    if (path)
        apply_path(&build, path);
    else if (candidate->approximate)
        return fail_as(error, ERROR_MISMATCH, "its collector cannot be found with another release's layout");
    else if (!(build.globals.vm_pointer = vm_globals_find_vm_pointer(image, &build.layout)))
        return fail_as(error, ERROR_NOT_READY, "no running VM was found in it");

    g_autoptr(RubyReader) reader = ruby_reader_new(&build, image->bias, image->memory, NULL, NULL);
    if (!check_vm(reader, image->memory, error) || !complete_globals(image, &ruby_reader_walk(reader)->build, error) ||
        !check_names(reader, image->memory, error))
        return false;
    *result = ruby_reader_walk(reader)->build;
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
