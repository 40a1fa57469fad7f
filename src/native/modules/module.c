#include "native/modules/module.h"

#include "binary/code/insn_scan.h"
#include "native/modules/module_parser.h"
#include "profile/labels.h"
#include "util/clock.h"
#include "util/os/files.h"
#include "util/text.h"

#include <inttypes.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#define EVICTION_GAP_NS (60 * SECOND_NS)
#define RETRY_NS (60 * SECOND_NS)           /* for a file whose parser has failed */
#define DEBUG_SYMBOLS_BYTES (16 * MEBIBYTE) /* room for the symbols of its debug file */
#if defined(__x86_64__)
#define OWN_MACHINE EM_X86_64
#else
#define OWN_MACHINE EM_AARCH64
#endif

enum {
    MAX_MODULES = 8192,
    START_CODE_BYTES = 64,
    MAX_IDLE_MODULES = 256, /* that no process maps, kept for the next short-lived process */
    MAX_TABLE_BYTES = 128 * 1024 * 1024,
    SITE_BYTES = 512,           /* about: with its rule and its frame */
    SMALLEST_LOOP_BYTES = 8192, /* vm_exec_core takes about 24 KiB, and its .cold part less than this */
};

struct module {
    struct modules *modules;
    uint32_t references;
    int fd;
    uid_t user;
    struct parser *parser;
    uint64_t retry_ns;
    uint64_t unanswered; /* the address that its parser was last asked about in vain, or 0 */
    char *path;          /* as its first process knew it */
    char *text_path;     /* the same as UTF-8, in a GRefString */

    struct elf_file *file; /* NULL until it has been parsed, and then the owner of `fd` */
    char *build_id;

    GHashTable *sites;     /* by address */
    GHashTable *functions; /* by start */
    GTree *spans;
    size_t bytes;
    bool knows_loop;
};

/* Addresses with one function and one rule. Most of a function's are in one, so its parser is seldom asked. */
struct span {
    struct address_range range;
    struct native_function *function;
    bool has_rule;
    struct cfi_rule rule;
};

struct modules {
    struct sandbox *sandbox;
    GHashTable *by_identity; /* the bytes of an owned_file */
    struct module *vdso;
    uint32_t idle;
    uint64_t next_eviction_ns;
    size_t bytes;
};

static const struct {
    const char *prefix;
    enum vm_role role;
} ROLES[] = {
    {"vm_exec_core", ROLE_LOOP},        {"vm_exec", ROLE_RUNNER},
    {"rb_vm_exec", ROLE_RUNNER},        {"vm_call", ROLE_DISPATCH},
    {"rb_vm_call", ROLE_DISPATCH},      {"vm_send", ROLE_DISPATCH},
    {"rb_vm_send", ROLE_DISPATCH},      {"rb_vm_opt_send", ROLE_DISPATCH},
    {"vm_invoke", ROLE_DISPATCH},       {"rb_vm_invoke", ROLE_DISPATCH},
    {"vm_yield", ROLE_DISPATCH},        {"invoke_block", ROLE_DISPATCH},
    {"invoke_iseq", ROLE_DISPATCH},     {"invoke_bmethod", ROLE_DISPATCH},
    {"call_cfunc", ROLE_DISPATCH},      {"ractor_safe_call_cfunc", ROLE_DISPATCH},
    {"vm_push_frame", ROLE_DISPATCH},   {"rb_vm_pop_frame", ROLE_DISPATCH},
    {"builtin_invoker", ROLE_DISPATCH}, {"jit_exec", ROLE_DISPATCH},
    {"mjit_exec", ROLE_DISPATCH},       {"CALLER_SETUP_ARG", ROLE_DISPATCH},
};

/* Two that overlap are equal, so a search for one address finds the span that holds it. */
static gint compare_spans(gconstpointer left, gconstpointer right, gpointer unused)
{
    (void)unused;
    const struct address_range *a = &((const struct span *)left)->range;
    const struct address_range *b = &((const struct span *)right)->range;
    return (a->start >= b->end) - (b->start >= a->end);
}

static void free_function(gpointer data)
{
    struct native_function *function = data;
    g_ref_string_release(function->frame.name);
    g_free(function);
}

static void drop_tables(struct module *module)
{
    g_hash_table_remove_all(module->sites);
    g_hash_table_remove_all(module->functions);
    g_tree_remove_all(module->spans);
    module->modules->bytes -= module->bytes;
    module->bytes = 0;
    module->knows_loop = false;
}

static void free_module(gpointer data)
{
    struct module *module = data;
    drop_tables(module);
    g_hash_table_unref(module->sites);
    g_hash_table_unref(module->functions);
    g_tree_unref(module->spans);
    parser_free(module->parser);
    if (!module->file)
        close(module->fd);
    elf_file_free(module->file);
    g_free(module->build_id);
    g_ref_string_release(module->text_path);
    g_free(module->path);
    g_free(module);
}

struct modules *modules_new(struct sandbox *sandbox)
{
    struct modules *modules = g_new0(struct modules, 1);
    modules->sandbox = sandbox;
    modules->by_identity =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, free_module);
    return modules;
}

void modules_free(struct modules *modules)
{
    if (!modules)
        return;
    g_hash_table_unref(modules->by_identity);
    g_free(modules);
}

/* Takes the descriptor. */
static struct module *add(struct modules *modules, const struct owned_file *owned, int fd, const char *path)
{
    g_autofree char *text_path = text_from_bytes(path, strlen(path));
    struct module *module = g_new(struct module, 1);
    *module = (struct module){
        .modules = modules,
        .fd = fd,
        .user = (uid_t)owned->owner.user,
        .parser = parser_new(modules->sandbox, owned->file.size + DEBUG_SYMBOLS_BYTES),
        .path = g_strdup(path),
        .text_path = g_ref_string_new_intern(text_path),
        .sites = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .spans = g_tree_new_full(compare_spans, NULL, NULL, g_free),
        .functions = g_hash_table_new_full(NULL, NULL, NULL, free_function),
    };
    g_hash_table_insert(modules->by_identity, g_bytes_new(owned, sizeof(*owned)), module);
    modules->idle++;
    return module;
}

struct module *modules_open(struct modules *modules, const struct mapping *mapping, pid_t pid,
                            const struct process_owner *owner)
{
    struct owned_file owned = {.owner = *owner};
    g_auto(descriptor) handle = mapping_open(mapping, pid, &owned.file);
    if (handle < 0)
        return NULL;
    g_autoptr(GBytes) key = g_bytes_new(&owned, sizeof(owned));
    struct module *module = g_hash_table_lookup(modules->by_identity, key);
    if (module)
        return module_acquire(module);
    bool has_room = g_hash_table_size(modules->by_identity) < MAX_MODULES && descriptors_can_be_kept(1);
    int fd = has_room ? file_reopen_regular(handle) : -1;
    return fd < 0 ? NULL : module_acquire(add(modules, &owned, fd, mapping->path));
}

/* Every process has the same one, so ours will do. */
struct module *modules_vdso(struct modules *modules)
{
    if (modules->vdso)
        return module_acquire(modules->vdso);
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    g_auto(descriptor) fd = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (fd < 0 || !file_write_all(fd, image, image->e_shoff + (size_t)image->e_shnum * image->e_shentsize))
        return NULL;
    modules->vdso = module_acquire(add(modules, &(struct owned_file){.file = {0}}, fd, FILE_VDSO));
    fd = -1;
    return module_acquire(modules->vdso);
}

struct module *module_acquire(struct module *module)
{
    if (module && module->references++ == 0)
        module->modules->idle--;
    return module;
}

void module_release(struct module *module)
{
    if (module && --module->references == 0)
        module->modules->idle++;
}

/* Beyond MAX_TABLE_BYTES all tables are dropped, to be read again on demand: once in EVICTION_GAP_NS at most. */
void modules_trim(struct modules *modules)
{
    bool evicts = modules->bytes > MAX_TABLE_BYTES && monotonic_ns() >= modules->next_eviction_ns;
    if (modules->idle <= MAX_IDLE_MODULES && !evicts)
        return;
    GHashTableIter cursor;
    gpointer module;
    for (g_hash_table_iter_init(&cursor, modules->by_identity); g_hash_table_iter_next(&cursor, NULL, &module);) {
        if (((struct module *)module)->references == 0)
            g_hash_table_iter_remove(&cursor);
        else if (evicts)
            drop_tables(module);
    }
    modules->idle = 0;
    if (evicts)
        modules->next_eviction_ns = monotonic_ns() + EVICTION_GAP_NS;
}

/* A failure may have been for want of memory on the host, so it is not final. */
static bool ask(struct module *module, pid_t pid, job_handler handler, uint64_t address, void *answer, size_t size)
{
    if (monotonic_ns() < module->retry_ns)
        return false;
    struct module_question question = {address, ""};
    g_strlcpy(question.path, module->path, sizeof(question.path));
    struct target_root root = target_root_of(pid, module->user);
    struct parser_request request = {handler, module->fd, &question, sizeof(address) + strlen(question.path) + 1,
                                     .root = &root};
    g_autoptr(GError) problem = NULL;
    if (!parser_ask_for(module->parser, &request, answer, size, &problem) && !error_is(problem, ERROR_PENDING))
        module->retry_ns = monotonic_ns() + RETRY_NS;
    return !problem;
}

const struct elf_file *module_file(struct module *module, pid_t pid)
{
    struct module_facts facts;
    if (module->file || !ask(module, pid, answer_module_facts, 0, &facts, sizeof(facts)))
        return module->file;
    module->file = elf_file_from_outline(module->fd, &facts.outline);
    facts.build_id[sizeof(facts.build_id) - 1] = '\0';
    module->build_id = g_strndup(facts.build_id, strspn(facts.build_id, "0123456789abcdef"));
    if (facts.outline.machine != OWN_MACHINE)
        module->retry_ns = NEVER_NS;
    return module->file;
}

static void charge(struct module *module, size_t bytes)
{
    module->bytes += bytes;
    module->modules->bytes += bytes;
}

static enum vm_role role_of(const char *name)
{
    for (size_t index = 0; index < G_N_ELEMENTS(ROLES); index++)
        if (g_str_has_prefix(name, ROLES[index].prefix))
            return ROLES[index].role;
    return ROLE_OTHER;
}

/* One without a symbol is called after its file and its start, so that its samples still add up. */
static struct native_function *function_of(struct module *module, struct function_range range, const char *symbol)
{
    struct native_function *function = g_hash_table_lookup(module->functions, GSIZE_TO_POINTER(range.address));
    if (function)
        return function;

    g_autofree char *file = g_path_get_basename(module->text_path);
    g_autofree char *name = *symbol ? g_strdup(symbol) : g_strdup_printf("%s+0x%" PRIx64, file, range.address);
    function = g_new(struct native_function, 1);
    *function = (struct native_function){
        .start = range.address,
        .size = range.size,
        .role = role_of(symbol),
        .named = *symbol != '\0',
        .compiled_ruby = strstr(module->path, "/_ruby_mjit_") != NULL,
        .frame = {.name = g_ref_string_new_intern(name), .file = module->text_path, .kind = FRAME_KIND_NATIVE},
    };
    module->knows_loop |= function->role == ROLE_LOOP;
    g_hash_table_insert(module->functions, GSIZE_TO_POINTER(range.address), function);
    charge(module, strlen(name));
    return function;
}

static struct code_address code_at(const struct module *module, uint64_t address, bool named)
{
    struct code_address code = {.address = address, .build_id = module->build_id, .named = named};
    const struct elf_segment *segment = elf_file_code_segment(module->file, address);
    if (segment) {
        code.start = segment->address;
        code.limit = segment->address + segment->size;
        code.offset = segment->offset;
    }
    return code;
}

static const struct span *ask_for_span(struct module *module, uint64_t address, pid_t pid)
{
    struct address_facts facts;
    bool answered = ask(module, pid, answer_address_facts, address, &facts, sizeof(facts));
    /* One that made the parser fail is not asked about again unless a sample has it. */
    module->unanswered = answered || monotonic_ns() < module->retry_ns ? 0 : address;
    if (!answered)
        return NULL;

    g_autofree char *symbol = text_from_bytes(facts.name, strnlen(facts.name, sizeof(facts.name)));
    struct span *span = g_new(struct span, 1);
    *span = (struct span){facts.span, function_of(module, facts.function, symbol),
                          facts.has_rule && cfi_rule_is_valid(&facts.rule), facts.rule};
    if (address < span->range.start || address >= span->range.end || g_tree_lookup(module->spans, span))
        span->range = (struct address_range){address, address + 1};
    g_tree_insert(module->spans, span, span);
    return span;
}

/* An answer that came late is collected first. Otherwise a slow parser's work would all be lost, since the next sample
 * seldom has the same address. */
static const struct span *span_at(struct module *module, uint64_t address, pid_t pid)
{
    struct span sought = {.range = {address, address + 1}};
    const struct span *span = g_tree_lookup(module->spans, &sought);
    if (span || address == UINT64_MAX || !module_file(module, pid) ||
        (module->unanswered && !ask_for_span(module, module->unanswered, pid)))
        return span;
    span = g_tree_lookup(module->spans, &sought);
    return span ? span : ask_for_span(module, address, pid);
}

struct code_site *module_site(struct module *module, uint64_t address, bool is_call, pid_t pid)
{
    struct code_site *site = g_hash_table_lookup(module->sites, GSIZE_TO_POINTER(address));
    const struct span *span = site ? NULL : span_at(module, address, pid);
    if (!span)
        return site;
    struct native_function *function = span->function;
    uint8_t code[CALL_LOOKBACK_BYTES];
    bool has_call = is_call && elf_file_read(module->file, address + 1 - sizeof(code), code, sizeof(code));
    site = g_new(struct code_site, 1);
    *site = (struct code_site){
        .rule = span->has_rule ? &span->rule : NULL,
        .function = function,
        .frame = function->frame,
        .code = code_at(module, address, function->named),
        .starts_program = address - elf_file_outline(module->file)->entry < START_CODE_BYTES,
        .calls_indirectly = has_call && insn_scan_ends_indirect_call(code),
    };
    site->frame.numbers = (struct frame_numbers){0};
    site->frame.code = &site->code;
    g_hash_table_insert(module->sites, GSIZE_TO_POINTER(address), site);
    charge(module, SITE_BYTES);
    return site;
}

bool module_find_loop(struct module *module, uint64_t handler, pid_t pid)
{
    const struct code_site *site = module->knows_loop ? NULL : module_site(module, handler, false, pid);
    struct native_function *function = site ? site->function : NULL;
    if (function && !function->named && function->size >= SMALLEST_LOOP_BYTES) {
        function->role = ROLE_LOOP;
        module->knows_loop = true;
    }
    return module->knows_loop;
}
