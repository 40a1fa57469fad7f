#include "native/modules/symbols.h"

#include "util/text.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_SYMBOL_BYTES = 4096,
    MAX_KERNEL_SYMBOLS = 1024 * 1024,
    /* The kernel states no sizes. Beyond this, an address is taken to be in a module that was loaded since. */
    MAX_KERNEL_FUNCTION_BYTES = 64 * 1024,
};

struct symbol {
    uint64_t address;
    uint32_t size;
    uint32_t name; /* an offset in the strings */
};

struct symbols {
    GArray *sorted;
    GBytes *strings; /* ends with a NUL */
};

static const char *name_of(GBytes *strings, const struct symbol *symbol)
{
    return (const char *)g_bytes_get_data(strings, NULL) + symbol->name;
}

/* Without its version. */
static int length_of(const char *symbol)
{
    size_t length = strnlen(symbol, MAX_SYMBOL_NAME_BYTES);
    const char *version = memchr(symbol, '@', length);
    return (int)(version ? (size_t)(version - symbol) : length);
}

/* Of the aliases at one address the plainest comes last, where a search ends: read, and not __GI___libc_read. */
static gint compare(gconstpointer left, gconstpointer right, gpointer strings)
{
    const struct symbol *a = left;
    const struct symbol *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    if (!a->size != !b->size)
        return a->size ? 1 : -1;
    const char *first = name_of(strings, a);
    const char *second = name_of(strings, b);
    int order = (second[0] == '_') - (first[0] == '_');
    return order ? order : length_of(second) - length_of(first);
}

static struct symbols *finish(GArray *unsorted, GBytes *strings)
{
    g_array_sort_with_data(unsorted, compare, strings);
    struct symbols *symbols = g_new(struct symbols, 1);
    *symbols = (struct symbols){unsorted, strings};
    return symbols;
}

struct symbols *symbols_of_file(const struct elf_file *file)
{
    struct elf_table table = elf_file_table(file, elf_file_has_section(file, ".symtab") ? SHT_SYMTAB : SHT_DYNSYM);
    GArray *found = g_array_new(FALSE, FALSE, sizeof(struct symbol));
    for (size_t index = 0; index < table.size / sizeof(Elf64_Sym); index++) {
        const Elf64_Sym *entry = (const Elf64_Sym *)table.entries + index;
        struct symbol symbol = {entry->st_value, (uint32_t)MIN(entry->st_size, UINT32_MAX), entry->st_name};
        if (ELF64_ST_TYPE(entry->st_info) == STT_FUNC && entry->st_shndx != SHN_UNDEF &&
            entry->st_name < table.names_size && table.names[entry->st_name])
            g_array_append_val(found, symbol);
    }
    return finish(found, g_bytes_new_static(table.names, table.names_size));
}

/* A line is "ADDRESS TYPE NAME", and then perhaps a module. The marks of a section's end cover nothing. */
static void add_kernel_line(const char *line, GArray *found, GString *strings)
{
    char *rest;
    uint64_t address = g_ascii_strtoull(line, &rest, 16);
    if (!address || rest[0] != ' ' || !rest[1] || !strchr("tTwW", rest[1]) || rest[2] != ' ')
        return;
    const char *name = rest + 3;
    if (g_str_has_prefix(name, "__pfx_"))
        return; /* the padding before a function */
    bool is_end = g_str_has_prefix(name, "_etext") || g_str_has_prefix(name, "_einittext");
    struct symbol symbol = {address, is_end ? 0 : MAX_KERNEL_FUNCTION_BYTES, (uint32_t)strings->len};
    g_array_append_val(found, symbol);
    g_string_append_len(strings, name, (gssize)strcspn(name, " \t\n"));
    g_string_append_c(strings, '\0');
}

struct symbols *symbols_of_kernel(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    GArray *found = g_array_new(FALSE, FALSE, sizeof(struct symbol));
    GString *strings = g_string_new(NULL);
    for (char line[MAX_SYMBOL_NAME_BYTES]; found->len < MAX_KERNEL_SYMBOLS && fgets(line, sizeof(line), file);)
        add_kernel_line(line, found, strings);
    fclose(file);
    struct symbols *symbols = finish(found, g_string_free_to_bytes(strings));
    if (found->len == 0)
        g_clear_pointer(&symbols, symbols_free);
    return symbols;
}

void symbols_free(struct symbols *symbols)
{
    if (!symbols)
        return;
    g_array_unref(symbols->sorted);
    g_bytes_unref(symbols->strings);
    g_free(symbols);
}

const char *symbols_find(const struct symbols *symbols, uint64_t address, uint64_t *start)
{
    guint low = 0;
    for (guint high = symbols ? symbols->sorted->len : 0; low < high;) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(symbols->sorted, struct symbol, middle).address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct symbol *symbol = low ? &g_array_index(symbols->sorted, struct symbol, low - 1) : NULL;
    if (!symbol || address - symbol->address >= MAX(symbol->size, 1))
        return NULL;
    *start = symbol->address;
    return name_of(symbols->strings, symbol);
}

struct demangled {
    jmp_buf full;
    size_t length;
    char text[MAX_SYMBOL_NAME_BYTES];
};

/* References to earlier parts let a short symbol unfold without end, and a callback has no other way to stop that. */
static void take_piece(const char *piece, size_t length, void *context)
{
    struct demangled *name = context;
    size_t taken = MIN(length, sizeof(name->text) - name->length);
    memcpy(name->text + name->length, piece, taken);
    name->length += taken;
    if (taken < length)
        longjmp(name->full, 1);
}

/* Rust's older symbols pass for C++, so it goes first. */
static bool demangle(const char *symbol, struct demangled *name)
{
    if (setjmp(name->full))
        return true;
    if (rust_demangle_callback(symbol, DMGL_NO_OPTS, take_piece, name))
        return true;
    name->length = 0;
    return cplus_demangle_v3_callback(symbol, DMGL_NO_OPTS, take_piece, name);
}

char *symbol_to_name(const char *symbol)
{
    g_autofree char *bare = g_strndup(symbol, strnlen(symbol, MAX_SYMBOL_BYTES));
    bare[strcspn(bare, "@")] = '\0';
    g_autofree struct demangled *name = g_new0(struct demangled, 1);
    if (demangle(bare, name) && name->length > 0)
        return text_from_bytes(name->text, name->length);

    static const char *const CLONES[] = {".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm."};
    for (size_t index = 0; index < G_N_ELEMENTS(CLONES); index++) {
        char *suffix = strstr(bare, CLONES[index]);
        if (suffix && suffix != bare)
            *suffix = '\0';
    }
    return text_from_bytes(bare, strnlen(bare, MAX_SYMBOL_NAME_BYTES));
}
