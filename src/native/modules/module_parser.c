#include "native/modules/module_parser.h"

#include "binary/debug_file.h"
#include "native/modules/symbols.h"
#include "util/text.h"

#include <elf.h>
#include <string.h>
#include <unistd.h>

/* Followed by the file's path, with its NUL. */
struct question {
    uint64_t address;
    char path[];
};

/* Followed by the name, and then by the rule. */
struct address_answer {
    struct address_range span;
    uint64_t start;
    uint32_t size;
    uint32_t name_bytes;
};

/* In the parser. */
struct tables {
    struct elf_file *file;
    struct cfi *cfi;
    struct functions *ranges;
    struct symbols *symbols;
};

static const struct tables *tables_in(struct job *job, GError **error)
{
    struct elf_file *file = job->state ? NULL : elf_file_new(job->file, error);
    if (!file)
        return job->state;
    const char *path = ((const struct question *)job->question)->path;
    g_autoptr(ElfFile) debug =
        elf_file_has_section(file, ".symtab") ? NULL : debug_file_find(file, path, job->opener, NULL);
    struct tables tables = {file, cfi_new(file), functions_new(file),
                            symbols_of_file(debug && elf_file_has_section(debug, ".symtab") ? debug : file)};
    job->state = g_memdup2(&tables, sizeof(tables));
    return job->state;
}

/* Old linkers give a library an entry too, at the start of its code. */
static uint64_t entry_of(const struct elf_file *file)
{
    Elf64_Ehdr header;
    bool known = elf_file_has_section(file, ".interp") &&
                 pread(elf_file_descriptor(file), &header, sizeof(header), 0) == sizeof(header);
    return known ? header.e_entry : (uint64_t)INT64_MAX;
}

static bool answer_module(struct job *job, GError **error)
{
    const struct tables *tables = tables_in(job, error);
    if (!tables)
        return false;
    struct module_facts facts = {elf_file_outline(tables->file), .entry = entry_of(tables->file)};
    g_autofree char *build_id = elf_file_build_id(tables->file);
    g_strlcpy(facts.build_id, build_id ? build_id : "", sizeof(facts.build_id));
    g_byte_array_append(job->answer, (const guint8 *)&facts, sizeof(facts));
    return true;
}

/* Gives its symbol, or NULL. */
static const char *function_at(const struct tables *tables, uint64_t address, struct function_range *range)
{
    if (!functions_find(tables->ranges, address, range))
        *range = (struct function_range){address, 0};
    const char *symbol = symbols_find(tables->symbols, address, &range->address);
    return symbol ? symbol : symbols_find(tables->symbols, range->address, &range->address);
}

static bool is_in_function(const struct tables *tables, uint64_t address, struct function_range function)
{
    struct function_range range;
    function_at(tables, address, &range);
    return range.address == function.address;
}

static bool answer_address(struct job *job, GError **error)
{
    const struct tables *tables = tables_in(job, error);
    if (!tables)
        return false;
    uint64_t address = ((const struct question *)job->question)->address;
    struct function_range range;
    const char *symbol = function_at(tables, address, &range);
    g_autofree char *name = symbol ? symbol_to_name(symbol) : g_strdup("");
    struct address_answer answer = {.start = range.address, .size = range.size, .name_bytes = (uint32_t)strlen(name)};
    g_autofree struct cfi_rule *rule = cfi_rule_at(tables->cfi, address, &answer.span);
    if (!is_in_function(tables, answer.span.start, range) || !is_in_function(tables, answer.span.end - 1, range))
        answer.span = (struct address_range){address, address + 1};

    g_byte_array_append(job->answer, (const guint8 *)&answer, sizeof(answer));
    g_byte_array_append(job->answer, (const guint8 *)name, answer.name_bytes);
    if (rule)
        g_byte_array_append(job->answer, (const guint8 *)rule, (guint)cfi_rule_bytes(rule));
    return true;
}

/* Gives an answer of at least `least_bytes`. */
static GBytes *ask(const struct module_source *source, job_handler handler, uint64_t address, size_t least_bytes,
                   GError **error)
{
    size_t path_bytes = strlen(source->path) + 1;
    g_autofree struct question *question = g_malloc(sizeof(*question) + path_bytes);
    question->address = address;
    memcpy(question->path, source->path, path_bytes);
    struct parser_request request = {handler, source->file, question, sizeof(*question) + path_bytes,
                                     .root = source->root};
    GBytes *answer = parser_ask(source->parser, &request, error);
    if (answer && g_bytes_get_size(answer) < least_bytes) {
        g_clear_pointer(&answer, g_bytes_unref);
        fail(error, "its parser gave an answer of the wrong size");
    }
    return answer;
}

bool module_parse(const struct module_source *source, struct module_facts *facts, GError **error)
{
    g_autoptr(GBytes) answer = ask(source, answer_module, 0, sizeof(*facts), error);
    if (!answer)
        return false;
    memcpy(facts, g_bytes_get_data(answer, NULL), sizeof(*facts));
    facts->build_id[sizeof(facts->build_id) - 1] = '\0';
    facts->build_id[strspn(facts->build_id, "0123456789abcdef")] = '\0';
    return true;
}

bool module_parse_address(const struct module_source *source, uint64_t address, struct address_facts *facts,
                          GError **error)
{
    g_autoptr(GBytes) bytes = ask(source, answer_address, address, sizeof(struct address_answer), error);
    if (!bytes)
        return false;
    const struct address_answer *answer = g_bytes_get_data(bytes, NULL);
    const char *name = (const char *)(answer + 1);
    size_t rest = g_bytes_get_size(bytes) - sizeof(*answer);
    size_t name_bytes = MIN(answer->name_bytes, rest);
    *facts = (struct address_facts){
        .span = answer->span.start <= address && address < answer->span.end
                    ? answer->span
                    : (struct address_range){address, address + 1},
        .function = {answer->start, answer->size},
        .name = name_bytes ? text_from_bytes(name, name_bytes) : NULL,
        .rule = cfi_rule_from_bytes(name + name_bytes, rest - name_bytes),
    };
    return true;
}
