/* The files under layouts/, which the build turns into the rows of this table. */
#include "ruby/layout/layout.h"

#include <string.h>

static const struct {
    const char *release;
    const char *json;
} TABLES[] = {
#include "builtin_layouts.inc"
};

enum {
    MAX_PATCH = 9999 /* ruby_version_parse reads four digits */
};

static struct layout table_at(size_t index)
{
    struct layout layout;
    layout_from_json(TABLES[index].json, strlen(TABLES[index].json), &layout, NULL);
    return layout;
}

/* A table holds until a later release moves a field, so an earlier table is nearer than any later one. */
static uint32_t distance(const struct layout *layout, uint32_t patch)
{
    return layout->version.patch <= patch ? patch - layout->version.patch : MAX_PATCH + layout->version.patch;
}

static gint compare_distances(gconstpointer left, gconstpointer right, gpointer patch)
{
    return (gint)distance(left, GPOINTER_TO_UINT(patch)) - (gint)distance(right, GPOINTER_TO_UINT(patch));
}

GArray *layout_builtins_for(struct ruby_version version)
{
    GArray *layouts = g_array_new(FALSE, FALSE, sizeof(struct layout));
    g_autofree char *series = g_strdup_printf("%u.%u.", version.major, version.minor);
    for (size_t index = 0; index < G_N_ELEMENTS(TABLES); index++)
        if (g_str_has_prefix(TABLES[index].release, series))
            g_array_append_vals(layouts, (struct layout[]){table_at(index)}, 1);
    g_array_sort_with_data(layouts, compare_distances, GUINT_TO_POINTER(version.patch));
    return layouts;
}

void layout_upgrade(struct layout *layout)
{
    /* Every Ruby has ec_locals, so a layout that has it was written with the ADDED fields. */
    if (layout_has(layout->fields.ec_locals))
        return;
    g_autofree char *release = ruby_version_text(layout->version);
    size_t newest = 0;
    for (size_t index = 0; index < G_N_ELEMENTS(TABLES); index++)
        if (strverscmp(TABLES[index].release, release) <= 0 &&
            strverscmp(TABLES[index].release, TABLES[newest].release) > 0)
            newest = index;
    struct layout table = table_at(newest);
    for (size_t index = 0; index < LAYOUT_FIELD_COUNT; index++) {
        const struct layout_field *field = &LAYOUT_FIELDS[index];
        if (field->need == FIELD_ADDED && !layout_has(layout_get(&layout->fields, field)))
            layout_set(&layout->fields, field, layout_get(&table.fields, field));
    }
}
