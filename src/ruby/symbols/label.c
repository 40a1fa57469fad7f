#include "ruby/symbols/label.h"

#include "profile/provenance.h"

#include <glib.h>
#include <string.h>

enum {
    TYPICAL_LABEL_BYTES = 100
};

/* Steps back from `end` over digits and the underscore before them; gives `end` if they are not there. */
static size_t before_number(const char *name, size_t end)
{
    size_t at = end;
    while (at > 0 && g_ascii_isdigit(name[at - 1]))
        at--;
    return at < end && at > 0 && name[at - 1] == '_' ? at - 1 : end;
}

/* Action View ends a template's method in __HASH_ID, with a third underscore for a negative hash. */
static size_t length_without_template_suffix(const char *name)
{
    size_t length = strlen(name);
    size_t before_id = before_number(name, length);
    size_t before_hash = before_number(name, before_id);
    if (before_id == length || before_hash == before_id || before_hash < 2 || name[before_hash - 1] != '_')
        return length;
    return before_hash > 2 && name[before_hash - 2] == '_' ? before_hash - 2 : before_hash - 1;
}

char *label_compose(const struct label_parts *parts)
{
    if (parts->file && strcmp(parts->name, parts->file) == 0 && strpbrk(parts->name, "/."))
        return g_strdup(FRAME_LOADING);
    GString *label = g_string_sized_new(TYPICAL_LABEL_BYTES);
    if (parts->block && parts->block_depth > 1)
        g_string_append_printf(label, "block (%u levels) in ", parts->block_depth);
    else if (parts->block)
        g_string_append(label, "block in ");
    if (parts->owner)
        g_string_append_c(g_string_append(label, parts->owner), parts->singleton ? '.' : '#');

    bool template = parts->file && !g_str_has_suffix(parts->file, ".rb");
    g_string_append_len(label, parts->name,
                        (gssize)(template ? length_without_template_suffix(parts->name) : strlen(parts->name)));
    return g_string_free(label, FALSE);
}
