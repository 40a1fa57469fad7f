#include "fixtures.h"

#include "util/os/files.h"

#include <dlfcn.h>
#include <sys/mman.h>

/* The sandbox starts the running program again, and here main is Criterion's or libFuzzer's. */
__attribute__((constructor)) static void serve_sandbox(void)
{
    sandbox_serve_if_started_to();
}

char *fixture_path(const char *name)
{
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(program);
    g_autofree char *path = g_build_filename("..", "fixtures", name, NULL);
    return g_canonicalize_filename(path, folder);
}

GBytes *fixture_bytes(const char *name)
{
    g_autofree char *path = fixture_path(name);
    char *bytes;
    gsize size;
    if (!g_file_get_contents(path, &bytes, &size, NULL))
        g_error("cannot read %s", path);
    return g_bytes_new_take(bytes, size);
}

struct elf_file *elf_file_of_bytes(const void *bytes, size_t size)
{
    int fd = memfd_create("elf", MFD_CLOEXEC);
    if (fd < 0 || !file_write_all(fd, bytes, size))
        g_error("cannot make a file in memory");
    return elf_file_new(fd, NULL);
}

struct elf_file *elf_file_open(const char *path, GError **error)
{
    int fd = file_open_regular(path);
    if (fd >= 0)
        return elf_file_new(fd, error);
    fail_errno(error, "cannot read %s", path);
    return NULL;
}

static void *own_library(void)
{
    g_autofree char *path = fixture_path("padded.so");
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        g_error("%s", dlerror());
    return library;
}

uint64_t own_symbol(const char *name)
{
    return (uintptr_t)dlsym(own_library(), name);
}

struct ruby_process *own_process(void)
{
    static struct ruby_process *process;
    if (process)
        return process;

    own_library();
    g_autoptr(GError) error = NULL;
    process = ruby_process_find(ruby_catalog_new(NULL, NULL), getpid(), &error);
    if (!process)
        g_error("%s", error->message);
    struct ruby_binary *binary = ruby_process_binary(process);
    g_autoptr(GArray) tables = layout_builtins_for(binary->version);
    binary->build.layout = g_array_index(tables, struct layout, 0).fields;
    binary->build.globals.constant_start = own_symbol("rb_gc_count") - ruby_process_bias(process);
    binary->build.globals.constant_end = binary->build.globals.constant_start + 1;
    return process;
}

bool layout_of_file(const struct elf_file *file, const char *root, struct layout *layout, GError **error)
{
    struct target_root target = target_root_at(root, geteuid());
    return layout_from_dwarf(&(struct dwarf_source){file, "/mock/lib/libruby.so", &target, 16 * MEBIBYTE}, layout,
                             error);
}

struct ruby_binary *binary_of_file(struct elf_file *file, const char *path)
{
    struct ruby_identity identity = ruby_identity_of(file);
    return ruby_binary_new(&identity, file, NULL, path);
}
