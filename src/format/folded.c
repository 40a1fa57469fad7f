/* Folded stacks, for flame graph tools: a line for each stack of names, root first, and then its value. */
#include "format/format.h"
#include "profile/comments.h"
#include "profile/function_table.h"
#include "util/interner.h"
#include "util/text.h"

#include <inttypes.h>
#include <string.h>

/* A name must not end its frame or its line. */
static char *escaped(const char *name)
{
    g_autofree char *safe = text_for_terminal(name);
    GString *text = g_string_new(safe);
    g_string_replace(text, ";", "\\x3b", 0);
    return g_string_free(text, FALSE);
}

/* Samples that differ only in their lines or labels become one stack. Gives a map from its functions to its value. */
static struct interner *fold(const struct view *view, const uint32_t *functions)
{
    struct interner *stacks = interner_new_map(sizeof(int64_t));
    g_autoptr(GArray) names = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (uint32_t number = 0; number < profile_sample_count(view->profile); number++) {
        struct sample sample = profile_sample(view->profile, number);
        if (sample.values[view->type] == 0)
            continue;
        g_array_set_size(names, (guint)sample.location_count);
        for (guint depth = 0; depth < names->len; depth++)
            g_array_index(names, uint32_t, names->len - 1 - depth) = functions[sample.locations[depth]];
        int64_t *value = interner_value_for(stacks, names->data, names->len * sizeof(uint32_t));
        *value += sample.values[view->type];
    }
    return stacks;
}

static size_t bytes_of_names(const struct interner *stacks, const GPtrArray *texts)
{
    g_autofree size_t *lengths = g_new(size_t, texts->len);
    for (guint function = 0; function < texts->len; function++)
        lengths[function] = strlen(texts->pdata[function]) + 1;
    size_t bytes = 0;
    for (uint32_t stack = 0; stack < interner_count(stacks); stack++) {
        size_t length;
        const uint32_t *functions = interner_get(stacks, stack, &length);
        for (size_t depth = 0; depth < length / sizeof(*functions); depth++)
            bytes += lengths[functions[depth]];
    }
    return bytes;
}

static GBytes *write_stacks(const struct view *view, const struct interner *stacks, const GPtrArray *texts)
{
    GString *folded = g_string_new(NULL);
    /* The format has no comments, so to a tool that does not skip this line it is a stack that weighs nothing. */
    g_autofree char *filter = profile_filter_note(view->profile);
    g_autofree char *note = filter ? escaped(g_strdelimit(filter, ";", ',')) : NULL;
    if (note)
        g_string_append_printf(folded, "# %s 0\n", note);
    for (uint32_t stack = 0; stack < interner_count(stacks); stack++) {
        size_t length;
        const uint32_t *functions = interner_get(stacks, stack, &length);
        for (size_t depth = 0; depth < length / sizeof(*functions); depth++) {
            if (depth > 0)
                g_string_append_c(folded, ';');
            g_string_append(folded, texts->pdata[functions[depth]]);
        }
        g_string_append_printf(folded, "%s %" PRId64 "\n", length ? "" : FRAME_NO_STACK,
                               *(const int64_t *)interner_value(stacks, stack));
    }
    return g_string_free_to_bytes(folded);
}

GBytes *folded_encode(const struct view *view)
{
    g_autoptr(FunctionTable) functions = function_table_new(&view->profile, 1);
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    for (uint32_t function = 0; function < function_table_count(functions); function++)
        g_ptr_array_add(texts, escaped(function_table_get(functions, function)->label));
    g_autoptr(Interner) stacks = fold(view, function_table_numbers(functions, 0));
    return bytes_of_names(stacks, texts) <= format_limit(view->profile) ? write_stacks(view, stacks, texts) : NULL;
}
