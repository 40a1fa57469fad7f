/* The profiler draws a sample up to its neighbours, whatever its weight. So a long one is marked again near its end,
 * and a gap is filled, by samples that weigh nothing. Samples without a time are laid end to end, after the others. */
#include "format/firefox/firefox.h"
#include "format/stack_tree.h"
#include "profile/labels.h"

#include <string.h>

#define GAP_NAME "(no samples)"

/* Beside the numbers of the profile's locations. */
#define GAP_LOCATION UINT32_MAX
#define NO_STACK_LOCATION (UINT32_MAX - 1)

G_STATIC_ASSERT((int)CATEGORY_GEM == (int)PROVENANCE_GEM && (int)CATEGORY_CORE == (int)PROVENANCE_CORE &&
                (int)CATEGORY_GC == (int)PROVENANCE_GC && (int)CATEGORY_OTHER == (int)PROVENANCE_NONE);

/* A table in which each row is known by two numbers. */
struct keyed_table {
    struct firefox_table *rows;
    struct interner *keys;
};

struct sampler {
    const struct firefox_file *file;
    struct keyed_table functions; /* by function */
    struct keyed_table frames;    /* by location and category */
    struct stack_tree *tree;      /* a node's row of `stacks` is its number less 1 */
    struct firefox_table *stacks;
    struct firefox_table *samples;
    double end_ms; /* of the last sample */
};

/* True if the row is new, and must now be added. */
static bool find_row(struct keyed_table *table, uint32_t first, uint32_t second, uint32_t *row)
{
    uint32_t known = interner_count(table->keys);
    const uint32_t key[] = {first, second};
    *row = interner_add(table->keys, key, sizeof(key));
    return *row == known;
}

static json_t *line_or_null(int32_t line)
{
    return line > 0 ? json_integer(line) : json_null();
}

/* `number` is a function's, or one of the two locations that are none. */
static uint32_t function_row(struct sampler *sampler, uint32_t number)
{
    const struct firefox_file *file = sampler->file;
    uint32_t row;
    if (!find_row(&sampler->functions, number, 0, &row))
        return row;
    const struct function_info placeholder = {.label = number == GAP_LOCATION ? GAP_NAME : FRAME_NO_STACK, .file = ""};
    bool real = number < NO_STACK_LOCATION;
    const struct function_info *function = real ? function_table_get(file->functions, number) : &placeholder;
    uint32_t *strings = real ? &file->function_strings[2 * (size_t)number] : (uint32_t[2]){0};
    if (!strings[0]) {
        strings[0] = (uint32_t)firefox_string(file, function->label);
        strings[1] = (uint32_t)firefox_string(file, function->file);
    }
    firefox_table_add(sampler->functions.rows, json_pack("[I o o n b b i]", (json_int_t)strings[0],
                                                         strings[1] ? json_integer(strings[1]) : json_null(),
                                                         line_or_null(function->first_line), false, false, -1));
    return row;
}

/* A frame that is no wait has the category of its code. */
static uint32_t frame_row(struct sampler *sampler, uint32_t location, enum firefox_category wait)
{
    const struct firefox_file *file = sampler->file;
    uint32_t row;
    if (!find_row(&sampler->frames, location, wait, &row))
        return row;
    bool real = location < NO_STACK_LOCATION;
    uint32_t function = real ? function_table_numbers(file->functions, 0)[location] : location;
    int32_t line = real ? profile_location(file->view->profile, location)->line : 0;
    int category = real ? (int)function_table_get(file->functions, function)->provenance : CATEGORY_OTHER;
    firefox_table_add(sampler->frames.rows,
                      json_pack("[I o i i n i i n n]", (json_int_t)function_row(sampler, function), line_or_null(line),
                                wait == CATEGORY_APP ? category : (int)wait, 0, -1, 0));
    return row;
}

/* Gives its node. */
static uint32_t stack_row(struct sampler *sampler, uint32_t prefix, uint32_t location, enum firefox_category wait)
{
    uint32_t frame = frame_row(sampler, location, wait);
    uint32_t known = stack_tree_size(sampler->tree);
    uint32_t node = stack_tree_child(sampler->tree, prefix, frame);
    if (node == known)
        firefox_table_add(
            sampler->stacks,
            json_pack("[I o]", (json_int_t)frame, prefix == STACK_TREE_ROOT ? json_null() : json_integer(prefix - 1)));
    return node;
}

/* A thread's track takes its colour from the leaf, so that is where the state goes. */
static uint32_t stack_of(struct sampler *sampler, const struct sample *sample)
{
    enum firefox_category wait = firefox_category_of_state(firefox_label(sampler->file, sample, LABEL_STATE));
    uint32_t stack = STACK_TREE_ROOT;
    for (size_t depth = sample->location_count; depth-- > 1;)
        stack = stack_row(sampler, stack, sample->locations[depth], CATEGORY_APP);
    return stack_row(sampler, stack, sample->location_count ? sample->locations[0] : NO_STACK_LOCATION, wait);
}

/* From where the last one ended. */
static void add_span(struct sampler *sampler, uint32_t stack, double end_ms, double weight)
{
    double interval_ms = sampler->file->interval_ms;
    firefox_table_add(sampler->samples, json_pack("[I f f]", (json_int_t)stack - 1, sampler->end_ms, weight));
    if (end_ms - sampler->end_ms > 2 * interval_ms)
        firefox_table_add(sampler->samples, json_pack("[I f i]", (json_int_t)stack - 1, end_ms - interval_ms, 0));
    sampler->end_ms = MAX(sampler->end_ms, end_ms);
}

static void add_sample(struct sampler *sampler, const struct track_sample *timed)
{
    const struct firefox_file *file = sampler->file;
    struct sample sample = profile_sample(file->view->profile, timed->number);
    int64_t value = sample.values[file->view->type];
    if (value <= 0)
        return;
    double time_ms = firefox_milliseconds(file, file->view->type, value);
    double length_ms = time_ms > 0 ? time_ms : file->interval_ms;
    double end_ms = timed->end_ns == NO_TIME ? sampler->end_ms + length_ms : firefox_time(file, timed->end_ns);
    if (end_ms - length_ms - sampler->end_ms > file->interval_ms / 2)
        add_span(sampler, stack_row(sampler, STACK_TREE_ROOT, GAP_LOCATION, CATEGORY_IDLE), end_ms - length_ms, 0);
    add_span(sampler, stack_of(sampler, &sample), end_ms, time_ms > 0 ? time_ms : (double)value);
}

static const char *weight_type(const struct firefox_file *file)
{
    if (firefox_milliseconds(file, file->view->type, 1) > 0)
        return "tracing-ms";
    return strcmp(profile_type_unit(file->view->profile, file->view->type), "bytes") == 0 ? "bytes" : "samples";
}

static void write_table(struct keyed_table *table, const char *name, GString *thread)
{
    firefox_table_write(table->rows, name, "", thread);
    interner_free(table->keys);
}

void firefox_add_samples(struct firefox_file *file, const struct track *track, GString *thread)
{
    struct sampler sampler = {
        .file = file,
        .functions = {firefox_table_new(file, "name fileName lineNumber columnNumber isJS relevantForJS resource"),
                      interner_new()},
        .frames = {firefox_table_new(
                       file, "func line category subcategory column address inlineDepth nativeSymbol innerWindowID"),
                   interner_new()},
        .tree = stack_tree_new(),
        .stacks = firefox_table_new(file, "frame prefix"),
        .samples = firefox_table_new(file, "stack time weight"),
    };
    for (guint index = 0; index < track->samples->len && !firefox_is_full(file); index++)
        add_sample(&sampler, &g_array_index(track->samples, struct track_sample, index));
    stack_tree_free(sampler.tree);
    g_autofree char *weights = g_strdup_printf(",\"weightType\":\"%s\"", weight_type(file));
    firefox_table_write(sampler.samples, "samples", weights, thread);
    write_table(&sampler.functions, "funcTable", thread);
    write_table(&sampler.frames, "frameTable", thread);
    firefox_table_write(sampler.stacks, "stackTable", "", thread);
}
