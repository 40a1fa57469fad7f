#include "format/html/page.h"

#include "util/text.h"

#include <string.h>

enum {
    SHA256_BYTES = 32
};

static const unsigned char MARKUP[] = {
#include "page.html.inc"
};

static const unsigned char STYLE[] = {
#include "page.css.inc"
};

static const unsigned char SCRIPT[] = {
#include "page.js.inc"
};

json_t *page_text(const char *text)
{
    g_autofree char *visible = text_for_terminal(text);
    return json_string(visible);
}

json_t *page_type(const char *name, const char *unit)
{
    return json_pack("{so so}", "name", page_text(name), "unit", page_text(unit));
}

void page_add_number(GString *text, uint64_t number)
{
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    for (; number >= 32; number /= 32)
        g_string_append_c(text, DIGITS[32 + number % 32]);
    g_string_append_c(text, DIGITS[number]);
}

json_t *page_numbers(const GString *text)
{
    return json_stringn_nocheck(text->str, text->len);
}

static char *hash_of(const unsigned char *text)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, text, -1);
    guint8 digest[SHA256_BYTES];
    gsize length = sizeof(digest);
    g_checksum_get_digest(checksum, digest, &length);
    return g_base64_encode(digest, length);
}

/* The page may run its own script and style, and may neither load anything nor make markup of a string. */
static char *security_policy(void)
{
    g_autofree char *script = hash_of(SCRIPT);
    g_autofree char *style = hash_of(STYLE);
    return g_strdup_printf("default-src 'none'; script-src 'sha256-%s'; style-src 'sha256-%s'; base-uri 'none'; "
                           "form-action 'none'; require-trusted-types-for 'script'",
                           script, style);
}

/* Only a `<` can end a script element, or start a comment in it. In JSON it occurs only within strings. */
static int add_json(const char *bytes, size_t length, void *page)
{
    const char *end = bytes + length;
    for (const char *sign; (sign = memchr(bytes, '<', (size_t)(end - bytes))); bytes = sign + 1)
        g_string_append(g_string_append_len(page, bytes, sign - bytes), "\\u003c");
    g_string_append_len(page, bytes, end - bytes);
    return 0;
}

/* Copies the markup up to `mark`, and gives what follows that. */
static const char *add_until(GString *page, const char *markup, const char *mark)
{
    const char *found = strstr(markup, mark);
    g_string_append_len(page, markup, found - markup);
    return found + strlen(mark);
}

GBytes *page_encode(json_t *data)
{
    if (!data)
        return NULL;
    g_autofree char *policy = security_policy();
    GString *page = g_string_new(NULL);
    const char *rest = add_until(page, (const char *)MARKUP, "@POLICY@");
    g_string_append(page, policy);
    rest = add_until(page, rest, "@STYLE@");
    g_string_append(page, (const char *)STYLE);
    rest = add_until(page, rest, "@DATA@");
    json_dump_callback(data, add_json, page, JSON_COMPACT | JSON_ENSURE_ASCII);
    rest = add_until(page, rest, "@SCRIPT@");
    g_string_append(page, (const char *)SCRIPT);
    json_decref(data);
    return g_string_free_to_bytes(g_string_append(page, rest));
}
