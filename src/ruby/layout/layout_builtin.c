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

bool layout_series_is_built_in(struct ruby_version version)
{
    g_autofree char *series = g_strdup_printf("%u.%u.", version.major, version.minor);
    for (size_t index = 0; index < G_N_ELEMENTS(TABLES); index++)
        if (g_str_has_prefix(TABLES[index].release, series))
            return true;
    return false;
}

static struct layout newest_table_until(struct ruby_version version)
{
    g_autofree char *release = ruby_version_text(version);
    size_t newest = 0;
    for (size_t index = 0; index < G_N_ELEMENTS(TABLES); index++)
        if (strverscmp(TABLES[index].release, release) <= 0 &&
            strverscmp(TABLES[index].release, TABLES[newest].release) > 0)
            newest = index;
    return table_at(newest);
}

/* The types or enumerators that a field's source starts from, one for each alternative. */
static char **roots_of(const struct layout_field *field)
{
    char **roots = g_strsplit(field->source, "|", -1);
    for (char **root = roots; *root; root++)
        *strchrnul(*root, '.') = '\0';
    return roots;
}

/* The roots of the fields to which two layouts give different values, as build options make them. */
static GHashTable *differing_roots(const struct ruby_layout *a, const struct ruby_layout *b)
{
    GHashTable *differing = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (const struct layout_field *field = LAYOUT_FIELDS; field < LAYOUT_FIELDS + LAYOUT_FIELD_COUNT; field++) {
        uint32_t in_a = layout_get(a, field);
        uint32_t in_b = layout_get(b, field);
        if (!layout_has(in_a) || !layout_has(in_b) || in_a == in_b)
            continue;
        g_auto(GStrv) roots = roots_of(field);
        for (char **root = roots; *root; root++)
            g_hash_table_add(differing, g_strdup(*root));
    }
    return differing;
}

static bool has_root_among(const struct layout_field *field, GHashTable *names)
{
    g_auto(GStrv) roots = roots_of(field);
    for (char **root = roots; *root; root++)
        if (g_hash_table_contains(names, *root))
            return true;
    return false;
}

/* Of the tables of a layout's series, the nearest of those that differ least from it. */
static bool find_closest_table(const struct layout *layout, struct layout *closest)
{
    g_autoptr(GArray) tables = layout_builtins_for(layout->version);
    guint least = G_MAXUINT;
    for (guint index = 0; index < tables->len; index++) {
        const struct layout *table = &g_array_index(tables, struct layout, index);
        g_autoptr(GHashTable) differing = differing_roots(&layout->fields, &table->fields);
        if (g_hash_table_size(differing) < least) {
            least = g_hash_table_size(differing);
            *closest = *table;
        }
    }
    return least != G_MAXUINT;
}

void layout_upgrade(struct layout *layout, const char *const *absent)
{
    struct layout table = {0};
    if (!find_closest_table(layout, &table)) {
        /* An earlier series serves only a file from before every ADDED field. All later ones have ec_locals. */
        if (layout_has(layout->fields.ec_locals))
            return;
        table = newest_table_until(layout->version);
    }
    g_autoptr(GHashTable) differing = differing_roots(&layout->fields, &table.fields);
    for (const struct layout_field *field = LAYOUT_FIELDS; field < LAYOUT_FIELDS + LAYOUT_FIELD_COUNT; field++)
        if (field->need == FIELD_ADDED && !layout_has(layout_get(&layout->fields, field)) &&
            !g_strv_contains(absent, field->name) && !has_root_among(field, differing))
            layout_set(&layout->fields, field, layout_get(&table.fields, field));
}
