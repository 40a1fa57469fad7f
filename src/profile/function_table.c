#include "profile/function_table.h"

#include "profile/portable_paths.h"
#include "util/interner.h"

#include <string.h>

struct function_table {
    struct interner *texts;     /* every name, path and label → struct name */
    struct interner *functions; /* struct key → struct function_info */
    GPtrArray *numbers;         /* an array for each profile */
};

struct key {
    uint32_t name; /* both are numbers of the table's texts */
    uint32_t path;
};

/* What is known of the functions with one name. */
struct name {
    size_t profile; /* the last that has it, from 1 */
    uint32_t path;  /* its portable path there */
    bool by_file;   /* its file tells its functions apart */
    uint32_t functions;
};

static const char *keep_text(struct function_table *table, const char *text)
{
    return interner_get(table->texts, interner_add_text(table->texts, text), NULL);
}

/* One for each of the profile's functions. */
static struct key *keys_of(struct function_table *table, struct portable_paths *paths, const struct profile *profile,
                           size_t index)
{
    struct key *keys = g_new0(struct key, profile_function_count(profile));
    for (uint32_t number = 0; number < profile_function_count(profile); number++) {
        const struct function *function = profile_function(profile, number);
        const char *text = profile_string(profile, function->name);
        const char *path = portable_path(paths, provenance_own_file(profile, function));
        keys[number].name = interner_add_text(table->texts, text);
        keys[number].path = interner_add_text(table->texts, path);

        struct name *name = interner_value(table->texts, keys[number].name);
        name->by_file |= (provenance_is_top_level(text) && strcmp(text, "<main>") != 0) ||
                         (name->profile == index + 1 && name->path != keys[number].path);
        name->profile = index + 1;
        name->path = keys[number].path;
    }
    return keys;
}

static uint32_t *add_functions(struct function_table *table, const struct profile *profile, const struct key *keys)
{
    g_autofree uint32_t *by_function = g_new0(uint32_t, profile_function_count(profile));
    g_autofree enum provenance *provenances = provenance_by_function(profile);
    for (uint32_t number = 0; number < profile_function_count(profile); number++) {
        struct name *name = interner_value(table->texts, keys[number].name);
        struct key key = {keys[number].name, name->by_file ? keys[number].path : name->path};
        by_function[number] = interner_add(table->functions, &key, sizeof(key));
        struct function_info *info = interner_value(table->functions, by_function[number]);
        name->functions += !info->name;

        const struct function *function = profile_function(profile, number);
        *info = (struct function_info){
            .name = interner_get(table->texts, key.name, NULL),
            .file = keep_text(table, provenance_own_file(profile, function)),
            .first_line = function->first_line,
            .provenance = provenances[number],
        };
    }
    uint32_t *numbers = g_new(uint32_t, profile_location_count(profile));
    for (uint32_t location = 0; location < profile_location_count(profile); location++)
        numbers[location] = by_function[profile_location(profile, location)->function];
    return numbers;
}

static const char *label_of(struct function_table *table, const struct key *key)
{
    const char *name = interner_get(table->texts, key->name, NULL);
    const char *path = interner_get(table->texts, key->path, NULL);
    if (!name[0])
        return path[0] ? path : "(unnamed)";
    if (!path[0] || ((const struct name *)interner_value(table->texts, key->name))->functions == 1)
        return name;
    g_autofree char *label = g_strdup_printf("%s (%s)", name, path);
    return keep_text(table, label);
}

struct function_table *function_table_new(const struct profile *const *profiles, size_t count)
{
    struct function_table *table = g_new(struct function_table, 1);
    *table =
        (struct function_table){interner_new_map(sizeof(struct name)), interner_new_map(sizeof(struct function_info)),
                                g_ptr_array_new_with_free_func(g_free)};
    g_autoptr(PortablePaths) paths = portable_paths_new(profiles, count);
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    for (size_t index = 0; index < count; index++)
        g_ptr_array_add(keys, keys_of(table, paths, profiles[index], index));
    for (size_t index = 0; index < count; index++)
        g_ptr_array_add(table->numbers, add_functions(table, profiles[index], keys->pdata[index]));
    for (uint32_t number = 0; number < function_table_count(table); number++) {
        struct function_info *function = interner_value(table->functions, number);
        function->label = label_of(table, interner_get(table->functions, number, NULL));
    }
    return table;
}

void function_table_free(struct function_table *table)
{
    if (!table)
        return;
    interner_free(table->texts);
    interner_free(table->functions);
    g_ptr_array_unref(table->numbers);
    g_free(table);
}

uint32_t function_table_count(const struct function_table *table)
{
    return interner_count(table->functions);
}

const struct function_info *function_table_get(const struct function_table *table, uint32_t number)
{
    return interner_value(table->functions, number);
}

const uint32_t *function_table_numbers(const struct function_table *table, size_t profile)
{
    return table->numbers->pdata[profile];
}
