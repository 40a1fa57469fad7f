/* A comparison for scripts. */
#include "util/json.h"

#include "diff/formats/formats.h"
#include "diff/formats/wording.h"
#include "diff/measure.h"
#include "diff/versions/traffic.h"

#include <math.h>
#include <string.h>

enum {
    JSON_VERSION = 1
};

static const char *const VERDICTS[] = {
    [VERDICT_PASS] = "pass",
    [VERDICT_REGRESSION] = "regression",
    [VERDICT_UNDECIDED] = "undecided",
    [VERDICT_TOO_FEW_SAMPLES] = "too few samples",
};

static const char *const SCHEDULES[] = {[SCHEDULE_TURNS] = "turns", [SCHEDULE_TWINS] = "twins"};

static json_t *number(double value)
{
    return value == round(value) && fabs(value) <= (double)PROFILE_MAX_TOTAL ? json_integer((json_int_t)value)
                                                                             : json_real(value);
}

static json_t *change_to_json(const struct comparison *comparison, const struct change *change)
{
    double detectable =
        comparison->verdict == VERDICT_TOO_FEW_SAMPLES ? INFINITY : measure_detectable(comparison, change);
    const struct difference *values = &change->values;
    return json_pack("{ss so so so so so so sb ss? so}", "function", change->name[0] ? change->name : change->label,
                     "base", number(values->base), "new", number(values->new), "change",
                     values->base != 0 ? json_real(change_amount(change) / values->base) : json_null(),
                     "standard_error", number(values->error), "p_value", number(change->p_value), "detectable",
                     isfinite(detectable) ? json_real(detectable) : json_null(), "origin", change->origin, "file",
                     change->file, "line", change->file && change->line > 0 ? json_integer(change->line) : json_null());
}

static json_t *side_to_json(const struct comparison *comparison, enum side side)
{
    return json_pack("{sI so}", "runs", (json_int_t)comparison->runs[side]->len, "samples",
                     number(round(comparison->samples[side])));
}

static json_t *endpoints_to_json(const GArray *endpoints)
{
    json_t *list = json_array();
    for (guint index = 0; index < endpoints->len; index++) {
        const struct endpoint_change *row = &g_array_index(endpoints, struct endpoint_change, index);
        json_array_append_new(list, json_pack("{ss? so so so}", "endpoint", row->name[0] ? row->name : NULL, "base",
                                              number(round(row->base)), "new", number(round(row->new)), "traffic",
                                              isfinite(row->traffic) ? number(row->traffic) : json_null()));
    }
    return list;
}

GBytes *verdict_json(const struct comparison *comparison)
{
    json_t *regressions = json_array();
    json_t *others = json_array();
    json_t *suspects = json_array();
    for (guint index = 0; index < comparison->changes->len; index++) {
        const struct change *change = &g_array_index(comparison->changes, struct change, index);
        if (change->suspect && comparison->suspect)
            json_array_append_new(suspects, change_to_json(comparison, change));
        else if (change->significant)
            json_array_append_new(change->regressed ? regressions : others, change_to_json(comparison, change));
    }
    if (comparison->total.regressed)
        json_array_append_new(regressions, change_to_json(comparison, &comparison->total));
    if (comparison->total.suspect && comparison->suspect)
        json_array_append_new(suspects, change_to_json(comparison, &comparison->total));

    g_autofree char *reason = verdict_reason(comparison);
    g_autofree char *filter = verdict_filter(comparison);
    const struct change *typical = verdict_typical(comparison);
    const struct criteria *criteria = &comparison->criteria;
    const char *unit = comparison->unit;
    json_t *units = json_pack("{ss ss ss ss ss}", "base", unit, "new", unit, "standard_error", unit, "change",
                              "fraction", "detectable", "fraction");
    json_t *root =
        json_pack("{si so ss ss? ss ss sb sb so so so so so so so so so sb ss? ss? so}", "version", JSON_VERSION,
                  "units", units, "verdict", VERDICTS[comparison->verdict], "reason", reason, "type", comparison->type,
                  "unit", comparison->unit, "exact", comparison->exact, "normalized", criteria->normalize, "fail_above",
                  criteria->gated ? number(criteria->fail_above) : json_null(), "min_share",
                  number(criteria->min_share), "base", side_to_json(comparison, SIDE_BASE), "new",
                  side_to_json(comparison, SIDE_NEW), "total", change_to_json(comparison, &comparison->total),
                  "regressions", regressions, "other_changes", others, "undecided", suspects, "typical",
                  typical ? change_to_json(comparison, typical) : json_null(), "settled", comparison->settled, "filter",
                  filter, "schedule", SCHEDULES[criteria->schedule], "speed", number(comparison->speed));
    if (comparison->endpoints) {
        json_object_set_new(units, "traffic", json_string("ratio"));
        json_object_set_new(root, "endpoints", endpoints_to_json(comparison->endpoints));
    }
    char *text = json_finish(root);
    return g_bytes_new_take(text, strlen(text));
}
