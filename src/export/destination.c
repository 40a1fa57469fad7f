#include "export/destination.h"

#include "export/url.h"
#include "util/os/files.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

enum {
    MOST_NAME_BYTES = 63,
    MOST_CA_BYTES = 16 << 20,
};

static const size_t STRINGS[] = {
    offsetof(struct destination, name),     offsetof(struct destination, address),
    offsetof(struct destination, api_key),  offsetof(struct destination, token),
    offsetof(struct destination, username), offsetof(struct destination, password),
    offsetof(struct destination, tenant),   offsetof(struct destination, ca_file),
    offsetof(struct destination, proxy),
};

struct destination *destination_copy(const struct destination *destination)
{
    struct destination *copy = g_memdup2(destination, sizeof(*destination));
    for (size_t i = 0; i < G_N_ELEMENTS(STRINGS); i++)
        G_STRUCT_MEMBER(char *, copy, STRINGS[i]) = g_strdup(G_STRUCT_MEMBER(char *, copy, STRINGS[i]));
    return copy;
}

bool destination_equal(const struct destination *one, const struct destination *other)
{
    for (size_t i = 0; i < G_N_ELEMENTS(STRINGS); i++) {
        if (g_strcmp0(G_STRUCT_MEMBER(char *, one, STRINGS[i]), G_STRUCT_MEMBER(char *, other, STRINGS[i])) != 0)
            return false;
    }
    return one->kind == other->kind && one->timeout_ns == other->timeout_ns &&
           one->max_upload_bytes == other->max_upload_bytes && one->max_bytes == other->max_bytes &&
           one->max_age_ns == other->max_age_ns;
}

void destination_free(struct destination *destination)
{
    if (!destination)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(STRINGS); i++)
        g_free(G_STRUCT_MEMBER(char *, destination, STRINGS[i]));
    g_free(destination);
}

char *destination_describe(const struct destination *destination)
{
    if (destination->kind == DESTINATION_FOLDER || url_socket(destination->address))
        return g_strdup(destination->address);
    return url_describe(destination->address);
}

static bool check_folder(const char *path, GError **error)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno == ENOENT || errno == EACCES || fail_errno(error, "cannot use the folder %s", path);
    return S_ISDIR(status.st_mode) || fail(error, "%s is not a folder; name one, or a path that is free", path);
}

static bool check_socket(const struct destination *destination, const char *path, GError **error)
{
    if (destination->kind != DESTINATION_DATADOG)
        return fail(error, "only Datadog is reached through a Unix socket; give an http:// or https:// URL");
    if (path[0] != '/' || strlen(path) >= sizeof(((struct sockaddr_un *)NULL)->sun_path))
        return fail(error, "a socket's URL is unix:// and an absolute path of up to 107 bytes, as in "
                           "unix:///var/run/datadog/apm.socket");
    return !destination->proxy || fail(error, "a Unix socket cannot be reached through a proxy; remove one of them");
}

static bool check_url(const char *url, const char *const *schemes, const char *example, GError **error)
{
    g_autoptr(GUri) parsed = url_parse(url);
    if (parsed && g_strv_contains(schemes, g_uri_get_scheme(parsed)))
        return true;
    g_autofree char *description = url_describe(url);
    return fail(error, "\"%s\" is not a URL such as %s%s", description, example,
                strchr(url, '@') ? "; percent-encode any of /?#@% in a password" : "");
}

static bool check_ca_file(const char *path, GError **error)
{
    g_auto(descriptor) fd = file_open_regular(path);
    g_autoptr(GString) content = fd < 0 ? NULL : file_read(fd, MOST_CA_BYTES);
    if (!content)
        return fail_errno(error, "cannot read the CA file %s", path);
    return strstr(content->str, " CERTIFICATE-----") ||
           fail(error, "the CA file %s holds no certificate; give one in PEM form", path);
}

static bool check_credentials(const struct destination *destination, GError **error)
{
    const char *const secrets[] = {destination->api_key, destination->token};
    for (size_t i = 0; i < G_N_ELEMENTS(secrets); i++) {
        for (const char *at = secrets[i]; at && *at; at++) {
            if (g_ascii_iscntrl(*at))
                return fail(error, "its key or token holds a line break or a control character; give it as one line");
        }
    }
    g_autoptr(GUri) url = url_parse(destination->address);
    bool has_user = destination->username || (url && g_uri_get_user(url));
    if (destination->token && has_user)
        return fail(error, "it has both a token and a user name; keep one of them");
    return has_user || !destination->password || fail(error, "it has a password but no user name; add one");
}

bool destination_check(const struct destination *destination, GError **error)
{
    static const char *const schemes[] = {"http", "https", NULL};
    static const char *const proxy_schemes[] = {"http", "https", "socks4", "socks4a", "socks5", "socks5h", NULL};
    if (destination->name && (strlen(destination->name) > MOST_NAME_BYTES || strchr(destination->name, '/')))
        return fail(error, "a destination's name has up to %d bytes, and no slash", MOST_NAME_BYTES);
    if (destination->kind == DESTINATION_FOLDER)
        return check_folder(destination->address, error);

    const char *socket = url_socket(destination->address);
    if (socket ? !check_socket(destination, socket, error)
               : !check_url(destination->address, schemes, "http://HOST:PORT or https://HOST", error))
        return false;
    if (destination->proxy && !check_url(destination->proxy, proxy_schemes, "a proxy's http://HOST:3128", error))
        return false;
    return (!destination->ca_file || check_ca_file(destination->ca_file, error)) &&
           check_credentials(destination, error);
}
