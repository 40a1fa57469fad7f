#include "format/summary/summary.h"

#include "format/format.h"
#include "format/summary/holders.h"
#include "profile/comments.h"
#include "profile/labels.h"
#include "util/text.h"

#include <string.h>

#define LARGE_SHARE 0.2 /* of its whole; such a finding comes before any turn, unless it names no cause */

/* The kinds take turns for the room. A turn shows that many of a kind, if they fit. */
static const struct turn {
    enum finding_kind kind;
    guint count;
} TURNS[] = {
    {FINDING_RETAINED, 5},     {FINDING_NEW_PAGES, 3},   {FINDING_COPIED_PAGES, 2}, {FINDING_ENDPOINT, 3},
    {FINDING_LINE, 3},         {FINDING_QUERY_LOOP, 1},  {FINDING_POOL, 1},         {FINDING_SLOW_CALLS, 2},
    {FINDING_SLOW_QUERIES, 1}, {FINDING_EXCEPTIONS, 1},  {FINDING_GVL, 1},          {FINDING_CPU_QUEUE, 1},
    {FINDING_ENDPOINT, 5},     {FINDING_OTHER_WAITS, 1}, {FINDING_SHORT_WAITS, 1},  {FINDING_GC, 1},
    {FINDING_QUERY_LOOP, 3},   {FINDING_LINE, 5},        {FINDING_SLOW_QUERIES, 3}, {FINDING_SLOW_CALLS, 3},
    {FINDING_OTHER_WAITS, 3},  {FINDING_SHORT_WAITS, 3}, {FINDING_NEW_PAGES, 10},   {FINDING_COPIED_PAGES, 5},
    {FINDING_ENDPOINT, 10},    {FINDING_METHOD, 10},
};

struct screen {
    struct digest *digest;
    const char *arguments;
    GString *top;     /* the lines above the findings */
    GArray *findings; /* of struct finding */
    GPtrArray *shown; /* some of those, in their order */
    guint most_lines;
};

guint summary_count_lines(const GString *text)
{
    guint lines = 0;
    for (const char *at = text->str; (at = strchr(at, '\n')); at++)
        lines++;
    return lines;
}

static void add_word(GString *command, const char *word)
{
    g_autofree char *quoted = text_for_shell(word);
    g_string_append_printf(command, " %s", quoted);
}

void summary_add_path(GString *arguments, const char *path)
{
    g_autofree char *word = g_strconcat(path[0] == '-' ? "./" : "", path, NULL);
    add_word(arguments, word);
}

static void add_option(GString *command, const char *name, const char *value)
{
    if (value)
        add_word(g_string_append(command, name), value);
}

/* NULL if it could not be copied from a terminal. */
static char *command_for(const char *arguments, const struct finding_filters *filters)
{
    if (!arguments)
        return NULL;
    g_autoptr(GString) command = g_string_new("rbprof-bpf report");
    g_string_append(command, arguments);
    const char *type = filters->type;
    add_option(command, " --type",
               strcmp(type, TYPE_WALL_TIME) == 0  ? "wall"
               : strcmp(type, TYPE_CPU_TIME) == 0 ? "cpu"
                                                  : type);
    g_autofree char *activities = filters->activities ? activities_text(filters->activities) : NULL;
    if (activities)
        g_string_append_printf(command, " --activity %s", activities);
    add_option(command, " --label", filters->in_endpoints ? "endpoint=~." : NULL);
    if (filters->page)
        g_string_append_printf(command, " --label " LABEL_PAGE "=%s", filters->page);
    add_option(command, " --group-by",
               g_strcmp0(filters->group_by, LABEL_ENDPOINT) == 0      ? "endpoint"
               : g_strcmp0(filters->group_by, LABEL_THREAD_NAME) == 0 ? "thread"
                                                                      : filters->group_by);
    g_string_append(command, filters->app_lines ? " --app --format lines" : "");
    g_autofree char *safe = text_for_terminal(command->str);
    return strcmp(safe, command->str) == 0 ? g_steal_pointer(&safe) : NULL;
}

/* Neighbours that have the same command share it. */
static GString *render(const struct screen *screen)
{
    GString *text = g_string_new(screen->top->str);
    const GPtrArray *shown = screen->shown;
    for (guint index = 0; index < shown->len; index++) {
        const struct finding *finding = shown->pdata[index];
        const struct finding *before = shown->pdata[index > 0 ? index - 1 : index];
        const struct finding *after = shown->pdata[MIN(index + 1, shown->len - 1)];
        bool is_last = index + 1 == shown->len;
        wording_add_finding(text, screen->digest, finding, index == 0 || before->kind != finding->kind,
                            is_last || after->kind != finding->kind);
        g_autofree char *command = command_for(screen->arguments, &finding->filters);
        g_autofree char *next = is_last ? NULL : command_for(screen->arguments, &after->filters);
        if (command && g_strcmp0(command, next) != 0)
            g_string_append_printf(text, "  $ %s\n", command);
    }
    return text;
}

static bool show_if_it_fits(struct screen *screen, struct finding *finding)
{
    guint place = 0;
    while (place < screen->shown->len && (struct finding *)screen->shown->pdata[place] < finding)
        place++;
    if (place < screen->shown->len && screen->shown->pdata[place] == finding)
        return true;
    g_ptr_array_insert(screen->shown, (gint)place, finding);
    g_autoptr(GString) text = render(screen);
    bool fits = summary_count_lines(text) <= screen->most_lines;
    if (!fits)
        g_ptr_array_remove_index(screen->shown, place);
    return fits;
}

static struct finding *first_of_kind(const struct screen *screen, enum finding_kind kind, guint *count)
{
    struct finding *first = NULL;
    *count = 0;
    for (guint index = 0; index < screen->findings->len; index++) {
        struct finding *finding = &g_array_index(screen->findings, struct finding, index);
        if (finding->kind == kind && (*count)++ == 0)
            first = finding;
    }
    return first;
}

static void choose(struct screen *screen)
{
    for (guint index = 0; index < screen->findings->len; index++) {
        struct finding *finding = &g_array_index(screen->findings, struct finding, index);
        bool has_cause = finding->kind < FINDING_GVL || finding->kind == FINDING_GC;
        if (has_cause && (double)finding->amount.value >= LARGE_SHARE * (double)finding->whole.value)
            show_if_it_fits(screen, finding);
    }
    for (const struct turn *turn = TURNS; turn < TURNS + G_N_ELEMENTS(TURNS); turn++) {
        guint count;
        struct finding *first = first_of_kind(screen, turn->kind, &count);
        for (guint index = 0; index < MIN(count, turn->count); index++)
            if (!show_if_it_fits(screen, first + index))
                break;
    }
}

GString *summary_text(struct digest *digest, const char *arguments, guint lines)
{
    g_autoptr(GString) top = g_string_new(NULL);
    g_autoptr(GArray) findings = findings_of(digest);
    g_autoptr(GPtrArray) shown = g_ptr_array_new();
    struct screen screen = {digest, arguments, top, findings, shown, lines};
    guint count;
    wording_add_totals(top, digest, first_of_kind(&screen, FINDING_JIT, &count));
    if (!first_of_kind(&screen, FINDING_ENDPOINT, &count))
        wording_add_states(top, digest);
    choose(&screen);
    return render(&screen);
}

void summary_add_losses(GString *text, const struct profile *profile)
{
    static const char LOST[] = "lost.";
    g_autoptr(GString) losses = g_string_new(NULL);
    for (uint32_t index = 0; index < profile_comment_count(profile); index++) {
        const char *comment = profile_comment(profile, index);
        if (g_str_has_prefix(comment, LOST) && !g_str_has_suffix(comment, "=0"))
            g_string_append_printf(losses, "%s %s", losses->len ? "," : "", comment + strlen(LOST));
    }
    if (losses->len > 0)
        summary_add_line(text, "lost:%s", losses->str);
}

GBytes *summary_encode(const struct view *view)
{
    g_autoptr(GString) notes = g_string_new(NULL);
    g_autofree char *filter = profile_filter_note(view->profile);
    if (filter)
        summary_add_line(notes, "%s", filter);
    if (profile_has_holders(view->profile)) {
        holders_add_table(notes, view->profile, DEFAULT_HOLDERS);
        return g_string_free_to_bytes(g_steal_pointer(&notes));
    }
    summary_add_losses(notes, view->profile);
    g_autoptr(Digest) digest = digest_new();
    digest_add_labels(digest, view->profile);
    digest_add_stacks(digest, view->profile, view->type);
    GString *text = summary_text(digest, view->arguments, SUMMARY_LINES - summary_count_lines(notes));
    return g_string_free_to_bytes(g_string_append(text, notes->str));
}
