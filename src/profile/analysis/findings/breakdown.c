#include "profile/analysis/findings/breakdown.h"

#include "profile/analysis/findings/stack_reader.h"
#include "profile/comments.h"
#include "profile/labels.h"
#include "profile/transform/idleness.h"

#include <string.h>

enum {
    MAX_NAMES = 1 << 18, /* further ones count as none, so that a recording of any length stays small */

    /* Ruby pops the frame of `raise` before it copies the backtrace, so most of an exception's cost is the own time of
     * the line that raises it: 17 times what is under Exception's methods, at 110 frames on Ruby 3.4. A line with more
     * than this many times as much has other work to do. */
    MOST_UNSEEN_RAISING = 50,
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
};

struct breakdown *breakdown_new(void)
{
    struct breakdown *breakdown = g_new(struct breakdown, 1);
    *breakdown = (struct breakdown){g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                                    interner_new_map(sizeof(struct tally))};
    return breakdown;
}

void breakdown_free(struct breakdown *breakdown)
{
    if (!breakdown)
        return;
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

/* The CPU time at one site of stack_facts. */
struct site {
    int64_t seen_ns; /* under a method that makes or raises an exception */
    int64_t own_ns;
    uint32_t witness;
};

/* The threads of one name in one process. */
struct holder {
    int64_t cpu_ns;
    int64_t awaited_ns;
};

struct row {
    uint32_t number;
    struct stack_facts stack;
    struct sampled_sum wall;
    struct sampled_sum cpu;
    enum activity activity;
    int64_t pid;
    uint32_t thread_name;
};

/* One profile, as it is being added. */
struct input {
    struct breakdown *breakdown;
    const struct profile *profile;
    struct wait_columns wait_columns;
    GArray *rows;             /* the samples that have time */
    struct interner *sites;   /* uint64_t → struct site */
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

static enum activity activity_of(const struct profile *profile, const struct sample *sample, const char *state,
                                 enum frame_role leaf_role)
{
    if (profile_find_label(profile, sample, LABEL_EVENT))
        return ACTIVITY_GC;
    if (!state[0] || strcmp(state, STATE_TEXT_HAD_CPU) == 0)
        return ACTIVITY_RUNNING;
    if (strcmp(state, STATE_TEXT_WAITING_FOR_GVL) == 0)
        return ACTIVITY_GVL_QUEUE;
    if (strcmp(state, STATE_TEXT_WAITING_FOR_CPU) == 0)
        return ACTIVITY_CPU_QUEUE;
    if (leaf_role == ROLE_POOL)
        return ACTIVITY_POOL;
    if (strcmp(state, STATE_TEXT_BLOCKED) == 0)
        return leaf_role == ROLE_JOIN ? ACTIVITY_OTHER_WAIT : ACTIVITY_LOCK;
    if (strcmp(state, STATE_TEXT_SLEEPING) == 0)
        return ACTIVITY_SLEEP;
    if (leaf_role == ROLE_DATABASE)
        return ACTIVITY_DATABASE;
    if (strcmp(state, STATE_TEXT_NETWORK) == 0)
        return ACTIVITY_NETWORK;
    return strcmp(state, STATE_TEXT_DISK) == 0 ? ACTIVITY_DISK : ACTIVITY_OTHER_WAIT;
}

static struct site *site_of(const struct input *input, const struct row *row)
{
    return interner_value_for(input->sites, &row->stack.site, sizeof(row->stack.site));
}

static struct holder *holder_named(const struct input *input, int64_t pid, uint32_t name)
{
    return interner_value_for(input->holders, (int64_t[]){pid, name}, 2 * sizeof(int64_t));
}

/* Its `profile` is NULL if there is no such type. */
static struct sampling_model model_of_time(const struct profile *profile, const char *name)
{
    int type = profile_find_type(profile, name);
    return type >= 0 && strcmp(profile_type_unit(profile, (uint32_t)type), "nanoseconds") == 0
               ? sampling_model_of(profile, (uint32_t)type)
               : (struct sampling_model){0};
}

static struct sampled_sum time_of(const struct sampling_model *model, const struct sample *sample)
{
    return model->profile && sample->values[model->type] > 0 ? sampled_value_of(model, sample)
                                                             : (struct sampled_sum){0};
}

/* Adds to the totals that decide how each row is entered. */
static void note_row(struct input *input, const struct row *row, const struct sample *sample)
{
    if (row->activity == ACTIVITY_GVL_QUEUE)
        holder_named(input, row->pid, label_string(input->profile, sample, LABEL_GVL_HOLDER))->awaited_ns +=
            row->wall.value;
    if (row->cpu.value > 0 && row->thread_name)
        holder_named(input, row->pid, row->thread_name)->cpu_ns += row->cpu.value;
    if (row->activity == ACTIVITY_RUNNING && row->stack.exception != NO_LOCATION) {
        site_of(input, row)->seen_ns += row->cpu.value;
        site_of(input, row)->witness = row->stack.exception;
    } else if (row->activity == ACTIVITY_RUNNING) {
        site_of(input, row)->own_ns += row->cpu.value;
    }
    g_array_append_val(input->rows, *row);
}

static void read_rows(struct input *input)
{
    const struct profile *profile = input->profile;
    struct sampling_model wall = model_of_time(profile, TYPE_WALL_TIME);
    struct sampling_model cpu = model_of_time(profile, TYPE_CPU_TIME);
    g_autoptr(StackReader) stacks = stack_reader_new(profile);
    g_autoptr(Idleness) idleness = idleness_new();
    idleness_add(idleness, profile);
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        struct row row = {number, .wall = time_of(&wall, &sample), .cpu = time_of(&cpu, &sample)};
        if (row.wall.value == 0 && row.cpu.value == 0)
            continue;
        const struct label *pid = profile_find_label(profile, &sample, LABEL_PID);
        const char *state = profile_string(profile, label_string(profile, &sample, LABEL_STATE));
        row.pid = pid ? pid->number : 0;
        row.thread_name = label_string(profile, &sample, LABEL_THREAD_NAME);
        row.stack = stack_reader_read(stacks, &sample);
        row.activity = activity_of(profile, &sample, state, row.stack.leaf_role);
        if (!cpu.profile && state[0] && row.activity & (ACTIVITY_RUNNING | ACTIVITY_GC))
            row.cpu = row.wall;
        /* A thread that joins another outside a request would count that one's time again. */
        bool idle = sample_is_idle(idleness, profile, &sample) ||
                    (row.stack.leaf_role == ROLE_JOIN && !sample_is_in_request(profile, &sample));
        if (!state[0] || (idle && row.activity != ACTIVITY_POOL))
            row.wall = (struct sampled_sum){0};
        if (row.wall.value > 0 || row.cpu.value > 0)
            note_row(input, &row, &sample);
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
static const char *request_kind(const struct input *input, const struct row *row, const struct sample *sample)
{
    if (!label_string(input->profile, sample, LABEL_ENDPOINT) && !sample_is_in_request(input->profile, sample))
        return NONE;
    return keep(input->breakdown, g_str_has_prefix(profile_string(input->profile, row->thread_name), "puma ")
                                      ? REQUEST_ON_PUMA
                                      : "other");
}

static const char *within(const struct input *input, const struct row *row)
{
    if (row->cpu.value > 0)
        return NONE;
    if (row->stack.in_transaction && row->activity != ACTIVITY_DATABASE)
        return keep(input->breakdown, WITHIN_TRANSACTION);
    return row->stack.in_loop ? keep(input->breakdown, WITHIN_LOOP) : NONE;
}

static struct sampled_sum gvl_held_by(const struct input *input, const struct row *row)
{
    if (row->cpu.value == 0 || !row->thread_name)
        return (struct sampled_sum){0};
    const struct holder *holder = holder_named(input, row->pid, row->thread_name);
    double scale = (double)holder->awaited_ns / (double)holder->cpu_ns;
    return (struct sampled_sum){(int64_t)((double)row->cpu.value * scale),
                                {row->cpu.error.independent * scale * scale, row->cpu.error.correlated * scale}};
}

static void enter_row(struct input *input, const struct row *row, bool has_holders)
{
    struct sample sample = profile_sample(input->profile, row->number);
    const struct site *site = row->activity == ACTIVITY_RUNNING ? site_of(input, row) : NULL;
    bool raising = site && site->seen_ns > 0 &&
                   (row->stack.exception != NO_LOCATION || site->own_ns / MOST_UNSEEN_RAISING <= site->seen_ns);
    uint32_t witness = raising ? site->witness : row->activity == ACTIVITY_POOL ? row->stack.witness : NO_LOCATION;
    const char *jit = *jit_of(input, row->pid);
    struct cell_key key = {
        raising ? ACTIVITY_RAISING : row->activity,
        {
            [FACET_REQUEST] = request_kind(input, row, &sample),
            [FACET_ENDPOINT] = text_of(input, label_string(input->profile, &sample, LABEL_ENDPOINT)),
            [FACET_LINE] = line_at(input, row->stack.app_line),
            [FACET_METHOD] = method_at(input, row->stack.app_line),
            [FACET_CALL] = method_at(input, row->stack.call),
            [FACET_WITNESS] = method_at(input, witness),
            [FACET_WITHIN] = within(input, row),
            [FACET_PEER] = text_of(input, label_string(input->profile, &sample, LABEL_PEER)),
            [FACET_JIT] = jit ? jit : NONE,
        },
    };
    struct tally *tally = interner_value_for(input->breakdown->cells, &key, sizeof(key));
    sampled_sum_add(&tally->sums[MEASURE_WALL], row->wall);
    sampled_sum_add(&tally->sums[MEASURE_CPU], row->cpu);
    if (has_holders)
        sampled_sum_add(&tally->sums[MEASURE_GVL_HELD], gvl_held_by(input, row));
    if (row->wall.value > 0)
        wait_sum_add(&tally->waits, wait_sum_of(input->profile, input->wait_columns, &sample));
}

void breakdown_add(struct breakdown *breakdown, const struct profile *profile)
{
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct row));
    g_autoptr(Interner) sites = interner_new_map(sizeof(struct site));
    g_autoptr(Interner) holders = interner_new_map(sizeof(struct holder));
    g_autoptr(Interner) jits = interner_new_map(sizeof(const char *));
    g_autofree const char **texts = g_new0(const char *, profile_string_count(profile));
    g_autofree const char **lines = g_new0(const char *, profile_location_count(profile));
    struct input input = {breakdown, profile, wait_columns_of(profile), rows, sites, holders, jits, texts, lines};
    read_rows(&input);
    read_jits(&input);
    /* A filter may have kept a wait, and left out what its holder ran. */
    bool has_holders = !comment_of(profile, COMMENT_FILTERED);
    for (guint index = 0; index < rows->len; index++)
        enter_row(&input, &g_array_index(rows, struct row, index), has_holders);
}

static bool answers(const struct cell_key *key, const struct query *query)
{
    if (!(key->activity & query->activities) || (query->in_requests && !key->values[FACET_REQUEST][0]))
        return false;
    for (size_t facet = 0; facet < FACET_COUNT; facet++)
        if (query->values[facet] && strcmp(query->values[facet], key->values[facet]) != 0)
            return false;
    return true;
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
    for (uint32_t cell = 0; cell < interner_count(breakdown->cells); cell++)
        if (answers(interner_get(breakdown->cells, cell, NULL), query))
            add_tally(&sum, interner_value(breakdown->cells, cell));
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
    for (uint32_t cell = 0; cell < interner_count(breakdown->cells); cell++) {
        const struct cell_key *key = interner_get(breakdown->cells, cell, NULL);
        if (!answers(key, query))
            continue;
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
