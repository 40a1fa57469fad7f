#include "ruby/symbols/object_labels.h"

#include <glib.h>
#include <stddef.h>
#include <string.h>

struct name {
    size_t field; /* of the layout, which holds its number */
    const char *name;
    const char *class; /* NULL for a type that programs never see */
};

#define FIELD(name) offsetof(struct ruby_layout, name)

static const struct name TYPES[] = {
    {FIELD(type_object), "T_OBJECT", "Object"},    {FIELD(type_class), "T_CLASS", "Class"},
    {FIELD(type_module), "T_MODULE", "Module"},    {FIELD(type_float), "T_FLOAT", "Float"},
    {FIELD(type_string), "T_STRING", "String"},    {FIELD(type_regexp), "T_REGEXP", "Regexp"},
    {FIELD(type_array), "T_ARRAY", "Array"},       {FIELD(type_hash), "T_HASH", "Hash"},
    {FIELD(type_struct), "T_STRUCT", "Struct"},    {FIELD(type_bignum), "T_BIGNUM", "Integer"},
    {FIELD(type_file), "T_FILE", "File"},          {FIELD(type_match), "T_MATCH", "MatchData"},
    {FIELD(type_complex), "T_COMPLEX", "Complex"}, {FIELD(type_rational), "T_RATIONAL", "Rational"},
    {FIELD(type_symbol), "T_SYMBOL", "Symbol"},    {FIELD(type_data), "T_DATA", NULL},
    {FIELD(type_imemo), "T_IMEMO", NULL},          {FIELD(type_node), "T_NODE", NULL},
    {FIELD(type_iclass), "T_ICLASS", NULL},        {FIELD(type_zombie), "T_ZOMBIE", NULL},
    {FIELD(type_moved), "T_MOVED", NULL},
};

static const struct name IMEMOS[] = {
    {FIELD(imemo_env), "env", NULL},
    {FIELD(imemo_cref), "cref", NULL},
    {FIELD(imemo_svar), "svar", NULL},
    {FIELD(imemo_throw_data), "throw_data", NULL},
    {FIELD(imemo_ifunc), "ifunc", NULL},
    {FIELD(imemo_memo), "memo", NULL},
    {FIELD(imemo_method_entry), "ment", NULL},
    {FIELD(imemo_iseq), "iseq", NULL},
    {FIELD(imemo_tmpbuf), "tmpbuf", NULL},
    {FIELD(imemo_ast), "ast", NULL},
    {FIELD(imemo_parser_strterm), "parser_strterm", NULL},
    {FIELD(imemo_callinfo), "callinfo", NULL},
    {FIELD(imemo_callcache), "callcache", NULL},
    {FIELD(imemo_constcache), "constcache", NULL},
    {FIELD(imemo_fields), "fields", NULL},
};

static const struct name *find(const struct ruby_layout *layout, const struct name *names, size_t count,
                               uint32_t number)
{
    for (size_t index = 0; index < count; index++)
        if (memcmp((const char *)layout + names[index].field, &number, sizeof(number)) == 0)
            return &names[index];
    return NULL;
}

/* T_NONE is a slot that an older Ruby has already taken back. */
const char *object_type_name(const struct ruby_layout *layout, uint32_t type)
{
    const struct name *found = find(layout, TYPES, G_N_ELEMENTS(TYPES), type);
    return found ? found->name : type == 0 ? "T_NONE" : "unknown";
}

char *object_builtin_class(const struct ruby_layout *layout, uint32_t type, uint32_t imemo)
{
    if (type == layout->type_imemo) {
        const struct name *kind = find(layout, IMEMOS, G_N_ELEMENTS(IMEMOS), imemo);
        return g_strdup_printf("(VM Internal, T_IMEMO, %s)", kind ? kind->name : "unknown");
    }
    const struct name *found = find(layout, TYPES, G_N_ELEMENTS(TYPES), type);
    return found && found->class ? g_strdup(found->class)
                                 : g_strdup_printf("(VM Internal, %s)", object_type_name(layout, type));
}
