/* The layout file. Fields that this release does not know are passed over, so that one file serves a fleet that runs
 * several releases. "absent" lists the ADDED fields that the Ruby lacks, which tells them from those that the file
 * predates. */
#include "ruby/layout/layout.h"

#include "util/json.h"
#include "util/os/files.h"

#define FORMAT_NAME "rbprof-bpf layout"
#define REMEDY "make it again with `rbprof-bpf layout`"

enum {
    FORMAT_VERSION = 1
};

char *layout_to_json(const struct layout *layout)
{
    json_t *fields = json_object();
    json_t *absent = json_array();
    for (size_t index = 0; index < LAYOUT_FIELD_COUNT; index++) {
        uint32_t value = layout_get(&layout->fields, &LAYOUT_FIELDS[index]);
        if (layout_has(value) && LAYOUT_FIELDS[index].kind != FIELD_SERIES)
            json_object_set_new(fields, LAYOUT_FIELDS[index].name, json_integer(value));
        else if (LAYOUT_FIELDS[index].need == FIELD_ADDED)
            json_array_append_new(absent, json_string(LAYOUT_FIELDS[index].name));
    }
    g_autofree char *release = ruby_version_text(layout->version);
    return json_finish(json_pack("{ss si s{ss ss} ss ss so so}", "format", FORMAT_NAME, "version", FORMAT_VERSION,
                                 "units", "offsets", "bytes", "bit_fields", "bits", "ruby", release, "architecture",
                                 layout->architecture, "fields", fields, "absent", absent));
}

static bool whole_number(const json_t *value, uint32_t *whole)
{
    *whole = (uint32_t)json_integer_value(value);
    return json_is_integer(value) && *whole == json_integer_value(value) && layout_has(*whole);
}

static bool read_header(json_t *root, struct layout *layout, GError **error)
{
    if (g_strcmp0(json_text_at(root, "format"), FORMAT_NAME) != 0)
        return fail(error, "it is not a layout, whose \"format\" is \"" FORMAT_NAME "\"");
    uint32_t version;
    if (!whole_number(json_object_get(root, "version"), &version))
        return fail(error, "\"version\" must be a whole number");
    if (version != FORMAT_VERSION)
        return fail(error, "its format version is %u, and this release reads %d", version, FORMAT_VERSION);

    const char *release = json_text_at(root, "ruby");
    if (!release || !ruby_version_parse(release, &layout->version))
        return fail(error, "\"ruby\" must be a release such as \"3.4.8\"");
    const char *architecture = json_text_at(root, "architecture");
    if (g_strcmp0(architecture, "x86_64") != 0 && g_strcmp0(architecture, "aarch64") != 0)
        return fail(error, "\"architecture\" must be \"x86_64\" or \"aarch64\"");
    g_strlcpy(layout->architecture, architecture, sizeof(layout->architecture));
    return true;
}

static bool read_fields(json_t *fields, struct layout *layout, GError **error)
{
    if (!json_is_object(fields))
        return fail(error, "\"fields\" must be an object");
    for (size_t index = 0; index < LAYOUT_FIELD_COUNT; index++) {
        const struct layout_field *field = &LAYOUT_FIELDS[index];
        json_t *value = json_object_get(fields, field->name);
        uint32_t number = LAYOUT_ABSENT;
        if (value && !whole_number(value, &number))
            return fail(error, "%s must be a whole number from 0 to %u", field->name, LAYOUT_ABSENT - 1);
        layout_set(&layout->fields, field, number);
    }
    layout_set_series_fields(&layout->fields, layout->version);
    return layout_validate(&layout->fields, error);
}

static bool read_layout(json_t *root, struct layout *layout, GError **error)
{
    *layout = (struct layout){0};
    return read_header(root, layout, error) && read_fields(json_object_get(root, "fields"), layout, error);
}

bool layout_from_json(const char *text, size_t length, struct layout *layout, GError **error)
{
    g_autoptr(json_t) root = json_parse(text, length, error);
    return root && read_layout(root, layout, error);
}

static bool upgrade(const json_t *absent, struct layout *layout, GError **error)
{
    g_autofree const char **names = g_new0(const char *, json_array_size(absent) + 1);
    bool is_list = !absent || json_is_array(absent);
    for (size_t index = 0; is_list && index < json_array_size(absent); index++) {
        names[index] = json_string_value(json_array_get(absent, index));
        is_list = names[index] != NULL;
    }
    if (!is_list)
        return fail(error, "\"absent\" must be a list of names");
    layout_upgrade(layout, names);
    return true;
}

bool layout_from_file(const char *path, struct layout *layout, GError **error)
{
    g_autoptr(GString) text = file_read_named(path, MAX_LAYOUT_FILE_BYTES, error);
    if (!text)
        return false;
    g_autoptr(GError) problem = NULL;
    g_autoptr(json_t) root = json_parse(text->str, text->len, &problem);
    if (!root || !read_layout(root, layout, &problem) || !upgrade(json_object_get(root, "absent"), layout, &problem))
        return fail(error, "cannot use the layout %s: %s; " REMEDY, path, problem->message);
    return true;
}
