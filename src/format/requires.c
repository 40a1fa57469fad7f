/* The tree of files being loaded. The view's profile is from required_files_as_stacks. */
#include "format/format.h"
#include "format/stack_tree.h"
#include "format/table.h"

#define NO_FILE "(no file being loaded)"

enum {
    DEFAULT_FILES = 100,
    DEEPEST_INDENT = 100, /* levels */
};

struct node {
    struct ranked_method sums;
    uint32_t number;
    uint32_t depth;
    uint32_t first_child; /* these two link the nodes that are shown, largest first; 0 for none */
    uint32_t next_sibling;
};

/* Of struct node, by the tree's numbers. */
static GArray *add_up(const struct view *view, const struct ranker *ranker, struct stack_tree *tree)
{
    GArray *nodes = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(struct node)), 1);
    const uint32_t *files = function_table_numbers(ranker_functions(ranker), 0);
    for (uint32_t number = 0; number < profile_sample_count(view->profile); number++) {
        struct sample sample = profile_sample(view->profile, number);
        struct sampled_sum part = ranker_value_of(ranker, number);
        if (part.value == 0)
            continue;
        uint32_t at = STACK_TREE_ROOT;
        for (size_t depth = sample.location_count; depth-- > 0;) {
            at = stack_tree_child(tree, at, files[sample.locations[depth]]);
            if (at == nodes->len)
                g_array_append_vals(
                    nodes, &(struct node){.number = at, .depth = (uint32_t)(sample.location_count - depth - 1)}, 1);
            sampled_sum_add(&g_array_index(nodes, struct node, at).sums.total, part);
        }
        sampled_sum_add(&g_array_index(nodes, struct node, at).sums.self, part);
    }
    return nodes;
}

/* A parent comes before its children, since its total is at least theirs. */
static gint compare_totals(gconstpointer left, gconstpointer right)
{
    const struct node *a = *(const struct node *const *)left;
    const struct node *b = *(const struct node *const *)right;
    if (a->sums.total.value != b->sums.total.value)
        return a->sums.total.value > b->sums.total.value ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

static void link_largest(struct node *nodes, const struct stack_tree *tree, uint32_t most)
{
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    for (uint32_t number = 1; number < stack_tree_size(tree); number++)
        g_ptr_array_add(sorted, &nodes[number]);
    g_ptr_array_sort(sorted, compare_totals);
    for (guint index = MIN(sorted->len, most); index-- > 0;) {
        struct node *node = sorted->pdata[index];
        struct node *parent = &nodes[stack_tree_node(tree, node->number).parent];
        node->next_sibling = parent->first_child;
        parent->first_child = node->number;
    }
}

/* In depth-first order; the root after the last. */
static uint32_t next_shown(const struct node *nodes, const struct stack_tree *tree, uint32_t at)
{
    if (nodes[at].first_child)
        return nodes[at].first_child;
    while (at != STACK_TREE_ROOT && !nodes[at].next_sibling)
        at = stack_tree_node(tree, at).parent;
    return nodes[at].next_sibling;
}

GBytes *requires_encode(const struct view *view)
{
    g_autoptr(Ranker) ranker = ranker_new(view->profile, view->type);
    g_autoptr(StackTree) tree = stack_tree_new();
    g_autoptr(GArray) array = add_up(view, ranker, tree);
    struct node *nodes = &g_array_index(array, struct node, 0);
    link_largest(nodes, tree, view->rows ? view->rows : DEFAULT_FILES);

    GString *table = g_string_new(NULL);
    table_add_heading(table, view, ranker);
    table_add_title(table, ranker, "self");
    table_add_title(table, ranker, "total");
    table_add_line(table, " %s", "file, above those that it loads");
    size_t limit = format_limit(view->profile);
    uint32_t shown = 0;
    for (uint32_t at = STACK_TREE_ROOT; (at = next_shown(nodes, tree, at)) && table->len <= limit; shown++) {
        const char *label = function_table_get(ranker_functions(ranker), stack_tree_node(tree, at).frame)->label;
        g_autofree char *name = g_strdup_printf("%*s%s", 2 * (int)MIN(nodes[at].depth, DEEPEST_INDENT), "", label);
        table_add_ranked(table, ranker, &nodes[at].sums, name);
    }
    struct ranked_method *rest = &nodes[STACK_TREE_ROOT].sums;
    rest->total = rest->self;
    if (rest->self.value != 0)
        table_add_ranked(table, ranker, rest, NO_FILE);
    table_add_left_out(table, array->len - 1 - shown);
    return format_finish(table, limit);
}
