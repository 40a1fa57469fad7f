/* The layout file. Keys are matched in any letter case, and fields that this release does not know are passed over,
 * so that one file serves a fleet that runs several releases. */
#include "ruby/layout/layout.h"

#include "util/json.h"
#include "util/os/files.h"

#include <string.h>

#define FORMAT_NAME "rbprof-bpf layout"
#define REMEDY "make it again with `rbprof-bpf layout`"

enum {
    FORMAT_VERSION = 1
};

char *layout_to_json(const struct layout *layout)
{
    json_t *fields = json_object();
    for (size_t index = 0; index < LAYOUT_FIELD_COUNT; index++) {
        uint32_t value = layout_get(&layout->fields, layout_field(index));
        if (layout_has(value))
            json_object_set_new(fields, layout_field(index)->name, json_integer(value));
    }
    const struct ruby_version *version = &layout->version;
    g_autofree char *release = g_strdup_printf("%u.%u.%u", version->major, version->minor, version->patch);
    return json_finish(json_pack("{ss si s{ss ss} ss ss so}", "format", FORMAT_NAME, "version", FORMAT_VERSION, "units",
                                 "offsets", "bytes", "bit_fields", "bits", "ruby", release, "architecture",
                                 layout->architecture, "fields", fields));
}

static json_t *member(json_t *object, const char *name)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        if (g_ascii_strcasecmp(key, name) == 0)
            return value;
    }
    return NULL;
}

/* Jansson refuses a key that is repeated exactly, but not one in another case. */
static bool check_keys(json_t *object, GError **error)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        char *lower = g_ascii_strdown(key, -1);
        if (!g_hash_table_add(seen, lower))
            return fail(error, "%s is there twice", lower);
    }
    return true;
}

/* JSON has one kind of number, and some tools write 8 as 8.0. */
static bool whole_number(const json_t *value, uint32_t *whole)
{
    double number = json_number_value(value);
    if (!json_is_number(value) || number < 0 || number >= LAYOUT_ABSENT)
        return false;
    *whole = (uint32_t)number;
    return *whole == number;
}

static bool read_header(json_t *root, struct layout *layout, GError **error)
{
    const char *format = json_string_value(member(root, "format"));
    if (!format || g_ascii_strcasecmp(format, FORMAT_NAME) != 0)
        return fail(error, "it is not a layout, whose \"format\" is \"" FORMAT_NAME "\"");
    uint32_t version;
    if (!whole_number(member(root, "version"), &version))
        return fail(error, "\"version\" must be a whole number");
    if (version != FORMAT_VERSION)
        return fail(error, "its format version is %u, and this release reads %d", version, FORMAT_VERSION);

    const char *release = json_string_value(member(root, "ruby"));
    if (!release || !ruby_version_parse(release, &layout->version))
        return fail(error, "\"ruby\" must be a release such as \"3.4.8\"");
    const char *architecture = json_string_value(member(root, "architecture"));
    g_autofree char *lower = g_ascii_strdown(architecture ? architecture : "", -1);
    if (strcmp(lower, "x86_64") != 0 && strcmp(lower, "aarch64") != 0)
        return fail(error, "\"architecture\" must be \"x86_64\" or \"aarch64\"");
    g_strlcpy(layout->architecture, lower, sizeof(layout->architecture));
    return true;
}

static bool read_fields(json_t *fields, struct ruby_layout *layout, GError **error)
{
    if (!json_is_object(fields))
        return fail(error, "\"fields\" must be an object");
    if (!check_keys(fields, error))
        return false;
    for (size_t index = 0; index < LAYOUT_FIELD_COUNT; index++) {
        const struct layout_field *field = layout_field(index);
        json_t *value = member(fields, field->name);
        uint32_t number = LAYOUT_ABSENT;
        if (value && !whole_number(value, &number))
            return fail(error, "%s must be a whole number from 0 to %u", field->name, LAYOUT_ABSENT - 1);
        layout_set(layout, field, number);
    }
    return layout_validate(layout, error);
}

bool layout_from_json(const char *text, size_t length, struct layout *layout, GError **error)
{
    *layout = (struct layout){0};
    g_autoptr(json_t) root = json_parse(text, length, error);
    return root && check_keys(root, error) && read_header(root, layout, error) &&
           read_fields(member(root, "fields"), &layout->fields, error);
}

bool layout_from_file(const char *path, struct layout *layout, GError **error)
{
    g_autoptr(GString) text = file_read_named(path, MAX_LAYOUT_FILE_BYTES, error);
    if (!text)
        return false;
    g_autoptr(GError) problem = NULL;
    return layout_from_json(text->str, text->len, layout, &problem) ||
           fail(error, "cannot use the layout %s: %s; " REMEDY, path, problem->message);
}
