/* What the collector is doing. src/ruby/symbols/gc_labels.c makes labels of it. */
#include "walk/heap/pages.h"

WALK_STEP int walk_note_gc(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    struct gc_facts *gc = &walk->sample.gc;

    uint32_t mode = gc_mode_of(walk);
    gc->reasons = peek32(walk, walk->vm.objspace + layout->gc_latest_info);
    if (mode == layout->gc_mode_marking && gc_flag(walk, layout->gc_incremental))
        gc->phase = GC_MARKING_IN_STEPS;
    else if (mode == layout->gc_mode_sweeping && !gc_flag(walk, layout->gc_immediate_sweep))
        gc->phase = GC_SWEEPING_IN_STEPS;
    else
        gc->phase = gc_flag(walk, layout->gc_running) ? GC_AT_ONCE : GC_IDLE;
    return 1;
}

WALK_STEP int walk_note_collecting(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    if (has_own_objspace(walk)) {
        enter_objspace(walk, thread_objspace(walk));
        walk->sample.gc.is_local = 1;
    }
    if (!gc_flag(walk, layout->gc_running) || !walk_holds_gvl(ref))
        return 0;
    if (layout_has(layout->ractor_objspace))
        return walk_note_gc(ref);

    /* Other Ractors run on while one sweeps. With a single Ractor the VM's lock is not used. */
    uint64_t collector = layout_has(layout->vm_lock_owner) ? peek(walk, walk->vm.address + layout->vm_lock_owner) : 0;
    return (!collector || collector == thread_word(walk, layout->thread_ractor)) && walk_note_gc(ref);
}
