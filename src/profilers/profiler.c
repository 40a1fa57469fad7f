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
    if (!process->tracked->sampled)
        stats_note_ruby(process->context->stats, binary->release, binary->path, binary->source);
    if (!process->announced)
        process->announced = builder_note_ruby(process->context->builder, process->tracked->image.pid, binary->release);
    process->tracked->sampled = true;
}
