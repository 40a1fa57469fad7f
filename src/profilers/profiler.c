#include "profilers/profiler.h"

#include <string.h>

void profiled_process_publish_pace(struct profiled_process *process)
{
    const struct pace *pace = &process->limits->pace;
    if (memcmp(&process->published, pace, sizeof(*pace)) != 0)
        loader_set_pace(process->context->loader, &process->tracked->image, pace);
    process->published = *pace;
}

void profiled_process_announce(struct profiled_process *process)
{
    const struct ruby_binary *binary = ruby_process_binary(process->tracked->ruby);
    if (!process->tracked->sampled) {
        stats_note_ruby(process->context->stats, binary->release, binary->path, binary->source);
        /* The others are refused where they are asked for. */
        for (enum ruby_feature feature = 0; feature < FEATURE_ALLOCATIONS; feature++)
            if (binary->losses[feature])
                stats_note_lost_feature(process->context->stats, binary->release, feature_name(feature),
                                        binary->losses[feature]);
    }
    if (!process->announced)
        process->announced = builder_note_ruby(process->context->builder, process->tracked->image.pid, binary->release);
    process->tracked->sampled = true;
}

struct walk *profiler_open_vm(const struct profiler_context *context, const struct tracked_process *process)
{
    struct process_entry entry;
    g_autoptr(Walk) walk = ruby_process_walker(process->ruby, NULL);
    bool alive = walk && loader_get_image(context->loader, &process->image, &entry) && walk_open(walk) &&
                 walk_count_collections(walk) && walk_count_objects(walk);
    return alive ? g_steal_pointer(&walk) : NULL;
}
