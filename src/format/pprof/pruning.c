#include "format/pprof/pruning.h"

#include <string.h>

static GRegex *compile(const char *pattern)
{
    g_autofree char *whole = g_strdup_printf("(*LIMIT_MATCH=%d)^(%s)$", PRUNING_STEPS, pattern);
    return g_regex_new(whole, G_REGEX_RAW, 0, NULL);
}

/* Patterns see a name without the dot of PowerPC's ABI, and without its parameters. */
static char *bare_name(const char *name)
{
    name += *name == '.';
    const char *end = strchr(name, '(');
    while (end &&
           (g_str_has_prefix(end, "(anonymous namespace)") ||
            (end - name >= (ptrdiff_t)strlen("operator") && g_str_has_prefix(end - strlen("operator"), "operator()"))))
        end = strchr(end + 1, '(');
    return end ? g_strndup(name, (size_t)(end - name)) : g_strdup(name);
}

static bool matches(const GRegex *regex, const char *name, bool *too_slow)
{
    g_autoptr(GError) problem = NULL;
    bool found = g_regex_match_full(regex, name, -1, 0, 0, NULL, &problem);
    *too_slow |= problem != NULL;
    return found;
}

bool *pruning_find(const struct profile *profile, const char *drop, const char *keep, bool *too_slow)
{
    g_autoptr(GRegex) dropping = compile(drop);
    g_autoptr(GRegex) keeping = compile(keep);
    if (!dropping || !keeping)
        return NULL;
    bool *dropped = g_new0(bool, profile_function_count(profile));
    for (uint32_t number = 0; number < profile_function_count(profile) && !*too_slow; number++) {
        g_autofree char *name = bare_name(profile_string(profile, profile_function(profile, number)->name));
        dropped[number] = *name && matches(dropping, name, too_slow) && !matches(keeping, name, too_slow);
    }
    return dropped;
}

size_t pruning_depth(const struct profile *profile, const bool *dropped, const uint32_t *stack, size_t depth)
{
    while (depth > 0 && dropped[profile_location(profile, stack[depth - 1])->function])
        depth--;
    while (depth > 0 && !dropped[profile_location(profile, stack[depth - 1])->function])
        depth--;
    return depth;
}
