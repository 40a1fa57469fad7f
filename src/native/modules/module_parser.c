#include "native/modules/module_parser.h"

#include "binary/debug_file.h"

/* The parser keeps these, and the debug file, until it ends. */
struct tables {
    struct elf_file *file;
    struct symbols *symbols;
};

static const struct tables *tables_in(struct job *job, GError **error)
{
    struct elf_file *file = job->state ? NULL : elf_file_new(job->file, error);
    if (!file)
        return job->state;
    const char *path = ((const struct module_question *)job->question)->path;
    struct elf_file *debug =
        elf_file_has_section(file, ".symtab") ? NULL : debug_file_find(file, path, job->root, NULL);
    struct tables tables = {file, symbols_of_file(debug && elf_file_has_section(debug, ".symtab") ? debug : file)};
    job->state = g_memdup2(&tables, sizeof(tables));
    return job->state;
}

bool answer_module_facts(struct job *job, GError **error)
{
    const struct tables *tables = tables_in(job, error);
    if (!tables)
        return false;
    struct module_facts facts = {.outline = *elf_file_outline(tables->file)};
    g_autofree char *build_id = elf_file_build_id(tables->file);
    g_strlcpy(facts.build_id, build_id ? build_id : "", sizeof(facts.build_id));
    return job_answer(job, &facts, sizeof(facts));
}

/* Gives its symbol, or NULL. */
static const char *function_at(const struct tables *tables, uint64_t address, struct function_range *range)
{
    if (!elf_file_function_at(tables->file, address, range))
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

bool answer_address_facts(struct job *job, GError **error)
{
    const struct tables *tables = tables_in(job, error);
    if (!tables)
        return false;
    uint64_t address = ((const struct module_question *)job->question)->address;
    struct address_facts facts = {.name = ""};
    const char *symbol = function_at(tables, address, &facts.function);
    g_autofree char *name = symbol_to_name(symbol ? symbol : "");
    g_strlcpy(facts.name, name, sizeof(facts.name));
    facts.has_rule = cfi_rule_at(tables->file, address, &facts.rule, &facts.span);
    if (!is_in_function(tables, facts.span.start, facts.function) ||
        !is_in_function(tables, facts.span.end - 1, facts.function))
        facts.span = (struct address_range){address, address + 1};
    return job_answer(job, &facts, sizeof(facts));
}
