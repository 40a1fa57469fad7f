#include "agent/config/destinations.h"

#include "export/url.h"
#include "util/os/files.h"
#include "util/text.h"

#include <string.h>

#define DATADOG_KEY_VARIABLE "DD_API_KEY"

enum {
    MAX_DESTINATIONS = 16,
    MAX_SECRET_BYTES = 16 << 10,
    LEAST_BYTES = 1 << 10,
};

enum {
    FOLDERS = 1 << DESTINATION_FOLDER,
    DATADOG = 1 << DESTINATION_DATADOG,
    SERVERS = (1 << DESTINATION_KINDS) - 1 - FOLDERS,
};

enum text_form {
    TEXT_PLAIN,
    TEXT_NAME,
    TEXT_IN_FILE,
    TEXT_IN_VARIABLE,
};

static const char *const KIND_NAMES[DESTINATION_KINDS] = {
    [DESTINATION_FOLDER] = "folder",
    [DESTINATION_DATADOG] = "datadog",
    [DESTINATION_PYROSCOPE] = "pyroscope",
    [DESTINATION_OTLP] = "otlp",
};

GPtrArray *destinations_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)destination_free);
}

struct destination *destinations_add(GPtrArray *destinations, enum destination_kind kind)
{
    struct destination *destination = g_new0(struct destination, 1);
    destination->kind = kind;
    g_ptr_array_add(destinations, destination);
    return destination;
}

bool destinations_parse_flag(const struct flag *flag, const char *address, GError **error G_GNUC_UNUSED)
{
    destinations_add(flag->target, (enum destination_kind)flag->variant)->address = g_strdup(address);
    return true;
}

static char *trimmed(const char *secret)
{
    char *copy = g_strstrip(g_strdup(secret ? secret : ""));
    if (!copy[0])
        g_clear_pointer(&copy, g_free);
    return copy;
}

static char *secret_in_file(const char *path, GError **error)
{
    g_autoptr(GString) bytes = file_read_named(path, MAX_SECRET_BYTES, error);
    if (!bytes)
        return NULL;
    g_autoptr(GString) text = text_from_document(bytes->str, bytes->len, NULL);
    char *secret = trimmed(text ? text->str : NULL);
    if (!secret)
        fail(error, "%s is empty; put the secret in it, as one line", path);
    return secret;
}

static bool set_text(const struct flag *key, const char *value, GError **error)
{
    char **text = key->target;
    if (*text)
        return fail(error, "%s gives a secret that it has already; keep the file or the variable", key->name);
    if (!value[0] || strpbrk(value, "\r\n"))
        return fail(error, "%s takes one line of text, which is not empty", key->name);
    if (key->variant == TEXT_NAME &&
        (!g_ascii_isalnum(value[0]) || value[strspn(value, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.")]))
        return fail(error, "a name starts with a letter or a digit, and holds only those and _-.");
    if (key->variant == TEXT_IN_FILE) {
        *text = secret_in_file(value, error);
        return *text != NULL;
    }
    *text = key->variant == TEXT_IN_VARIABLE ? trimmed(g_getenv(value)) : g_strdup(value);
    /* The variable's name is not repeated, since a secret is sometimes written in its place. */
    return *text ||
           fail(error, "the variable that %s names is not set in the agent's environment, or is empty", key->name);
}

static struct flag text_key(const char *name, const char *placeholder, unsigned int kinds, enum text_form form,
                            char **text)
{
    return (struct flag){name, placeholder, .group = kinds, .parse = set_text, .target = text, .variant = (int)form};
}

GArray *destination_keys(struct destination *destination)
{
    const struct flag all[] = {
        text_key("url", "URL", SERVERS, TEXT_PLAIN, &destination->address),
        text_key("path", "DIR", FOLDERS, TEXT_PLAIN, &destination->address),
        text_key("name", "NAME", SERVERS | FOLDERS, TEXT_NAME, &destination->name),
        text_key("api_key_file", "FILE", DATADOG, TEXT_IN_FILE, &destination->api_key),
        text_key("api_key_env", "NAME", DATADOG, TEXT_IN_VARIABLE, &destination->api_key),
        text_key("token_file", "FILE", SERVERS, TEXT_IN_FILE, &destination->token),
        text_key("token_env", "NAME", SERVERS, TEXT_IN_VARIABLE, &destination->token),
        text_key("username", "NAME", SERVERS, TEXT_PLAIN, &destination->username),
        text_key("password_file", "FILE", SERVERS, TEXT_IN_FILE, &destination->password),
        text_key("password_env", "NAME", SERVERS, TEXT_IN_VARIABLE, &destination->password),
        text_key("tenant", "NAME", SERVERS, TEXT_PLAIN, &destination->tenant),
        text_key("ca_file", "FILE", SERVERS, TEXT_PLAIN, &destination->ca_file),
        text_key("proxy", "URL", SERVERS, TEXT_PLAIN, &destination->proxy),
        {"timeout", "TIME", .group = SERVERS, .duration_ns = &destination->timeout_ns},
        {"max_upload_size", "SIZE", .group = SERVERS, .bytes = &destination->max_upload_bytes, .least = LEAST_BYTES},
        {"max_size", "SIZE", .group = FOLDERS, .bytes = &destination->max_bytes, .least = LEAST_BYTES},
        {"max_age", "TIME", .group = FOLDERS, .duration_ns = &destination->max_age_ns},
    };
    GArray *keys = flags_new(NULL, 0);
    for (const struct flag *key = all; key < all + G_N_ELEMENTS(all); key++)
        if (key->group & (1U << destination->kind))
            g_array_append_vals(keys, key, 1);
    return keys;
}

static guint count_of(const GPtrArray *destinations, guint end, enum destination_kind kind)
{
    guint count = 0;
    for (guint index = 0; index < end; index++)
        count += ((const struct destination *)destinations->pdata[index])->kind == kind;
    return count;
}

void destinations_override(GPtrArray *destinations, guint from_file)
{
    for (guint flags_left = destinations->len - from_file; flags_left > 0; flags_left--) {
        struct destination *given = destinations->pdata[destinations->len - flags_left];
        bool inherits = count_of(destinations, destinations->len, given->kind) == 2;
        for (guint index = from_file; index-- > 0;) {
            struct destination *entry = destinations->pdata[index];
            if (entry->kind != given->kind)
                continue;
            if (inherits) {
                g_free(entry->address);
                entry->address = given->address;
                *given = *entry;
                *entry = (struct destination){0};
            }
            g_ptr_array_remove_index(destinations, index);
            from_file--;
        }
    }
}

/* The key in the environment goes only to Datadog's intake, never to its agent or to a URL mistyped for one. */
static bool find_api_key(struct destination *destination, GError **error)
{
    g_autoptr(GUri) url = url_parse(destination->address);
    if (destination->kind != DESTINATION_DATADOG || destination->api_key || !url ||
        !(g_str_has_prefix(g_uri_get_host(url), "intake.profile.") ||
          g_str_has_suffix(g_uri_get_path(url), DATADOG_INTAKE_PATH)))
        return true;
    destination->api_key = trimmed(g_getenv(DATADOG_KEY_VARIABLE));
    return destination->api_key ||
           fail(error, "the intake needs an API key; set " DATADOG_KEY_VARIABLE ", or api_key_file in the config");
}

static bool finish_one(GPtrArray *destinations, guint index, GHashTable *names, GError **error)
{
    struct destination *destination = destinations->pdata[index];
    const char *kind = KIND_NAMES[destination->kind];
    guint number = count_of(destinations, index + 1, destination->kind);
    if (!destination->name)
        destination->name = number == 1 ? g_strdup(kind) : g_strdup_printf("%s-%u", kind, number);
    if (!g_hash_table_add(names, destination->name))
        return fail(error, "another destination has the same name; give each its own");
    bool is_folder = destination->kind == DESTINATION_FOLDER;
    if (!destination->address)
        return fail(error, "it has no %s; add one to the config, or give --%s", is_folder ? "path" : "url",
                    is_folder ? "output-dir" : kind);
    return find_api_key(destination, error) && destination_check(destination, error);
}

bool destinations_finish(GPtrArray *destinations, const char *state_folder, GError **error)
{
    if (destinations->len > MAX_DESTINATIONS)
        return fail(error, "there are %u destinations, and the most is %d", destinations->len, MAX_DESTINATIONS);
    if (destinations->len == 0)
        destinations_add(destinations, DESTINATION_FOLDER);
    /* A folder may have limits and no path. */
    struct destination *first = destinations->pdata[0];
    if (first->kind == DESTINATION_FOLDER && !first->address)
        first->address = g_build_filename(state_folder, "profiles", NULL);

    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint index = 0; index < destinations->len; index++) {
        if (!finish_one(destinations, index, names, error)) {
            g_prefix_error(error, "the destination %s: ", ((struct destination *)destinations->pdata[index])->name);
            return false;
        }
    }
    return true;
}
