#include "ruby/vm/check.h"

#include "walk/reading.h"

enum {
    FAR_SERIAL = 600, /* in the second chunk of symbols, which every Ruby fills as it boots */
};

static bool mismatch(GError **error, const char *what)
{
    return fail_as(error, ERROR_MISMATCH, "%s", what);
}

static bool load_main_thread(struct walk *walk)
{
    return walk_load_thread(walk, main_thread_of(walk)) &&
           peek(walk, walk->thread.ec + walk->build.layout.ec_thread) == walk->thread.address;
}

/* A collection is counted just before it is counted as minor or major. */
static bool counters_agree(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t kinds =
        peek(walk, walk->vm.objspace + layout->gc_minor_count) + peek(walk, walk->vm.objspace + layout->gc_major_count);
    return peek(walk, walk->vm.objspace + layout->gc_count) - kinds <= 1;
}

bool check_vm_has_booted(struct walk *walk, uint64_t vm)
{
    return vm && peek(walk, vm);
}

bool check_vm(struct walk *walk, GError **error)
{
    bool opened = walk_open(walk);
    if (!check_vm_has_booted(walk, walk->vm.address))
        return fail_as(error, ERROR_NOT_READY, "its VM is still starting");
    if (!opened)
        return mismatch(error, "its object space cannot be read");
    if (!load_main_thread(walk))
        return mismatch(error, "its main thread is not where the layout says");

    uint64_t main_thread = walk->thread.address;
    uint64_t pthread = native_word(walk, walk->build.layout.thread_pthread);
    /* The search compares the id with itself, so any word would pass it. But a real one points to libc's struct. */
    uint64_t first_word;
    if (!read_into(walk, pthread, &first_word, sizeof(first_word)))
        return mismatch(error, "its threads' native ids are not where the layout says");
    if (!walk_find_thread(walk, pthread, 0) || walk->thread.address != main_thread)
        return mismatch(error, "its list of threads is not where the layout says");

    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t name = peek(walk, main_thread + layout->thread_name);
    if (name != layout->nil && (peek(walk, name) & layout->type_mask) != layout->type_string)
        return mismatch(error, "its threads' names are not where the layout says");
    return counters_agree(walk) || mismatch(error, "its collector's counters are not where the layout says");
}

static bool classes_are_named(struct walk *walk)
{
    uint64_t class = peek(walk, peek(walk, walk->vm.address) + walk->build.layout.object_class);
    uint64_t metaclass = peek(walk, class + walk->build.layout.object_class);
    uint32_t singleton = walk->build.layout.flag_singleton;

    walk->faults = 0;
    return !(peek(walk, class) & singleton) && (peek(walk, metaclass) & singleton) &&
           walk_attached_object(walk, metaclass) == class &&
           walker_string_is(walk, walk_class_path(walk, class), "RubyVM");
}

bool check_names(struct walk *walk, GError **error)
{
    if (!classes_are_named(walk))
        return mismatch(error, "the names of its classes are not where the layout says");
    if (!walk_copy_string(walk, walk_symbol_name(walk, FAR_SERIAL), TEXT_NAME))
        return mismatch(error, "its table of symbols is not as expected");

    /* The first frame is there even while no Ruby code runs. A fiber's has no iseq, but then there are others. */
    if (!walk_open(walk) || !load_main_thread(walk) || !walk_stack(walk) ||
        (walker_select_first_frame(walk) ? !walk_describe_frame(walk) : !walk->sample.key_count))
        return mismatch(error, "its frames are not where the layout says");
    /* The leaf's end of a running thread changes as it is read, so only the root's half is checked. */
    for (uint32_t index = walk->sample.key_count / 2; index < walk->sample.key_count; index++)
        if (walk->sample.keys[index] == KEY_UNKNOWN)
            return mismatch(error, "its frames cannot be named with the layout");
    return true;
}
