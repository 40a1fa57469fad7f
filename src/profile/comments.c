#include "profile/comments.h"

#include "util/interner.h"

#include <inttypes.h>
#include <string.h>

static const char *const COUNTED[] = {"lost.", "cost.", COMMENT_GVL_WAIT, "skipped_allocations="};

struct comments {
    struct interner *texts; /* a count's ends at its "=" */
    GArray *counts;         /* for each text; -1 if it is no count */
};

char *profile_filter_note(const struct profile *profile)
{
    GString *note = g_string_new(NULL);
    for (uint32_t index = 0; index < profile_comment_count(profile); index++)
        if (g_str_has_prefix(profile_comment(profile, index), COMMENT_FILTERED "="))
            g_string_append_printf(note, "%sfiltered %s", note->len ? "; " : "",
                                   profile_comment(profile, index) + strlen(COMMENT_FILTERED "="));
    return g_string_free(note, note->len == 0);
}

struct comments *comments_new(void)
{
    struct comments *comments = g_new(struct comments, 1);
    *comments = (struct comments){interner_new(), g_array_new(FALSE, TRUE, sizeof(int64_t))};
    return comments;
}

void comments_free(struct comments *comments)
{
    if (!comments)
        return;
    interner_free(comments->texts);
    g_array_unref(comments->counts);
    g_free(comments);
}

/* Gives the length of its key, or 0. */
static size_t read_count(const char *comment, gint64 *count)
{
    const char *equals = strchr(comment, '=');
    for (size_t index = 0; equals && index < G_N_ELEMENTS(COUNTED); index++)
        if (g_str_has_prefix(comment, COUNTED[index]) &&
            g_ascii_string_to_signed(equals + 1, 10, 0, (gint64)PROFILE_MAX_TOTAL - 1, count, NULL))
            return (size_t)(equals + 1 - comment);
    return 0;
}

void comments_add(struct comments *comments, const struct profile *profile)
{
    for (uint32_t index = 0; index < profile_comment_count(profile); index++) {
        const char *comment = profile_comment(profile, index);
        gint64 count = 0;
        size_t key_length = read_count(comment, &count);
        uint32_t number = interner_add(comments->texts, comment, key_length ? key_length : strlen(comment));
        g_array_set_size(comments->counts, interner_count(comments->texts));
        int64_t *total = &g_array_index(comments->counts, int64_t, number);
        if (!key_length)
            *total = -1;
        else
            *total = strstr(comment, "_peak_") ? MAX(*total, count) : MIN(*total + count, (int64_t)PROFILE_MAX_TOTAL);
    }
}

void comments_enter(const struct comments *comments, struct profile *profile)
{
    for (uint32_t number = 0; number < comments->counts->len; number++) {
        const char *text = interner_get(comments->texts, number, NULL);
        int64_t count = g_array_index(comments->counts, int64_t, number);
        if (count >= 0)
            profile_add_comment(profile, "%s%" PRId64, text, count);
        else
            profile_add_comment(profile, "%s", text);
    }
}
