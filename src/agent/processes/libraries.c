#include "agent/processes/libraries.h"

#include "profile/provenance.h"

#include <string.h>

#define KIND_GEM "library"

static void note(json_t *found, const char *kind, const char *name, const char *version, const char *folder)
{
    g_autofree char *key = g_strjoin("/", kind, name, version, NULL);
    if (!json_object_get(found, key))
        json_object_set_new(found, key,
                            json_pack("{ss ss ss s[]}", "kind", kind, "name", name, "version", version, "paths"));
    json_t *paths = json_object_get(json_object_get(found, key), "paths");
    for (size_t index = 0; index < json_array_size(paths); index++)
        if (strcmp(json_string_value(json_array_get(paths, index)), folder) == 0)
            return;
    json_array_append_new(paths, json_string(folder));
}

/* Its folder is NAME-VERSION[-PLATFORM]. */
static void note_gem(json_t *found, const char *path, const struct gem *gem)
{
    const char *rest = gem->name + gem->length + 1;
    g_autofree char *name = g_strndup(gem->name, gem->length);
    g_autofree char *version = g_strndup(rest, strcspn(rest, "-/"));
    g_autofree char *folder = g_strndup(path, (size_t)(strchrnul(rest, '/') - path));
    note(found, KIND_GEM, name, version, folder);
}

/* Its folders end in /ruby/3.4.0. */
static void note_standard_library(json_t *found, const char *path, const char *ruby_version)
{
    static const char RUBY[] = "/ruby/";
    for (const char *at = path; (at = strstr(at, RUBY)); at++) {
        if (g_ascii_isdigit(at[strlen(RUBY)])) {
            g_autofree char *folder = g_strndup(path, (size_t)(strchrnul(at + strlen(RUBY), '/') - path));
            note(found, "standard library", "stdlib", ruby_version, folder);
            return;
        }
    }
}

json_t *libraries_note(struct profile *profile, const char *ruby_version)
{
    g_autoptr(json_t) found = json_object();
    g_autofree bool *seen = g_new0(bool, profile_string_count(profile));
    for (uint32_t number = 0; number < profile_function_count(profile); number++) {
        uint32_t file = profile_function(profile, number)->file;
        if (seen[file])
            continue;
        seen[file] = true;
        g_autofree char *path = provenance_source_file(profile_string(profile, file));
        struct gem gem;
        enum provenance provenance = provenance_of_file(path);
        if (provenance == PROVENANCE_GEM && provenance_find_gem(path, &gem))
            note_gem(found, path, &gem);
        else if (provenance == PROVENANCE_CORE)
            note_standard_library(found, path, ruby_version);
    }

    json_t *libraries = json_array();
    const char *key;
    json_t *library;
    json_object_foreach (found, key, library) {
        json_array_append(libraries, library);
        if (strcmp(json_text_at(library, "kind"), KIND_GEM) == 0)
            profile_add_comment(profile, "gem.%s=%s", json_text_at(library, "name"), json_text_at(library, "version"));
    }
    return libraries;
}
