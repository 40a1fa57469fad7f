#include "profile/provenance.h"

#include "profile/comments.h"
#include "profile/labels.h"

#include <string.h>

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
static bool find_gem(const char *path, struct gem *gem)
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
static bool is_in_rubys_library(const char *path)
{
    static const char RUBY[] = "/ruby/";
    for (const char *at = strstr(path, "/lib"); at && (at = strstr(at, RUBY)); at++) {
        const char *rest = at + strlen(RUBY);
        if (g_ascii_isdigit(*rest) || g_str_has_prefix(rest, "vendor_ruby/") || g_str_has_prefix(rest, "site_ruby/"))
            return true;
    }
    return false;
}

enum provenance provenance_of(const struct profile *profile, const struct function *function, struct gem *gem)
{
    const char *name = profile_string(profile, function->name);
    const char *path = profile_string(profile, function->file);
    if (strcmp(name, FRAME_GARBAGE_COLLECTION) == 0)
        return PROVENANCE_GC;
    if (!path[0])
        return PROVENANCE_NONE;
    const char *base = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    if (g_str_has_prefix(path, "<internal:") || g_str_has_prefix(base, "libruby") || strcmp(base, "ruby") == 0)
        return PROVENANCE_CORE;

    /* A C method that has been given its caller's file has no first line of its own. */
    if (function->first_line == 0 && g_str_has_suffix(path, ".rb") && !strchr(name, ' ') && strpbrk(name, "#.") &&
        comment_of(profile, "profiler"))
        return PROVENANCE_CORE;
    if (find_gem(path, gem ? gem : &(struct gem){0}))
        return PROVENANCE_GEM;
    if (is_in_rubys_library(path))
        return PROVENANCE_CORE;
    bool of_system = strcmp(path, FILE_KERNEL) == 0 || strcmp(path, FILE_VDSO) == 0 || strstr(base, ".so.");
    return of_system ? PROVENANCE_NONE : PROVENANCE_APP;
}

const char *provenance_own_file(const struct profile *profile, const struct function *function)
{
    const char *name = profile_string(profile, function->name);
    const char *path = profile_string(profile, function->file);
    bool top_level = name[0] == '<' || strstr(name, " in <");
    bool built_in = function->first_line == 0 && !top_level && !g_str_has_suffix(path, ".so") &&
                    provenance_of(profile, function, NULL) == PROVENANCE_CORE && comment_of(profile, "profiler");
    return built_in ? "" : path;
}
