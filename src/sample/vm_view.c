#include "sample/vm_view.h"

bool vm_view_open(struct vm_view *view, const struct loader *loader, const struct tracked_process *process)
{
    struct process_entry entry;
    view->walk = ruby_process_walker(process->ruby, NULL);
    return view->walk && loader_get_image(loader, &process->image, &entry) && vm_view_count(view);
}

bool vm_view_count(struct vm_view *view)
{
    return walk_open(view->walk) && walk_count_collections(view->walk) && walk_count_objects(view->walk);
}

void vm_view_clear(struct vm_view *view)
{
    g_clear_pointer(&view->walk, walker_free);
}
