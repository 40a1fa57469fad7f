#include "profilers/jit/jit_profiler.h"

#include "profile/comments.h"

/* A JIT can be enabled at any time, and a process cannot be read once it has ended. */
#define READING_INTERVAL_NS (200 * MILLISECOND_NS)

struct jit_watch {
    const struct profiled_process *process;
    const char *name; /* the last that could be read */
    uint64_t due_ns;
};

static void *add_process(G_GNUC_UNUSED void *context, struct profiled_process *process)
{
    return g_memdup2(&(struct jit_watch){.process = process}, sizeof(struct jit_watch));
}

static uint64_t tick_process(void *state, uint64_t now_ns)
{
    struct jit_watch *watch = state;
    if (now_ns >= watch->due_ns && watch->process->tracked->sampled) {
        const char *name = ruby_process_jit(watch->process->tracked->ruby).name;
        watch->name = name ? name : watch->name;
        watch->due_ns = now_ns + READING_INTERVAL_NS;
    }
    return NEVER_NS;
}

static void flush(void *state, G_GNUC_UNUSED uint64_t now_ns)
{
    const struct jit_watch *watch = state;
    if (watch->name && watch->process->announced)
        profile_add_comment(builder_profile(watch->process->context->builder), COMMENT_JIT "%u=%s",
                            watch->process->tracked->image.pid, watch->name);
}

const struct profiler JIT_PROFILER = {
    .add_process = add_process,
    .tick_process = tick_process,
    .flush = flush,
    .remove_process = g_free,
};
