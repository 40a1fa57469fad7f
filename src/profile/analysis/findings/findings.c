#include "profile/analysis/findings/findings.h"

#include "profile/comments.h"
#include "profile/labels.h"

#include <math.h>
#include <string.h>

#define OTHER_WAITS (ACTIVITY_ANY & ~(ACTIVITY_ON_CPU | ACTIVITY_GVL_QUEUE | ACTIVITY_DATABASE))

/* The least shares of their wholes that are worth a finding. */
#define ROW_SHARE 0.01
#define WAIT_SHARE 0.02
#define EXCEPTIONS_SHARE 0.02
#define GVL_SHARE 0.05
#define CPU_QUEUE_SHARE 0.1
#define GC_SHARE 0.1
#define HOLDER_SHARE 0.1
#define PART_SHARE 0.1

#define LEAST_NS_WITHOUT_JIT (SECOND_NS / 2) /* a process may enable one just before it ends, unseen */

enum {
    LEAST_STANDARD_ERRORS = 3,
    LEAST_ERRORS_OF_A_METHOD = 2,
    MANY_WAITS = 100,
    LEAST_WAITS_FOR_A_MEAN = 5,
    MOST_ROWS = 10,
    LEAST_PAGE_BYTES = 1000 * 1000,
    LINES_EXAMINED = 32, /* of each kind of wait */
};

struct finder {
    const struct breakdown *breakdown;
    GArray *findings;
    struct sampled_sum wholes[WHOLE_TYPE];
};

static bool is_share(struct sampled_sum part, struct sampled_sum whole, double share)
{
    return part.value > 0 && (double)part.value >= share * (double)whole.value;
}

static bool is_above_noise(struct sampled_sum sum, int standard_errors)
{
    return (double)sum.value >= standard_errors * sqrt(sampling_variance_of(sum.error));
}

static bool matters(struct sampled_sum part, struct sampled_sum whole, double share)
{
    return is_share(part, whole, share) && part.value >= LEAST_NS && is_above_noise(part, LEAST_STANDARD_ERRORS);
}

static struct sampled_sum sum_of(const struct finder *finder, struct query query, enum measure measure)
{
    return breakdown_sum(finder->breakdown, &query).sums[measure];
}

/* The largest that has a name, if it has that share of the query's time. */
static struct tally leader_of(const struct finder *finder, const struct query *query, enum facet facet,
                              enum measure measure, double share)
{
    g_autoptr(GArray) ranking = breakdown_rank(finder->breakdown, query, facet, measure);
    for (guint index = 0; index < ranking->len; index++) {
        const struct tally *tally = &g_array_index(ranking, struct tally, index);
        if (tally->name[0] && is_share(tally->sums[measure], sum_of(finder, *query, measure), share))
            return *tally;
        if (tally->name[0])
            break;
    }
    return (struct tally){.name = ""};
}

static struct finding finding_new(const struct finder *finder, enum finding_kind kind, struct sampled_sum amount,
                                  enum whole whole)
{
    return (struct finding){kind,       amount,       finder->wholes[whole], whole,
                            .name = "", .line = "",   .method = "",          .call = "",
                            .peer = "", .within = "", .holder_line = "",     .statement = ""};
}

static void place_at(const struct finder *finder, struct finding *finding, struct query query, const char *line,
                     enum measure measure)
{
    finding->line = query.values[FACET_LINE] = line;
    finding->method = leader_of(finder, &query, FACET_METHOD, measure, 0).name;
    finding->call = leader_of(finder, &query, FACET_CALL, measure, MOST).name;
}

static void place_at_leader(const struct finder *finder, struct finding *finding, const struct query *query,
                            enum measure measure, double share)
{
    struct tally leader = leader_of(finder, query, FACET_LINE, measure, share);
    finding->at_line = leader.sums[measure];
    finding->at_all_lines = sum_of(finder, *query, measure);
    if (leader.name[0])
        place_at(finder, finding, *query, leader.name, measure);
}

static void find_other_parts(const struct finder *finder, struct finding *endpoint)
{
    struct named_part *parts = endpoint->other_parts;
    for (enum activity activity = ACTIVITY_RUNNING; activity & ACTIVITY_ANY; activity <<= 1) {
        if (!(activity & OTHER_WAITS) || activity == ACTIVITY_OTHER_WAIT)
            continue;
        struct named_part part = {
            activity, sum_of(finder, (struct query){activity, .values[FACET_ENDPOINT] = endpoint->name}, MEASURE_WALL)};
        if (!matters(part.time, endpoint->amount, PART_SHARE) || part.time.value <= parts[1].time.value)
            continue;
        bool is_largest = part.time.value > parts[0].time.value;
        parts[1] = is_largest ? parts[0] : part;
        parts[0] = is_largest ? part : parts[0];
    }
}

static void find_endpoints(struct finder *finder, const struct finding_filters *on_cpu)
{
    static const enum activity PARTS[TIME_PARTS] = {
        [PART_CPU] = ACTIVITY_RUNNING | ACTIVITY_RAISING,
        [PART_GC] = ACTIVITY_GC,
        [PART_GVL] = ACTIVITY_GVL_QUEUE,
        [PART_DATABASE] = ACTIVITY_DATABASE,
        [PART_OTHER] = OTHER_WAITS,
    };
    bool by_wall = finder->wholes[WHOLE_REQUEST_TIME].value > 0;
    enum measure measure = by_wall ? MEASURE_WALL : MEASURE_CPU;
    g_autoptr(GArray) ranking =
        breakdown_rank(finder->breakdown, &(struct query){ACTIVITY_ANY, .in_endpoints = true}, FACET_ENDPOINT, measure);
    for (guint index = 0; index < MIN(ranking->len, MOST_ROWS); index++) {
        const struct tally *tally = &g_array_index(ranking, struct tally, index);
        struct finding finding =
            finding_new(finder, FINDING_ENDPOINT, tally->sums[measure], by_wall ? WHOLE_REQUEST_TIME : WHOLE_CPU_TIME);
        if (!matters(finding.amount, finding.whole, index < MOST_ROWS / 2 ? 0 : ROW_SHARE))
            break;
        finding.name = tally->name;
        finding.others = ranking->len - index - 1;
        finding.filters = by_wall ? (struct finding_filters){TYPE_WALL_TIME, ACTIVITY_ANY, .app_lines = true} : *on_cpu;
        finding.filters.group_by = LABEL_ENDPOINT;
        find_other_parts(finder, &finding);
        for (size_t part = 0; part < TIME_PARTS; part++)
            finding.parts[part] =
                sum_of(finder, (struct query){PARTS[part], true, .values[FACET_ENDPOINT] = tally->name}, measure);
        g_array_append_val(finder->findings, finding);
    }
}

static void find_lines(struct finder *finder, const struct finding_filters *on_cpu)
{
    struct query query = {.activities = ACTIVITY_ANY};
    g_autoptr(GArray) ranking = breakdown_rank(finder->breakdown, &query, FACET_LINE, MEASURE_CPU);
    for (guint index = 0; index < MIN(ranking->len, MOST_ROWS); index++) {
        const struct tally *tally = &g_array_index(ranking, struct tally, index);
        struct finding finding = finding_new(finder, FINDING_LINE, tally->sums[MEASURE_CPU], WHOLE_CPU_TIME);
        if (!tally->name[0] || !matters(finding.amount, finding.whole, ROW_SHARE))
            continue;
        place_at(finder, &finding, query, tally->name, MEASURE_CPU);
        struct query raising = {ACTIVITY_RAISING, .values[FACET_LINE] = tally->name};
        if (is_share(sum_of(finder, raising, MEASURE_CPU), finding.amount, MOST))
            finding.activity = ACTIVITY_RAISING;
        finding.filters = *on_cpu;
        g_array_append_val(finder->findings, finding);
    }
}

static void set_waits(struct finding *finding, struct wait_sum waits)
{
    finding->waits = waits;
    if (waits.polled_ns == 0)
        finding->wait_count = waits.count;
    else if (waits.count >= LEAST_WAITS_FOR_A_MEAN && wait_mean_ns(waits) > 0)
        finding->wait_count = waits.count + waits.polled_ns / wait_mean_ns(waits);
}

struct wait_kind {
    enum activity activity;
    enum finding_kind when_long;
};

static void examine_waits(struct finder *finder, const struct wait_kind *kind, const struct tally *tally)
{
    struct finding finding = finding_new(finder, kind->when_long, tally->sums[MEASURE_WALL], WHOLE_BUSY_TIME);
    struct query query = {kind->activity, .values[FACET_LINE] = tally->name};
    set_waits(&finding, tally->waits);
    finding.within = leader_of(finder, &query, FACET_WITHIN, MEASURE_WALL, MOST).name;
    bool many = finding.wait_count >= MANY_WAITS;
    if (kind->activity == ACTIVITY_DATABASE && finding.within[0] && (many || finding.wait_count == 0))
        finding.kind = FINDING_QUERY_LOOP;
    else if (many && wait_mean_ns(tally->waits) < SHORT_WAIT_NS)
        finding.kind = FINDING_SHORT_WAITS;
    bool repeats = finding.kind != kind->when_long;
    /* Each round trip also costs CPU time and a turn in the GVL's queue, which are often more than the wait itself. */
    struct query with_turns = query;
    with_turns.activities |= repeats ? ACTIVITY_ON_CPU | ACTIVITY_GVL_QUEUE : 0;
    if (!matters(finding.amount, finding.whole, 0) ||
        !is_share(sum_of(finder, with_turns, MEASURE_WALL), finding.whole, repeats ? ROW_SHARE : WAIT_SHARE))
        return;

    place_at(finder, &finding, query, tally->name, MEASURE_WALL);
    finding.activity = kind->activity;
    struct tally peer = leader_of(finder, &query, FACET_PEER, MEASURE_WALL, MOST);
    finding.peer = peer.name;
    finding.has_other_peers = !is_share(peer.sums[MEASURE_WALL], finding.amount, NEARLY_ALL);
    finding.filters = (struct finding_filters){TYPE_WALL_TIME, kind->activity, .app_lines = tally->name[0]};
    struct tally statement = leader_of(finder, &query, FACET_SQL, MEASURE_WALL, MOST);
    finding.statement = statement.name;
    /* Groups would divide the figure of a line that has other statements too. */
    if (statement.sums[MEASURE_WALL].value == finding.amount.value)
        finding.filters.group_by = LABEL_SQL;
    g_array_append_val(finder->findings, finding);
}

static void find_waits(struct finder *finder)
{
    static const struct wait_kind KINDS[] = {
        {ACTIVITY_DATABASE, FINDING_SLOW_QUERIES}, {ACTIVITY_NETWORK, FINDING_SLOW_CALLS},
        {ACTIVITY_SLEEP, FINDING_OTHER_WAITS},     {ACTIVITY_LOCK, FINDING_OTHER_WAITS},
        {ACTIVITY_DISK, FINDING_OTHER_WAITS},      {ACTIVITY_OTHER_WAIT, FINDING_OTHER_WAITS},
    };
    for (const struct wait_kind *kind = KINDS; kind < KINDS + G_N_ELEMENTS(KINDS); kind++) {
        g_autoptr(GArray) ranking =
            breakdown_rank(finder->breakdown, &(struct query){.activities = kind->activity}, FACET_LINE, MEASURE_WALL);
        for (guint index = 0; index < MIN(ranking->len, LINES_EXAMINED); index++)
            examine_waits(finder, kind, &g_array_index(ranking, struct tally, index));
    }
}

static void find_pool(struct finder *finder)
{
    struct query query = {.activities = ACTIVITY_POOL};
    struct tally sum = breakdown_sum(finder->breakdown, &query);
    struct finding finding = finding_new(finder, FINDING_POOL, sum.sums[MEASURE_WALL], WHOLE_BUSY_TIME);
    if (!matters(finding.amount, finding.whole, WAIT_SHARE))
        return;
    place_at_leader(finder, &finding, &query, MEASURE_WALL, 0);
    finding.activity = ACTIVITY_POOL;
    set_waits(&finding, sum.waits);
    finding.filters = (struct finding_filters){TYPE_WALL_TIME, ACTIVITY_POOL, .app_lines = finding.line[0]};
    struct query holding = {OTHER_WAITS & ~(ACTIVITY_POOL | ACTIVITY_CPU_QUEUE),
                            .values[FACET_WITHIN] = WITHIN_TRANSACTION};
    struct tally holder = leader_of(finder, &holding, FACET_LINE, MEASURE_WALL, 0);
    if (matters(holder.sums[MEASURE_WALL], finding.amount, HOLDER_SHARE)) {
        finding.holder_line = holder.name;
        finding.holder_waits = holder.sums[MEASURE_WALL];
    }
    g_array_append_val(finder->findings, finding);
}

static void find_exceptions(struct finder *finder, const struct finding_filters *on_cpu)
{
    struct query query = {.activities = ACTIVITY_RAISING};
    struct finding finding =
        finding_new(finder, FINDING_EXCEPTIONS, sum_of(finder, query, MEASURE_CPU), WHOLE_CPU_TIME);
    if (!matters(finding.amount, finding.whole, EXCEPTIONS_SHARE))
        return;
    place_at_leader(finder, &finding, &query, MEASURE_CPU, 0);
    finding.filters = (struct finding_filters){on_cpu->type, ACTIVITY_RAISING, .app_lines = finding.line[0]};
    g_array_append_val(finder->findings, finding);
}

/* Under Puma, a small share is a finding too. */
static void find_gvl(struct finder *finder)
{
    bool in_requests = finder->wholes[WHOLE_REQUEST_TIME].value > 0;
    struct finding finding = finding_new(
        finder, FINDING_GVL, sum_of(finder, (struct query){ACTIVITY_GVL_QUEUE, in_requests, {0}}, MEASURE_WALL),
        in_requests ? WHOLE_REQUEST_TIME : WHOLE_BUSY_TIME);
    struct query on_puma = {ACTIVITY_ANY, in_requests, .values[FACET_REQUEST] = REQUEST_ON_PUMA};
    finding.on_puma = matters(sum_of(finder, on_puma, MEASURE_WALL), finding.whole, MOST);
    if (!matters(finding.amount, finding.whole, finding.on_puma ? 0 : GVL_SHARE))
        return;
    finding.lacks_cpus = sum_of(finder, (struct query){.activities = ACTIVITY_CPU_QUEUE}, MEASURE_WALL).value >
                         finder->wholes[WHOLE_CPU_TIME].value;
    place_at_leader(finder, &finding, &(struct query){.activities = ACTIVITY_ANY}, MEASURE_GVL_HELD, HOLDER_SHARE);
    finding.filters = (struct finding_filters){TYPE_WALL_TIME, ACTIVITY_GVL_QUEUE, in_requests,
                                               .group_by = in_requests ? LABEL_ENDPOINT : LABEL_THREAD_NAME};
    g_array_append_val(finder->findings, finding);
}

static void find_cpu_queue(struct finder *finder)
{
    struct finding finding =
        finding_new(finder, FINDING_CPU_QUEUE,
                    sum_of(finder, (struct query){.activities = ACTIVITY_CPU_QUEUE}, MEASURE_WALL), WHOLE_BUSY_TIME);
    finding.filters = (struct finding_filters){TYPE_WALL_TIME, ACTIVITY_CPU_QUEUE, .group_by = LABEL_THREAD_NAME};
    if (matters(finding.amount, finding.whole, CPU_QUEUE_SHARE))
        g_array_append_val(finder->findings, finding);
}

static void find_gc(struct finder *finder, const struct finding_filters *on_cpu)
{
    struct query query = {.activities = ACTIVITY_GC};
    struct finding finding = finding_new(finder, FINDING_GC, sum_of(finder, query, MEASURE_CPU), WHOLE_CPU_TIME);
    if (!matters(finding.amount, finding.whole, GC_SHARE))
        return;
    place_at_leader(finder, &finding, &query, MEASURE_CPU, HOLDER_SHARE);
    finding.filters = (struct finding_filters){on_cpu->type, ACTIVITY_GC, .app_lines = finding.line[0]};
    g_array_append_val(finder->findings, finding);
}

static void find_jit(struct finder *finder)
{
    struct tally leader = leader_of(finder, &(struct query){.activities = ACTIVITY_ANY}, FACET_JIT, MEASURE_CPU, MOST);
    struct finding finding = finding_new(finder, FINDING_JIT, leader.sums[MEASURE_CPU], WHOLE_CPU_TIME);
    finding.name = leader.name;
    if (leader.name[0] && (strcmp(leader.name, JIT_NONE) != 0 || finding.amount.value >= (int64_t)LEAST_NS_WITHOUT_JIT))
        g_array_append_val(finder->findings, finding);
}

static void find_methods(struct finder *finder, struct digest *digest)
{
    g_autoptr(GArray) ranking = digest_methods(digest);
    const struct digest_totals *totals = digest_totals(digest);
    for (guint index = 0; index < MIN(ranking->len, MOST_ROWS); index++) {
        const struct ranked_method *method = &g_array_index(ranking, struct ranked_method, index);
        struct finding finding = finding_new(finder, FINDING_METHOD, method->self, WHOLE_CPU_TIME);
        finding.whole = totals->sum;
        finding.whole_kind = WHOLE_TYPE;
        finding.name = method->label;
        finding.total = method->total;
        finding.filters.type = totals->type;
        /* The hottest is given however few its samples. */
        if (method->self.value > 0 && (index == 0 || is_above_noise(method->self, LEAST_ERRORS_OF_A_METHOD)))
            g_array_append_val(finder->findings, finding);
    }
}

static void find_retained(struct finder *finder, const struct digest *digest, enum retention kind)
{
    const struct retained *retained = digest_retained(digest, kind);
    if (kind != RETAINED_OBJECTS && retained && retained->sum.value < LEAST_PAGE_BYTES)
        return;
    for (guint index = 0; retained && index < MIN(retained->lines->len, MOST_ROWS); index++) {
        const struct retained_line *line = &g_array_index(retained->lines, struct retained_line, index);
        struct finding finding = finding_new(finder, (enum finding_kind)kind, line->amount, WHOLE_CPU_TIME);
        finding.whole = retained->sum;
        finding.line = line->line;
        finding.method = line->method;
        finding.filters = (struct finding_filters){retained->type, .app_lines = true, .page = retained->page};
        finding.name = line->endpoint;
        if (index == 0 || is_share(finding.amount, finding.whole, ROW_SHARE))
            g_array_append_val(finder->findings, finding);
    }
}

static gint compare_findings(gconstpointer left, gconstpointer right)
{
    const struct finding *a = left;
    const struct finding *b = right;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    return (a->amount.value < b->amount.value) - (a->amount.value > b->amount.value);
}

GArray *findings_of(struct digest *digest)
{
    struct finder finder = {digest_breakdown(digest), .findings = g_array_new(FALSE, FALSE, sizeof(struct finding))};
    struct tally all = breakdown_sum(finder.breakdown, &(struct query){.activities = ACTIVITY_ANY});
    finder.wholes[WHOLE_CPU_TIME] = all.sums[MEASURE_CPU];
    finder.wholes[WHOLE_BUSY_TIME] = all.sums[MEASURE_WALL];
    finder.wholes[WHOLE_REQUEST_TIME] = sum_of(&finder, (struct query){ACTIVITY_ANY, true, {0}}, MEASURE_WALL);
    struct finding_filters on_cpu = {TYPE_CPU_TIME, .app_lines = true};
    if (!digest_totals(digest)->has_cpu_time)
        on_cpu = (struct finding_filters){TYPE_WALL_TIME, ACTIVITY_ON_CPU, .app_lines = true};

    for (enum retention kind = 0; kind < RETENTIONS; kind++)
        find_retained(&finder, digest, kind);
    find_endpoints(&finder, &on_cpu);
    find_lines(&finder, &on_cpu);
    find_waits(&finder);
    find_pool(&finder);
    find_exceptions(&finder, &on_cpu);
    find_gvl(&finder);
    find_cpu_queue(&finder);
    find_gc(&finder, &on_cpu);
    find_jit(&finder);
    find_methods(&finder, digest);
    g_array_sort(finder.findings, compare_findings);
    return finder.findings;
}
