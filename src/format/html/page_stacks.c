/* Stacks share their roots, so they go to the page as a tree, in which a node is a site under its caller's node.
 * Each type has its own rows, one for each sample with a value, so that the page reads only those that it shows. */
#include "format/html/page_frames.h"
#include "format/html/page_labels.h"
#include "format/stack_tree.h"
#include "profile/comments.h"

#include <math.h>

enum {
    BYTES_PER_NODE = 32,     /* while the page is written */
    STEPS_PER_OCTAVE = 1024, /* in which errors are packed */
};

struct column {
    struct sampling_model model; /* of the present source */
    GString *rows;
    uint32_t count;
};

struct builder {
    const struct page_content *content;
    size_t most_nodes;
    struct page_frames *frames;
    struct page_labels *labels;
    struct stack_tree *tree;
    struct column *columns; /* one for each type */
};

/* Where a sample is in the tree. */
struct row {
    uint32_t node;
    uint32_t app_leaf; /* the node, or the ancestor of it, in which the stack ends after --app */
    struct page_place place;
};

static bool has_value(const struct builder *builder, const struct sample *sample)
{
    for (uint32_t type = 0; type < builder->content->type_count; type++)
        if (sample->values[builder->columns[type].model.type] > 0)
            return true;
    return false;
}

/* As 1,024 × log2(1 + deviation), so that three characters give it to 0.03%. */
static void add_deviation(GString *text, double deviation)
{
    page_add_number(text, (uint64_t)round(STEPS_PER_OCTAVE * log2(1 + fabs(deviation))));
}

static void add_row(struct column *column, const struct row *row, const struct sample *sample)
{
    if (sample->values[column->model.type] <= 0)
        return;
    struct sampled_sum sum = sampled_value_of(&column->model, sample);
    const uint64_t numbers[] = {row->node, row->node - row->app_leaf, row->place.set, row->place.time,
                                (uint64_t)sum.value};
    for (size_t index = 0; index < G_N_ELEMENTS(numbers); index++)
        page_add_number(column->rows, numbers[index]);
    if (column->model.kind == SAMPLING_KNOWN) {
        add_deviation(column->rows, sqrt(sum.error.independent));
        add_deviation(column->rows, sum.error.correlated);
    }
    column->count++;
}

static bool is_full(const struct builder *builder)
{
    return stack_tree_size(builder->tree) > builder->most_nodes;
}

static void add_source(struct builder *builder, size_t index)
{
    const struct page_content *content = builder->content;
    const struct page_source *source = &content->sources[index];
    const struct profile *profile = source->profile;
    for (uint32_t type = 0; type < content->type_count; type++)
        builder->columns[type].model =
            content->comparing ? (struct sampling_model){SAMPLING_UNKNOWN, profile, .type = source->types[type]}
                               : sampling_model_of(profile, source->types[type]);
    g_autoptr(Hider) app_only = hider_new(&(struct hiding){.app_only = true}, profile);
    page_labels_begin(builder->labels, index);
    for (uint32_t number = 0; number < profile_sample_count(profile) && !is_full(builder); number++) {
        struct sample sample = profile_sample(profile, number);
        if (!has_value(builder, &sample))
            continue;
        sample = source->trim ? source->trim(source->context, sample) : sample;
        struct row row = {.place = page_labels_add(builder->labels, number)};
        for (size_t leaf = hider_find_leaf(app_only, &sample), depth = sample.location_count; depth-- > 0;) {
            uint32_t site = page_frames_site(builder->frames, index, sample.locations[depth]);
            row.node = stack_tree_child(builder->tree, row.node, site);
            row.app_leaf = depth >= leaf ? row.node : row.app_leaf;
        }
        for (uint32_t type = 0; type < content->type_count; type++)
            add_row(&builder->columns[type], &row, &sample);
    }
}

/* For each, how far back its parent is, and its site. */
static json_t *pack_nodes(const struct builder *builder)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (uint32_t node = 0; node < stack_tree_size(builder->tree); node++) {
        page_add_number(text, node - stack_tree_node(builder->tree, node).parent);
        page_add_number(text, stack_tree_node(builder->tree, node).frame);
    }
    return page_numbers(text);
}

static json_t *pack(const struct builder *builder)
{
    const struct page_content *content = builder->content;
    json_t *columns = json_array();
    for (const struct column *column = builder->columns; column < builder->columns + content->type_count; column++)
        json_array_append_new(columns,
                              json_pack("{sI so sb}", "count", (json_int_t)column->count, "rows",
                                        page_numbers(column->rows), "hasErrors", column->model.kind == SAMPLING_KNOWN));
    json_t *sources = json_array();
    for (const struct page_source *source = content->sources; source < content->sources + content->source_count;
         source++)
        json_array_append_new(sources, json_pack("{sf sb}", "scale", source->scale, "base", source->base));
    const struct profile *profile = content->sources[0].profile;
    g_autofree char *filter = profile_filter_note(profile);
    json_t *stacks = json_pack(
        "{sI so so so so sI sI sb}", "nodeCount", (json_int_t)stack_tree_size(builder->tree), "nodes",
        pack_nodes(builder), "columns", columns, "sources", sources, "filter", page_text(filter ? filter : ""), "start",
        (json_int_t)profile_get_header(profile)->start_ns, "duration",
        (json_int_t)profile_get_header(profile)->duration_ns, "appOnly", comment_of(profile, COMMENT_APP_ONLY) != NULL);
    page_frames_pack(builder->frames, stacks);
    page_labels_pack(builder->labels, stacks);
    return stacks;
}

json_t *page_stacks(const struct page_content *content)
{
    g_autoptr(PageFrames) frames = page_frames_new(content);
    g_autoptr(PageLabels) labels = page_labels_new(content);
    g_autoptr(StackTree) tree = stack_tree_new();
    g_autofree struct column *columns = g_new0(struct column, content->type_count);
    struct builder builder = {content, 0, frames, labels, tree, columns};
    for (uint32_t type = 0; type < content->type_count; type++)
        columns[type].rows = g_string_new(NULL);
    for (size_t index = 0; index < content->source_count; index++)
        builder.most_nodes = MAX(builder.most_nodes, format_limit(content->sources[index].profile) / BYTES_PER_NODE);
    for (size_t index = 0; index < content->source_count; index++)
        add_source(&builder, index);
    json_t *stacks = is_full(&builder) ? NULL : pack(&builder);
    for (uint32_t type = 0; type < content->type_count; type++)
        g_string_free(columns[type].rows, TRUE);
    return stacks;
}
