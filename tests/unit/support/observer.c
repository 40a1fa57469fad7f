#include "observer.h"

static void learn(void *context, const struct description *description)
{
    struct observer *observer = context;
    observer->described += description->header.kind == RECORD_FRAME;
    if (description->flags & FRAME_PAGED_OUT) {
        observer->paged_out++;
        observer->last_paged_out = description->frame;
    }
    names_learn(observer->names, NULL, description, offsetof(struct description, bytes) + description->byte_count);
}

struct observer *observer_new(const struct vm *vm)
{
    struct observer *observer = g_new0(struct observer, 1);
    observer->names = names_new();
    observer->walk = walker_new(&vm->build, VM_BIAS, &vm->memory);
    walker_set_handler(observer->walk, learn, observer);
    observer->walk->salt = 1; /* so that the frame cache fills the same way in every run */
    return observer;
}

void observer_free(struct observer *observer)
{
    if (!observer)
        return;
    walker_free(observer->walk);
    names_free(observer->names);
    g_free(observer);
}

const struct backtrace *observer_sample(struct observer *observer, uint64_t thread)
{
    struct walk *walk = observer->walk;
    if (!walk_open(walk) || !walk_load_thread(walk, thread))
        return NULL;
    walk_stack(walk);
    walk_trace(walk);
    backtrace_build(&observer->backtrace, observer->names, walk->sample.keys, walk->sample.key_count,
                    &(struct backtrace_options){.max_frames = walk->max_frames});
    return &observer->backtrace;
}

char *backtrace_text(const struct backtrace *backtrace)
{
    GString *text = g_string_new(NULL);
    for (uint32_t index = 0; backtrace && index < backtrace->count; index++) {
        const struct backtrace_entry *entry = &backtrace->entries[index];
        g_string_append_printf(text, "%s%s", index > 0 ? "; " : "", entry->frame->name);
        if (entry->place && entry->place->file[0])
            g_string_append_printf(text, " %s:%d", entry->place->file, entry->place->line);
    }
    return g_string_free(text, FALSE);
}
