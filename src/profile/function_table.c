#include "profile/function_table.h"

#include "profile/portable_paths.h"
#include "util/interner.h"

#include <string.h>

struct function_table {
    GStringChunk *texts;
    GArray *functions;  /* of struct function_info */
    GPtrArray *numbers; /* an array for each profile */
};

struct key {
    uint32_t name; /* both are numbers of the builder's texts */
    uint32_t path;
};

/* What is known of the functions with one name. */
struct name {
    size_t profile; /* the last that has it, from 1 */
    uint32_t path;  /* its portable path there */
    bool by_file;   /* its file tells its functions apart */
    uint32_t functions;
};

struct builder {
    struct portable_paths *paths;
    struct interner *texts;
    struct interner *keys;
    GArray *names; /* of struct name, by text */
};

static uint32_t text_number(struct builder *builder, const char *text)
{
    uint32_t number = interner_add(builder->texts, text, strlen(text));
    g_array_set_size(builder->names, interner_count(builder->texts));
    return number;
}

/* Any script may define a method of Object. */
static bool has_owner(const char *name)
{
    return strpbrk(name, "#.") && !provenance_is_top_level(name) && !g_str_has_prefix(name, "Object#") &&
           !strstr(name, " in Object#");
}

/* One for each of the profile's functions. */
static struct key *keys_of(struct builder *builder, const struct profile *profile, size_t index)
{
    struct key *keys = g_new0(struct key, profile_function_count(profile));
    for (uint32_t number = 0; number < profile_function_count(profile); number++) {
        const struct function *function = profile_function(profile, number);
        const char *text = profile_string(profile, function->name);
        g_autofree char *path = portable_path(builder->paths, provenance_own_file(profile, function), !has_owner(text));
        keys[number].name = text_number(builder, text);
        keys[number].path = text_number(builder, path);

        struct name *name = &g_array_index(builder->names, struct name, keys[number].name);
        name->by_file |= (provenance_is_top_level(text) && strcmp(text, "<main>") != 0) ||
                         (name->profile == index + 1 && name->path != keys[number].path);
        name->profile = index + 1;
        name->path = keys[number].path;
    }
    return keys;
}

static uint32_t *add_functions(struct function_table *table, struct builder *builder, const struct profile *profile,
                               const struct key *keys)
{
    g_autofree uint32_t *by_function = g_new0(uint32_t, profile_function_count(profile));
    for (uint32_t number = 0; number < profile_function_count(profile); number++) {
        struct name *name = &g_array_index(builder->names, struct name, keys[number].name);
        struct key key = {keys[number].name, name->by_file ? keys[number].path : name->path};
        by_function[number] = interner_add(builder->keys, &key, sizeof(key));
        name->functions += by_function[number] == table->functions->len;
        g_array_set_size(table->functions, interner_count(builder->keys));

        const struct function *function = profile_function(profile, number);
        g_array_index(table->functions, struct function_info, by_function[number]) = (struct function_info){
            .name = g_string_chunk_insert_const(table->texts, profile_string(profile, function->name)),
            .file = g_string_chunk_insert_const(table->texts, provenance_own_file(profile, function)),
            .first_line = function->first_line,
            .provenance = provenance_of(profile, function, NULL),
        };
    }
    uint32_t *numbers = g_new(uint32_t, profile_location_count(profile));
    for (uint32_t location = 0; location < profile_location_count(profile); location++)
        numbers[location] = by_function[profile_location(profile, location)->function];
    return numbers;
}

static void add_labels(struct function_table *table, const struct builder *builder)
{
    for (uint32_t number = 0; number < table->functions->len; number++) {
        struct function_info *function = &g_array_index(table->functions, struct function_info, number);
        const struct key *key = interner_get(builder->keys, number, NULL);
        const char *path = interner_get(builder->texts, key->path, NULL);
        function->label = function->name;
        if (!function->name[0]) {
            function->label = path[0] ? g_string_chunk_insert_const(table->texts, path) : "(unnamed)";
        } else if (path[0] && g_array_index(builder->names, struct name, key->name).functions > 1) {
            g_autofree char *label = g_strdup_printf("%s (%s)", function->name, path);
            function->label = g_string_chunk_insert(table->texts, label);
        }
    }
}

struct function_table *function_table_new(const struct profile *const *profiles, size_t count)
{
    struct function_table *table = g_new(struct function_table, 1);
    *table = (struct function_table){g_string_chunk_new(4096), g_array_new(FALSE, TRUE, sizeof(struct function_info)),
                                     g_ptr_array_new_with_free_func(g_free)};
    g_autoptr(GArray) names = g_array_new(FALSE, TRUE, sizeof(struct name));
    struct builder builder = {portable_paths_new(profiles, count), interner_new(), interner_new(), names};
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    for (size_t index = 0; index < count; index++)
        g_ptr_array_add(keys, keys_of(&builder, profiles[index], index));
    for (size_t index = 0; index < count; index++)
        g_ptr_array_add(table->numbers, add_functions(table, &builder, profiles[index], keys->pdata[index]));
    add_labels(table, &builder);
    portable_paths_free(builder.paths);
    interner_free(builder.texts);
    interner_free(builder.keys);
    return table;
}

void function_table_free(struct function_table *table)
{
    if (!table)
        return;
    g_string_chunk_free(table->texts);
    g_array_unref(table->functions);
    g_ptr_array_unref(table->numbers);
    g_free(table);
}

uint32_t function_table_count(const struct function_table *table)
{
    return table->functions->len;
}

const struct function_info *function_table_get(const struct function_table *table, uint32_t number)
{
    return &g_array_index(table->functions, struct function_info, number);
}

const uint32_t *function_table_numbers(const struct function_table *table, size_t profile)
{
    return table->numbers->pdata[profile];
}
