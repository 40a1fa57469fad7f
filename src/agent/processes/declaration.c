#include "agent/processes/declaration.h"

#include "agent/config/tags.h"
#include "export/batch.h"
#include "shared/sampling/backoff.h"
#include "util/clock.h"
#include "util/text.h"

#include <string.h>

#define LONGEST_SEARCH_GAP_NS (600 * SECOND_NS)
#define PUBLISHED_ID "runtime_id"
#define TAG_REPOSITORY "git.repository_url"

static const char *const VARIABLES[] = {
    "DD_SERVICE",
    "DD_ENV",
    "DD_VERSION",
    "DD_TAGS",
    "DD_GIT_COMMIT_SHA",
    "DD_GIT_REPOSITORY_URL",
    "OTEL_SERVICE_NAME",
    "OTEL_RESOURCE_ATTRIBUTES",
    NULL,
};

/* The tracer's word comes before any variable, since an initializer may have set it. */
static const char *const PUBLISHED[][2] = {
    {TAG_SERVICE, "service_name"}, {TAG_ENV, "service_env"}, {TAG_VERSION, "service_version"}};

/* What DD_TAGS cannot set among `datadog_tags`. */
static const char *const OWN_TAGS[] = {TAG_SERVICE, TAG_ENV, TAG_VERSION, TAG_HOST, TAG_CONTAINER_ID};

/* For each tag the first source that has a valid value wins, in the order of Datadog's own tracer. */
static const struct source {
    const char *tag;
    const char *variable;
    const char *key; /* NULL unless the variable is a list */
} SOURCES[] = {
    {TAG_SERVICE, "DD_SERVICE", NULL},
    {TAG_SERVICE, "DD_TAGS", "service"},
    {TAG_SERVICE, "OTEL_SERVICE_NAME", NULL},
    {TAG_SERVICE, "OTEL_RESOURCE_ATTRIBUTES", "service.name"},
    {TAG_ENV, "DD_ENV", NULL},
    {TAG_ENV, "DD_TAGS", "env"},
    {TAG_ENV, "OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name"},
    {TAG_ENV, "OTEL_RESOURCE_ATTRIBUTES", "deployment.environment"},
    {TAG_VERSION, "DD_VERSION", NULL},
    {TAG_VERSION, "DD_TAGS", "version"},
    {TAG_VERSION, "OTEL_RESOURCE_ATTRIBUTES", "service.version"},
};

/* Datadog's list is key:value, split by commas or else by spaces. OpenTelemetry's is key=value, percent-encoded. */
static json_t *entries_of(const json_t *variables, const char *name)
{
    const char *list = json_text_at(variables, name);
    bool datadog = g_str_has_prefix(name, "DD_");
    g_auto(GStrv) entries = g_strsplit(list ? list : "", datadog && list && !strchr(list, ',') ? " " : ",", -1);
    json_t *values = json_object();
    for (char **entry = entries; *entry; entry++) {
        g_auto(GStrv) parts = g_strsplit(*entry, datadog ? ":" : "=", 2);
        if (g_strv_length(parts) < 2)
            continue;
        g_autofree char *decoded = datadog ? NULL : g_uri_unescape_string(parts[1], NULL);
        json_object_set_new(values, g_strstrip(parts[0]), json_string(g_strstrip(decoded ? decoded : parts[1])));
    }
    return values;
}

/* `text` may be NULL. Why a value is invalid goes to the warnings. */
static void set_if_missing(const struct user_tags *to, const char *key, const char *text)
{
    g_autofree char *value = g_strdup(text);
    if (value && !json_object_get(to->tags, key))
        tags_add_user(to, key, g_strstrip(value));
}

static void add_identity(const struct user_tags *to, const struct declaration *declaration)
{
    for (size_t index = 0; index < G_N_ELEMENTS(PUBLISHED); index++) {
        const char *value = json_text_at(declaration->published, PUBLISHED[index][1]);
        set_if_missing(to, PUBLISHED[index][0], value && value[0] ? value : NULL);
    }
    for (const struct source *source = SOURCES; source < SOURCES + G_N_ELEMENTS(SOURCES); source++) {
        g_autoptr(json_t) list = source->key ? entries_of(declaration->variables, source->variable) : NULL;
        set_if_missing(to, source->tag,
                       list ? json_text_at(list, source->key) : json_text_at(declaration->variables, source->variable));
    }
    const char *id = json_text_at(declaration->published, PUBLISHED_ID);
    if (id && g_uuid_string_is_valid(id))
        json_object_set_new(to->tags, TAG_RUNTIME_ID, json_string(id));
}

/* A remote's URL may hold a token, as its user or its password. */
static char *without_login(const char *url)
{
    const char *scheme_end = url ? strstr(url, "://") : NULL;
    const char *login_end = scheme_end ? strrchr(scheme_end, '@') : NULL;
    return login_end ? g_strdup_printf("%.*s://%s", (int)(scheme_end - url), url, login_end + 1) : g_strdup(url);
}

static void add_datadog_tags(const struct user_tags *to, const json_t *variables)
{
    g_autoptr(json_t) listed = entries_of(variables, "DD_TAGS");
    for (size_t index = 0; index < G_N_ELEMENTS(OWN_TAGS); index++)
        json_object_del(listed, OWN_TAGS[index]);
    const char *url = json_text_at(variables, "DD_GIT_REPOSITORY_URL");
    g_autofree char *repository = without_login(url ? url : json_text_at(listed, TAG_REPOSITORY));
    json_object_del(listed, TAG_REPOSITORY);
    set_if_missing(to, TAG_REPOSITORY, repository);
    set_if_missing(to, "git.commit.sha", json_text_at(variables, "DD_GIT_COMMIT_SHA"));
    const char *key;
    json_t *value;
    json_object_foreach (listed, key, value)
        set_if_missing(to, key, json_string_value(value));
}

static void replace(json_t **place, json_t *value)
{
    json_decref(*place);
    *place = value;
}

static void make_tags(struct declaration *declaration, pid_t pid, struct notices *notices)
{
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    replace(&declaration->tags, json_object());
    replace(&declaration->datadog_tags, json_object());
    add_identity(&(struct user_tags){.tags = declaration->tags, .warnings = warnings}, declaration);
    add_datadog_tags(&(struct user_tags){.tags = declaration->datadog_tags, .warnings = warnings},
                     declaration->variables);
    for (guint index = 0; index < warnings->len; index++)
        notices_warn(notices, "the settings of process %d: %s", pid, (const char *)warnings->pdata[index]);
}

static bool read_variables(struct declaration *declaration, const struct ruby_process *process)
{
    g_autoptr(GHashTable) values = ruby_process_variables(process, VARIABLES, &declaration->stamp);
    if (!values)
        return false;
    replace(&declaration->variables, json_object());
    for (const char *const *name = VARIABLES; *name; name++)
        json_object_set_new(declaration->variables, *name, json_string(g_hash_table_lookup(values, *name)));
    return true;
}

static bool read_published(struct declaration *declaration, pid_t pid, uint64_t born_ns)
{
    uint64_t now_ns = monotonic_ns();
    if (declaration->place.inode ? tracer_info_is_at(pid, &declaration->place) : now_ns < declaration->next_search_ns)
        return false;
    declaration->next_search_ns = backoff_until(born_ns, now_ns, LONGEST_SEARCH_GAP_NS);
    json_t *published = tracer_info_find(pid, &declaration->place);
    if (published)
        replace(&declaration->published, published);
    return published != NULL;
}

void declaration_refresh(struct declaration *declaration, const struct ruby_process *process, uint64_t born_ns,
                         struct notices *notices)
{
    bool changed = read_variables(declaration, process);
    if (read_published(declaration, ruby_process_pid(process), born_ns) || changed)
        make_tags(declaration, ruby_process_pid(process), notices);
}

void declaration_note(struct declaration *declaration, const char *entry, pid_t pid, struct notices *notices)
{
    size_t length = strcspn(entry, "=");
    g_autofree char *name = g_strndup(entry, length);
    if (!entry[length] || !g_strv_contains(VARIABLES, name))
        return;
    g_autofree char *value = text_from_bytes(entry + length + 1, strlen(entry + length + 1));
    if (g_strcmp0(value, json_text_at(declaration->variables, name)) == 0)
        return;
    replace(&declaration->variables, declaration->variables ? json_copy(declaration->variables) : json_object());
    json_object_set_new(declaration->variables, name, json_string(value));
    declaration->stamp = 0; /* the report may be older than the last read, so the next is in full */
    make_tags(declaration, pid, notices);
}

/* The memfd that it inherits keeps its inode, and so is not read again. */
void declaration_fork(struct declaration *declaration)
{
    replace(&declaration->published, json_copy(declaration->published));
    replace(&declaration->tags, json_copy(declaration->tags));
    json_object_del(declaration->published, PUBLISHED_ID);
    json_object_del(declaration->tags, TAG_RUNTIME_ID);
    declaration->next_search_ns = 0;
}

bool declaration_awaits_id(const struct declaration *declaration)
{
    return declaration->published && !json_object_get(declaration->published, PUBLISHED_ID);
}

void declaration_retain(const struct declaration *copy)
{
    json_incref(copy->tags);
    json_incref(copy->datadog_tags);
    json_incref(copy->variables);
    json_incref(copy->published);
}

void declaration_clear(struct declaration *declaration)
{
    json_decref(declaration->tags);
    json_decref(declaration->datadog_tags);
    json_decref(declaration->variables);
    json_decref(declaration->published);
}
