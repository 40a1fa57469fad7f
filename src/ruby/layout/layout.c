#include "ruby/layout/layout.h"

#include "shared/walk.h"

#include <string.h>

#define ROW(name, kind, need, source) {#name, source, offsetof(struct ruby_layout, name), FIELD_##kind, FIELD_##need},
const struct layout_field LAYOUT_FIELDS[LAYOUT_FIELD_COUNT] = {RUBY_LAYOUT_FIELDS(ROW)};

enum {
    WORD = 8,
    MAX_OFFSET = 1024 * 1024,
};

/* The walker copies some structs into buffers of a fixed size. A field is matched by the start of its name. */
static const struct {
    const char *prefix;
    uint32_t bytes;
} COPIED[] = {
    {"thread_", WALK_STRUCT_BYTES},      {"body_", WALK_STRUCT_BYTES},   {"frame_", WALK_MAX_FRAME_SIZE},
    {"ec_stack", WALK_EC_BYTES},         {"ec_frame", WALK_EC_BYTES},    {"ec_fiber", WALK_EC_BYTES},
    {"ec_locals", WALK_EC_BYTES},        {"string_", WALK_SLOT_BYTES},   {"array_", WALK_SLOT_BYTES},
    {"method_", WALK_SLOT_BYTES},        {"iseq_body", WALK_SLOT_BYTES}, {"definition_", WALK_DEFINITION_BYTES},
    {"table_entries", WALK_TABLE_BYTES}, {"svar_", WALK_SLOT_BYTES},
};

uint32_t layout_get(const struct ruby_layout *fields, const struct layout_field *field)
{
    uint32_t value;
    memcpy(&value, (const char *)fields + field->position, sizeof(value));
    return value;
}

void layout_set(struct ruby_layout *fields, const struct layout_field *field, uint32_t value)
{
    memcpy((char *)fields + field->position, &value, sizeof(value));
}

/* A source is "FIRST-LAST", and either end may be left open. */
void layout_set_series_fields(struct ruby_layout *fields, struct ruby_version version)
{
    g_autofree char *series = g_strdup_printf("%u.%u", version.major, version.minor);
    for (const struct layout_field *field = LAYOUT_FIELDS; field < LAYOUT_FIELDS + LAYOUT_FIELD_COUNT; field++) {
        if (field->kind != FIELD_SERIES)
            continue;
        g_auto(GStrv) ends = g_strsplit(field->source, "-", 2);
        layout_set(fields, field, strverscmp(ends[0], series) <= 0 && (!*ends[1] || strverscmp(series, ends[1]) <= 0));
    }
}

static uint32_t limit_of(const struct layout_field *field)
{
    if (field->kind == FIELD_VALUE)
        return g_str_has_suffix(field->name, "_shift") ? 64 : LAYOUT_ABSENT;
    uint32_t bytes = MAX_OFFSET;
    for (size_t index = 0; index < G_N_ELEMENTS(COPIED) && field->kind != FIELD_SIZE; index++)
        if (g_str_has_prefix(field->name, COPIED[index].prefix))
            bytes = COPIED[index].bytes;
    return field->kind == FIELD_BIT ? bytes * 8 : bytes;
}

static bool has_all(const uint32_t *values, size_t count)
{
    for (size_t index = 0; index < count; index++)
        if (!layout_has(values[index]))
            return false;
    return true;
}

#define HAS_ALL(...) \
    has_all((const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t))

/* Where Rubies differ, one of the alternatives must be there whole. Gives what is missing, or NULL. */
static const char *missing_alternative(const struct ruby_layout *fields)
{
    if (layout_has(fields->vm_ractors)
            ? !HAS_ALL(fields->ractor_node, fields->ractor_threads, fields->ractor_running_ec)
            : !layout_has(fields->vm_threads))
        return "the list of threads";
    if (!layout_has(fields->string_embedded_length) &&
        !HAS_ALL(fields->string_length_mask, fields->string_length_shift))
        return "the length of a short string";
    bool has_ivars = layout_has(fields->class_ivar_table) ||
                     HAS_ALL(fields->class_ivar_values, fields->vm_shapes, fields->shape_size, fields->shape_name,
                             fields->shape_next_index, fields->shape_parent);
    if (layout_has(fields->class_path) ? !HAS_ALL(fields->class_path_permanent, fields->class_attached) : !has_ivars)
        return "the name of a class";
    if (layout_has(fields->body_line_index)
            ? !HAS_ALL(fields->line_index_blocks, fields->line_block_size, fields->line_block_rank,
                       fields->line_block_ranks, fields->line_block_bits)
            : !layout_has(fields->line_position))
        return "the table of lines";
    if (layout_has(fields->attribute_c_trace) && !layout_has(fields->body_attributes))
        return "the attributes of built-in methods";
    if (layout_has(fields->symbol_entry_name) &&
        !HAS_ALL(fields->symbol_entry_size, fields->darray_header_size, fields->data_type))
        return "the name of a symbol";
    /* The walker reads the two in one, as the first words of their struct. */
    if (layout_has(fields->jit_frame_iseq) &&
        (fields->frame_jit_return >= fields->frame_size || MIN(fields->jit_frame_pc, fields->jit_frame_iseq) != 0 ||
         MAX(fields->jit_frame_pc, fields->jit_frame_iseq) != WORD))
        return "ZJIT's frames";
    return NULL;
}

static bool check_relations(const struct ruby_layout *fields, GError **error)
{
    uint32_t last_in_frame = MAX(fields->frame_pc, MAX(fields->frame_iseq, fields->frame_ep));
    if (fields->frame_size > WALK_MAX_FRAME_SIZE || fields->frame_size % WORD != 0 ||
        last_in_frame >= fields->frame_size)
        return fail(error, "frame_size %u does not fit the frame's fields, or is over %d", fields->frame_size,
                    WALK_MAX_FRAME_SIZE);
    if (MAX(MAX(fields->thread_vm, fields->thread_ec), MAX(fields->thread_name, fields->thread_proc)) >=
        fields->thread_size)
        return fail(error, "thread_size %u does not fit the thread's fields", fields->thread_size);
    const char *missing = missing_alternative(fields);
    return !missing || fail(error, "it does not say how to find %s", missing);
}

bool layout_validate(const struct ruby_layout *fields, GError **error)
{
    for (const struct layout_field *field = LAYOUT_FIELDS; field < LAYOUT_FIELDS + LAYOUT_FIELD_COUNT; field++) {
        uint32_t value = layout_get(fields, field);
        if (!layout_has(value) && field->need == FIELD_REQUIRED)
            return fail(error, "it lacks %s (%s)", field->name, field->source);
        if (layout_has(value) && value >= limit_of(field))
            return fail(error, "%s is %u, and must be under %u", field->name, value, limit_of(field));
    }
    return check_relations(fields, error);
}

bool ruby_version_parse(const char *text, struct ruby_version *version)
{
    uint32_t *parts[] = {&version->major, &version->minor, &version->patch};
    for (size_t index = 0; index < G_N_ELEMENTS(parts); index++) {
        size_t digits = strspn(text, "0123456789");
        if (digits == 0 || digits > 4 || (index + 1 < G_N_ELEMENTS(parts) && text[digits] != '.'))
            return false;
        *parts[index] = (uint32_t)g_ascii_strtoull(text, NULL, 10);
        text += digits + 1;
    }
    return true;
}

char *ruby_version_text(struct ruby_version version)
{
    return g_strdup_printf("%u.%u.%u", version.major, version.minor, version.patch);
}

bool ruby_version_same_series(struct ruby_version a, struct ruby_version b)
{
    return a.major == b.major && a.minor == b.minor;
}
