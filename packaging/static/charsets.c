/* glibc's iconv loads a module for each encoding, UTF-16 included. This converts to UTF-8 from tables of its own, which
 * charsets.py makes and describes. */
#include "wrap.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <zlib.h>

WRAP(g_convert);

enum {
    SINGLES = 256,
    PAIRS = 128 * 256,
    THIRD_PLANE_BYTE = 0x8f,
    BYTE_ORDER_MARK = 0xfeff,
};

static const struct charset {
    const char *name;
    size_t size;
    const char *deflated;
} CHARSETS[] = {
#include "charsets.inc"
};

/* Each is inflated at its first use, and kept. */
static const gunichar *table_named(const char *name)
{
    static gunichar *tables[G_N_ELEMENTS(CHARSETS)];
    for (size_t index = 0; index < G_N_ELEMENTS(CHARSETS); index++) {
        if (g_ascii_strcasecmp(name, CHARSETS[index].name) != 0)
            continue;
        if (g_once_init_enter(&tables[index])) {
            uLongf size = (SINGLES + 2 * PAIRS) * sizeof(gunichar);
            gunichar *table = g_malloc0(size);
            uncompress((Bytef *)table, &size, (const Bytef *)CHARSETS[index].deflated, CHARSETS[index].size);
            g_once_init_leave(&tables[index], table);
        }
        return tables[index];
    }
    return NULL;
}

static gunichar pair_at(const gunichar *plane, const uint8_t *at, const uint8_t *end)
{
    return end - at >= 2 && at[0] >= 128 ? plane[(at[0] - 128) * 256 + at[1]] : 0;
}

static bool append_by_table(GString *text, const gunichar *table, const uint8_t *at, const uint8_t *end)
{
    while (at < end) {
        gunichar single = table[*at];
        gunichar pair = pair_at(table + SINGLES, at, end);
        gunichar triple = *at == THIRD_PLANE_BYTE ? pair_at(table + SINGLES + PAIRS, at + 1, end) : 0;
        if (*at && !single && !pair && !triple)
            return false;
        g_string_append_unichar(text, pair ? pair : triple ? triple : single);
        at += pair ? 2 : triple ? 3 : 1;
    }
    return true;
}

static gunichar unit_at(const uint8_t *at, size_t width, bool big_endian)
{
    gunichar unit = 0;
    for (size_t index = 0; index < width; index++)
        unit = unit << 8 | at[big_endian ? index : width - 1 - index];
    return unit;
}

/* UTF-16 or UTF-32. Without an `order` of BE or LE, a mark may give it. */
static bool append_wide(GString *text, size_t width, const char *order, const uint8_t *at, const uint8_t *end)
{
    if ((size_t)(end - at) % width != 0)
        return false;
    bool may_be_marked = !*order && at < end;
    bool big_endian = strcmp(order, "BE") == 0 || (may_be_marked && unit_at(at, width, true) == BYTE_ORDER_MARK);
    if (may_be_marked && unit_at(at, width, big_endian) == BYTE_ORDER_MARK)
        at += width;
    for (; at < end; at += width) {
        gunichar unit = unit_at(at, width, big_endian);
        gunichar next = width == 2 && at + width < end ? unit_at(at + width, width, big_endian) : 0;
        if (unit >> 10 == 0xd800 >> 10 && next >> 10 == 0xdc00 >> 10) {
            unit = 0x10000 + ((unit & 0x3ff) << 10 | (next & 0x3ff));
            at += width;
        }
        if (!g_unichar_validate(unit))
            return false;
        g_string_append_unichar(text, unit);
    }
    return true;
}

gchar *wrapped_g_convert(const gchar *bytes, gssize length, const gchar *to, const gchar *from, gsize *bytes_read,
                         gsize *bytes_written, GError **error)
{
    const gunichar *table = table_named(from);
    size_t width = g_str_has_prefix(from, "UTF-16") ? 2 : g_str_has_prefix(from, "UTF-32") ? 4 : 0;
    if (strcmp(to, "UTF-8") != 0 || length < 0 || bytes_read || (!table && !width))
        return real_g_convert(bytes, length, to, from, bytes_read, bytes_written, error);

    const uint8_t *start = (const uint8_t *)bytes;
    GString *text = g_string_new(NULL);
    bool valid = table ? append_by_table(text, table, start, start + length)
                       : append_wide(text, width, from + strlen("UTF-16"), start, start + length);
    if (!valid)
        g_set_error(error, G_CONVERT_ERROR, G_CONVERT_ERROR_ILLEGAL_SEQUENCE, "it is not valid %s", from);
    if (bytes_written)
        *bytes_written = text->len;
    return g_string_free(text, !valid);
}
