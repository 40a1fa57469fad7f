#include "ruby/process/catalog.h"

#include "binary/program.h"
#include "proc/credentials.h"
#include "proc/procfs.h"
#include "util/clock.h"
#include "util/os/files.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#define UNUSED_NS (300 * SECOND_NS) /* a job that runs every minute keeps its Ruby known */

enum {
    MAX_KNOWN_FILES = 8192,
    SMALLEST_RUBY_BYTES = 512 * 1024, /* Ruby's code alone takes over 2 MiB, and most libraries far less */
};

/* Whether a file is Ruby. Its parser saw no process, so the answer is shared between users. */
struct known_file {
    struct parser *parser; /* while the answer is pending; a Ruby's then waits for its first binary */
    uint64_t asked_ns;
    struct ruby_identity *ruby; /* NULL if it is none */
    char *problem;
    uint64_t retry_ns; /* NEVER_NS once it has been read */
};

struct ruby_catalog {
    GArray *layouts;
    struct sandbox *sandbox;
    unsigned int wanted_sites;
    struct stat own;
    GHashTable *files;    /* the bytes of a file_identity → struct known_file */
    GHashTable *binaries; /* those of an owned_file → struct ruby_binary */
};

/* Marks a binary that ruby_catalog_vet_program read before it ran. The owner of its first process takes it over. */
static const struct process_owner NO_OWNER = {.user = UINT64_MAX};

static void free_file(gpointer data)
{
    struct known_file *file = data;
    parser_free(file->parser);
    g_free(file->ruby);
    g_free(file->problem);
    g_free(file);
}

static bool add_layout(struct ruby_catalog *catalog, const char *path, GError **error)
{
    struct layout layout;
    struct utsname host;
    if (!layout_from_file(path, &layout, error))
        return false;
    if (uname(&host) == 0 && strcmp(host.machine, layout.architecture) != 0)
        return fail(error, "the layout %s is for %s; make one from a Ruby for %s", path, layout.architecture,
                    host.machine);
    g_array_append_val(catalog->layouts, layout);
    return true;
}

struct ruby_catalog *ruby_catalog_new(char *const *layout_files, GError **error)
{
    g_autoptr(RubyCatalog) catalog = g_new0(struct ruby_catalog, 1);
    catalog->sandbox = sandbox_new();
    stat("/proc/self/exe", &catalog->own);
    catalog->layouts = g_array_new(FALSE, FALSE, sizeof(struct layout));
    catalog->binaries = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
                                              (GDestroyNotify)ruby_binary_free);
    catalog->files = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, free_file);
    for (char *const *path = layout_files; path && *path; path++)
        if (!add_layout(catalog, *path, error))
            return NULL;
    return g_steal_pointer(&catalog);
}

void ruby_catalog_free(struct ruby_catalog *catalog)
{
    if (!catalog)
        return;
    g_array_unref(catalog->layouts);
    g_hash_table_unref(catalog->binaries);
    g_hash_table_unref(catalog->files);
    sandbox_free(catalog->sandbox);
    g_free(catalog);
}

struct sandbox *ruby_catalog_sandbox(const struct ruby_catalog *catalog)
{
    return catalog->sandbox;
}

struct calibration ruby_catalog_calibration(const struct ruby_catalog *catalog, struct target_root root)
{
    return (struct calibration){catalog->sandbox, catalog->layouts, .root = root};
}

void ruby_catalog_want_sites(struct ruby_catalog *catalog, unsigned int sites)
{
    catalog->wanted_sites |= sites;
}

unsigned int ruby_catalog_wanted_sites(const struct ruby_catalog *catalog)
{
    return catalog->wanted_sites;
}

static struct known_file *known_file_with(struct ruby_catalog *catalog, const struct file_identity *identity)
{
    g_autoptr(GBytes) key = g_bytes_new(identity, sizeof(*identity));
    struct known_file *file = g_hash_table_lookup(catalog->files, key);
    if (file)
        return file;
    if (g_hash_table_size(catalog->files) >= MAX_KNOWN_FILES)
        g_hash_table_remove_all(catalog->files);
    file = g_new0(struct known_file, 1);
    g_hash_table_insert(catalog->files, g_steal_pointer(&key), file);
    return file;
}

static void parse_file(struct ruby_catalog *catalog, struct known_file *file, int fd, uint64_t size)
{
    if (!file->parser) {
        file->parser = parser_new(catalog->sandbox, size);
        file->asked_ns = monotonic_ns();
    }
    struct ruby_identity identity;
    g_autoptr(GError) problem = NULL;
    if (ruby_parse_identity(file->parser, fd, &identity, &problem) && identity.release[0])
        file->ruby = g_memdup2(&identity, sizeof(identity));
    if (error_is(problem, ERROR_PENDING))
        return;
    if (!file->ruby)
        g_clear_pointer(&file->parser, parser_free);
    g_free(file->problem);
    file->problem = problem ? g_strdup(problem->message) : NULL;
    file->retry_ns = problem ? parse_retry_time(file->asked_ns) : NEVER_NS;
}

/* NULL, with no error, for a file that is not Ruby. */
static struct known_file *identify(struct ruby_catalog *catalog, int handle, const struct file_identity *identity,
                                   GError **error)
{
    if (identity->size < SMALLEST_RUBY_BYTES)
        return NULL;
    struct known_file *file = known_file_with(catalog, identity);
    if (monotonic_ns() >= file->retry_ns) {
        g_auto(descriptor) fd = file_reopen_regular(handle);
        if (fd < 0) {
            fail_as(error, ERROR_DENIED, "%s", g_strerror(errno));
            return NULL;
        }
        parse_file(catalog, file, fd, identity->size);
    }
    if (file->ruby)
        return file;
    if (file->parser)
        fail_as(error, ERROR_PENDING, "it is being parsed");
    else if (file->problem)
        fail(error, "%s", file->problem);
    return NULL;
}

static struct ruby_binary *binary_for(struct ruby_catalog *catalog, const struct owned_file *owned,
                                      struct known_file *file, int handle, const char *path)
{
    g_autoptr(GBytes) key = g_bytes_new(owned, sizeof(*owned));
    struct ruby_binary *binary = g_hash_table_lookup(catalog->binaries, key);
    if (binary)
        return binary;

    g_autoptr(GBytes) unowned = g_bytes_new(&(struct owned_file){owned->file, NO_OWNER}, sizeof(*owned));
    g_autoptr(GBytes) old_key = NULL;
    if (!g_hash_table_steal_extended(catalog->binaries, unowned, (gpointer *)&old_key, (gpointer *)&binary)) {
        int fd = file_reopen_regular(handle);
        if (fd < 0)
            return NULL;
        struct parser *parser =
            file->parser ? g_steal_pointer(&file->parser) : parser_new(catalog->sandbox, owned->file.size);
        binary = ruby_binary_new(file->ruby, elf_file_from_outline(fd, &file->ruby->outline), parser, path);
    }
    if (binary)
        g_hash_table_insert(catalog->binaries, g_steal_pointer(&key), binary);
    return binary;
}

bool ruby_catalog_vet_program(struct ruby_catalog *catalog, const char *program, bool allocations, GError **error)
{
    g_autoptr(Credentials) invoker = credentials_behind_sudo();
    struct calibration calibration =
        ruby_catalog_calibration(catalog, target_root_at("/", invoker ? invoker->uid : geteuid()));
    g_autoptr(GPtrArray) files = program_ruby_files(catalog->sandbox, program, &calibration.root);
    for (guint index = 0; index < files->len; index++) {
        const char *path = files->pdata[index];
        g_auto(descriptor) fd = calibration.root.open(&calibration.root, path);
        struct owned_file owned = {.owner = NO_OWNER};
        struct known_file *file = file_identity_of(fd, &owned.file) ? identify(catalog, fd, &owned.file, NULL) : NULL;
        struct ruby_binary *binary = file ? binary_for(catalog, &owned, file, fd, path) : NULL;
        if (!binary)
            continue;
        const struct ruby_layout *layout = ruby_likeliest_layout(binary, &calibration, error);
        return layout && ruby_parse_sites(binary, layout, allocations ? RUBY_HEAP_SITES : 0, error);
    }
    return true;
}

static bool is_named_like_ruby(const struct mapping *mapping)
{
    return strstr(strrchr(mapping->path, '/'), "ruby") != NULL;
}

/* False with no error for a mapping that is not of Ruby's code. */
static bool examine(struct ruby_catalog *catalog, pid_t pid, const struct mapping *mapping, struct ruby_mapping *found,
                    GError **error)
{
    struct owned_file owned;
    g_auto(descriptor) handle = mapping_open(mapping, pid, &owned.file);
    if (handle < 0)
        return fail_as(error, ERROR_DENIED, "if it was deleted, that takes CAP_SYS_ADMIN");
    struct known_file *file = identify(catalog, handle, &owned.file, error);
    if (!file || !process_owner_of(pid, &owned.owner))
        return false;
    found->user = (uid_t)owned.owner.user;
    found->binary = binary_for(catalog, &owned, file, handle, mapping->path);
    return found->binary ? elf_file_bias(found->binary->file, mapping, &found->bias)
                         : fail_as(error, ERROR_DENIED, "%s", g_strerror(errno));
}

/* A command that we launch is a fork of this program until its exec. Parsing our libraries would delay its start. */
static bool is_our_fork(const struct ruby_catalog *catalog, pid_t pid, const struct maps *maps)
{
    const struct mapping *first = maps->mappings->len ? &g_array_index(maps->mappings, struct mapping, 0) : NULL;
    return pid != getpid() && first && first->inode == catalog->own.st_ino && first->device == catalog->own.st_dev;
}

bool ruby_catalog_find(struct ruby_catalog *catalog, pid_t pid, const struct maps *maps, struct ruby_mapping *found,
                       GError **error)
{
    g_autoptr(GError) obstacle = NULL;
    /* A file's name proves nothing, but it says where to look first. */
    for (int pass = 0; pass < 2 && !is_our_fork(catalog, pid, maps); pass++) {
        for (guint index = 0; index < maps->mappings->len; index++) {
            const struct mapping *mapping = &g_array_index(maps->mappings, struct mapping, index);
            g_autoptr(GError) problem = NULL;
            if (is_named_like_ruby(mapping) == (pass == 0) && examine(catalog, pid, mapping, found, &problem))
                return true;
            if (error_is(problem, ERROR_PENDING))
                return fail_as(error, ERROR_PENDING, "%s is being parsed", mapping->path);
            if (problem && !obstacle && (pass == 0 || error_is(problem, ERROR_FAILED)))
                fail_as(&obstacle, (enum error_code)problem->code, "cannot %s %s, which process %d runs; %s",
                        error_is(problem, ERROR_DENIED) ? "open" : "read", mapping->path, pid, problem->message);
        }
    }
    struct process_status status;
    if (!obstacle || !procfs_status(pid, &status))
        return fail_as(error, ERROR_NOT_RUBY, "process %d is not Ruby; `rbprof-bpf ps` lists those that are", pid);
    if (!process_owner_of(pid, &(struct process_owner){0}))
        return procfs_fail(pid, error);
    g_propagate_error(error, g_steal_pointer(&obstacle));
    return false;
}

static bool is_deleted(const struct ruby_binary *binary)
{
    struct stat status;
    return fstat(elf_file_descriptor(binary->file), &status) == 0 && status.st_nlink == 0;
}

void ruby_catalog_prune(struct ruby_catalog *catalog, uint64_t now_ns,
                        void (*forget)(void *context, const struct ruby_build *build), void *context)
{
    GHashTableIter cursor;
    gpointer value;
    for (g_hash_table_iter_init(&cursor, catalog->binaries); g_hash_table_iter_next(&cursor, NULL, &value);) {
        const struct ruby_binary *binary = value;
        if (binary->processes == 0 && (binary->used_ns + UNUSED_NS < now_ns || is_deleted(binary))) {
            forget(context, &binary->build);
            g_hash_table_iter_remove(&cursor);
        }
    }
}
