#include "ruby/vm/check.h"

enum {
    OBJECT_CLASS = 8, /* the word after an object's flags */
    FAR_SERIAL = 600, /* in the second chunk of symbols, which every Ruby fills as it boots */
};

static bool mismatch(GError **error, const char *what)
{
    return fail_as(error, ERROR_MISMATCH, "%s", what);
}

static bool load_main_thread(struct walk *walk, const struct memory *memory)
{
    const struct ruby_layout *layout = &walk->build.layout;
    return walk_load_thread(walk, memory_word(memory, walk->vm + layout->vm_main_thread)) &&
           memory_word(memory, walk->ec + layout->ec_thread) == walk->thread;
}

/* A collection is counted just before it is counted as minor or major. */
static bool counters_agree(const struct walk *walk, const struct memory *memory)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t objspace = memory_word(memory, walk->vm + layout->vm_objspace);
    uint64_t kinds =
        memory_word(memory, objspace + layout->gc_minor_count) + memory_word(memory, objspace + layout->gc_major_count);
    return memory_word(memory, objspace + layout->gc_count) - kinds <= 1;
}

bool check_vm(struct ruby_reader *reader, const struct memory *memory, GError **error)
{
    struct walk *walk = ruby_reader_walk(reader);
    bool opened = walk_open(walk);
    if (!check_vm_has_booted(memory, walk->vm))
        return fail_as(error, ERROR_NOT_READY, "its VM is still starting");
    if (!opened)
        return mismatch(error, "its object space cannot be read");
    if (!load_main_thread(walk, memory))
        return mismatch(error, "its main thread is not where the layout says");

    uint64_t main_thread = walk->thread;
    uint64_t pthread = ruby_reader_pthread(reader);
    /* The search compares the id with itself, so any word would pass it. But a real one points to libc's struct. */
    uint64_t first_word;
    if (!memory_read(memory, pthread, &first_word, sizeof(first_word)))
        return mismatch(error, "its threads' native ids are not where the layout says");
    if (!walk_find_thread(walk, pthread, 0) || walk->thread != main_thread)
        return mismatch(error, "its list of threads is not where the layout says");

    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t name = memory_word(memory, main_thread + layout->thread_name);
    if (name != layout->nil && (memory_word(memory, name) & layout->type_mask) != layout->type_string)
        return mismatch(error, "its threads' names are not where the layout says");
    return counters_agree(walk, memory) || mismatch(error, "its collector's counters are not where the layout says");
}

static bool classes_are_named(struct ruby_reader *reader, const struct memory *memory)
{
    struct walk *walk = ruby_reader_walk(reader);
    uint64_t class = memory_word(memory, memory_word(memory, walk->vm) + OBJECT_CLASS);
    uint64_t metaclass = memory_word(memory, class + OBJECT_CLASS);
    uint32_t singleton = walk->build.layout.flag_singleton;

    walk->faults = 0;
    return !(memory_word(memory, class) & singleton) && (memory_word(memory, metaclass) & singleton) &&
           walk_attached_object(walk, metaclass) == class &&
           ruby_reader_string_is(reader, walk_class_path(walk, class), "RubyVM");
}

/* The first frame of the main thread, which backtraces leave out, is there even while no Ruby code runs. A fiber's
 * first frame has no iseq, but then the fiber's own frames have been walked. */
static bool first_frame_is_named(struct walk *walk, const struct memory *memory)
{
    const struct ruby_layout *layout = &walk->build.layout;
    walk->frame = (struct frame_identity){.iseq = memory_word(memory, walk->end_frame + layout->frame_iseq)};
    return walk->frame.iseq ? walk_describe_frame(walk) != 0 : walk->sample.key_count > 0;
}

bool check_names(struct ruby_reader *reader, const struct memory *memory, GError **error)
{
    struct walk *walk = ruby_reader_walk(reader);
    if (!classes_are_named(reader, memory))
        return mismatch(error, "the names of its classes are not where the layout says");
    if (!walk_copy_string(walk, walk_symbol_name(walk, FAR_SERIAL), TEXT_NAME))
        return mismatch(error, "its table of symbols is not as expected");

    if (!walk_open(walk) || !load_main_thread(walk, memory) || !walk_stack(walk) || !first_frame_is_named(walk, memory))
        return mismatch(error, "its frames are not where the layout says");
    /* The leaf's end of a running thread changes as it is read, so only the root's half is held to account. */
    for (uint32_t index = walk->sample.key_count / 2; index < walk->sample.key_count; index++)
        if (walk->sample.keys[index] == KEY_UNKNOWN)
            return mismatch(error, "its frames cannot be named with the layout");
    return true;
}
