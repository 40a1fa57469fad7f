#include "ruby/vm/encodings.h"

#include "util/clock.h"
#include "util/text.h"

#include <string.h>

#define REREAD_NS (100 * MILLISECOND_NS)

enum {
    LAST_LIKE_UTF8 = 2, /* ASCII-8BIT, UTF-8, US-ASCII */
    LAST_WIDE = 8,      /* then the forms of UTF-16 and UTF-32, in which ASCII is not itself */
    MAX_ENCODINGS = 128,
    MAX_NAME_BYTES = 64,
};

/* Where iconv does not know Ruby's name. */
static const char *const ICONV_NAMES[][2] = {
    {"UTF8-MAC", "UTF-8"},     {"Shift_JIS", "CP932"},          {"MacJapanese", "CP932"},
    {"eucJP-ms", "EUC-JP-MS"}, {"CP51932", "EUC-JP-MS"},        {"EUC-JIS-2004", "EUC-JISX0213"},
    {"macRoman", "MACINTOSH"}, {"macCyrillic", "MAC-CYRILLIC"}, {"macCentEuro", "MAC-CENTRALEUROPE"},
    {"macIceland", "MAC-IS"},  {"macUkraine", "MAC-UK"},        {"CP951", "BIG5-HKSCS"},
    {"Big5-UAO", "BIG5"},
};

static const char *name_of(const struct ruby_binary *binary, uint32_t encoding)
{
    return binary->encodings && encoding < binary->encodings->len ? binary->encodings->pdata[encoding] : NULL;
}

static bool needs_conversion(const char *bytes, size_t length, uint32_t encoding)
{
    if (encoding <= LAST_WIDE)
        return encoding > LAST_LIKE_UTF8;
    for (size_t at = 0; at < length; at++)
        if ((unsigned char)bytes[at] >= 0x80)
            return true;
    return false;
}

bool encodings_wanted(const struct ruby_binary *binary, const char *bytes, size_t length, uint32_t encoding)
{
    return needs_conversion(bytes, length, encoding) && !name_of(binary, encoding) &&
           layout_has(binary->build.layout.encoding_entry_name) &&
           layout_has(binary->build.layout.encoding_entry_size) &&
           monotonic_ns() - binary->encodings_read_ns >= REREAD_NS;
}

struct search {
    const struct ruby_image *image;
    uint64_t first_name; /* the address of the first entry's pointer to its name */
};

static bool read_name(const struct search *search, uint32_t index, char name[MAX_NAME_BYTES])
{
    const struct memory *memory = search->image->memory;
    uint64_t entry = search->first_name + (uint64_t)index * search->image->binary->build.layout.encoding_entry_size;
    uint64_t pointer = memory_word(memory, entry);
    return pointer && memory_string(memory, pointer, name, MAX_NAME_BYTES);
}

static bool table_starts_at(struct search *search, uint64_t first_name)
{
    char name[MAX_NAME_BYTES];
    search->first_name = first_name;
    return read_name(search, 1, name) && strcmp(name, "UTF-8") == 0 && read_name(search, 2, name) &&
           strcmp(name, "US-ASCII") == 0 && read_name(search, 0, name) && strcmp(name, "ASCII-8BIT") == 0;
}

/* The table is a variable itself in some Rubies, and on the heap in others. */
static bool leads_to_table(void *context, uint64_t address, uint64_t value)
{
    struct search *search = context;
    return table_starts_at(search, search->image->bias + address) ||
           table_starts_at(search, value + search->image->binary->build.layout.encoding_entry_name);
}

void encodings_read(const struct ruby_image *image)
{
    struct ruby_binary *binary = image->binary;
    struct search search = {.image = image};
    binary->encodings_read_ns = monotonic_ns();
    if (!vm_globals_search_variables(image, binary->identity.encoding_table, leads_to_table, &search))
        return;

    g_clear_pointer(&binary->encodings, g_ptr_array_unref);
    binary->encodings = g_ptr_array_new_with_free_func(g_free);
    char name[MAX_NAME_BYTES];
    for (uint32_t index = 0; index < MAX_ENCODINGS; index++)
        g_ptr_array_add(binary->encodings, read_name(&search, index, name) ? g_strdup(name) : NULL);
}

char *encodings_convert(const char *name, const char *bytes, size_t length)
{
    for (size_t index = 0; index < G_N_ELEMENTS(ICONV_NAMES); index++)
        if (strcmp(name, ICONV_NAMES[index][0]) == 0)
            name = ICONV_NAMES[index][1];

    /* A slash would pass options to iconv. */
    gsize converted_length;
    g_autofree char *converted =
        strchr(name, '/') ? NULL : g_convert(bytes, (gssize)length, "UTF-8", name, NULL, &converted_length, NULL);
    return converted ? text_from_bytes(converted, converted_length) : text_from_bytes(bytes, length);
}

char *encodings_decode(const struct ruby_binary *binary, const char *bytes, size_t length, uint32_t encoding)
{
    const char *name = needs_conversion(bytes, length, encoding) ? name_of(binary, encoding) : NULL;
    return name ? encodings_convert(name, bytes, length) : text_from_bytes(bytes, length);
}
