/* From a frame to its key. The key covers the iseq, the pc's chunk and the method entry, which holds the owner; a frame
 * whose key is hot costs no read beyond its environment. */
#include "walk/frame_cache.h"
#include "walk/frames/environment.h"

/* Where a method entry would be, there may be a cref, or an svar that holds either. Its slot is loaded.
 * False if it is neither. */
WALK_INLINE bool look_behind(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    bool is_svar = is_imemo(layout, walk->method.flags, layout->imemo_svar);
    walk->environment.method_entry = is_svar ? body_word(walk, layout->svar_method_entry) : 0;
    return (is_svar || is_imemo(layout, walk->method.flags, layout->imemo_cref)) && !walk->faults;
}

/* False if that is not known. */
WALK_INLINE bool is_still_anonymous(struct walk *walk, uint64_t method_entry)
{
    uint64_t key = owner_key(walk, peek(walk, method_entry + walk->build.layout.method_owner));
    const struct anonymous_owner *owner = anonymous_owner_at(walk, key);
    return (owner->key == mix(key, walk->vm.old_epoch) || owner->key == mix(key, walk->vm.young_epoch)) &&
           peek(walk, owner->address) == owner->word;
}

WALK_INLINE bool leads_outward(const struct walk *walk)
{
    return !walk->environment.method_entry && !(walk->environment.flags & walk->build.layout.env_local);
}

/* One step of the search for the method entry, as rb_vm_frame_method_entry makes it. */
WALK_STEP uint64_t walk_search_environment(walk_ref ref)
{
    struct walk *walk = step_walk(ref);

    if (leads_outward(walk) && !load_environment(walk, outer_ep(&walk->environment)))
        return KEY_UNKNOWN;
    if (leads_outward(walk))
        return KEY_NONE;
    uint64_t candidate = walk->environment.method_entry;

    /* Only method entries are ever remembered, so a hit needs no look at the candidate's type. */
    uint64_t key = frame_key(walk, walk->frame.iseq, walk->frame.pc, candidate);
    uint32_t tag = hot_frame_tag(walk, key);
    uint32_t rule = tag ? rule_in_tag(tag) : RULE_ANONYMOUS;
    walk->naming.rule = rule % RULE_ANONYMOUS;
    if (rule != RULE_ANONYMOUS || (tag && is_still_anonymous(walk, candidate)))
        return key;

    if (tag)
        *recent_pair(walk, key) = 0;
    walk->faults = 0;
    walk->method.stamp = 0;
    if (candidate && !walk_load_method(ref, candidate)) {
        if (!walk->faults)
            return look_behind(walk) ? KEY_NONE : KEY_UNKNOWN;
        /* It is paged out, and may be a method entry: user space will look. */
        walk->method.unread = 1;
    }
    walk->frame.method_entry = candidate;
    walk->naming.need = (uint32_t)walk_need_of(ref, key, walk->method.stamp);
    return key;
}
