/* A comparison as an interactive page: the verdict, over a flame graph of both sides. */
#include "diff/formats/formats.h"
#include "format/html/page.h"
#include "profile/copy.h"

static const char *const OUTCOMES[] = {
    [VERDICT_PASS] = "pass",
    [VERDICT_REGRESSION] = "regression",
    [VERDICT_UNDECIDED] = "undecided",
    [VERDICT_TOO_FEW_SAMPLES] = "undecided",
};

static json_t *row_to_json(const struct comparison *comparison, const struct change *change)
{
    struct cells cells = verdict_cells(comparison, change);
    const char *trend = !change->significant ? "same" : change_amount(change) > 0 ? "grew" : "shrank";
    return json_pack("{so sb ss ss ss ss ss ss}", "name", page_text(change->label), "total",
                     change == &comparison->total, "base", cells.base, "new", cells.new, "change", cells.change,
                     "noise", cells.noise, "finding", cells.finding, "trend", trend);
}

static json_t *verdict_to_json(const struct comparison *comparison)
{
    uint32_t omitted = 0;
    json_t *rows = json_array();
    if (comparison->verdict != VERDICT_TOO_FEW_SAMPLES) {
        g_autoptr(GPtrArray) changes = verdict_rows(comparison, &omitted);
        for (guint index = 0; index < changes->len; index++)
            json_array_append_new(rows, row_to_json(comparison, changes->pdata[index]));
    }
    g_autofree char *headline = verdict_headline(comparison);
    g_autofree char *method = verdict_method(comparison);
    bool ungated = comparison->verdict == VERDICT_PASS && !comparison->criteria.gated;
    return json_pack("{ss so so so sI}", "outcome", ungated ? "ungated" : OUTCOMES[comparison->verdict], "headline",
                     page_text(headline), "method", page_text(method), "rows", rows, "omitted", (json_int_t)omitted);
}

static void free_profile(gpointer profile)
{
    profile_free(profile);
}

static struct profile *with_gc_apart(const struct profile *profile)
{
    struct profile *copy = profile_new();
    g_autoptr(Copier) copier = copier_new(copy, profile);
    copier_take_header(copier);
    copier_take_comments(copier);
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = sample_without_gc_callers(profile, profile_sample(profile, number));
        copier_add(copier, &sample, NO_ROOT);
    }
    return copy;
}

/* As in the verdict, a side is the mean of its scaled runs, and the collector has no caller. */
static json_t *stacks_to_json(const struct comparison *comparison)
{
    g_autoptr(GArray) sources = g_array_new(FALSE, FALSE, sizeof(struct page_source));
    g_autoptr(GPtrArray) copies = g_ptr_array_new_with_free_func(free_profile);
    for (size_t side = SIDES; side-- > 0;) { /* the new side first, so that a frame has its present file and line */
        const GPtrArray *runs = comparison->runs[side];
        for (guint index = 0; index < runs->len; index++) {
            const struct run *run = runs->pdata[index];
            struct profile *copy = with_gc_apart(run->profile);
            g_ptr_array_add(copies, copy);
            struct page_source source = {copy, run->type, run->scale / runs->len, side == SIDE_BASE};
            g_array_append_val(sources, source);
        }
    }
    return page_stacks(&g_array_index(sources, struct page_source, 0), sources->len, 1, true);
}

GBytes *verdict_html(const struct comparison *comparison)
{
    return page_encode(json_pack("{s[] s[o] si so so}", "facts", "types", page_type(comparison->type, comparison->unit),
                                 "type", 0, "stacks", stacks_to_json(comparison), "verdict",
                                 verdict_to_json(comparison)));
}
