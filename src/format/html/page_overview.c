/* The page's first screen: the summary's findings, each with the filters that show it in the graph. */
#include "format/amounts.h"
#include "format/html/page.h"
#include "format/summary/holders.h"
#include "format/summary/summary.h"
#include "profile/labels.h"

enum {
    MOST_OF_A_KIND = 10
};

/* A kind without one is a sentence. */
static const char *const SECTIONS[FINDING_KINDS] = {
    [FINDING_RETAINED] = "retained",  [FINDING_NEW_PAGES] = "growth", [FINDING_COPIED_PAGES] = "copied",
    [FINDING_ENDPOINT] = "endpoints", [FINDING_LINE] = "lines",       [FINDING_METHOD] = "methods",
};

/* Under the name of each label, the values that pass. */
static json_t *labels_of(const struct finding *finding)
{
    json_t *labels = json_object();
    json_t *activities = json_array();
    for (enum activity activity = ACTIVITY_RUNNING; activity <= ACTIVITY_IDLE; activity <<= 1)
        if (finding->filters.activities & activity)
            json_array_append_new(activities, json_string(activity_name(activity)));
    json_object_set_new(labels, LABEL_ACTIVITY, activities);
    if (finding->filters.page)
        json_object_set_new(labels, LABEL_PAGE, json_pack("[s]", finding->filters.page));
    if (finding->kind == FINDING_ENDPOINT)
        json_object_set_new(labels, LABEL_ENDPOINT, json_pack("[o]", page_text(finding->name)));
    return labels;
}

static json_t *link_of(const struct finding *finding)
{
    /* The GVL's line is where its holders ran, which is not among the samples of those that waited. */
    bool at_line = finding->kind != FINDING_GVL;
    const char *group = finding->kind == FINDING_ENDPOINT ? NULL : finding->filters.group_by;
    return json_pack("{so so sb so so so}", "type", page_text(finding->filters.type), "only", labels_of(finding),
                     "inEndpoints", finding->filters.in_endpoints, "group", page_text(group ? group : ""), "line",
                     page_text(at_line ? finding->line : ""), "method",
                     page_text(finding->kind == FINDING_METHOD ? finding->name : ""));
}

/* Takes the text. */
static json_t *lines_of(GString *taken)
{
    g_autoptr(GString) text = taken;
    g_auto(GStrv) lines = g_strsplit(g_strchomp(text->str), "\n", 0);
    json_t *array = json_array();
    for (char **line = lines; *line; line++)
        json_array_append_new(array, json_string(*line));
    return array;
}

static json_t *figure_of(struct sampled_sum part, struct sampled_sum whole, const char *unit)
{
    struct estimate_text text = estimate_text(part, whole, unit);
    return json_pack("{ss ss ss sf}", "amount", text.amount, "margin", text.margin, "share", text.share, "fraction",
                     whole.value ? (double)part.value / (double)whole.value : 0.0);
}

static json_t *parts_of(const struct finding *endpoint)
{
    json_t *parts = json_array();
    for (size_t part = 0; part < TIME_PARTS; part++)
        json_array_append_new(parts,
                              json_real((double)endpoint->parts[part].value / (double)MAX(endpoint->amount.value, 1)));
    return parts;
}

static json_t *finding_to_json(const struct digest *digest, const struct finding *finding)
{
    if (!SECTIONS[finding->kind]) {
        GString *text = g_string_new(NULL);
        wording_add_finding(text, digest, finding, false, false);
        return json_pack("{ss so so}", "section", "problems", "text", lines_of(text), "link", link_of(finding));
    }
    const char *unit = finding->kind == FINDING_METHOD ? digest_totals(digest)->unit
                       : finding->kind <= FINDING_COPIED_PAGES
                           ? digest_retained(digest, (enum retention)finding->kind)->unit
                           : "nanoseconds";
    bool named = finding->kind == FINDING_ENDPOINT || finding->kind == FINDING_METHOD;
    g_autofree char *line = wording_short_line(finding->line);
    const char *detail = finding->kind == FINDING_LINE && finding->call[0] ? finding->call : wording_method_of(finding);
    const char *name = named ? finding->name : line[0] ? line : finding->method;
    return json_pack("{ss s[o o] so so* so}", "section", SECTIONS[finding->kind], "text", page_text(name),
                     page_text(named || !line[0] ? "" : detail), "figure",
                     figure_of(finding->amount, finding->whole, unit), "parts",
                     finding->kind == FINDING_ENDPOINT ? parts_of(finding) : NULL, "link", link_of(finding));
}

static json_t *overview_of_holders(const struct profile *profile)
{
    json_t *findings = json_array();
    g_autoptr(GArray) holders = holders_rank(profile, NULL, DEFAULT_HOLDERS);
    for (guint index = 0; index < holders->len; index++) {
        const struct holder *holder = &g_array_index(holders, struct holder, index);
        g_autofree char *phrase = holder_phrase(holder);
        json_array_append_new(findings,
                              json_pack("{ss s[o] s{ss s{} sb ss ss so}}", "section", "holders", "text",
                                        page_text(phrase), "link", "type", TYPE_HEAP_BYTES, "only", "inEndpoints",
                                        false, "group", "", "line", "", "method", page_text(holder->root)));
    }
    return json_pack("{s[] so}", "totals", "findings", findings);
}

json_t *page_overview(const struct profile *profile, uint32_t type)
{
    if (profile_has_holders(profile))
        return overview_of_holders(profile);
    g_autoptr(Digest) digest = digest_new();
    digest_add_labels(digest, profile);
    digest_add_stacks(digest, profile, type);
    g_autoptr(GArray) findings = findings_of(digest);
    const struct finding *jit = NULL;
    guint counts[FINDING_KINDS] = {0};
    json_t *shown = json_array();
    for (guint index = 0; index < findings->len; index++) {
        const struct finding *finding = &g_array_index(findings, struct finding, index);
        if (finding->kind == FINDING_JIT)
            jit = finding;
        else if (counts[finding->kind]++ < MOST_OF_A_KIND)
            json_array_append_new(shown, finding_to_json(digest, finding));
    }
    GString *totals = g_string_new(NULL);
    wording_add_totals(totals, digest, jit);
    if (counts[FINDING_ENDPOINT] == 0)
        wording_add_states(totals, digest);
    summary_add_losses(totals, profile);
    return json_pack("{so so}", "totals", lines_of(totals), "findings", shown);
}
