#include "profile/provenance.h"

#include "profile/labels.h"

#include <string.h>

#define INTERNAL_PREFIX "<internal:"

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

/* …/gems/NAME-VERSION/…, or for its C part …/extensions/PLATFORM/ABI/NAME-VERSION/…. The last one counts. */
bool provenance_find_gem(const char *path, struct gem *gem)
{
    static const char GEMS[] = "/gems/";
    static const char EXTENSIONS[] = "/extensions/";
    bool found = false;
    for (const char *at = path; (at = strstr(at, GEMS)); at++) {
        const char *folder = at + strlen(GEMS);
        /* RVM keeps a Ruby's gems under gems/ruby-VERSION. */
        bool is_ruby = g_str_has_prefix(folder, "ruby-") && g_ascii_isdigit(folder[strlen("ruby-")]);
        found |= !is_ruby && read_gem_folder(folder, gem);
    }
    const char *platform = found ? NULL : strstr(path, EXTENSIONS);
    const char *abi = platform ? strchr(platform + strlen(EXTENSIONS), '/') : NULL;
    const char *folder = abi && g_ascii_isdigit(abi[1]) ? strchr(abi + 1, '/') : NULL;
    return found || (folder && read_gem_folder(folder + 1, gem));
}

/* …/lib/ruby/3.4.0/…, and Debian's …/lib/TRIPLET/ruby/3.1.0/… and vendor_ruby. */
const char *provenance_within_ruby(const char *path)
{
    static const char RUBY[] = "/ruby/";
    const char *within = NULL;
    for (const char *at = strstr(path, "/lib"); at && (at = strstr(at, RUBY)); at++) {
        const char *rest = at + strlen(RUBY);
        while (g_ascii_isdigit(*rest) || g_str_has_prefix(rest, "vendor_ruby/") ||
               g_str_has_prefix(rest, "site_ruby/")) {
            rest += strcspn(rest, "/");
            within = rest += *rest == '/';
        }
    }
    return within;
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

/* A C method that has been given its caller's file has no first line of its own. */
static bool has_callers_file(const struct profile *profile, const struct function *function)
{
    return function->first_line == 0 && !is_machine_code(profile_string(profile, function->file)) &&
           !provenance_is_top_level(profile_string(profile, function->name)) && comment_of(profile, "profiler");
}

static bool is_interpreter(const char *path)
{
    const char *base = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    return g_str_has_prefix(base, "libruby") || strcmp(base, "ruby") == 0;
}

enum provenance provenance_of(const struct profile *profile, const struct function *function, struct gem *gem)
{
    const char *name = profile_string(profile, function->name);
    const char *path = profile_string(profile, function->file);
    if (strcmp(name, FRAME_GARBAGE_COLLECTION) == 0)
        return PROVENANCE_GC;
    if (!path[0])
        return PROVENANCE_NONE;
    if (g_str_has_prefix(path, INTERNAL_PREFIX) || is_interpreter(path) ||
        (strpbrk(name, "#.") && has_callers_file(profile, function)))
        return PROVENANCE_CORE;
    if (provenance_find_gem(path, gem ? gem : &(struct gem){0}))
        return PROVENANCE_GEM;
    if (provenance_within_ruby(path))
        return PROVENANCE_CORE;
    bool of_system = strcmp(path, FILE_KERNEL) == 0 || strcmp(path, FILE_VDSO) == 0 || strstr(path, ".so.");
    return of_system ? PROVENANCE_NONE : PROVENANCE_APP;
}

const char *provenance_own_file(const struct profile *profile, const struct function *function)
{
    const char *path = profile_string(profile, function->file);
    /* Methods move from C to <internal:numeric> and the like between Ruby versions. RubyGems has <internal:/PATH>. */
    bool internal = g_str_has_prefix(path, INTERNAL_PREFIX) && !strchr(path, '/') &&
                    !provenance_is_top_level(profile_string(profile, function->name));
    return internal || is_interpreter(path) || has_callers_file(profile, function) ? "" : path;
}
