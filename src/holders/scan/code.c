/* Classes, methods, instruction sequences and closures. */
#include "holders/scan/scanner.h"
#include "walk/frames/environment.h"

enum {
    ENVIRONMENT_WORDS = sizeof(struct environment) / WORD,
    MAX_LOCALS = 1 << 20,
};

static void take_constant(struct scanner *scanner, enum step step, uint64_t serial, uint64_t entry)
{
    refer(scanner, label_of(step, serial), member_at(scanner, entry, scanner->layout->constant_value));
    refer_as(scanner, VIA_CODE, member_at(scanner, entry, scanner->layout->constant_file));
}

static void take_call_caches(struct scanner *scanner, enum step step, G_GNUC_UNUSED uint64_t serial, uint64_t caches)
{
    const struct ruby_layout *layout = scanner->layout;
    uint64_t entries = layout->caches_are_inline ? caches + layout->caches_entries
                                                 : member_at(scanner, caches, layout->caches_entries);
    refer_as(scanner, step, member_at(scanner, caches, layout->caches_method));
    refer_to_words(scanner, label_of(step, 0), entries,
                   (uint64_t)(uint16_t)count_at(scanner, caches, layout->caches_count) * layout->caches_entry_size /
                       WORD);
}

void scan_call_caches(struct scanner *scanner, uint64_t table)
{
    each_in_id_table(scanner, table, VIA_CODE, take_call_caches);
}

static uint64_t extension_of(struct scanner *scanner, uint64_t class)
{
    const struct ruby_layout *layout = scanner->layout;
    return layout_has(layout->class_ext_pointer) ? member_at(scanner, class, layout->class_ext_pointer)
                                                 : class + layout->class_size;
}

static void scan_methods(struct scanner *scanner, uint64_t class)
{
    const struct ruby_layout *layout = scanner->layout;
    uint64_t table = layout_has(layout->class_methods)
                         ? member_at(scanner, class, layout->class_methods)
                         : member_at(scanner, extension_of(scanner, class), layout->class_ext_methods);
    each_in_id_table(scanner, table, VIA_CODE, take_value);
}

/* An included module's stand-in shares the module's tables. `prepend` moves a class's methods to its origin. */
void scan_class(struct scanner *scanner, const struct object *class)
{
    const struct ruby_layout *layout = scanner->layout;
    uint64_t extension = extension_of(scanner, class->address);
    refer_as(scanner, VIA_CODE, member_at(scanner, class->address, layout->class_super));
    refer_to_struct(scanner, VIA_CODE, extension, layout->class_ext_size);
    each_in_id_table(scanner, member_at(scanner, extension, layout->class_callables), VIA_CODE, take_value);
    if (!layout->caches_are_inline)
        scan_call_caches(scanner, member_at(scanner, extension, layout->class_call_caches));
    if (has_type(layout, class->flags, layout->type_iclass))
        return;
    uint64_t origin = member_at(scanner, extension, layout->class_origin);
    scan_methods(scanner, class->address);
    if (origin && origin != class->address)
        scan_methods(scanner, origin);
    each_in_id_table(scanner, member_at(scanner, extension, layout->class_constants), VIA_CONSTANT, take_constant);
    scan_class_ivars(scanner, class, extension);
}

/* Ruby 2.7's caches hold addresses that it does not mark, and that may be stale. */
static void scan_inline_caches(struct scanner *scanner, uint64_t body)
{
    const struct ruby_layout *layout = scanner->layout;
    if (!layout_has(layout->imemo_callcache))
        return;
    uint32_t label = label_of(VIA_CODE, 0);
    uint64_t count =
        (uint64_t)count_at(scanner, body, layout->body_cache_count) + count_at(scanner, body, layout->body_once_count) +
        count_at(scanner, body, layout->body_ivar_caches) + count_at(scanner, body, layout->body_cvar_caches);
    refer_to_words(scanner, label, member_at(scanner, body, layout->body_caches),
                   count * layout->inline_cache_size / WORD);
    refer_to_words(scanner, label, member_at(scanner, body, layout->body_calls),
                   (uint64_t)count_at(scanner, body, layout->body_call_count) * layout->call_data_size / WORD);
}

/* Any word of the code that is an object's address is taken for a literal. */
static void scan_iseq(struct scanner *scanner, uint64_t body)
{
    const struct ruby_layout *layout = scanner->layout;
    uint32_t label = label_of(VIA_CODE, 0);
    refer_to_struct(scanner, VIA_CODE, body, layout->body_size);
    refer_to_words(scanner, label, member_at(scanner, body, layout->body_code),
                   count_at(scanner, body, layout->body_code_size));
    scan_inline_caches(scanner, body);
    uint64_t catches = member_at(scanner, body, layout->body_catch_table);
    refer_to_words(scanner, label, catches + layout->catch_entries,
                   (uint64_t)count_at(scanner, catches, layout->catch_count) * layout->catch_entry_size / WORD);
}

/* The body of a definition is a union. Only that of a C method starts with something else than an object or an ID. */
static void scan_definition(struct scanner *scanner, uint64_t definition)
{
    const struct ruby_layout *layout = scanner->layout;
    if (!definition)
        return;
    uint32_t type = peek_bits(scanner->walk, definition, layout->definition_type) & DEFINITION_TYPE_MASK;
    if (type != layout->definition_type_cfunc)
        refer_to_words(scanner, label_of(VIA_CODE, 0), definition + layout->definition_iseq,
                       type == layout->definition_type_proc ? 1 : 2);
}

/* The word after an environment on the heap is the object that owns it. */
uint64_t environment_object(struct scanner *scanner, uint64_t ep)
{
    return ep && (peek(scanner->walk, ep) & scanner->layout->env_escaped) ? peek(scanner->walk, ep + WORD) : 0;
}

struct run local_names(struct scanner *scanner, uint64_t iseq)
{
    const struct ruby_layout *layout = scanner->layout;
    uint64_t body = member_at(scanner, iseq, layout->iseq_body);
    uint32_t count = count_at(scanner, body, layout->body_local_count);
    return run_of(member_at(scanner, body, layout->body_local_table), count <= MAX_LOCALS ? count : 0, WORD);
}

static void scan_environment(struct scanner *scanner, const struct object *object)
{
    const struct ruby_layout *layout = scanner->layout;
    struct walk *walk = scanner->walk;
    uint64_t ep = slot_word(object, layout->env_ep);
    uint64_t iseq = slot_word(object, layout->env_iseq);
    struct environment environment;
    if (!ep || !read_into(walk, environment_start(ep), &environment, sizeof(environment)))
        return;
    struct run names = local_names(scanner, iseq);
    uint64_t count = names.left + ENVIRONMENT_WORDS < (uint32_t)slot_word(object, layout->env_size) ? names.left : 0;
    uint64_t values = environment_start(ep) - count * WORD;
    for (uint64_t index = 0; index < count && read_budget_spend(scanner->graph->budget, WORD); index++) {
        uint64_t value = peek(walk, values + index * WORD);
        if (is_pointer(value))
            take_by_id(scanner, VIA_LOCAL, peek(walk, names.address + index * WORD), value);
    }
    if (environment.flags & layout->env_local)
        refer_as(scanner, VIA_INTERNAL, environment.outer); /* its method's block */
    else
        refer_as(scanner, VIA_PART, environment_object(scanner, outer_ep(&environment)));
    refer_as(scanner, VIA_CODE, environment.method_entry);
    refer_as(scanner, VIA_CODE, iseq);
}

/* An rb_block, with which a Proc and a Binding start. One that is not captured is a Symbol or another Proc. */
void scan_block(struct scanner *scanner, uint64_t block)
{
    const struct ruby_layout *layout = scanner->layout;
    uint32_t type = count_at(scanner, block, layout->proc_block_type);
    bool captured = type == layout->block_type_iseq || type == layout->block_type_ifunc;
    refer_as(scanner, captured ? VIA_SELF : VIA_INTERNAL, member_at(scanner, block, layout->proc_self));
    if (!captured)
        return;
    refer_as(scanner, VIA_CLOSURE, environment_object(scanner, member_at(scanner, block, layout->proc_ep)));
    refer_as(scanner, type == layout->block_type_iseq ? VIA_CODE : VIA_INTERNAL,
             member_at(scanner, block, layout->proc_iseq));
}

static void take_key(struct scanner *scanner, enum step step, uint64_t key, G_GNUC_UNUSED uint64_t value)
{
    refer_as(scanner, step, key);
}

/* A call cache refers to its class and its method weakly, and the owner of an imemo_fields speaks for it. */
void scan_imemo(struct scanner *scanner, const struct object *imemo)
{
    const struct ruby_layout *layout = scanner->layout;
    uint32_t type = user_bits(layout, imemo->flags, 0) & IMEMO_TYPE_MASK;
    bool is_code = type == layout->imemo_method_entry || type == layout->imemo_cref || type == layout->imemo_cvar_entry;
    if (type == layout->imemo_iseq)
        scan_iseq(scanner, slot_word(imemo, layout->iseq_body));
    else if (type == layout->imemo_env)
        scan_environment(scanner, imemo);
    else if (type == layout->imemo_constcache) /* after its value come unused words, which Ruby 4.0 does not clear */
        refer_as(scanner, VIA_CODE, slot_word(imemo, WORD));
    else if (is_code || type == layout->imemo_svar || type == layout->imemo_ifunc || type == layout->imemo_memo ||
             type == layout->imemo_throw_data)
        refer_to_slot(scanner, is_code ? VIA_CODE : VIA_INTERNAL, imemo, WORD, WALK_SLOT_BYTES);
    else if (type == layout->imemo_case_table)
        each_in_table(scanner, imemo->address + layout->case_table, VIA_CODE, take_key);
    if (type == layout->imemo_method_entry)
        scan_definition(scanner, slot_word(imemo, layout->method_definition));
}
