/* The layout generator: looks up each field's source in a binary's DWARF. */
#include "ruby/layout/layout.h"

#include "binary/debug_file.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

/* Each maps a name, which it borrows, to the first DIE that has it. */
struct index {
    GHashTable *types;
    GHashTable *enumerators;
};

static void add_die(GHashTable *dies, Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    if (name && !g_hash_table_contains(dies, name))
        g_hash_table_insert(dies, (gpointer)name, g_memdup2(die, sizeof(*die)));
}

/* libdw refuses a sibling that does not lie ahead, so these loops end whatever the file holds. */
#define FOR_EACH_CHILD(child, parent) \
    for (bool more = dwarf_child(parent, &(child)) == 0; more; more = dwarf_siblingof(&(child), &(child)) == 0)

static void index_enumeration(struct index *index, Dwarf_Die *enumeration)
{
    Dwarf_Die enumerator;
    FOR_EACH_CHILD (enumerator, enumeration) {
        add_die(index->enumerators, &enumerator);
    }
}

static void index_unit(struct index *index, Dwarf_Die *unit)
{
    Dwarf_Die die;
    Dwarf_Die type;
    FOR_EACH_CHILD (die, unit) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_enumeration_type)
            index_enumeration(index, &die);
        else if ((tag == DW_TAG_structure_type || tag == DW_TAG_union_type || tag == DW_TAG_typedef) &&
                 dwarf_peel_type(&die, &type) == 0 && dwarf_haschildren(&type) > 0)
            add_die(index->types, &die);
    }
}

static void index_dwarf(struct index *index, Dwarf *dwarf)
{
    Dwarf_Die unit;
    for (Dwarf_CU *cursor = NULL; dwarf_get_units(dwarf, cursor, &cursor, NULL, NULL, &unit, NULL) == 0;)
        if (dwarf_srclang(&unit) != DW_LANG_Rust)
            index_unit(index, &unit);
}

static bool number_of(Dwarf_Die *die, unsigned int name, uint64_t *number)
{
    Dwarf_Attribute attribute;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), number) == 0;
}

/* DWARF 2 has an expression where later versions have a number. A union's members have neither. */
static uint64_t byte_offset_of(Dwarf_Die *member)
{
    uint64_t bytes;
    if (number_of(member, DW_AT_data_member_location, &bytes))
        return bytes;
    Dwarf_Attribute attribute;
    Dwarf_Op *steps;
    size_t count;
    bool adds = dwarf_getlocation(dwarf_attr(member, DW_AT_data_member_location, &attribute), &steps, &count) == 0 &&
                count == 1 && steps[0].atom == DW_OP_plus_uconst;
    return adds ? steps[0].number : 0;
}

/* From the start of its struct, in the forms of DWARF 5 and of those before. */
static uint64_t bit_offset_of(Dwarf_Die *member)
{
    uint64_t bits;
    if (number_of(member, DW_AT_data_bit_offset, &bits))
        return bits;
    uint64_t bytes = byte_offset_of(member);
    uint64_t unit_bytes;
    uint64_t width;
    uint64_t from_top;
    if (number_of(member, DW_AT_bit_offset, &from_top) && number_of(member, DW_AT_bit_size, &width) &&
        number_of(member, DW_AT_byte_size, &unit_bytes))
        return (bytes + unit_bytes) * 8 - from_top - width;
    return bytes * 8;
}

/* Moves `type` to the type of its member, and adds the member's position to `bit`. */
static bool enter_member(Dwarf_Die *type, const char *name, uint64_t *bit)
{
    Dwarf_Die member;
    Dwarf_Attribute attribute;
    if (dwarf_peel_type(type, type) != 0)
        return false;
    FOR_EACH_CHILD (member, type) {
        if (dwarf_tag(&member) == DW_TAG_member && g_strcmp0(dwarf_diename(&member), name) == 0) {
            *bit += bit_offset_of(&member);
            return dwarf_formref_die(dwarf_attr(&member, DW_AT_type, &attribute), type) != NULL;
        }
    }
    return false;
}

/* libdw cannot measure an array in a unit that names no language, as those that dwz makes for debug packages. */
static bool size_of(Dwarf_Die *type, uint64_t *size)
{
    if (dwarf_aggregate_size(type, size) == 0)
        return true;
    Dwarf_Die range, element;
    Dwarf_Attribute attribute;
    uint64_t last;
    bool is_row = dwarf_peel_type(type, type) == 0 && dwarf_tag(type) == DW_TAG_array_type &&
                  dwarf_child(type, &range) == 0 && number_of(&range, DW_AT_upper_bound, &last) &&
                  dwarf_siblingof(&range, &range) != 0;
    return is_row && dwarf_formref_die(dwarf_attr(type, DW_AT_type, &attribute), &element) &&
           dwarf_aggregate_size(&element, size) == 0 && g_uint64_checked_mul(size, *size, last + 1);
}

static bool look_up(const struct index *index, enum field_kind kind, const char *source, uint64_t *value)
{
    g_auto(GStrv) names = g_strsplit(source, ".", -1);
    const Dwarf_Die *found = g_hash_table_lookup(kind == FIELD_VALUE ? index->enumerators : index->types, names[0]);
    if (!found)
        return false;
    Dwarf_Die die = *found;
    if (kind == FIELD_VALUE)
        return number_of(&die, DW_AT_const_value, value);

    uint64_t bit = 0;
    for (char **name = names + 1; *name; name++)
        if (!enter_member(&die, *name, &bit))
            return false;
    *value = kind == FIELD_BIT ? bit : bit / 8;
    return kind != FIELD_SIZE || size_of(&die, value);
}

static uint32_t value_of(const struct index *index, const struct layout_field *field)
{
    g_auto(GStrv) sources = g_strsplit(field->source, "|", -1);
    uint64_t value;
    for (char **source = sources; *source; source++)
        if (look_up(index, field->kind, *source, &value))
            return (uint32_t)value;
    return LAYOUT_ABSENT;
}

/* Reads a file's DWARF into memory, and takes its size from `room`. The limit is checked first because libdw silently
 * skips a section that it has no memory for. */
static bool open_dwarf(const struct elf_file *file, uint64_t *room, Dwarf **dwarf, GError **error)
{
    uint64_t bytes = elf_file_debug_bytes(file);
    if (bytes > *room)
        return fail(error, "its DWARF is over the limit of %u MiB", (unsigned int)(*room >> 20));
    *room -= bytes;
    Elf *elf = elf_begin(elf_file_descriptor(file), ELF_C_READ, NULL);
    *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    if (!*dwarf)
        elf_end(elf);
    return *dwarf || fail(error, "it has no DWARF that can be read");
}

static void close_dwarf(Dwarf *dwarf)
{
    Elf *elf = dwarf_getelf(dwarf);
    dwarf_end(dwarf);
    elf_end(elf);
}

/* Opens the file of shared DWARF that dwz makes, within the target's root. libdw would otherwise search for it. */
static bool open_common_file(const struct dwarf_source *source, struct elf_file **common, GError **error)
{
    if (!elf_file_has_section(source->file, COMMON_DEBUG_LINK))
        return true;
    *common = debug_file_find_common(source->file, source->path, source->root, error);
    return *common && (!elf_file_has_section(*common, COMMON_DEBUG_LINK) ||
                       fail(error, "its DWARF continues in a second file, and from there in yet another"));
}

static bool generate(Dwarf *own, Dwarf *common, struct ruby_layout *fields, GError **error)
{
    g_autoptr(GHashTable) types = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_autoptr(GHashTable) enumerators = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    struct index index = {.types = types, .enumerators = enumerators};
    if (common) {
        dwarf_setalt(own, common);
        index_dwarf(&index, common);
    }
    index_dwarf(&index, own);

    for (size_t number = 0; number < LAYOUT_FIELD_COUNT; number++)
        layout_set(fields, &LAYOUT_FIELDS[number], value_of(&index, &LAYOUT_FIELDS[number]));
    if (!layout_has(fields->frame_size))
        return fail(error, "its DWARF does not cover the Ruby VM");
    g_autoptr(GError) problem = NULL;
    return layout_validate(fields, &problem) ||
           fail_as(error, ERROR_MISMATCH, "its DWARF shows a VM that this release cannot walk: %s", problem->message);
}

/* Ruby is built with -g3 unless told otherwise, which keeps the definitions of macros among the strings. */
static bool macro_number(Dwarf *dwarf, const char *name, uint32_t *number)
{
    size_t length = 0;
    const char *text;
    for (Dwarf_Off offset = 0; (text = dwarf_getstring(dwarf, offset, &length)); offset += length + 1) {
        if (g_str_has_prefix(text, name) && g_ascii_isdigit(text[strlen(name)])) {
            *number = (uint32_t)MIN(g_ascii_strtoull(text + strlen(name), NULL, 10), 9999);
            return true;
        }
    }
    return false;
}

static bool read_version(Dwarf *dwarf, struct ruby_version *version, GError **error)
{
    return (macro_number(dwarf, "RUBY_API_VERSION_MAJOR ", &version->major) &&
            macro_number(dwarf, "RUBY_API_VERSION_MINOR ", &version->minor) &&
            (macro_number(dwarf, "RUBY_VERSION_TEENY ", &version->patch) ||
             macro_number(dwarf, "RUBY_API_VERSION_TEENY ", &version->patch))) ||
           fail(error, "it does not say which release of Ruby it is for");
}

bool layout_from_dwarf(const struct dwarf_source *source, struct layout *layout, GError **error)
{
    const char *architecture = elf_file_architecture(source->file);
    if (!architecture)
        return fail(error, "it is for neither x86-64 nor arm64");
    g_strlcpy(layout->architecture, architecture, sizeof(layout->architecture));

    g_autoptr(ElfFile) common_file = NULL;
    Dwarf *own = NULL;
    Dwarf *common = NULL;
    uint64_t room = source->max_bytes;
    bool made = open_dwarf(source->file, &room, &own, error) && open_common_file(source, &common_file, error) &&
                (!common_file || open_dwarf(common_file, &room, &common, error)) &&
                generate(own, common, &layout->fields, error) &&
                (layout->version.major > 0 || read_version(own, &layout->version, error));
    layout_set_series_fields(&layout->fields, layout->version);
    close_dwarf(own);
    close_dwarf(common);
    return made;
}
