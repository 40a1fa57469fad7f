#include "sample/labels/process_naming.h"

#include "proc/process_name.h"
#include "proc/procfs.h"
#include "ruby/process/process.h"

enum {
    MAX_GENERATIONS = 64
};

void naming_clear(struct naming *naming)
{
    g_clear_pointer(&naming->title, g_free);
    g_clear_pointer(&naming->earlier_titles, g_strfreev);
    g_clear_pointer(&naming->program, g_free);
}

void naming_inherit(struct naming *child, const struct naming *parent)
{
    *child = (struct naming){g_strdup(parent->title), g_strdupv(parent->earlier_titles), g_strdup(parent->program),
                             parent->role, child->named_by_title};
}

void naming_read(struct naming *naming, pid_t pid)
{
    g_autoptr(GString) arguments = procfs_arguments(pid);
    if (!arguments)
        return;
    g_autofree char *title = title_from_arguments(arguments->str, arguments->len, arguments->len + 1);
    naming->program = process_name_of_arguments(arguments->str, arguments->len);
    naming_retitle(naming, title);
    naming_keep_title(naming, title);
}

void naming_read_ancestors(struct naming *naming, pid_t pid)
{
    for (int generation = 0; generation < MAX_GENERATIONS && (pid = procfs_forked_from(pid)); generation++) {
        g_autofree char *title = procfs_title(pid);
        naming_keep_title(naming, title);
    }
}

bool naming_recover(struct naming *naming, const struct ruby_process *ruby)
{
    if (naming->program)
        return false;
    g_autofree char *script = ruby_main_script(ruby);
    if (!script) {
        naming->program = procfs_program(ruby_process_pid(ruby));
        return false;
    }
    naming->program = process_name_of_script(script, naming->title ? naming->title : "");
    g_autofree char *command_line = g_strconcat("ruby ", script, NULL);
    naming_keep_title(naming, command_line);
    return true;
}

void naming_retitle(struct naming *naming, const char *title)
{
    if (!title || !title[0] || g_strcmp0(title, naming->title) == 0)
        return;
    g_free(naming->title);
    naming->title = g_strdup(title);
    const char *role = process_role_of(title);
    naming->role = role ? role : naming->role;
}

void naming_keep_title(struct naming *naming, const char *title)
{
    guint count = naming->earlier_titles ? g_strv_length(naming->earlier_titles) : 0;
    if (!title || (count > 0 && g_strv_contains((const char *const *)naming->earlier_titles, title)))
        return;
    naming->earlier_titles = g_renew(char *, naming->earlier_titles, count + 2);
    naming->earlier_titles[count] = g_strdup(title);
    naming->earlier_titles[count + 1] = NULL;
}

const char *naming_name(const struct naming *naming)
{
    if (naming->named_by_title && naming->title)
        return naming->title;
    if (naming->role)
        return naming->role;
    return naming->program ? naming->program : "ruby";
}
