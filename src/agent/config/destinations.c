#include "agent/config/destinations.h"

#include "export/url.h"
#include "options/values.h"
#include "util/os/files.h"
#include "util/text.h"

#include <stddef.h>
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

enum form {
    FORM_TEXT,
    FORM_NAME,
    FORM_PATH,
    FORM_SECRET_FILE,
    FORM_SECRET_VARIABLE,
    FORM_TIME,
    FORM_SIZE,
};

static const struct key {
    const char *name;
    unsigned int kinds;
    enum form form;
    size_t offset;
} KEYS[] = {
    {"url", SERVERS, FORM_TEXT, offsetof(struct destination, address)},
    {"path", FOLDERS, FORM_PATH, offsetof(struct destination, address)},
    {"name", SERVERS | FOLDERS, FORM_NAME, offsetof(struct destination, name)},
    {"api_key_file", DATADOG, FORM_SECRET_FILE, offsetof(struct destination, api_key)},
    {"api_key_env", DATADOG, FORM_SECRET_VARIABLE, offsetof(struct destination, api_key)},
    {"token_file", SERVERS, FORM_SECRET_FILE, offsetof(struct destination, token)},
    {"token_env", SERVERS, FORM_SECRET_VARIABLE, offsetof(struct destination, token)},
    {"username", SERVERS, FORM_TEXT, offsetof(struct destination, username)},
    {"password_file", SERVERS, FORM_SECRET_FILE, offsetof(struct destination, password)},
    {"password_env", SERVERS, FORM_SECRET_VARIABLE, offsetof(struct destination, password)},
    {"tenant", SERVERS, FORM_TEXT, offsetof(struct destination, tenant)},
    {"ca_file", SERVERS, FORM_PATH, offsetof(struct destination, ca_file)},
    {"proxy", SERVERS, FORM_TEXT, offsetof(struct destination, proxy)},
    {"timeout", SERVERS, FORM_TIME, offsetof(struct destination, timeout_ns)},
    {"max_upload_size", SERVERS, FORM_SIZE, offsetof(struct destination, max_upload_bytes)},
    {"max_size", FOLDERS, FORM_SIZE, offsetof(struct destination, max_bytes)},
    {"max_age", FOLDERS, FORM_TIME, offsetof(struct destination, max_age_ns)},
};

static const struct {
    const char *option;
    const char *name;
} KINDS[DESTINATION_KINDS] = {
    [DESTINATION_FOLDER] = {"output-dir", "folder"},
    [DESTINATION_DATADOG] = {"datadog", "datadog"},
    [DESTINATION_PYROSCOPE] = {"pyroscope", "pyroscope"},
    [DESTINATION_OTLP] = {"otlp", "otlp"},
};

const char *destination_option(enum destination_kind kind)
{
    return KINDS[kind].option;
}

GPtrArray *destination_keys(enum destination_kind kind)
{
    GPtrArray *names = g_ptr_array_new();
    for (const struct key *key = KEYS; key < KEYS + G_N_ELEMENTS(KEYS); key++)
        if (key->kinds & (1U << kind))
            g_ptr_array_add(names, (gpointer)key->name);
    return names;
}

static void free_destination(gpointer destination)
{
    destination_free(destination);
}

GPtrArray *destinations_new(void)
{
    return g_ptr_array_new_with_free_func(free_destination);
}

struct destination *destinations_add(GPtrArray *destinations, enum destination_kind kind)
{
    struct destination *destination = g_new0(struct destination, 1);
    destination->kind = kind;
    g_ptr_array_add(destinations, destination);
    return destination;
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

/* The name is not repeated, since a secret is sometimes written in its place. */
static char *secret_in_variable(const char *key, const char *variable, GError **error)
{
    char *secret = trimmed(g_getenv(variable));
    if (!secret)
        fail(error, "the variable that %s names is not set in the agent's environment, or is empty", key);
    return secret;
}

static char *text_for(const struct key *key, const char *value, const char *folder, GError **error)
{
    g_autofree char *path = g_canonicalize_filename(value, folder);
    if (key->form == FORM_SECRET_FILE)
        return secret_in_file(path, error);
    if (key->form == FORM_SECRET_VARIABLE)
        return secret_in_variable(key->name, value, error);
    if (key->form == FORM_NAME &&
        (!g_ascii_isalnum(value[0]) || value[strspn(value, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.")])) {
        fail(error, "a name starts with a letter or a digit, and holds only those and _-.");
        return NULL;
    }
    return g_strdup(key->form == FORM_PATH ? path : value);
}

bool destination_set(struct destination *destination, const char *name, const char *value, const char *folder,
                     GError **error)
{
    const struct key *key = KEYS;
    while (strcmp(key->name, name) != 0)
        key++;
    void *member = G_STRUCT_MEMBER_P(destination, key->offset);
    if (key->form == FORM_TIME)
        return parse_duration(name, value, member, error);
    if (key->form == FORM_SIZE)
        return parse_size(name, value, LEAST_BYTES, member, error);
    char **text = member;
    if (*text)
        return fail(error, "%s gives a secret that it has already; keep the file or the variable", name);
    if (!value[0] || strpbrk(value, "\r\n"))
        return fail(error, "%s takes one line of text, which is not empty", name);
    *text = text_for(key, value, folder, error);
    return *text != NULL;
}

static guint count_of(const GPtrArray *destinations, guint from, guint to, enum destination_kind kind)
{
    guint count = 0;
    for (guint index = from; index < to; index++)
        count += ((const struct destination *)destinations->pdata[index])->kind == kind;
    return count;
}

static void override_kind(GPtrArray *destinations, guint *from_file, enum destination_kind kind)
{
    guint flags = count_of(destinations, *from_file, destinations->len, kind);
    bool inherit = flags == 1 && count_of(destinations, 0, *from_file, kind) == 1;
    struct destination *heir = NULL;
    for (guint index = destinations->len; flags > 0 && index-- > 0;) {
        struct destination *destination = destinations->pdata[index];
        if (destination->kind != kind)
            continue;
        if (index >= *from_file) {
            heir = destination;
            continue;
        }
        if (inherit && heir) {
            struct destination entry = *destination;
            g_free(entry.address);
            entry.address = heir->address;
            *heir = entry;
            *destination = (struct destination){0};
        }
        g_ptr_array_remove_index(destinations, index);
        --*from_file;
    }
}

void destinations_override(GPtrArray *destinations, guint from_file)
{
    for (enum destination_kind kind = 0; kind < DESTINATION_KINDS; kind++)
        override_kind(destinations, &from_file, kind);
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
    const char *kind = KINDS[destination->kind].name;
    guint number = count_of(destinations, 0, index + 1, destination->kind);
    if (!destination->name)
        destination->name = number == 1 ? g_strdup(kind) : g_strdup_printf("%s-%u", kind, number);
    if (!g_hash_table_add(names, destination->name))
        return fail(error, "another destination has the same name; give each its own");
    if (!destination->address)
        return fail(error, "it has no %s; add one to the config, or give --%s",
                    destination->kind == DESTINATION_FOLDER ? "path" : "url", KINDS[destination->kind].option);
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
