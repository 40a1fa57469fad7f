/* A stack's new nodes are numbered in a row, so most nodes are the child of the one before. Only the others, at most
 * one for each stack, are in the hash table, and a node takes 8 bytes. */
#include "format/stack_tree.h"

struct stack_tree {
    GArray *nodes;
    GHashTable *branches; /* a parent and a frame → the node */
};

static guint hash_key(gconstpointer key)
{
    return (guint)(GPOINTER_TO_SIZE(key) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

struct stack_tree *stack_tree_new(void)
{
    struct stack_tree *tree = g_new(struct stack_tree, 1);
    *tree = (struct stack_tree){g_array_new(FALSE, TRUE, sizeof(struct stack_node)), g_hash_table_new(hash_key, NULL)};
    g_array_set_size(tree->nodes, 1);
    return tree;
}

void stack_tree_free(struct stack_tree *tree)
{
    g_array_unref(tree->nodes);
    g_hash_table_unref(tree->branches);
    g_free(tree);
}

uint32_t stack_tree_child(struct stack_tree *tree, uint32_t parent, uint32_t frame)
{
    uint32_t size = tree->nodes->len;
    if (parent + 1 < size) {
        struct stack_node next = stack_tree_node(tree, parent + 1);
        if (next.parent == parent && next.frame == frame)
            return parent + 1;
        gpointer key = GSIZE_TO_POINTER((gsize)parent << 32 | frame);
        uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(tree->branches, key));
        if (known)
            return known;
        g_hash_table_insert(tree->branches, key, GUINT_TO_POINTER(size));
    }
    g_array_append_vals(tree->nodes, &(struct stack_node){parent, frame}, 1);
    return size;
}

uint32_t stack_tree_size(const struct stack_tree *tree)
{
    return tree->nodes->len;
}

struct stack_node stack_tree_node(const struct stack_tree *tree, uint32_t node)
{
    return g_array_index(tree->nodes, struct stack_node, node);
}
