#include "agent/config/tags.h"

#include "export/batch.h"

#include <string.h>

enum {
    MAX_TAG_BYTES = 200, /* Datadog's limit, for key:value */
    MAX_USER_TAGS = 64,
};

static const char *const RESERVED[] = {
    TAG_RUNTIME_ID, TAG_PROCESS_ID,   TAG_RUNTIME_VERSION, TAG_RUNTIME_PLATFORM, "language",
    "runtime",      "runtime_engine", "profiler_version",  "profile_seq",        NULL,
};

static const char *fault_of(const char *key, const char *value)
{
    if (!g_ascii_isalpha(key[0]) || key[strspn(key, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-./")])
        return "a key starts with a letter, and holds only letters, digits and _-./";
    if (!value[0])
        return "its value is empty";
    if (strlen(key) + 1 + strlen(value) > MAX_TAG_BYTES)
        return "it is over 200 bytes long";
    if (!g_utf8_validate(value, -1, NULL))
        return "its value is not UTF-8";
    if (value[0] == ':' || value[strlen(value) - 1] == ':')
        return "its value starts or ends with a colon";
    for (const char *at = value; *at; at = g_utf8_next_char(at))
        if (*at == ',' || g_unichar_iscntrl(g_utf8_get_char(at)))
            return "its value holds a comma or a control character";
    return NULL;
}

bool tags_set(json_t *tags, const char *key, const char *value, GError **error)
{
    const char *fault = fault_of(key, value);
    if (fault)
        return fail(error, "the tag \"%.64s\" is dropped: %s", key, fault);
    json_object_set_new(tags, key, json_string(value));
    return true;
}

void tags_add_user(const struct user_tags *user, const char *key, const char *value)
{
    g_autoptr(GError) problem = NULL;
    if (g_strv_contains(RESERVED, key))
        fail(&problem, "the tag \"%s\" is dropped: the agent sets it for each process", key);
    else if (json_object_size(user->tags) >= MAX_USER_TAGS && !json_object_get(user->tags, key))
        fail(&problem, "the tag \"%.64s\" is dropped: there may be only %d", key, MAX_USER_TAGS);
    else if (tags_set(user->tags, key, value, &problem))
        return;
    g_ptr_array_add(user->warnings, g_strdup(problem->message));
}

bool tags_parse_flag(const struct flag *flag, const char *text, GError **error G_GNUC_UNUSED)
{
    size_t length = strcspn(text, "=:");
    g_autofree char *key = g_strndup(text, length);
    g_autofree char *value = g_strdup(text + length + (text[length] != '\0'));
    tags_add_user(flag->target, g_strstrip(key), g_strstrip(value));
    return true;
}
