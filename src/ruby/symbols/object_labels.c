#include "ruby/symbols/object_labels.h"

#include "ruby/layout/layout.h"

#include <string.h>

struct object_type {
    size_t field; /* of the layout, which holds its number */
    const char *name;
    const char *class; /* NULL for a type that programs never see */
};

#define FIELD(name) offsetof(struct ruby_layout, name)

static const struct object_type TYPES[] = {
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

static const struct object_type *find_type(const struct ruby_layout *layout, uint32_t type)
{
    for (size_t index = 0; index < G_N_ELEMENTS(TYPES); index++)
        if (memcmp((const char *)layout + TYPES[index].field, &type, sizeof(type)) == 0)
            return &TYPES[index];
    return NULL;
}

/* A kind of imemo goes by the name of its enumerator, which is the first source of its field: imemo_env is "env". */
static char *imemo_class(const struct ruby_layout *layout, uint32_t imemo)
{
    const char *name = "unknown";
    for (size_t index = 0; index < LAYOUT_FIELD_COUNT; index++) {
        const struct layout_field *field = &LAYOUT_FIELDS[index];
        if (layout_get(layout, field) == imemo && g_str_has_prefix(field->source, "imemo_"))
            name = field->source + strlen("imemo_");
    }
    return g_strdup_printf("(VM Internal, T_IMEMO, %.*s)", (int)strcspn(name, "|"), name);
}

/* T_NONE is a slot that an older Ruby has already taken back. */
const char *object_type_name(const struct ruby_layout *layout, uint32_t type)
{
    const struct object_type *found = find_type(layout, type);
    return found ? found->name : type == 0 ? "T_NONE" : "unknown";
}

char *object_builtin_class(const struct ruby_layout *layout, uint32_t type, uint32_t imemo)
{
    if (type == layout->type_imemo)
        return imemo_class(layout, imemo);
    const struct object_type *found = find_type(layout, type);
    return found && found->class ? g_strdup(found->class)
                                 : g_strdup_printf("(VM Internal, %s)", object_type_name(layout, type));
}
