#include "profile/provenance.h"

#include "profile/labels.h"

#include <string.h>

#define INTERNAL_PREFIX "<internal:"
#define EVAL_PREFIX "(eval at " /* since Ruby 3.3: "(eval at FILE:LINE)" */

static const char *const LOADING_METHODS[] = {"Kernel#require",
                                              "Kernel.require",
                                              "Kernel#require_relative",
                                              "Kernel.require_relative",
                                              "Kernel#load",
                                              "Kernel.load",
                                              NULL};
static const char *const LOADER_GEMS[] = {"bootsnap", "zeitwerk", "bundler", NULL};

enum {
    REVISION_DIGITS = 12 /* Bundler names a gem from git by its revision */
};

/* NAME-VERSION[-PLATFORM] or NAME-REVISION, up to the slash. */
static bool read_gem_folder(const char *folder, struct gem *gem)
{
    const char *end = strchr(folder, '/');
    for (const char *dash = folder + 1; end && dash < end; dash++) {
        size_t digits = strspn(dash + 1, "0123456789");
        bool version = digits > 0 && (dash[1 + digits] == '.' || dash + 1 + digits == end);
        bool revision = end - dash == REVISION_DIGITS + 1 && strspn(dash + 1, "0123456789abcdef") == REVISION_DIGITS;
        if (*dash == '-' && (version || revision)) {
            *gem = (struct gem){folder, (size_t)(dash - folder)};
            return true;
        }
    }
    return false;
}

/* …/gems/NAME-VERSION/…, of which the last counts; for its C part …/extensions/PLATFORM/ABI/NAME-VERSION/… or Fedora's
 * …/gems/ruby/NAME-VERSION/…; and the checkouts that `bundle cache` keeps. */
bool provenance_find_gem(const char *path, struct gem *gem)
{
    static const char *const FOLDERS[] = {"/gems/", "/gems/ruby/", "/vendor/cache/"};
    static const char EXTENSIONS[] = "/extensions/";
    bool found = false;
    for (size_t index = 0; !found && index < G_N_ELEMENTS(FOLDERS); index++) {
        for (const char *at = path; (at = strstr(at, FOLDERS[index])); at++) {
            const char *folder = at + strlen(FOLDERS[index]);
            /* RVM keeps a Ruby's gems under gems/ruby-VERSION. */
            bool is_ruby = g_str_has_prefix(folder, "ruby-") && g_ascii_isdigit(folder[strlen("ruby-")]);
            found |= !is_ruby && folder[0] && read_gem_folder(folder, gem);
        }
    }
    const char *platform = found ? NULL : strstr(path, EXTENSIONS);
    const char *abi = platform ? strchr(platform + strlen(EXTENSIONS), '/') : NULL;
    const char *folder = abi && g_ascii_isdigit(abi[1]) ? strchr(abi + 1, '/') : NULL;
    return found || (folder && folder[1] && read_gem_folder(folder + 1, gem));
}

/* Steps over a folder such as 3.4.0/ or 3.5.0+0/. */
static const char *past_version(const char *path)
{
    size_t length = strspn(path, "0123456789.+");
    return g_ascii_isdigit(path[0]) && path[1] == '.' && path[length] == '/' ? path + length + 1 : path;
}

static const char *past(const char *path, const char *prefix)
{
    return g_str_has_prefix(path, prefix) ? path + strlen(prefix) : path;
}

/* Fedora and Amazon Linux have no folder for the version. */
static const char *within_fedoras_ruby(const char *path)
{
    const char *folder = past(past(path, "/usr/share/"), "/usr/lib64/");
    if (folder == path || !g_str_has_prefix(folder, "ruby"))
        return NULL;
    const char *end = past(past(folder + 4 + strspn(folder + 4, "0123456789."), "-ruby"), "gems");
    return *end == '/' ? past(past(end + 1, "vendor_ruby/"), "site_ruby/") : NULL;
}

/* …/lib[64]/[TRIPLET/]ruby/VERSION/…, and vendor_ruby and site_ruby there, with or without a version. */
const char *provenance_within_ruby(const char *path)
{
    for (const char *at = path; (at = strstr(at, "/lib")); at++) {
        const char *folder = past(past(at, "/lib64/"), "/lib/");
        if (folder == at)
            continue;
        const char *slash = strchrnul(folder, '/');
        if (*slash && g_strstr_len(folder, slash - folder, "-linux"))
            folder = slash + 1;
        const char *ruby = past(folder, "ruby/");
        const char *added = past(past(ruby, "vendor_ruby/"), "site_ruby/");
        if (added != ruby || (ruby != folder && past_version(ruby) != ruby))
            return past_version(added);
    }
    return within_fedoras_ruby(path);
}

char *provenance_source_file(const char *path)
{
    const char *end = path + strlen(path);
    for (const char *colon;
         g_str_has_prefix(path, EVAL_PREFIX) && (colon = memrchr(path, ':', (size_t)(end - path)));) {
        path += strlen(EVAL_PREFIX);
        end = colon;
    }
    return g_strndup(path, (size_t)(end - path));
}

const char *provenance_base_name(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

bool provenance_is_top_level(const char *name)
{
    const char *in = g_strrstr(name, " in ");
    name = in ? in + strlen(" in ") : name;
    return !name[0] || (name[0] == '<' && g_ascii_isalpha(name[1])) || strcmp(name, "singleton class") == 0;
}

static bool is_machine_code(const char *path)
{
    return path[0] == '[' || g_str_has_suffix(path, ".so") || strstr(path, ".so.");
}

/* A C method that has been given its caller's file has no first line of its own. A stored profile may have none for
 * Action View's templates either, whose methods have no owner and begin with an underscore. */
static bool has_callers_file(const struct profile *profile, const struct function *function)
{
    const char *name = profile_string(profile, function->name);
    return function->first_line == 0 && name[0] != '_' && !is_machine_code(profile_string(profile, function->file)) &&
           !provenance_is_top_level(name) && comment_of(profile, "profiler");
}

static bool is_interpreter(const char *path)
{
    const char *base = provenance_base_name(path);
    const char *version = past(base, "ruby");
    return g_str_has_prefix(base, "libruby") || (version != base && !version[strspn(version, "0123456789.")]);
}

/* The name of a command in one of the folders that hold them, or NULL. */
static const char *command_name(const char *path)
{
    const char *base = provenance_base_name(path);
    g_autofree char *folder = g_strndup(path, (size_t)(base - path));
    return g_str_has_suffix(folder, "/bin/") || g_str_has_suffix(folder, "/exe/") ||
                   g_str_has_suffix(folder, "/libexec/")
               ? base
               : NULL;
}

/* What RubyGems, Bundler and Rails write to describe or start a gem. */
static bool is_generated(const char *path)
{
    static const char *const STUBS[] = {"bundle", "bundler", "gem", "rails", "rake", "spring", "ruby_executable_hooks",
                                        NULL};
    const char *command = command_name(path);
    return g_str_has_suffix(path, ".gemspec") || strstr(path, "/vendor/bundle/") ||
           g_str_has_prefix(path, "/usr/local/bundle/") || (command && g_strv_contains(STUBS, command));
}

static bool is_of_system(const char *path)
{
    return strcmp(path, FILE_KERNEL) == 0 || strcmp(path, FILE_VDSO) == 0 || strstr(path, ".so.") ||
           (is_machine_code(path) && g_str_has_prefix(past(past(path, "/usr"), "/local"), "/lib"));
}

enum provenance provenance_of_file(const char *file)
{
    g_autofree char *path = provenance_source_file(file);
    if (g_str_has_prefix(path, INTERNAL_PREFIX) || is_interpreter(path))
        return PROVENANCE_CORE;
    if (provenance_find_gem(path, &(struct gem){0}))
        return PROVENANCE_GEM;
    if (!path[0] || strcmp(path, "(eval)") == 0 || is_generated(path))
        return PROVENANCE_NONE;
    if (provenance_within_ruby(path))
        return PROVENANCE_CORE;
    return is_of_system(path) ? PROVENANCE_NONE : PROVENANCE_APP;
}

/* By string: 0 for one that is no file, else its provenance plus 1. A binstub can be anywhere, and is known by the
 * gem's command of the same name, which it loads. */
static uint8_t *provenance_by_file(const struct profile *profile)
{
    uint8_t *files = g_new0(uint8_t, profile_string_count(profile));
    g_autoptr(GHashTable) commands = g_hash_table_new(g_str_hash, g_str_equal);
    for (uint32_t number = 0; number < profile_function_count(profile); number++) {
        uint32_t file = profile_function(profile, number)->file;
        if (files[file])
            continue;
        const char *path = profile_string(profile, file);
        files[file] = (uint8_t)(provenance_of_file(path) + 1);
        if (files[file] == PROVENANCE_GEM + 1 && command_name(path))
            g_hash_table_add(commands, (gpointer)provenance_base_name(path));
    }
    for (uint32_t file = 0; g_hash_table_size(commands) > 0 && file < profile_string_count(profile); file++) {
        const char *command = files[file] == PROVENANCE_APP + 1 ? command_name(profile_string(profile, file)) : NULL;
        if (command && g_hash_table_contains(commands, command))
            files[file] = PROVENANCE_NONE + 1;
    }
    return files;
}

enum provenance *provenance_by_function(const struct profile *profile)
{
    g_autofree uint8_t *files = provenance_by_file(profile);
    enum provenance *provenances = g_new(enum provenance, profile_function_count(profile));
    for (uint32_t number = 0; number < profile_function_count(profile); number++) {
        const struct function *function = profile_function(profile, number);
        if (strcmp(profile_string(profile, function->name), FRAME_GARBAGE_COLLECTION) == 0)
            provenances[number] = PROVENANCE_GC;
        else if (function->file && has_callers_file(profile, function))
            provenances[number] = PROVENANCE_CORE;
        else
            provenances[number] = (enum provenance)(files[function->file] - 1);
    }
    return provenances;
}

const char *provenance_own_file(const struct profile *profile, const struct function *function)
{
    const char *path = profile_string(profile, function->file);
    /* Methods move from C to <internal:numeric> and the like between Ruby versions. RubyGems has <internal:/PATH>. */
    bool internal = g_str_has_prefix(path, INTERNAL_PREFIX) && !strchr(path, '/') &&
                    !provenance_is_top_level(profile_string(profile, function->name));
    return internal || is_interpreter(path) || has_callers_file(profile, function) ? "" : path;
}

bool provenance_is_require(const char *name)
{
    return g_strv_contains(LOADING_METHODS, name);
}

bool provenance_is_loader(const char *name, const char *file)
{
    if (!name[0] || name[0] == '<')
        return false;
    struct gem gem;
    g_autofree char *gem_name = provenance_find_gem(file, &gem) ? g_strndup(gem.name, gem.length) : NULL;
    return provenance_is_require(name) ||
           (gem_name && (g_strv_contains(LOADER_GEMS, gem_name) || strstr(file, "/active_support/dependencies")));
}
