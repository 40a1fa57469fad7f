#include "ruby/process/malloc_catalog.h"

#include "proc/mapped_file.h"
#include "proc/memory.h"
#include "ruby/sites/malloc_sites.h"
#include "util/os/files.h"

#include <string.h>

enum {
    MAX_KNOWN_FILES = 256
};

/* A parser's answer. */
struct malloc_facts {
    struct elf_outline outline;
    uint64_t site_count;
    struct malloc_site sites[MAX_MALLOC_SITES];
};

/* Its parser saw no process, so the answer is shared between users. */
struct known_file {
    struct parser *parser; /* while the answer is pending */
    struct malloc_facts facts;
};

struct malloc_catalog {
    GHashTable *files; /* the bytes of a file_identity → struct known_file */
};

static void free_file(gpointer file)
{
    parser_free(((struct known_file *)file)->parser);
    g_free(file);
}

struct malloc_catalog *malloc_catalog_new(void)
{
    struct malloc_catalog *catalog = g_new(struct malloc_catalog, 1);
    catalog->files = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, free_file);
    return catalog;
}

void malloc_catalog_free(struct malloc_catalog *catalog)
{
    g_hash_table_unref(catalog->files);
    g_free(catalog);
}

static bool answer_facts(struct job *job, GError **error)
{
    g_autoptr(ElfFile) file = elf_file_new(job->file, error);
    if (!file)
        return false;
    g_autoptr(GArray) sites = malloc_sites_find(file);
    struct malloc_facts facts = {*elf_file_outline(file), .site_count = sites->len};
    for (guint index = 0; index < sites->len; index++)
        facts.sites[index] = g_array_index(sites, struct malloc_site, index);
    return job_answer(job, &facts, sizeof(facts));
}

/* A failure is not kept, so the file's next process tries again. */
static const struct malloc_facts *facts_of(struct malloc_catalog *catalog, struct sandbox *sandbox, int file,
                                           const struct file_identity *identity, GError **error)
{
    g_autoptr(GBytes) key = g_bytes_new(identity, sizeof(*identity));
    struct known_file *known = g_hash_table_lookup(catalog->files, key);
    if (!known) {
        if (g_hash_table_size(catalog->files) >= MAX_KNOWN_FILES)
            g_hash_table_remove_all(catalog->files);
        known = g_new0(struct known_file, 1);
        known->parser = parser_new(sandbox, identity->size);
        g_hash_table_insert(catalog->files, g_bytes_ref(key), known);
    }
    g_autoptr(GError) problem = NULL;
    struct parser_request request = {answer_facts, .file = file};
    if (!known->parser || parser_ask_for(known->parser, &request, &known->facts, sizeof(known->facts), &problem)) {
        g_clear_pointer(&known->parser, parser_free);
        return &known->facts;
    }
    if (!error_is(problem, ERROR_PENDING))
        g_hash_table_remove(catalog->files, key);
    g_propagate_error(error, g_steal_pointer(&problem));
    return NULL;
}

/* An address in the code of the file that has malloc. Until its first call, the slot leads to Ruby's own stub. */
static uint64_t address_of_malloc(const struct ruby_process *process, GError **error)
{
    const struct ruby_binary *binary = ruby_process_binary(process);
    uint64_t bias = ruby_process_bias(process);
    const struct elf_outline *outline = elf_file_outline(binary->file);
    for (uint32_t index = 0; !binary->identity.malloc_slot && index < outline->segment_count; index++)
        if (outline->segments[index].executable)
            return bias + outline->segments[index].address;
    g_autoptr(Memory) memory = memory_open(ruby_process_pid(process), error);
    uint64_t address = memory ? memory_word(memory, bias + binary->identity.malloc_slot) : 0;
    if (address && !elf_file_code_segment(binary->file, address - bias) &&
        !elf_file_code_segment(binary->file, address))
        return address;
    if (memory)
        fail_as(error, ERROR_PENDING, "it has not called malloc yet");
    return 0;
}

/* The sites are not checked further: wrong ones could harm only the processes that run this file. */
static struct malloc_library *library_from(const struct malloc_facts *facts, int file, const struct mapping *mapping)
{
    g_autoptr(ElfFile) elf = elf_file_from_outline(dup(file), &facts->outline);
    uint64_t bias;
    if (!elf || !elf_file_bias(elf, mapping, &bias))
        return NULL;
    struct malloc_library library = {.file = file};
    for (uint64_t index = 0; index < MIN(facts->site_count, MAX_MALLOC_SITES); index++) {
        struct malloc_site site = facts->sites[index];
        if (site.tier >= MALLOC_TIERS || !elf_file_offset_of(elf, site.address, &library.offsets[library.site_count]))
            continue;
        site.address += bias;
        library.sites[library.site_count++] = site;
    }
    return library.site_count > 0 ? g_rc_box_dup(sizeof(library), &library) : NULL;
}

struct malloc_library *malloc_catalog_find(struct malloc_catalog *catalog, const struct ruby_process *process,
                                           GError **error)
{
    pid_t pid = ruby_process_pid(process);
    uint64_t address = address_of_malloc(process, error);
    g_autoptr(Maps) maps = address ? maps_read(pid, error) : NULL;
    if (!maps)
        return NULL;
    const struct mapping *mapping = maps_find(maps, address);
    struct file_identity identity;
    g_auto(descriptor) handle = mapping && descriptors_can_be_kept(1) ? mapping_open(mapping, pid, &identity) : -1;
    g_auto(descriptor) file = handle >= 0 ? file_reopen_regular(handle) : -1;
    if (file < 0) {
        fail(error, "the file that has its malloc cannot be opened");
        return NULL;
    }
    const struct malloc_facts *facts = facts_of(catalog, ruby_process_sandbox(process), file, &identity, error);
    struct malloc_library *library = facts ? library_from(facts, file, mapping) : NULL;
    if (library)
        g_steal_fd(&file);
    else if (facts)
        fail(error, "malloc was not found in %s", mapping->path);
    return library;
}

struct malloc_library *malloc_library_ref(struct malloc_library *library)
{
    return g_rc_box_acquire(library);
}

static void close_library(gpointer library)
{
    close(((struct malloc_library *)library)->file);
}

void malloc_library_unref(struct malloc_library *library)
{
    if (library)
        g_rc_box_release_full(library, close_library);
}
