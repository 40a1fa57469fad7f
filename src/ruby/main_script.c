#include "ruby/main_script.h"

#include "util/text.h"

/* rb_vm_set_progname makes it the path of the main thread's first frame, which backtraces leave out. */
char *ruby_main_script(const struct ruby_process *process)
{
    g_autoptr(Memory) memory = memory_open(ruby_process_pid(process), NULL);
    if (!memory)
        return NULL;
    g_autoptr(RubyReader) reader =
        ruby_reader_new(&ruby_process_binary(process)->build, ruby_process_bias(process), memory, NULL, NULL);
    struct walk *walk = ruby_reader_walk(reader);
    const struct ruby_layout *layout = &walk->build.layout;
    if (!walk_open(walk) || !walk_load_thread(walk, memory_word(memory, walk->vm + layout->vm_main_thread)) ||
        !walk_stack(walk))
        return NULL;
    walk->frame = (struct frame_identity){.iseq = memory_word(memory, walk->end_frame + layout->frame_iseq)};
    if (!walk->frame.iseq || !walk_describe_frame(walk))
        return NULL;
    const struct text *path = &walk->description.texts[TEXT_PATH];
    const uint8_t *bytes = walk->description.bytes + path->start;
    return path->length > 0 && !path->address && bytes[0] != '<' ? text_from_bytes(bytes, path->length) : NULL;
}
