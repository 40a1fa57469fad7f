#include "format/summary/wording.h"

#include "format/amounts.h"
#include "profile/comments.h"
#include "profile/labels.h"
#include "profile/provenance.h"
#include "util/text.h"

#include <string.h>

#define NANOSECONDS "nanoseconds"
#define CUT_MARK "…"

/* Of request time. Ruby's time slice is 100 ms, so a request that queues behind one that computes waits that long. */
#define CONTENDED_GVL_SHARE 0.1
#define SLIGHT_GVL_SHARE 0.05

enum {
    PLACE_COLUMNS = 48,
    NAME_COLUMNS = 40,
    MOST_STATES = 3,
    MARGIN_COLUMNS = 7,
    SHARE_MARGIN_COLUMNS = 5,
};

static int columns_of(gunichar character)
{
    return g_unichar_iszerowidth(character) ? 0 : g_unichar_iswide(character) ? 2 : 1;
}

static int width_of(const char *text)
{
    int width = 0;
    for (; *text; text = g_utf8_next_char(text))
        width += columns_of(g_utf8_get_char(text));
    return width;
}

/* A path or a method's name says most at its end. */
static char *last_columns(const char *text, int columns)
{
    g_autofree char *safe = text_for_terminal(text);
    int width = width_of(safe);
    if (width <= columns)
        return g_steal_pointer(&safe);
    const char *start = safe;
    for (; width >= columns; start = g_utf8_next_char(start))
        width -= columns_of(g_utf8_get_char(start));
    return g_strconcat(CUT_MARK, start, NULL);
}

void summary_add_line(GString *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *safe = text_for_terminal(line);
    const char *end = safe + strlen(safe);
    int width = width_of(safe);
    bool too_long = width > SUMMARY_COLUMNS;
    while (too_long && width >= SUMMARY_COLUMNS) {
        end = g_utf8_prev_char(end);
        width -= columns_of(g_utf8_get_char(end));
    }
    g_string_append_printf(text, "%.*s%s\n", (int)(end - safe), safe, too_long ? CUT_MARK : "");
}

/* From the folder at which a Ruby project's own paths usually begin. */
char *wording_short_line(const char *line)
{
    static const char *const FOLDERS[] = {"/app/", "/lib/", "/config/", "/spec/", "/test/"};
    const char *start = provenance_base_name(line);
    for (size_t index = 0; index < G_N_ELEMENTS(FOLDERS) && start == provenance_base_name(line); index++)
        if (g_strrstr(line, FOLDERS[index]))
            start = g_strrstr(line, FOLDERS[index]) + 1;
    return last_columns(start, PLACE_COLUMNS);
}

static double share_of(struct sampled_sum part, struct sampled_sum whole)
{
    return whole.value ? (double)part.value / (double)whole.value : 0;
}

static void add_time(GString *line, struct sampled_sum time)
{
    g_autofree char *phrase = estimate_phrase(time, NANOSECONDS);
    g_string_append(line, phrase);
}

static void add_share(GString *line, struct sampled_sum part, struct sampled_sum whole)
{
    struct estimate_text text = estimate_text(part, whole, "");
    g_string_append_printf(line, "%s%s%s", text.share, text.share_margin[0] ? " " : "", text.share_margin);
}

/* "1.2s ±0.2s, 12% ±2% of CPU time" */
static void add_figure(GString *line, const struct finding *finding)
{
    static const char *const WHOLES[] = {
        [WHOLE_CPU_TIME] = "CPU", [WHOLE_REQUEST_TIME] = "request", [WHOLE_BUSY_TIME] = "busy", [WHOLE_TYPE] = "all"};
    add_time(line, finding->amount);
    add_share(g_string_append(line, ", "), finding->amount, finding->whole);
    g_string_append_printf(line, " of %s time", WHOLES[finding->whole_kind]);
}

static void add_padded(GString *line, const char *text, int columns)
{
    g_string_append_printf(line, " %s%*s", text, MAX(columns - width_of(text), 0), "");
}

static void add_amount_columns(GString *line, const struct finding *finding, const char *unit)
{
    struct estimate_text text = estimate_text(finding->amount, finding->whole, unit);
    g_string_append_printf(line, "%9s", text.amount);
    add_padded(line, text.margin, MARGIN_COLUMNS);
    g_string_append_printf(line, "%6s", text.share);
}

static void add_share_columns(GString *line, struct sampled_sum part, struct sampled_sum whole)
{
    struct estimate_text text = estimate_text(part, whole, "");
    g_string_append_printf(line, "%*s", line->len ? 7 : 8, text.share);
    add_padded(line, text.share_margin, SHARE_MARGIN_COLUMNS);
}

/* If there is a name, and the line has room for it. */
static void add_name(GString *line, const char *before, const char *name)
{
    int room = SUMMARY_COLUMNS - width_of(line->str) - width_of(before);
    g_autofree char *shown = last_columns(name, MAX(room, NAME_COLUMNS / 2));
    if (name[0] && width_of(shown) <= room)
        g_string_append_printf(line, "%s%s", before, shown);
}

static void add_place(GString *line, const char *before, const struct finding *finding)
{
    g_autofree char *place = wording_short_line(finding->line);
    if (place[0])
        g_string_append_printf(line, "%s%s", before, place);
}

/* Action View names a template's method after its path. */
const char *wording_method_of(const struct finding *finding)
{
    const char *in = g_strrstr(finding->method, " in ");
    const char *name = in ? in + strlen(" in ") : finding->method;
    return name[0] == '_' || strstr(name, "#_") || provenance_is_top_level(name) ? "" : name;
}

static void add_leading_line(GString *line, const struct finding *finding)
{
    double share = share_of(finding->at_line, finding->at_all_lines);
    add_place(line, share >= NEARLY_ALL ? ", at " : share >= MOST ? ", mostly at " : ", the most at ", finding);
}

static void word_endpoint(GString *line, const struct finding *finding, bool last)
{
    add_amount_columns(line, finding, NANOSECONDS);
    for (size_t part = 0; part < (finding->whole_kind == WHOLE_CPU_TIME ? PART_GVL : TIME_PARTS); part++)
        g_string_append_printf(line, "%5.0f%%", 100 * share_of(finding->parts[part], finding->amount));
    g_autofree char *name = last_columns(finding->name, PLACE_COLUMNS);
    g_string_append_printf(line, "  %s", name);
    g_autofree char *more =
        last && finding->others > 0 ? g_strdup_printf("  (and %u more)", finding->others) : g_strdup("");
    g_autoptr(GString) other = g_string_new(NULL);
    for (size_t index = 0; index < G_N_ELEMENTS(finding->other_parts) && finding->other_parts[index].activity; index++)
        g_string_append_printf(other, "%s%s %.0f%%",
                               index ? ", " : "  other: ", activity_name(finding->other_parts[index].activity),
                               100 * share_of(finding->other_parts[index].time, finding->amount));
    if (width_of(line->str) + width_of(other->str) + width_of(more) <= SUMMARY_COLUMNS)
        g_string_append(line, other->str);
    g_string_append(line, more);
}

static void word_line(GString *line, const struct finding *finding)
{
    add_amount_columns(line, finding, NANOSECONDS);
    add_place(line, "  ", finding);
    g_autofree char *call = last_columns(finding->call, NAME_COLUMNS);
    g_autofree char *doing = finding->activity == ACTIVITY_RAISING ? g_strdup(", raising exceptions")
                             : call[0]                             ? g_strconcat(", in ", call, NULL)
                                                                   : g_strdup("");
    g_autofree char *method = g_strconcat(" (", wording_method_of(finding), ")", NULL);
    g_autofree char *whole = last_columns(method, SUMMARY_COLUMNS);
    if (wording_method_of(finding)[0] && width_of(line->str) + width_of(whole) + width_of(doing) <= SUMMARY_COLUMNS)
        g_string_append(line, whole);
    g_string_append(line, doing);
}

/* An estimated count has two digits. */
static char *count_phrase(const struct finding *finding)
{
    if (finding->waits.polled_ns == 0 || finding->wait_count == 0)
        return finding->wait_count ? waits_phrase(finding->waits) : NULL;
    int64_t step = 1;
    while (finding->wait_count / step >= 100)
        step *= 10;
    int64_t count = finding->wait_count / step * step;
    g_autofree char *phrase = waits_phrase((struct wait_sum){count, count * wait_mean_ns(finding->waits), 0});
    return g_strconcat("about ", phrase, NULL);
}

static void word_retained(GString *line, const struct finding *finding, const char *unit)
{
    add_amount_columns(line, finding, unit);
    add_place(line, "  ", finding);
    add_name(line, finding->line[0] ? " in " : "  ", finding->line[0] ? wording_method_of(finding) : finding->method);
    add_name(line, ", for ", finding->name);
}

static void add_retained_heading(GString *text, const struct retained *retained)
{
    g_autofree char *whole = estimate_phrase(retained->sum, retained->unit);
    if (!retained->page)
        summary_add_line(text, " retained         share  the lines that made what is still alive, of %s%s", whole,
                         strcmp(retained->type, TYPE_LIVE_OBJECTS) == 0 ? " objects" : "");
    else if (strcmp(retained->page, PAGE_TEXT_NEW) == 0)
        summary_add_line(text, "   growth         share  the lines that made the RSS grow, of %s", whole);
    else
        summary_add_line(text, "   copied         share  the lines that broke copy-on-write after a fork, of %s",
                         whole);
}

static void add_waits(GString *line, const char *title, const struct finding *finding)
{
    g_autofree char *waits = count_phrase(finding);
    g_string_append_printf(line, "%s: ", title);
    add_time(line, finding->amount);
    g_string_append_printf(line, " %s%s", waits ? "in " : "of waits", waits ? waits : "");
}

static void add_awaited(GString *line, const struct finding *finding)
{
    g_autofree char *peer = last_columns(finding->peer, NAME_COLUMNS);
    if (finding->activity == ACTIVITY_DATABASE)
        g_string_append(line, " on the database");
    else if (peer[0])
        g_string_append_printf(line, "%s on %s", finding->has_other_peers ? ", mostly" : "", peer);
    else if (finding->activity == ACTIVITY_NETWORK)
        g_string_append(line, " on the network");
    else if (finding->activity == ACTIVITY_LOCK)
        g_string_append(line, " on a lock");
    else if (finding->activity == ACTIVITY_DISK)
        g_string_append(line, " on the disk");
}

static void word_waits(GString *line, const struct finding *finding)
{
    static const char *const TITLES[FINDING_KINDS] = {[FINDING_QUERY_LOOP] = "N+1 queries",
                                                      [FINDING_SHORT_WAITS] = "Many short waits",
                                                      [FINDING_SLOW_QUERIES] = "Slow queries",
                                                      [FINDING_SLOW_CALLS] = "Slow calls",
                                                      [FINDING_OTHER_WAITS] = "Waits"};
    /* Waits that were not counted, or are few and short, are not known to be slow. */
    bool is_slow = wait_mean_ns(finding->waits) >= SHORT_WAIT_NS;
    bool says_slow = finding->kind == FINDING_SLOW_QUERIES || finding->kind == FINDING_SLOW_CALLS;
    bool is_uncounted_loop = finding->kind == FINDING_QUERY_LOOP && finding->wait_count == 0;
    add_waits(line,
              is_uncounted_loop ? "Possible N+1 queries"
                                : TITLES[says_slow && !is_slow ? FINDING_OTHER_WAITS : finding->kind],
              finding);
    add_awaited(line, finding);
    if (finding->within[0] && (!is_slow || !says_slow || strcmp(finding->within, WITHIN_LOOP) != 0))
        g_string_append_printf(line, ", in a %s", finding->within);
    add_place(line, " at ", finding);
    add_name(line, ", in ", finding->call);
}

/* A line that is too long goes on below from its place, which is the part that a user needs most. */
static void add_wrapped(GString *text, const char *line)
{
    const char *place = width_of(line) > SUMMARY_COLUMNS ? g_strrstr(line, " at ") : NULL;
    if (place)
        summary_add_line(text, "%.*s", (int)(place - line), line);
    summary_add_line(text, "%s%s", place ? " " : "", place ? place : line);
}

static void word_pool(GString *text, GString *line, const struct finding *finding)
{
    add_waits(line, "Starved connection pool", finding);
    add_leading_line(line, finding);
    if (!finding->holder_line[0])
        return;
    add_wrapped(text, line->str);
    add_time(g_string_assign(line, "  Transactions kept their connections through "), finding->holder_waits);
    g_autofree char *place = wording_short_line(finding->holder_line);
    g_string_append_printf(line, " of other waits at %s", place);
}

static void word_gvl(GString *text, GString *line, const struct finding *finding)
{
    double share = share_of(finding->amount, finding->whole);
    bool is_slight = finding->on_puma && share < SLIGHT_GVL_SHARE;
    add_figure(g_string_append(line, "GVL: threads waited "), finding);
    if (is_slight)
        g_string_append(line, ", so Puma's threads hardly slow each other");
    else if (finding->lacks_cpus)
        g_string_append(line, ", while the CPUs were too few");
    else if (finding->on_puma && share >= CONTENDED_GVL_SHARE)
        g_string_append(line, ". Try fewer threads in Puma, and more workers");
    if (!finding->line[0] || is_slight)
        return;
    summary_add_line(text, "%s", line->str);
    add_share(g_string_assign(line, "  The threads that held it spent "), finding->at_line, finding->at_all_lines);
    add_place(line, " of their CPU time at ", finding);
    add_name(line, ", in ", finding->call);
}

static void add_heading(GString *text, const struct digest *digest, const struct finding *finding)
{
    const struct digest_totals *totals = digest_totals(digest);
    bool of_type = finding->whole_kind == WHOLE_TYPE;
    g_autofree char *whole = estimate_phrase(
        of_type && totals->is_counted ? (struct sampled_sum){.value = finding->whole.value} : finding->whole,
        of_type ? totals->unit : NANOSECONDS);
    if (finding->kind <= FINDING_COPIED_PAGES)
        add_retained_heading(text, digest_retained(digest, (enum retention)finding->kind));
    else if (finding->kind == FINDING_ENDPOINT && finding->whole_kind == WHOLE_CPU_TIME)
        summary_add_line(text, " CPU time         share  code    GC  endpoints and jobs");
    else if (finding->kind == FINDING_ENDPOINT)
        summary_add_line(text, "wall time         share   CPU    GC   GVL    DB other  endpoints and jobs, of %s",
                         whole);
    else if (finding->kind == FINDING_LINE)
        summary_add_line(text, " CPU time         share  the app's dearest lines, with the libraries that they call");
    else if (finding->kind == FINDING_METHOD)
        summary_add_line(text, "    self        total        hottest methods, of %s of %s", whole, totals->type);
}

void wording_add_finding(GString *text, const struct digest *digest, const struct finding *finding, bool first,
                         bool last)
{
    g_autoptr(GString) line = g_string_new(NULL);
    if (first)
        add_heading(text, digest, finding);
    switch (finding->kind) {
    case FINDING_RETAINED:
    case FINDING_NEW_PAGES:
    case FINDING_COPIED_PAGES:
        word_retained(line, finding, digest_retained(digest, (enum retention)finding->kind)->unit);
        break;
    case FINDING_ENDPOINT:
        word_endpoint(line, finding, last);
        break;
    case FINDING_LINE:
        word_line(line, finding);
        break;
    case FINDING_POOL:
        word_pool(text, line, finding);
        break;
    case FINDING_EXCEPTIONS:
        add_figure(g_string_append(line, "Raising exceptions: "), finding);
        add_leading_line(line, finding);
        break;
    case FINDING_GVL:
        word_gvl(text, line, finding);
        break;
    case FINDING_CPU_QUEUE:
        add_figure(g_string_append(line, "Too few CPUs: threads queued for one for "), finding);
        g_string_append(line, ", on a busy host or under a quota");
        break;
    case FINDING_GC:
        add_figure(g_string_append(line, "GC: "), finding);
        add_leading_line(line, finding);
        break;
    case FINDING_METHOD:
        add_share_columns(line, finding->amount, finding->whole);
        add_share_columns(line, finding->total, finding->whole);
        add_name(line, "  ", finding->name);
        break;
    default:
        word_waits(line, finding);
    }
    add_wrapped(text, line->str);
    if (finding->statement[0])
        summary_add_line(text, "  %s", finding->statement);
}

void wording_add_totals(GString *text, const struct digest *digest, const struct finding *jit)
{
    const struct breakdown *breakdown = digest_breakdown(digest);
    struct sampled_sum cpu = breakdown_sum(breakdown, &(struct query){.activities = ACTIVITY_ANY}).sums[MEASURE_CPU];
    struct sampled_sum gc = breakdown_sum(breakdown, &(struct query){.activities = ACTIVITY_GC}).sums[MEASURE_CPU];
    if (cpu.value == 0)
        return;
    g_autoptr(GString) line = g_string_new(NULL);
    add_time(line, cpu);
    g_string_append(line, " of CPU time");
    if (digest_totals(digest)->duration_ns > 0)
        add_time(g_string_append(line, " in "), (struct sampled_sum){.value = digest_totals(digest)->duration_ns});
    if (gc.value > 0) {
        add_share(g_string_append(line, ", "), gc, cpu);
        g_string_append(line, " of it in GC");
    }
    if (jit) {
        g_string_append_printf(line, ". %s is on", strcmp(jit->name, JIT_NONE) == 0 ? "No JIT" : jit->name);
        if (share_of(jit->amount, cpu) < 0.99)
            g_string_append_printf(line, " in the processes that used %.0f%% of it", 100 * share_of(jit->amount, cpu));
        g_string_append_c(line, '.');
    }
    summary_add_line(text, "%s", line->str);
}

void wording_add_states(GString *text, const struct digest *digest)
{
    g_autoptr(GArray) states = digest_states(digest);
    g_autoptr(GString) line = g_string_new(NULL);
    for (guint index = 0; index < MIN(states->len, MOST_STATES); index++) {
        const struct state_total *state = &g_array_index(states, struct state_total, index);
        if (state->wall.value < LEAST_NS ||
            share_of(state->wall, g_array_index(states, struct state_total, 0).wall) < 0.01)
            break;
        add_time(g_string_append(line, index ? ", " : "Threads' wall time: "), state->wall);
        g_string_append_printf(line, " %s", state->name);
    }
    if (line->len > 0)
        summary_add_line(text, "%s", line->str);
}
