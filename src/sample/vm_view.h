/* A look into a tracked process's VM from user space. */
#pragma once

#include "loader/loader.h"
#include "sample/tracked_process.h"

struct vm_view {
    struct walk *walk;
};

/* False if the program has gone, though its pid may live on. Clear the view either way. */
bool vm_view_open(struct vm_view *view, const struct loader *loader, const struct tracked_process *process);

/* Brings the walk's `objects` and `marked` up to date. */
bool vm_view_count(struct vm_view *view);
void vm_view_clear(struct vm_view *view);

typedef struct vm_view VmView;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(VmView, vm_view_clear)
