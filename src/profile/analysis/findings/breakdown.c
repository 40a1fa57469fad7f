#include "profile/analysis/findings/breakdown.h"

#include "profile/comments.h"
#include "profile/labels.h"
#include "profile/transform/idleness.h"

#include <string.h>

enum {
    MAX_NAMES = 1 << 18, /* further ones count as none, so that a recording of any length stays small */
};

static const char NONE[] = "";

/* Interned by its bytes. */
struct cell_key {
    uint64_t activity;
    const char *values[FACET_COUNT];
};

struct breakdown {
    GHashTable *names;      /* a set of strings */
    struct interner *cells; /* struct cell_key → struct tally */
    GHashTable *cells_with; /* an endpoint or a line → the numbers of its cells, as a GArray of uint32_t */
};

struct breakdown *breakdown_new(void)
{
    struct breakdown *breakdown = g_new(struct breakdown, 1);
    *breakdown = (struct breakdown){
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL), interner_new_map(sizeof(struct tally)),
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_array_unref)};
    return breakdown;
}

void breakdown_free(struct breakdown *breakdown)
{
    if (!breakdown)
        return;
    g_hash_table_unref(breakdown->cells_with);
    g_hash_table_unref(breakdown->names);
    interner_free(breakdown->cells);
    g_free(breakdown);
}

static const char *keep(struct breakdown *breakdown, const char *text)
{
    char *kept = g_hash_table_lookup(breakdown->names, text);
    if (!kept && text[0] && g_hash_table_size(breakdown->names) < MAX_NAMES)
        g_hash_table_add(breakdown->names, kept = g_strdup(text));
    return kept ? kept : NONE;
}

/* The threads of one name in one process. */
struct holder {
    int64_t cpu_ns;
    int64_t awaited_ns;
};

/* One profile, as it is being added. */
struct input {
    struct breakdown *breakdown;
    const struct profile *profile;
    struct wait_columns wait_columns;
    struct interner *holders; /* a pid and a string → struct holder */
    struct interner *jits;    /* a pid → a kept name */
    const char **texts;       /* kept names by string, or NULL */
    const char **lines;       /* and by location */
};

static uint32_t label_string(const struct profile *profile, const struct sample *sample, const char *key)
{
    const struct label *label = profile_find_label(profile, sample, key);
    return label ? label->text : 0;
}

static struct holder *holder_named(const struct input *input, int64_t pid, uint32_t name)
{
    return interner_value_for(input->holders, (int64_t[]){pid, name}, 2 * sizeof(int64_t));
}

static int64_t pid_of(const struct profile *profile, const struct sample *sample)
{
    const struct label *pid = profile_find_label(profile, sample, LABEL_PID);
    return pid ? pid->number : 0;
}

static void read_holders(struct input *input, const struct sample_activity *rows)
{
    const struct profile *profile = input->profile;
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        if (rows[number].activity == ACTIVITY_GVL_QUEUE)
            holder_named(input, pid_of(profile, &sample), label_string(profile, &sample, LABEL_GVL_HOLDER))
                ->awaited_ns += rows[number].wall.value;
        if (rows[number].cpu.value > 0)
            holder_named(input, pid_of(profile, &sample), label_string(profile, &sample, LABEL_THREAD_NAME))->cpu_ns +=
                rows[number].cpu.value;
    }
}

static const char **jit_of(const struct input *input, int64_t pid)
{
    return interner_value_for(input->jits, &pid, sizeof(pid));
}

/* Of merged periods, one with a JIT outweighs the earlier ones without. */
static void read_jits(struct input *input)
{
    for (uint32_t index = 0; index < profile_comment_count(input->profile); index++) {
        const char *comment = profile_comment(input->profile, index);
        if (!g_str_has_prefix(comment, COMMENT_JIT))
            continue;
        char *rest;
        const char **jit = jit_of(input, g_ascii_strtoll(comment + strlen(COMMENT_JIT), &rest, 10));
        if (*rest == '=' && (!*jit || strcmp(*jit, JIT_NONE) == 0))
            *jit = keep(input->breakdown, rest + 1);
    }
}

static const char *text_of(struct input *input, uint32_t string)
{
    if (!input->texts[string])
        input->texts[string] = keep(input->breakdown, profile_string(input->profile, string));
    return input->texts[string];
}

static const char *method_at(struct input *input, uint32_t location)
{
    return location == NO_LOCATION ? NONE : text_of(input, profile_function_at(input->profile, location)->name);
}

static const char *line_at(struct input *input, uint32_t location)
{
    if (location == NO_LOCATION)
        return NONE;
    if (!input->lines[location]) {
        const char *file = profile_string(input->profile, profile_function_at(input->profile, location)->file);
        int32_t line = profile_location(input->profile, location)->line;
        g_autofree char *text = line > 0 ? g_strdup_printf("%s:%d", file, line) : NULL;
        input->lines[location] = keep(input->breakdown, text ? text : file);
    }
    return input->lines[location];
}

/* Puma names its pool's threads "puma srv tp 001", and before version 5.6 "puma threadpool 001". */
static const char *request_kind(const struct input *input, const struct sample *sample)
{
    if (!label_string(input->profile, sample, LABEL_ENDPOINT) && !sample_is_in_request(input->profile, sample))
        return NONE;
    const char *thread = profile_string(input->profile, label_string(input->profile, sample, LABEL_THREAD_NAME));
    return keep(input->breakdown, g_str_has_prefix(thread, "puma ") ? REQUEST_ON_PUMA : "other");
}

static const char *within(const struct input *input, const struct sample_activity *row)
{
    if (row->cpu.value > 0)
        return NONE;
    if (row->stack.in_transaction && row->activity != ACTIVITY_DATABASE)
        return keep(input->breakdown, WITHIN_TRANSACTION);
    return row->stack.in_loop ? keep(input->breakdown, WITHIN_LOOP) : NONE;
}

static struct sampled_sum gvl_held_by(const struct input *input, const struct sample_activity *row,
                                      const struct sample *sample)
{
    uint32_t thread_name = label_string(input->profile, sample, LABEL_THREAD_NAME);
    if (row->cpu.value == 0 || !thread_name)
        return (struct sampled_sum){0};
    const struct holder *holder = holder_named(input, pid_of(input->profile, sample), thread_name);
    double scale = (double)holder->awaited_ns / (double)holder->cpu_ns;
    return (struct sampled_sum){(int64_t)((double)row->cpu.value * scale),
                                {row->cpu.error.independent * scale * scale, row->cpu.error.correlated * scale}};
}

static void index_cell(struct breakdown *breakdown, const char *kept, uint32_t cell)
{
    GArray *cells = g_hash_table_lookup(breakdown->cells_with, kept);
    if (!cells)
        g_hash_table_insert(breakdown->cells_with, (gpointer)kept, cells = g_array_new(FALSE, FALSE, sizeof(uint32_t)));
    g_array_append_val(cells, cell);
}

static struct tally *tally_for(struct breakdown *breakdown, const struct cell_key *key)
{
    uint32_t next = interner_count(breakdown->cells);
    struct tally *tally = interner_value_for(breakdown->cells, key, sizeof(*key));
    if (interner_count(breakdown->cells) == next)
        return tally;
    index_cell(breakdown, key->values[FACET_LINE], next);
    if (key->values[FACET_ENDPOINT] != key->values[FACET_LINE])
        index_cell(breakdown, key->values[FACET_ENDPOINT], next);
    return tally;
}

static void enter_row(struct input *input, const struct sample_activity *row, uint32_t number, bool has_holders)
{
    struct sample sample = profile_sample(input->profile, number);
    const char *jit = *jit_of(input, pid_of(input->profile, &sample));
    struct cell_key key = {
        row->activity,
        {
            [FACET_REQUEST] = request_kind(input, &sample),
            [FACET_ENDPOINT] = text_of(input, label_string(input->profile, &sample, LABEL_ENDPOINT)),
            [FACET_LINE] = line_at(input, row->stack.app_line),
            [FACET_METHOD] = method_at(input, row->stack.app_line),
            [FACET_CALL] = method_at(input, row->stack.call),
            [FACET_WITHIN] = within(input, row),
            [FACET_PEER] = text_of(input, label_string(input->profile, &sample, LABEL_PEER)),
            [FACET_SQL] = text_of(input, label_string(input->profile, &sample, LABEL_SQL)),
            [FACET_JIT] = jit ? jit : NONE,
        },
    };
    struct tally *tally = tally_for(input->breakdown, &key);
    sampled_sum_add(&tally->sums[MEASURE_WALL], row->wall);
    sampled_sum_add(&tally->sums[MEASURE_CPU], row->cpu);
    if (has_holders)
        sampled_sum_add(&tally->sums[MEASURE_GVL_HELD], gvl_held_by(input, row, &sample));
    if (row->wall.value > 0)
        wait_sum_add(&tally->waits, wait_sum_of(input->profile, input->wait_columns, &sample));
}

void breakdown_add(struct breakdown *breakdown, const struct profile *profile)
{
    g_autoptr(Interner) holders = interner_new_map(sizeof(struct holder));
    g_autoptr(Interner) jits = interner_new_map(sizeof(const char *));
    g_autofree const char **texts = g_new0(const char *, profile_string_count(profile));
    g_autofree const char **lines = g_new0(const char *, profile_location_count(profile));
    struct input input = {breakdown, profile, wait_columns_of(profile), holders, jits, texts, lines};
    g_autofree struct sample_activity *rows = activities_of(profile);
    read_holders(&input, rows);
    read_jits(&input);
    /* A filter may have kept a wait, and left out what its holder ran. */
    bool has_holders = !comment_of(profile, COMMENT_FILTERED);
    for (uint32_t number = 0; number < profile_sample_count(profile); number++)
        if (rows[number].activity != ACTIVITY_IDLE && (rows[number].wall.value > 0 || rows[number].cpu.value > 0))
            enter_row(&input, &rows[number], number, has_holders);
}

static bool answers(const struct cell_key *key, const struct query *query)
{
    if (!(key->activity & query->activities) || (query->in_endpoints && !key->values[FACET_ENDPOINT][0]))
        return false;
    for (size_t facet = 0; facet < FACET_COUNT; facet++)
        if (query->values[facet] && strcmp(query->values[facet], key->values[facet]) != 0)
            return false;
    return true;
}

/* Of uint32_t. A query for one line or endpoint reads only the cells that have it. */
static GArray *cells_answering(const struct breakdown *breakdown, const struct query *query)
{
    const char *name = query->values[FACET_LINE] ? query->values[FACET_LINE] : query->values[FACET_ENDPOINT];
    const GArray *indexed = name ? g_hash_table_lookup(breakdown->cells_with, name) : NULL;
    uint32_t count = indexed ? indexed->len : interner_count(breakdown->cells);
    GArray *cells = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (uint32_t index = 0; index < count; index++) {
        uint32_t cell = indexed ? g_array_index(indexed, uint32_t, index) : index;
        if (answers(interner_get(breakdown->cells, cell, NULL), query))
            g_array_append_val(cells, cell);
    }
    return cells;
}

static void add_tally(struct tally *sum, const struct tally *part)
{
    for (size_t measure = 0; measure < MEASURE_COUNT; measure++)
        sampled_sum_add(&sum->sums[measure], part->sums[measure]);
    wait_sum_add(&sum->waits, part->waits);
}

struct tally breakdown_sum(const struct breakdown *breakdown, const struct query *query)
{
    struct tally sum = {.name = NONE};
    g_autoptr(GArray) cells = cells_answering(breakdown, query);
    for (guint index = 0; index < cells->len; index++)
        add_tally(&sum, interner_value(breakdown->cells, g_array_index(cells, uint32_t, index)));
    return sum;
}

static gint compare_tallies(gconstpointer left, gconstpointer right, gpointer measure)
{
    const struct tally *a = left;
    const struct tally *b = right;
    int64_t first = a->sums[*(const enum measure *)measure].value;
    int64_t second = b->sums[*(const enum measure *)measure].value;
    return first != second ? (first > second ? -1 : 1) : strcmp(a->name, b->name);
}

GArray *breakdown_rank(const struct breakdown *breakdown, const struct query *query, enum facet facet,
                       enum measure measure)
{
    g_autoptr(Interner) groups = interner_new_map(sizeof(struct tally));
    g_autoptr(GArray) cells = cells_answering(breakdown, query);
    for (guint index = 0; index < cells->len; index++) {
        uint32_t cell = g_array_index(cells, uint32_t, index);
        const struct cell_key *key = interner_get(breakdown->cells, cell, NULL);
        struct tally *group = interner_value_for(groups, &key->values[facet], sizeof(key->values[facet]));
        group->name = key->values[facet];
        add_tally(group, interner_value(breakdown->cells, cell));
    }
    GArray *ranking = g_array_new(FALSE, FALSE, sizeof(struct tally));
    for (uint32_t number = 0; number < interner_count(groups); number++) {
        const struct tally *group = interner_value(groups, number);
        if (group->sums[measure].value > 0)
            g_array_append_val(ranking, *group);
    }
    g_array_sort_with_data(ranking, compare_tallies, &measure);
    return ranking;
}
