#include "diff/formats/wording.h"

#include "diff/judge.h"
#include "diff/measure.h"
#include "diff/versions/traffic.h"
#include "profile/comments.h"
#include "profile/labels.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

enum {
    MAX_REGRESSIONS = 15, /* in a table */
    MAX_OTHERS = 10,
    MAX_WITHIN_NOISE = 5, /* shown if they would fail, or nothing is beyond it */
};

#define TYPICAL_SHARE 0.1 /* of the function by which a report says what could have been seen */

static const struct change *first_change(const struct comparison *comparison)
{
    return comparison->changes->len > 0 ? &g_array_index(comparison->changes, struct change, 0) : NULL;
}

const struct change *verdict_lead(const struct comparison *comparison)
{
    const struct change *first = first_change(comparison);
    return first && (first->regressed || first->origin) ? first : &comparison->total;
}

static const char *finding_of(const struct comparison *comparison, const struct change *change)
{
    if (change->regressed)
        return change->origin ? "REGRESSION starts here" : "regression";
    if (change->suspect && comparison->suspect)
        return "UNDECIDED";
    if (!change->significant)
        return change->doubtful ? "may be noise; more runs would tell" : "";
    if (change->values.base == 0 && !change->origin)
        return "new or renamed";
    return change_amount(change) < 0 ? "shrank" : change->origin ? "growth starts here" : "grew";
}

static struct verdict_row row_of(const struct comparison *comparison, const struct change *change)
{
    const struct difference *values = &change->values;
    struct verdict_row row = {change, .finding = finding_of(comparison, change)};
    amount_text(values->base, comparison->unit, row.base);
    amount_text(values->new, comparison->unit, row.new);
    amount_text(values->error, comparison->unit, row.noise);
    if (values->base == 0)
        g_strlcpy(row.change, values->new == 0 ? "none" : "new", AMOUNT_BYTES);
    else
        g_snprintf(row.change, AMOUNT_BYTES, "%+.1f%%", 100 * change_amount(change) / values->base);
    return row;
}

char *verdict_growth(const struct comparison *comparison, const struct change *change)
{
    struct verdict_row row = row_of(comparison, change);
    return g_strdup_printf("%s went from %s to %s (%s)", comparison->type, row.base, row.new, row.change);
}

char *verdict_reason(const struct comparison *comparison)
{
    const struct change *suspect = comparison->suspect;
    if (!suspect)
        return g_strdup(comparison->reason);
    g_autofree char *growth = verdict_growth(comparison, suspect);
    if (!suspect->doubtful)
        return g_strdup_printf("the total %s, but growth above %g%% is not ruled out; %s", growth,
                               100 * comparison->criteria.fail_above, comparison_advice(comparison));
    if (suspect == &comparison->total && comparison->criteria.normalize)
        return g_strdup_printf("the total %s, and --normalize cannot tell slower code from a slower machine or more "
                               "work; run both sides with `rbprof-bpf compare`",
                               growth);
    return g_strdup_printf("in %s, %s, which may be noise; %s", suspect->label, growth, comparison_advice(comparison));
}

char *verdict_headline(const struct comparison *comparison)
{
    g_autofree char *reason = verdict_reason(comparison);
    if (reason)
        return g_strdup_printf("%s: %s", comparison->suspect ? "Undecided" : "Too few samples to decide", reason);
    if (comparison->verdict == VERDICT_REGRESSION) {
        g_autofree char *growth = verdict_growth(comparison, verdict_lead(comparison));
        return g_strdup_printf("Regression in %s: %s", verdict_lead(comparison)->label, growth);
    }
    const struct change *first = first_change(comparison);
    if (comparison->criteria.gated)
        return g_strdup_printf(comparison->settled ? "No regression above %g%% in %s"
                                                   : "Nothing failed, but growth above %g%% in %s is not ruled out",
                               100 * comparison->criteria.fail_above, comparison->type);
    bool changed = comparison->total.significant || (first && first->significant);
    return g_strdup_printf("%s in %s", changed ? "Changes beyond noise" : "No change beyond noise", comparison->type);
}

const struct change *verdict_typical(const struct comparison *comparison)
{
    const struct change *typical = NULL;
    double nearest = INFINITY;
    for (guint index = 0; index < comparison->changes->len; index++) {
        const struct change *change = &g_array_index(comparison->changes, struct change, index);
        double distance = fabs(log(change->values.base / (TYPICAL_SHARE * comparison->total.values.base)));
        if (distance < nearest && change->values.new > 0 && !is_placeholder(change->name)) {
            nearest = distance;
            typical = change;
        }
    }
    return typical;
}

static void add_detectable(GString *text, const struct comparison *comparison, const struct change *change)
{
    double growth = measure_detectable(comparison, change);
    if (isfinite(growth))
        g_string_append_printf(text, growth < 0.1 ? "+%.2g%%" : "+%.0f%%", 100 * growth);
    else
        g_string_append(text, "none");
}

static void add_sensitivity(GString *text, const struct comparison *comparison)
{
    if (((const struct run *)comparison->runs[SIDE_NEW]->pdata[0])->of_holders)
        return;
    if (comparison->exact && comparison->total.values.error == 0) {
        g_string_append(text, " One more object would show, but for the VM's caches and strings that may be interned.");
        return;
    }
    g_string_append(text, " Least growth that these runs could prove: ");
    add_detectable(text, comparison, &comparison->total);
    g_string_append(text, " in the total");
    const struct change *typical = verdict_typical(comparison);
    if (typical) {
        g_string_append(text, ", ");
        add_detectable(text, comparison, typical);
        g_string_append_printf(text, " in a function with %.0f%% of it",
                               100 * typical->values.base / comparison->total.values.base);
    }
    g_string_append_c(text, '.');
}

char *verdict_filter(const struct comparison *comparison)
{
    g_autofree char *base = profile_filter_note(((const struct run *)comparison->runs[SIDE_BASE]->pdata[0])->profile);
    g_autofree char *new = profile_filter_note(((const struct run *)comparison->runs[SIDE_NEW]->pdata[0])->profile);
    if (g_strcmp0(base, new) == 0)
        return g_steal_pointer(&base);
    return g_strdup_printf(comparison->endpoints ? "the base is %s, and the new side is %s"
                                                 : "the base's first run is %s, and the new side's is %s",
                           base ? base : "whole", new ? new : "whole");
}

/* Replaces the text. */
static void word_periods(GString *text, const struct comparison *comparison)
{
    g_string_printf(text, "Base: %.0f samples. New: %.0f samples. ", comparison->samples[SIDE_BASE],
                    comparison->samples[SIDE_NEW]);
    g_string_append(text,
                    type_is_held_memory(comparison->type)
                        ? "Both are scaled to the same number of processes."
                        : "Both are scaled to the same traffic at each endpoint, which is judged by its code that "
                          "did not change; if all of it changed alike, that shows as traffic.");
    guint lone = 0;
    for (guint index = 0; index < comparison->endpoints->len; index++)
        lone += !isnormal(g_array_index(comparison->endpoints, struct endpoint_change, index).traffic);
    if (lone > 0)
        g_string_append_printf(text, " Left out: %u endpoint%s that one side lacks.", lone, plural(lone, "s"));
}

char *verdict_method(const struct comparison *comparison)
{
    static const char *const SCHEDULES[] = {
        [SCHEDULE_UNKNOWN] = "",
        [SCHEDULE_TURNS] = " The sides ran by turns.",
        [SCHEDULE_TWINS] = " The sides ran at once, on one core.",
    };
    guint bases = comparison->runs[SIDE_BASE]->len;
    guint news = comparison->runs[SIDE_NEW]->len;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "Base: %u run%s, %.0f samples. New: %u run%s, %.0f samples.%s", bases, plural(bases, "s"),
                    comparison->samples[SIDE_BASE], news, plural(news, "s"), comparison->samples[SIDE_NEW],
                    SCHEDULES[comparison->criteria.schedule]);
    if (comparison->endpoints)
        word_periods(text, comparison);
    g_autofree char *filter = verdict_filter(comparison);
    if (filter)
        g_string_append_printf(text, " Only a part is compared: %s.", filter);
    if (comparison->verdict == VERDICT_TOO_FEW_SAMPLES)
        return g_string_free(text, FALSE);
    if (comparison->exact)
        g_string_append(text, " The counts are exact.");
    else if (bases + news == 2 && !comparison->endpoints)
        g_string_append_printf(text, " One run cannot show the spread between runs, so ±%g%% is allowed for it.",
                               100 * comparison->design.assumed_spread);
    if (comparison->criteria.normalize)
        g_string_append_printf(text, " The new side's functions are divided by %.2f, and its total is not.",
                               comparison->speed);
    add_sensitivity(text, comparison);
    return g_string_free(text, FALSE);
}

GArray *verdict_rows(const struct comparison *comparison, uint32_t *omitted)
{
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct verdict_row));
    uint32_t regressions = 0;
    uint32_t others = 0;
    uint32_t within_noise = 0;
    for (guint index = 0; index < comparison->changes->len; index++) {
        struct change *change = &g_array_index(comparison->changes, struct change, index);
        bool all_within_noise = !g_array_index(comparison->changes, struct change, 0).significant;
        bool shown = false;
        if (change->regressed)
            shown = ++regressions <= MAX_REGRESSIONS;
        else if (change->significant)
            shown = ++others <= MAX_OTHERS;
        else if (change->doubtful || (all_within_noise && change_amount(change) != 0))
            shown = ++within_noise <= MAX_WITHIN_NOISE;
        if (shown)
            g_array_append_vals(rows, (struct verdict_row[]){row_of(comparison, change)}, 1);
    }
    *omitted = regressions - MIN(regressions, MAX_REGRESSIONS);
    return g_array_append_vals(rows, (struct verdict_row[]){row_of(comparison, &comparison->total)}, 1);
}
