#include "profile/comments.h"

#include "util/text.h"
#include "util/version.h"

#include <inttypes.h>
#include <string.h>

enum {
    PROFILE_FORMAT_VERSION = 1
};

static const char *const COUNTED[] = {"lost.", "cost.", COMMENT_GVL_WAIT, "skipped_allocations="};

void comments_add_origin(struct profile *profile)
{
    const char *host = g_get_host_name();
    g_autofree char *text = text_from_bytes(host, strlen(host));
    profile_add_comment(profile, "format_version=%d", PROFILE_FORMAT_VERSION);
    profile_add_comment(profile, "profiler=rbprof-bpf " RBPROF_VERSION);
    profile_add_comment(profile, "host=%s", text);
}

bool comments_tag_as_label(struct profile *profile, const char *key, struct label *label)
{
    size_t length = strlen(key);
    const char *tag = NULL;
    for (uint32_t index = 0; index < profile_comment_count(profile); index++) {
        const char *comment = profile_comment(profile, index);
        const char *rest = g_str_has_prefix(comment, COMMENT_TAG) ? comment + strlen(COMMENT_TAG) : NULL;
        if (!rest || g_ascii_strncasecmp(rest, key, length) != 0 || rest[length] != '=')
            continue;
        if (tag)
            return false;
        tag = rest;
    }
    if (tag)
        *label = profile_text_label(profile, key, tag + length + 1);
    return tag && profile_label_all(profile, *label);
}

const char *comments_label_unit(const struct profile *profile, const char *key)
{
    g_autofree char *name = g_strconcat(COMMENT_LABEL_UNIT, key, NULL);
    return comment_of(profile, name);
}

bool comments_check_units(GHashTable *units, const struct profile *profile, GError **error)
{
    for (uint32_t index = 0; index < profile_comment_count(profile); index++) {
        const char *comment = profile_comment(profile, index);
        if (!g_str_has_prefix(comment, COMMENT_LABEL_UNIT) || !strchr(comment, '='))
            continue;
        g_auto(GStrv) parts = g_strsplit(comment + strlen(COMMENT_LABEL_UNIT), "=", 2);
        const char *earlier = g_hash_table_lookup(units, parts[0]);
        if (earlier && strcmp(earlier, parts[1]) != 0)
            return fail(error, "its label %s is in %s, but an earlier profile's is in %s", parts[0], parts[1], earlier);
        g_hash_table_insert(units, g_strdup(parts[0]), g_strdup(parts[1]));
    }
    return true;
}

char *profile_filter_note(const struct profile *profile)
{
    GString *note = g_string_new(NULL);
    for (uint32_t index = 0; index < profile_comment_count(profile); index++) {
        const char *comment = profile_comment(profile, index);
        if (g_str_has_prefix(comment, COMMENT_FILTERED "=") || g_str_has_prefix(comment, COMMENT_FILTERED_FRAMES "="))
            g_string_append_printf(note, "%sfiltered %s", note->len ? "; " : "", strchr(comment, '=') + 1);
    }
    return g_string_free(note, note->len == 0);
}

/* Gives the length of its key with the "=", or 0 if the comment is no count. */
static size_t read_count(const char *comment, gint64 *count)
{
    const char *equals = strchr(comment, '=');
    for (size_t index = 0; equals && index < G_N_ELEMENTS(COUNTED); index++)
        if (g_str_has_prefix(comment, COUNTED[index]) &&
            g_ascii_string_to_signed(equals + 1, 10, 0, (gint64)PROFILE_MAX_TOTAL - 1, count, NULL))
            return (size_t)(equals + 1 - comment);
    return 0;
}

void comments_merge(struct interner *totals, const struct profile *profile)
{
    for (uint32_t index = 0; index < profile_comment_count(profile); index++) {
        const char *comment = profile_comment(profile, index);
        gint64 count = 0;
        size_t key_length = read_count(comment, &count);
        int64_t *total = interner_value_for(totals, comment, key_length ? key_length : strlen(comment));
        if (!key_length)
            *total = -1;
        else
            *total = strstr(comment, "_peak_") ? MAX(*total, count) : MIN(*total + count, (int64_t)PROFILE_MAX_TOTAL);
    }
}

void comments_add_merged(const struct interner *totals, struct profile *profile)
{
    for (uint32_t number = 0; number < interner_count(totals); number++) {
        const char *text = interner_get(totals, number, NULL);
        int64_t count = *(const int64_t *)interner_value(totals, number);
        if (count >= 0)
            profile_add_comment(profile, "%s%" PRId64, text, count);
        else
            profile_add_comment(profile, "%s", text);
    }
}
