#include "profile/analysis/ranking.h"

#include "profile/comments.h"
#include "profile/labels.h"
#include "util/interner.h"

#include <string.h>

gint ranked_method_compare(gconstpointer left, gconstpointer right)
{
    const struct ranked_method *a = left;
    const struct ranked_method *b = right;
    if (a->self.value != b->self.value)
        return a->self.value > b->self.value ? -1 : 1;
    if (a->total.value != b->total.value)
        return a->total.value > b->total.value ? -1 : 1;
    int names = strcmp(a->label, b->label);
    return names ? names : (a->line > b->line) - (a->line < b->line);
}

static gint compare_totals(gconstpointer left, gconstpointer right)
{
    const struct ranked_method *a = left;
    const struct ranked_method *b = right;
    return a->total.value != b->total.value ? (a->total.value > b->total.value ? -1 : 1)
                                            : ranked_method_compare(left, right);
}

struct row {
    struct ranked_method method;
    uint32_t counted_in; /* the last sample that it was in, from 1; 0 between rankings */
    bool in_source;      /* it is a line, or Ruby code whose line is not known */
    bool in_app;         /* and it is the app's */
};

struct ranker {
    const struct profile *profile;
    struct sampling_model model;
    struct function_table *functions;
    struct ranked_whole whole;
    struct wait_columns wait_columns;
    GArray *rows;    /* one for each function, and then one for each line */
    uint32_t *lines; /* by location: its line's row, or its function's if it has no line; NULL until it is needed */
};

struct ranker *ranker_new(const struct profile *profile, uint32_t type)
{
    struct ranker *ranker = g_new(struct ranker, 1);
    *ranker = (struct ranker){profile, sampling_model_of(profile, type), function_table_new(&profile, 1),
                              .rows = g_array_new(FALSE, TRUE, sizeof(struct row))};
    ranker->wait_columns = wait_columns_of(profile);
    if (ranker->wait_columns.wall != (int)type)
        ranker->wait_columns.count = -1;
    struct sampled_sum sum = ranker_sum(ranker, NULL);
    ranker->whole =
        (struct ranked_whole){ranker->model.kind, profile_type_unit(profile, type), sum,
                              total_is_counted(profile, type) ? (struct sampled_sum){.value = sum.value} : sum};
    g_array_set_size(ranker->rows, function_table_count(ranker->functions));
    for (uint32_t number = 0; number < ranker->rows->len; number++) {
        const struct function_info *function = function_table_get(ranker->functions, number);
        g_array_index(ranker->rows, struct row, number).method =
            (struct ranked_method){.name = function->name,
                                   .label = function->label,
                                   .file = function->file,
                                   .function = number,
                                   .first_line = function->first_line};
    }
    return ranker;
}

void ranker_free(struct ranker *ranker)
{
    if (!ranker)
        return;
    function_table_free(ranker->functions);
    g_array_unref(ranker->rows);
    g_free(ranker->lines);
    g_free(ranker);
}

const struct ranked_whole *ranker_whole(const struct ranker *ranker)
{
    return &ranker->whole;
}

const struct profile *ranker_profile(const struct ranker *ranker)
{
    return ranker->profile;
}

const struct function_table *ranker_functions(const struct ranker *ranker)
{
    return ranker->functions;
}

struct sampled_sum ranker_value_of(const struct ranker *ranker, uint32_t sample)
{
    struct sample values = profile_sample(ranker->profile, sample);
    return sampled_value_of(&ranker->model, &values);
}

struct sampled_sum ranker_sum(const struct ranker *ranker, const GArray *samples)
{
    struct sampled_sum sum = {0};
    for (uint32_t index = 0; index < (samples ? samples->len : profile_sample_count(ranker->profile)); index++)
        sampled_sum_add(&sum, ranker_value_of(ranker, samples ? g_array_index(samples, uint32_t, index) : index));
    return sum;
}

struct wait_sum ranker_waits(const struct ranker *ranker, const GArray *samples)
{
    struct wait_sum sum = {0};
    for (uint32_t index = 0; index < (samples ? samples->len : profile_sample_count(ranker->profile)); index++) {
        struct sample sample =
            profile_sample(ranker->profile, samples ? g_array_index(samples, uint32_t, index) : index);
        wait_sum_add(&sum, wait_sum_of(ranker->profile, ranker->wait_columns, &sample));
    }
    return sum;
}

bool total_is_counted(const struct profile *profile, uint32_t type)
{
    const char *name = profile_type_name(profile, type);
    return (strcmp(name, TYPE_WALL_TIME) == 0 || strcmp(name, TYPE_ALLOCATIONS) == 0) &&
           !comment_of(profile, COMMENT_FILTERED);
}

static struct row *row_at(const struct ranker *ranker, uint32_t number)
{
    return &g_array_index(ranker->rows, struct row, number);
}

static void add_lines(struct ranker *ranker)
{
    const struct profile *profile = ranker->profile;
    uint32_t first = ranker->rows->len;
    g_autoptr(Interner) keys = interner_new();
    bool app_only = comment_of(profile, COMMENT_APP_ONLY);
    ranker->lines =
        g_memdup2(function_table_numbers(ranker->functions, 0), profile_location_count(profile) * sizeof(uint32_t));
    for (uint32_t location = 0; location < profile_location_count(profile); location++) {
        const struct function *function = profile_function_at(profile, location);
        int32_t line = profile_location(profile, location)->line;
        struct ranked_method own = row_at(ranker, ranker->lines[location])->method;
        bool of_app = function_table_get(ranker->functions, own.function)->provenance == PROVENANCE_APP;
        bool counts = !app_only || of_app;
        struct row *unlined = row_at(ranker, ranker->lines[location]);
        unlined->in_source = counts && (own.first_line > 0 || provenance_is_top_level(own.name));
        unlined->in_app = unlined->in_source && of_app;
        if (line <= 0)
            continue;
        own.file = profile_string(profile, function->file);
        own.line = line;
        ranker->lines[location] =
            first + interner_add(keys, (uint32_t[]){function->file, (uint32_t)line}, 2 * sizeof(uint32_t));
        g_array_set_size(ranker->rows, first + interner_count(keys));
        row_at(ranker, ranker->lines[location])->in_source |= counts;
        row_at(ranker, ranker->lines[location])->in_app |= of_app;
        /* A C method may stand at its caller's line, which is named for the caller. */
        struct ranked_method *method = &row_at(ranker, ranker->lines[location])->method;
        if (!method->name || function->first_line > 0 || (method->first_line <= 0 && provenance_is_top_level(own.name)))
            *method = own;
    }
}

struct ranked_line ranker_line_at(struct ranker *ranker, uint32_t location)
{
    if (!ranker->lines)
        add_lines(ranker);
    const struct row *row = row_at(ranker, ranker->lines[location]);
    return (struct ranked_line){ranker->lines[location], &row->method, row->in_source, row->in_app};
}

/* Adds to `seen` the rows that it is the first to count in. */
static void count_sample(struct ranker *ranker, uint32_t number, bool of_lines, GPtrArray *seen)
{
    const uint32_t *rows = of_lines ? ranker->lines : function_table_numbers(ranker->functions, 0);
    struct sample sample = profile_sample(ranker->profile, number);
    struct sampled_sum part = sampled_value_of(&ranker->model, &sample);
    struct wait_sum waits = wait_sum_of(ranker->profile, ranker->wait_columns, &sample);
    if (part.value == 0 && waits.count == 0)
        return;
    /* The leaf among lines is the first frame in Ruby source. A stack with none counts for its top frame alone. */
    size_t leaf = 0;
    while (of_lines && leaf < sample.location_count && !row_at(ranker, rows[sample.locations[leaf]])->in_source)
        leaf++;
    bool in_source = of_lines && leaf < sample.location_count;
    size_t end = of_lines && !in_source ? MIN(sample.location_count, 1) : sample.location_count;
    leaf = in_source ? leaf : 0;
    for (size_t depth = leaf; depth < end; depth++) {
        struct row *row = row_at(ranker, rows[sample.locations[depth]]);
        if (row->counted_in == number + 1 || (in_source && !row->in_source))
            continue;
        if (!row->counted_in)
            g_ptr_array_add(seen, row);
        row->counted_in = number + 1;
        sampled_sum_add(&row->method.total, part);
        wait_sum_add(&row->method.waits, waits);
        if (depth == leaf)
            sampled_sum_add(&row->method.self, part);
    }
}

GArray *ranker_rank(struct ranker *ranker, const GArray *samples, struct ranking_order order)
{
    if (order.of_lines && !ranker->lines)
        add_lines(ranker);
    g_autoptr(GPtrArray) seen = g_ptr_array_new();
    for (uint32_t index = 0; index < (samples ? samples->len : profile_sample_count(ranker->profile)); index++)
        count_sample(ranker, samples ? g_array_index(samples, uint32_t, index) : index, order.of_lines, seen);

    GArray *ranking = g_array_new(FALSE, FALSE, sizeof(struct ranked_method));
    for (guint index = 0; index < seen->len; index++) {
        struct row *row = seen->pdata[index];
        if (row->method.total.value != 0)
            g_array_append_val(ranking, row->method);
        row->method.self = row->method.total = (struct sampled_sum){0};
        row->method.waits = (struct wait_sum){0};
        row->counted_in = 0;
    }
    g_array_sort(ranking, order.by_total ? compare_totals : ranked_method_compare);
    return ranking;
}
