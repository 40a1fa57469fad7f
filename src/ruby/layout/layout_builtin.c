/* The files under layouts/, which the build turns into the rows of this table. */
#include "ruby/layout/layout.h"

#include <string.h>

static const struct {
    const char *release;
    const char *json;
} TABLES[] = {
#include "builtin_layouts.inc"
    {NULL, NULL},
};

/* A table holds until a later release moves a field, so an earlier table is nearer than any later one. */
static uint32_t distance(const struct layout *layout, uint32_t patch)
{
    enum {
        LATER = 10000
    };
    return layout->version.patch <= patch ? patch - layout->version.patch : LATER + layout->version.patch;
}

static gint compare_distances(gconstpointer left, gconstpointer right, gpointer patch)
{
    return (gint)distance(left, GPOINTER_TO_UINT(patch)) - (gint)distance(right, GPOINTER_TO_UINT(patch));
}

GArray *layout_builtins_for(struct ruby_version version)
{
    GArray *layouts = g_array_new(FALSE, FALSE, sizeof(struct layout));
    for (size_t index = 0; TABLES[index].release; index++) {
        struct ruby_version release;
        struct layout layout;
        if (ruby_version_parse(TABLES[index].release, &release) && ruby_version_same_series(release, version) &&
            layout_from_json(TABLES[index].json, strlen(TABLES[index].json), &layout, NULL))
            g_array_append_val(layouts, layout);
    }
    g_array_sort_with_data(layouts, compare_distances, GUINT_TO_POINTER(version.patch));
    return layouts;
}
