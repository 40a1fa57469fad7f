/* Stacks share their roots, so they go to the page as a tree, in which a node is a frame under its caller's node.
 * A row gives the values of the samples that end at one node and have the same labels. */
#include "format/format.h"
#include "format/html/page.h"
#include "format/stack_tree.h"
#include "profile/analysis/sampling_error.h"
#include "profile/comments.h"
#include "profile/function_table.h"
#include "profile/labels.h"
#include "util/interner.h"

#include <math.h>
#include <string.h>

enum {
    BYTES_PER_NODE = 32,   /* while the page is written */
    STEPS_PER_OCTAVE = 16, /* in which errors are packed */
};

static const char *const KINDS[] = {
    [PROVENANCE_APP] = "app", [PROVENANCE_GEM] = "gem",    [PROVENANCE_CORE] = "core",
    [PROVENANCE_GC] = "gc",   [PROVENANCE_NONE] = "other",
};

struct builder {
    uint32_t type_count;
    bool comparing;
    bool has_errors;
    size_t most_nodes;
    struct function_table *functions;
    uint32_t *frame_numbers; /* by function; 0, the root's, until it is needed */
    struct interner *file_keys;
    struct interner *group_keys;
    struct stack_tree *tree;
    struct interner *rows; /* a node and a group → a struct sampled_sum for each type */
    json_t *frames;
    json_t *files;
    json_t *groups;
};

static uint32_t file_number(struct builder *builder, const char *path)
{
    uint32_t number = interner_add_text(builder->file_keys, path);
    if (number == json_array_size(builder->files))
        json_array_append_new(builder->files, page_text(path));
    return number;
}

static uint32_t add_frame(struct builder *builder, const struct function_info *function)
{
    json_array_append_new(builder->frames, json_pack("[o I i s]", page_text(function->label),
                                                     (json_int_t)file_number(builder, function->file),
                                                     function->first_line, KINDS[function->provenance]));
    return (uint32_t)json_array_size(builder->frames) - 1;
}

static uint32_t group_number(struct builder *builder, const struct page_source *source, const struct sample *sample,
                             GString *key)
{
    char digits[4][LABEL_DIGITS];
    const struct profile *profile = source->profile;
    const char *pid = builder->comparing ? "" : profile_find_text(profile, sample, LABEL_PID, digits[0]);
    const char *title = profile_find_text(profile, sample, LABEL_PROCESS_NAME, digits[1]);
    const char *thread = profile_find_text(profile, sample, LABEL_THREAD_NAME, digits[2]);
    const char *state = profile_find_text(profile, sample, LABEL_STATE, digits[3]);
    if (!thread[0])
        thread = profile_find_text(profile, sample, LABEL_THREAD_ID, digits[2]);

    g_string_printf(key, "%p%c%s%c%s%c%s%c%s", (const void *)source, 0, pid, 0, title, 0, thread, 0, state);
    uint32_t number = interner_add(builder->group_keys, key->str, key->len);
    if (number == json_array_size(builder->groups)) {
        g_autofree char *process = g_strconcat(pid, pid[0] && title[0] ? " " : "", title, NULL);
        json_array_append_new(builder->groups,
                              json_pack("{so so so sf sb}", "process", page_text(process), "thread", page_text(thread),
                                        "state", page_text(state), "scale", source->scale, "base", source->base));
    }
    return number;
}

static bool has_value(const struct sample *sample, const struct sampling_model *models, uint32_t count)
{
    for (uint32_t type = 0; type < count; type++)
        if (sample->values[models[type].type] > 0)
            return true;
    return false;
}

static void add_values(struct builder *builder, struct sampled_sum *sums, const struct sample *sample,
                       const struct sampling_model *models)
{
    for (uint32_t type = 0; type < builder->type_count; type++) {
        if (sample->values[models[type].type] <= 0)
            continue;
        builder->has_errors |= models[type].kind == SAMPLING_KNOWN;
        sampled_sum_add(&sums[type], sampled_value_of(&models[type], sample));
    }
}

static bool is_full(const struct builder *builder)
{
    return stack_tree_size(builder->tree) > builder->most_nodes;
}

/* `functions` has the number of each location's. */
static void add_source(struct builder *builder, const struct page_source *source, const uint32_t *functions)
{
    const struct profile *profile = source->profile;
    g_autofree struct sampling_model *models = g_new(struct sampling_model, builder->type_count);
    for (uint32_t type = source->first_type, count = 0; count < builder->type_count; type++)
        if (builder->comparing)
            models[count++] = (struct sampling_model){SAMPLING_UNKNOWN, profile, .type = type};
        else if (sampling_type_is_shown(profile_type_name(profile, type)))
            models[count++] = sampling_model_of(profile, type);
    g_autoptr(GString) key = g_string_new(NULL);
    for (uint32_t number = 0; number < profile_sample_count(profile) && !is_full(builder); number++) {
        struct sample sample = profile_sample(profile, number);
        if (!has_value(&sample, models, builder->type_count))
            continue;
        sample = source->trim ? source->trim(source->context, sample) : sample;
        uint32_t node = STACK_TREE_ROOT;
        for (size_t depth = sample.location_count; depth-- > 0;) {
            uint32_t function = functions[sample.locations[depth]];
            if (!builder->frame_numbers[function])
                builder->frame_numbers[function] = add_frame(builder, function_table_get(builder->functions, function));
            node = stack_tree_child(builder->tree, node, builder->frame_numbers[function]);
        }
        const uint32_t row[] = {node, group_number(builder, source, &sample, key)};
        add_values(builder, interner_value_for(builder->rows, row, sizeof(row)), &sample, models);
    }
}

/* Five bits to a character, lowest first. The upper half of the digits says that more follow. */
static void add_number(GString *text, uint64_t number)
{
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    for (; number >= 32; number /= 32)
        g_string_append_c(text, DIGITS[32 + number % 32]);
    g_string_append_c(text, DIGITS[number]);
}

/* For each, how far back its parent is, and its frame. */
static json_t *pack_nodes(const struct builder *builder)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (uint32_t node = 0; node < stack_tree_size(builder->tree); node++) {
        add_number(text, node - stack_tree_node(builder->tree, node).parent);
        add_number(text, stack_tree_node(builder->tree, node).frame);
    }
    return json_stringn_nocheck(text->str, text->len);
}

/* As 16 × log2(1 + deviation), so that two characters give it to about 2%. */
static void add_deviation(GString *text, double deviation)
{
    add_number(text, (uint64_t)round(STEPS_PER_OCTAVE * log2(1 + fabs(deviation))));
}

/* For each, its node, its group and its values. */
static json_t *pack_rows(const struct builder *builder)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (uint32_t row = 0; row < interner_count(builder->rows); row++) {
        const uint32_t *pair = interner_get(builder->rows, row, NULL);
        add_number(text, pair[0]);
        add_number(text, pair[1]);
        const struct sampled_sum *sums = interner_value(builder->rows, row);
        for (const struct sampled_sum *sum = sums; sum < sums + builder->type_count; sum++) {
            add_number(text, (uint64_t)sum->value);
            if (!builder->has_errors || sum->value == 0)
                continue;
            add_deviation(text, sqrt(sum->error.independent));
            add_deviation(text, sum->error.correlated);
        }
    }
    return json_stringn_nocheck(text->str, text->len);
}

static json_t *pack(const struct builder *builder, const struct profile *profile)
{
    g_autofree char *filter = profile_filter_note(profile);
    return json_pack("{sO sO sO sI so sI so sb so}", "frames", builder->frames, "files", builder->files, "groups",
                     builder->groups, "nodeCount", (json_int_t)stack_tree_size(builder->tree), "nodes",
                     pack_nodes(builder), "rowCount", (json_int_t)interner_count(builder->rows), "rows",
                     pack_rows(builder), "hasErrors", builder->has_errors, "filter", page_text(filter ? filter : ""));
}

json_t *page_stacks(const struct page_source *sources, size_t source_count, uint32_t type_count, bool comparing)
{
    /* In reverse, so that a function has its file and line from the first source. */
    g_autofree const struct profile **profiles = g_new(const struct profile *, source_count);
    size_t most_nodes = 0;
    for (size_t index = 0; index < source_count; index++) {
        profiles[source_count - 1 - index] = sources[index].profile;
        most_nodes = MAX(most_nodes, format_limit(sources[index].profile) / BYTES_PER_NODE);
    }
    g_autoptr(FunctionTable) functions = function_table_new(profiles, source_count);
    g_autofree uint32_t *frame_numbers = g_new0(uint32_t, function_table_count(functions));
    g_autoptr(Interner) file_keys = interner_new();
    g_autoptr(Interner) group_keys = interner_new();
    g_autoptr(StackTree) tree = stack_tree_new();
    g_autoptr(Interner) rows = interner_new_map(type_count * sizeof(struct sampled_sum));
    g_autoptr(json_t) frames = json_array();
    g_autoptr(json_t) files = json_array();
    g_autoptr(json_t) groups = json_array();
    struct builder builder = {
        .type_count = type_count,
        .comparing = comparing,
        .most_nodes = most_nodes,
        .functions = functions,
        .frame_numbers = frame_numbers,
        .file_keys = file_keys,
        .group_keys = group_keys,
        .tree = tree,
        .rows = rows,
        .frames = frames,
        .files = files,
        .groups = groups,
    };
    add_frame(&builder, &(struct function_info){.label = "all", .file = "", .provenance = PROVENANCE_NONE});
    for (size_t index = 0; index < source_count; index++)
        add_source(&builder, &sources[index], function_table_numbers(functions, source_count - 1 - index));
    return is_full(&builder) ? NULL : pack(&builder, sources[0].profile);
}
