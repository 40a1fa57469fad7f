#include "export/http/secrets.h"

#include "export/url.h"
#include "util/text.h"

#include <string.h>

enum {
    EXCERPT_BYTES = 200,
    /* A secret may come back cut short or escaped, so any run of it this long is hidden. */
    PIECE_BYTES = 6,
};

static void add(GPtrArray *secrets, const char *secret)
{
    if (secret && *secret)
        g_ptr_array_add(secrets, g_strdup(secret));
}

static void add_login(GPtrArray *secrets, const char *user, const char *password)
{
    if (!user)
        return;
    g_autofree char *login = g_strconcat(user, ":", password, NULL);
    g_ptr_array_add(secrets, g_base64_encode((const guchar *)login, strlen(login)));
    add(secrets, password && *password ? password : user); /* a user alone is a token */
}

static void add_url(GPtrArray *secrets, const char *text, const char *user, const char *password)
{
    g_autoptr(GUri) url = text ? url_parse(text) : NULL;
    if (!url) {
        const char *at = text ? strrchr(text, '@') : NULL;
        if (at && at > text)
            g_ptr_array_add(secrets, g_strndup(text, (size_t)(at - text)));
        add_login(secrets, user, password);
        return;
    }
    g_autofree char *own_user = g_uri_unescape_string(g_uri_get_user(url), NULL);
    g_autofree char *own_password = g_uri_unescape_string(g_uri_get_password(url), NULL);
    add_login(secrets, user ? user : own_user, password ? password : own_password);
    add(secrets, g_uri_get_password(url));
    add(secrets, g_uri_get_query(url));
}

static GPtrArray *secrets_of(const struct destination *destination)
{
    static const char *const variables[] = {"http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"};
    GPtrArray *secrets = g_ptr_array_new_with_free_func(g_free);
    add(secrets, destination->api_key);
    add(secrets, destination->token);
    add_url(secrets, destination->address, destination->username, destination->password);
    add_url(secrets, destination->proxy, NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
        add_url(secrets, g_getenv(variables[i]), NULL, NULL);
    return secrets;
}

char *secrets_excerpt(const struct destination *destination, const char *bytes, size_t length)
{
    g_autoptr(GPtrArray) secrets = secrets_of(destination);
    char hidden[EXCERPT_BYTES + PIECE_BYTES];
    size_t seen = MIN(length, sizeof(hidden));
    for (size_t at = 0; at < seen; at++)
        hidden[at] = (char)(g_ascii_isspace(bytes[at]) ? ' ' : bytes[at]);
    for (guint i = 0; i < secrets->len; i++) {
        size_t size = strlen(secrets->pdata[i]);
        size_t piece = MIN(size, PIECE_BYTES);
        for (size_t at = 0; at + piece <= seen; at++) {
            if (memmem(secrets->pdata[i], size, bytes + at, piece))
                memset(hidden + at, '*', piece);
        }
    }
    return g_strstrip(text_from_bytes(hidden, MIN(seen, EXCERPT_BYTES)));
}
