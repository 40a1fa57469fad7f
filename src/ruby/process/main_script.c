#include "ruby/process/process.h"

#include "ruby/vm/check.h"
#include "util/text.h"
#include "walk/reading.h"

enum {
    ATTEMPTS = 3 /* the thread runs on while it is read */
};

struct main_thread {
    bool vm_is_missing;
    bool has_frames;
    char *script;
};

/* rb_vm_set_progname makes the script the path of the thread's first frame, which backtraces leave out. */
static struct main_thread read_main_thread(const struct ruby_process *process)
{
    struct main_thread thread = {0};
    g_autoptr(Walk) walk = ruby_process_walker(process, NULL);
    uint64_t vm;
    if (!walk || !read_into(walk, walk->bias + walk->build.globals.vm_pointer, &vm, sizeof(vm)))
        return thread;
    thread.vm_is_missing = !check_vm_has_booted(walk, vm);

    bool walked = false;
    for (int attempt = 0; attempt < ATTEMPTS && !walked && !thread.vm_is_missing; attempt++)
        walked = walk_open(walk) && walk_load_thread(walk, main_thread_of(walk)) && walk_stack(walk);
    thread.has_frames = walked && walk->sample.key_count > 0;
    const struct text *path = &walk->description.texts[TEXT_PATH];
    if (walked && walker_select_first_frame(walk) && walk_describe_frame(walk) && !path->address)
        thread.script = text_from_bytes(walk->description.bytes + path->start, path->length);
    return thread;
}

char *ruby_main_script(const struct ruby_process *process)
{
    g_autofree char *script = read_main_thread(process).script;
    return script && script[0] && script[0] != '<' ? g_steal_pointer(&script) : NULL;
}

/* The script is "<main>" from Init_VM, then "ruby" in some releases, and argv[0] until RubyGems has been loaded. */
enum ruby_stage ruby_stage_of(const struct ruby_process *process, const char *command_line)
{
    struct main_thread thread = read_main_thread(process);
    g_autofree char *script = thread.script;
    if (!script)
        return thread.vm_is_missing ? RUBY_IN_C : RUBY_IN_PROGRAM;
    g_autofree char *name = g_path_get_basename(script);
    bool is_interpreter = g_str_has_prefix(name, "ruby") && g_str_has_prefix(command_line, script);
    if (is_interpreter || g_str_equal(script, "<main>") || g_str_equal(script, "ruby"))
        return thread.has_frames ? RUBY_IN_PRELUDE : RUBY_IN_C;
    return RUBY_IN_PROGRAM;
}
