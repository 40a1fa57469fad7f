/* Takes the place of src/export/http/libcurl.c: here libcurl is linked in, for HTTP and HTTPS alone. */
#include "export/http/libcurl.h"

#include <unistd.h>

/* Of the libraries that are left out (mk/dist.mk), libcurl calls these whatever the protocol. */
int libssh2_init(int flags);
void libssh2_exit(void);
const char *idn2_check_version(const char *least);

int libssh2_init(int flags)
{
    (void)flags;
    return 0;
}

void libssh2_exit(void)
{
}

/* libcurl then refuses a host name that is not ASCII. GLib has encoded that of a destination. */
const char *idn2_check_version(const char *least)
{
    (void)least;
    return NULL;
}

/* libcurl was built to look where Debian keeps them. */
static void trust_the_hosts_certificates(CURL *easy)
{
    static const char *const BUNDLES[] = {
        "/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Alpine, Arch */
        "/etc/pki/tls/certs/ca-bundle.crt",   /* Red Hat, Amazon Linux */
        "/etc/ssl/ca-bundle.pem",             /* SUSE */
        "/etc/ssl/cert.pem",
    };
    for (size_t index = 0; index < G_N_ELEMENTS(BUNDLES); index++) {
        if (access(BUNDLES[index], R_OK) == 0) {
            curl_easy_setopt(easy, CURLOPT_CAINFO, BUNDLES[index]);
            curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, BUNDLES[index]);
            return;
        }
    }
}

static CURL *new_http_handle(void)
{
    CURL *easy = curl_easy_init();
    if (!easy)
        return NULL;
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_SOCKS5_AUTH, CURLAUTH_BASIC); /* by default it offers Kerberos too */
    trust_the_hosts_certificates(easy);
    return easy;
}

bool libcurl_load(struct libcurl *curl, GError **error)
{
#define LINKED(name) .name = curl_##name,
    *curl = (struct libcurl){LIBCURL_FUNCTIONS(LINKED)};
#undef LINKED
    curl->easy_init = new_http_handle;
    return curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK || fail(error, "libcurl could not set itself up");
}
