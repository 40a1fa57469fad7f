#include "profile/stacks/hiding.h"

#include "profile/comments.h"
#include "profile/copy.h"
#include "profile/labels.h"
#include "profile/transform/filter.h"

#include <string.h>

/* They only pass a call on, as `method_missing` does, so what they call says more. */
static const char *const FORWARDERS[] = {"Class#new", "Kernel#public_send", "Method#call", NULL};

enum role {
    ROLE_KEPT,
    ROLE_COLLECTOR,
    ROLE_CALL,    /* a library's, which may be the leaf */
    ROLE_PASSAGE, /* a library's top-level code, or a forwarder: the leaf only if no call is below it */
};

struct frame {
    enum role role;
    bool matches; /* a pattern */
};

struct hider {
    struct frame *frames; /* by location */
    GArray *stack;
};

void hiding_clear(struct hiding *hiding)
{
    g_clear_pointer(&hiding->patterns, g_ptr_array_unref);
}

bool hiding_add_pattern(struct hiding *hiding, const char *pattern, GError **error)
{
    GRegex *regex = filter_compile(pattern, error);
    if (!regex)
        return false;
    if (!hiding->patterns)
        hiding->patterns = g_ptr_array_new_with_free_func((GDestroyNotify)g_regex_unref);
    g_ptr_array_add(hiding->patterns, regex);
    return true;
}

bool hiding_is_on(const struct hiding *hiding)
{
    return hiding->app_only || hiding->patterns;
}

void hiding_note(const struct hiding *hiding, struct profile *profile)
{
    g_autoptr(GString) options = g_string_new(NULL);
    if (hiding->app_only) {
        filter_note_option(options, "app", NULL);
        profile_add_comment(profile, COMMENT_APP_ONLY "=true");
    }
    for (guint index = 0; hiding->patterns && index < hiding->patterns->len; index++)
        filter_note_option(options, "hide", g_regex_get_pattern(hiding->patterns->pdata[index]));
    if (options->len > 0)
        profile_add_comment(profile, COMMENT_FILTERED_FRAMES "=by%s", options->str);
}

static enum role role_of(const char *name, enum provenance provenance)
{
    if (provenance == PROVENANCE_APP || strcmp(name, FRAME_TRUNCATED) == 0 || strcmp(name, FRAME_UNKNOWN) == 0)
        return ROLE_KEPT;
    if (provenance == PROVENANCE_GC)
        return ROLE_COLLECTOR;
    bool forwards = g_strv_contains(FORWARDERS, name) || g_str_has_suffix(name, "#method_missing") ||
                    g_str_has_suffix(name, ".method_missing");
    return (name[0] && provenance_is_top_level(name)) || forwards ? ROLE_PASSAGE : ROLE_CALL;
}

bool hiding_app_keeps(const char *name, enum provenance provenance)
{
    return role_of(name, provenance) == ROLE_KEPT;
}

struct hider *hider_new(const struct hiding *hiding, const struct profile *profile)
{
    g_autofree enum provenance *provenances = hiding->app_only ? provenance_by_function(profile) : NULL;
    g_autofree struct frame *by_function = g_new0(struct frame, profile_function_count(profile));
    for (uint32_t number = 0; number < profile_function_count(profile); number++) {
        const struct function *function = profile_function(profile, number);
        struct frame *frame = &by_function[number];
        frame->role = provenances ? role_of(profile_string(profile, function->name), provenances[number]) : ROLE_KEPT;
        for (guint index = 0; hiding->patterns && index < hiding->patterns->len && !frame->matches; index++)
            frame->matches = filter_matches(hiding->patterns->pdata[index], profile, function);
    }
    struct hider *hider = g_new(struct hider, 1);
    *hider = (struct hider){g_new0(struct frame, profile_location_count(profile)),
                            g_array_new(FALSE, FALSE, sizeof(uint32_t))};
    for (uint32_t location = 0; location < profile_location_count(profile); location++)
        hider->frames[location] = by_function[profile_location(profile, location)->function];
    return hider;
}

void hider_free(struct hider *hider)
{
    if (!hider)
        return;
    g_free(hider->frames);
    g_array_unref(hider->stack);
    g_free(hider);
}

size_t hider_find_leaf(const struct hider *hider, const struct sample *sample)
{
    size_t call = SIZE_MAX;
    size_t depth = 0;
    for (; depth < sample->location_count; depth++) {
        enum role role = hider->frames[sample->locations[depth]].role;
        if (role == ROLE_COLLECTOR)
            return depth;
        if (role == ROLE_KEPT)
            break;
        call = role == ROLE_CALL ? depth : call;
    }
    return call != SIZE_MAX ? call : 0;
}

struct sample hider_apply(struct hider *hider, struct sample sample)
{
    uint32_t *stack = &g_array_index(g_array_set_size(hider->stack, (guint)sample.location_count + 1), uint32_t, 0);
    size_t count = 0;
    for (size_t leaf = hider_find_leaf(hider, &sample), depth = leaf; depth < sample.location_count; depth++) {
        struct frame frame = hider->frames[sample.locations[depth]];
        stack[count] = sample.locations[depth];
        count += !frame.matches && (frame.role == ROLE_KEPT || depth == leaf);
    }
    sample.locations = stack;
    sample.location_count = count;
    return sample;
}

struct profile *hiding_apply(const struct hiding *hiding, const struct profile *profile)
{
    struct profile *shown = profile_new();
    g_autoptr(Copier) copier = copier_new(shown, profile);
    copier_take_header(copier);
    copier_take_comments(copier);
    hiding_note(hiding, shown);
    g_autoptr(Hider) hider = hider_new(hiding, profile);
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample whole = profile_sample(profile, number);
        struct sample sample = hider_apply(hider, whole);
        bool emptied = sample.location_count == 0 && whole.location_count > 0;
        copier_add(copier, &sample, emptied ? profile_add_location(shown, FRAME_HIDDEN, "", 0, 0) : NO_ROOT);
    }
    return shown;
}
