#include "sample/vm_view.h"

bool vm_view_open(struct vm_view *view, const struct loader *loader, const struct tracked_process *process)
{
    struct process_entry entry;
    *view = (struct vm_view){.memory = memory_open((pid_t)process->image.pid, NULL)};
    if (!view->memory || !loader_get_image(loader, &process->image, &entry))
        return false;
    view->reader = ruby_reader_new(&ruby_process_binary(process->ruby)->build, ruby_process_bias(process->ruby),
                                   view->memory, NULL, NULL);
    view->walk = ruby_reader_walk(view->reader);
    return vm_view_count(view);
}

bool vm_view_count(struct vm_view *view)
{
    return walk_open(view->walk) && walk_count_collections(view->walk) && walk_count_objects(view->walk);
}

void vm_view_clear(struct vm_view *view)
{
    g_clear_pointer(&view->reader, ruby_reader_free);
    g_clear_pointer(&view->memory, memory_close);
}
