#include "util/text.h"

#include <string.h>

char *text_from_bytes(const void *bytes, size_t length)
{
    if (length > 0 && g_utf8_validate_len(bytes, length, NULL))
        return g_strndup(bytes, length);
    GString *text = g_string_sized_new(length);
    const char *rest = bytes;
    const char *end = rest + length;

    while (rest < end) {
        const char *invalid;
        g_utf8_validate_len(rest, (gsize)(end - rest), &invalid);
        g_string_append_len(text, rest, invalid - rest);
        if (invalid == end)
            break;
        g_string_append_printf(text, "\\x%02X", (unsigned char)*invalid);
        rest = invalid + 1;
    }
    return g_string_free(text, FALSE);
}

static bool disturbs_a_terminal(gunichar character)
{
    bool breaks_or_reorders =
        (character >= 0x2028 && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
    return g_unichar_iscntrl(character) || breaks_or_reorders;
}

char *text_for_terminal(const char *text)
{
    g_autofree char *valid = text_from_bytes(text, strlen(text));
    GString *safe = g_string_new(NULL);

    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        if (!disturbs_a_terminal(character))
            g_string_append_unichar(safe, character);
        else if (character < 0x80)
            g_string_append_printf(safe, "\\x%02X", character);
        else
            g_string_append_printf(safe, "\\u%04X", character);
    }
    return g_string_free(safe, FALSE);
}

const char *text_decimal(uint32_t number, char digits[DECIMAL_BYTES])
{
    char *first = &digits[DECIMAL_BYTES - 1];
    *first = '\0';
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    return first;
}

char *text_for_shell(const char *text)
{
    static const char PLAIN[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "%+,-./:=@_";
    return text[0] && !text[strspn(text, PLAIN)] ? g_strdup(text) : g_shell_quote(text);
}

bool bytes_start_with(const void *bytes, size_t length, const char *mark)
{
    return length >= strlen(mark) && memcmp(bytes, mark, strlen(mark)) == 0;
}

GString *text_from_document(const char *bytes, size_t length, GError **error)
{
    static const char UTF8_MARK[] = "\xef\xbb\xbf";
    if (bytes_start_with(bytes, length, "\xff\xfe") || bytes_start_with(bytes, length, "\xfe\xff")) {
        g_autofree char *converted = g_convert(bytes, (gssize)length, "UTF-8", "UTF-16", NULL, &length, error);
        return converted ? g_string_new_len(converted, (gssize)length) : NULL;
    }
    size_t mark = bytes_start_with(bytes, length, UTF8_MARK) ? strlen(UTF8_MARK) : 0;
    return g_string_new_len(bytes + mark, (gssize)(length - mark));
}

/* Levenshtein's. */
static size_t edit_distance(const char *one, const char *other)
{
    size_t length = strlen(other);
    g_autofree size_t *row = g_new(size_t, length + 1);
    for (size_t column = 0; column <= length; column++)
        row[column] = column;
    for (; *one; one++) {
        size_t diagonal = row[0]++;
        for (size_t column = 1; column <= length; column++) {
            size_t replaced = diagonal + (*one != other[column - 1]);
            diagonal = row[column];
            row[column] = MIN(replaced, MIN(row[column], row[column - 1]) + 1);
        }
    }
    return row[length];
}

const char *text_nearest(const char *word, const char *const *words, size_t count)
{
    const char *nearest = NULL;
    size_t length = strlen(word);
    size_t allowed = MAX(length / 3, 2);
    size_t least = SIZE_MAX;
    for (size_t index = 0; index < count; index++) {
        size_t distance = edit_distance(word, words[index]);
        bool overlaps = length > 2 && (strstr(words[index], word) || strstr(word, words[index]));
        if (distance < least && (distance <= allowed || overlaps)) {
            nearest = words[index];
            least = distance;
        }
    }
    return nearest;
}

gint text_compare_elements(gconstpointer left, gconstpointer right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}
