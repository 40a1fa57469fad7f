/* A comparison as an interactive page: the verdict, over a flame graph of both sides. */
#include "diff/formats/formats.h"
#include "diff/formats/wording.h"
#include "format/html/page.h"
#include "profile/analysis/holders.h"

static const char *const OUTCOMES[] = {
    [VERDICT_PASS] = "pass",
    [VERDICT_REGRESSION] = "regression",
    [VERDICT_UNDECIDED] = "undecided",
    [VERDICT_TOO_FEW_SAMPLES] = "undecided",
};

static json_t *row_to_json(const struct comparison *comparison, const struct verdict_row *row)
{
    const char *trend = !row->of->significant ? "same" : change_amount(row->of) > 0 ? "grew" : "shrank";
    return json_pack("{so sb ss ss ss ss ss ss}", "name", page_text(row->of->label), "total",
                     row->of == &comparison->total, "base", row->base, "new", row->new, "change", row->change, "noise",
                     row->noise, "finding", row->finding, "trend", trend);
}

/* Every change that is beyond noise, in the verdict's order. */
static json_t *changes_to_json(const struct comparison *comparison)
{
    json_t *changes = json_array();
    for (guint index = 0; comparison->verdict != VERDICT_TOO_FEW_SAMPLES && index < comparison->changes->len; index++) {
        const struct change *change = &g_array_index(comparison->changes, struct change, index);
        if (change->significant || change->regressed)
            json_array_append_new(changes,
                                  json_pack("{so sb}", "name", page_text(change->label), "origin", change->origin));
    }
    return changes;
}

static json_t *verdict_to_json(const struct comparison *comparison)
{
    uint32_t omitted = 0;
    json_t *rows = json_array();
    if (comparison->verdict != VERDICT_TOO_FEW_SAMPLES) {
        g_autoptr(GArray) changes = verdict_rows(comparison, &omitted);
        for (guint index = 0; index < changes->len; index++)
            json_array_append_new(rows, row_to_json(comparison, &g_array_index(changes, struct verdict_row, index)));
    }
    g_autofree char *headline = verdict_headline(comparison);
    g_autofree char *method = verdict_method(comparison);
    bool ungated = comparison->verdict == VERDICT_PASS && !comparison->criteria.gated;
    return json_pack("{ss so so so sI so}", "outcome", ungated ? "ungated" : OUTCOMES[comparison->verdict], "headline",
                     page_text(headline), "method", page_text(method), "rows", rows, "omitted", (json_int_t)omitted,
                     "changes", changes_to_json(comparison));
}

static struct sample trim(const void *run, struct sample sample)
{
    return run_trim_sample(run, sample);
}

/* As in the verdict, a side is the mean of its scaled runs, and the collector has no caller. */
static json_t *stacks_to_json(const struct comparison *comparison)
{
    g_autoptr(GArray) sources = g_array_new(FALSE, FALSE, sizeof(struct page_source));
    for (size_t side = SIDES; side-- > 0;) { /* the new side first, so that a frame has its present file and line */
        const GPtrArray *runs = comparison->runs[side];
        for (guint index = 0; index < runs->len; index++) {
            const struct run *run = runs->pdata[index];
            struct page_source source = {run->profile,      &run->type, run->scale / runs->len,
                                         side == SIDE_BASE, trim,       run};
            g_array_append_val(sources, source);
        }
    }
    return page_stacks(&(struct page_content){&g_array_index(sources, struct page_source, 0), sources->len,
                                              .type_count = 1, .comparing = true});
}

GBytes *verdict_html(const struct comparison *comparison)
{
    const struct run *first = comparison->runs[SIDE_NEW]->pdata[0];
    return page_encode(json_pack("{s[] s[o] si so so ss sb sn sn}", "facts", "types",
                                 page_type(comparison->type, comparison->unit), "type", 0, "stacks",
                                 stacks_to_json(comparison), "verdict", verdict_to_json(comparison), "group", "",
                                 "ofHolders", profile_has_holders(first->profile), "overview", "requires"));
}
