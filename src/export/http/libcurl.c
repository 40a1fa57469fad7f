#include "export/http/libcurl.h"

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

static const struct {
    const char *name;
    size_t offset;
} FUNCTIONS[] = {
#define ROW(name) {"curl_" #name, offsetof(struct libcurl, name)},
    LIBCURL_FUNCTIONS(ROW)
#undef ROW
};

bool libcurl_load(struct libcurl *curl, GError **error)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW);
    g_autofree char *reason = library ? NULL : g_strdup(dlerror());
    if (!library)
        library = dlopen("libcurl-gnutls.so.4", RTLD_NOW);
    if (!library)
        return fail(error, "uploads need libcurl, which cannot be loaded (%s); install libcurl4", reason);

    for (size_t i = 0; i < G_N_ELEMENTS(FUNCTIONS); i++) {
        void *function = dlsym(library, FUNCTIONS[i].name);
        if (!function)
            return fail(error, "this libcurl has no %s; install version 7.66 or later", FUNCTIONS[i].name);
        memcpy((char *)curl + FUNCTIONS[i].offset, &function, sizeof(function));
    }
    return curl->global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK || fail(error, "libcurl could not set itself up");
}
