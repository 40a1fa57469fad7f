#include "binary/program.h"

#include "binary/elf_file.h"
#include "util/os/files.h"

#include <string.h>

enum {
    MAX_PLACES = 256,
    LINKS_BYTES = 16 * 1024 * 1024, /* for a program's dynamic section and its strings */
};

/* In the dynamic linker's order. */
static GStrv library_folders(struct elf_file *file, const char *origin)
{
    const char *from_environment = g_getenv("LD_LIBRARY_PATH"); /* the one variable that a parser has */
    g_auto(GStrv) rpaths = elf_file_dynamic_strings(file, DT_RPATH);
    g_auto(GStrv) runpaths = elf_file_dynamic_strings(file, DT_RUNPATH);
    g_autofree char *rpath = g_strjoinv(":", rpaths);
    g_autofree char *runpath = g_strjoinv(":", runpaths);
    g_autoptr(GString) folders = g_string_new(NULL);
    g_string_printf(folders, "%s:%s:%s:/usr/local/lib:/usr/lib/%s-linux-gnu:/usr/lib64:/usr/lib", rpath,
                    from_environment ? from_environment : "", runpath, elf_file_architecture(file));
    g_string_replace(folders, "${ORIGIN}", origin, 0);
    g_string_replace(folders, "$ORIGIN", origin, 0);
    return g_strsplit(folders->str, ":", -1);
}

/* The question is the program's folder, with its NUL. The answer has a path on each line. */
static bool list_places(struct job *job, GError **error)
{
    g_autoptr(ElfFile) file = elf_file_new(job->file, error);
    if (!file || !elf_file_architecture(file))
        return file != NULL;
    g_auto(GStrv) folders = library_folders(file, job->question);
    g_auto(GStrv) needed = elf_file_dynamic_strings(file, DT_NEEDED);
    for (char **library = needed; *library; library++) {
        for (char **folder = folders; *folder && strstr(*library, "ruby"); folder++) {
            g_autofree char *line = g_strdup_printf("%s/%s\n", *folder, *library);
            if (**folder)
                job_answer(job, line, strlen(line));
        }
    }
    return true;
}

static GStrv library_places(struct sandbox *sandbox, int program, const char *path)
{
    g_autofree char *origin = g_path_get_dirname(path);
    g_autoptr(Parser) parser = parser_new(sandbox, LINKS_BYTES);
    g_autoptr(GBytes) answer =
        parser_ask(parser, &(struct parser_request){list_places, program, origin, .size = strlen(origin) + 1}, NULL);
    g_autofree char *lines = answer ? g_strndup(g_bytes_get_data(answer, NULL), g_bytes_get_size(answer)) : NULL;
    return g_strsplit(lines ? lines : "", "\n", MAX_PLACES);
}

/* Adds its real path, and gives it open; or -1. */
static int add_file(GPtrArray *files, const char *path, const struct target_root *root)
{
    g_autofree char *folder = g_get_current_dir();
    g_autofree char *absolute = g_path_is_absolute(path) ? g_strdup(path) : g_build_filename(folder, path, NULL);
    int fd = root->open(root, absolute);
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    char *real_path = g_file_read_link(link, NULL);
    if (real_path)
        g_ptr_array_add(files, real_path);
    return fd;
}

GPtrArray *program_ruby_files(struct sandbox *sandbox, const char *name, const struct target_root *root)
{
    GPtrArray *files = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *found = strchr(name, '/') ? g_strdup(name) : g_find_program_in_path(name);
    g_auto(descriptor) program = found ? add_file(files, found, root) : -1;
    if (files->len == 0)
        return files;

    g_auto(GStrv) places = library_places(sandbox, program, files->pdata[0]);
    const char *taken = "";
    for (char **place = places; *place && strchr(*place, '/'); place++) {
        const char *library = strrchr(*place, '/');
        g_auto(descriptor) fd = strcmp(library, taken) == 0 ? -1 : add_file(files, *place, root);
        taken = fd >= 0 ? library : taken;
    }
    return files;
}
