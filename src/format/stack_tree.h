/* Stacks as a tree, in which a node is a frame under its caller's node. A node comes after its parent. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define STACK_TREE_ROOT 0 /* it is its own parent, and has frame 0 */

struct stack_node {
    uint32_t parent;
    uint32_t frame;
};

struct stack_tree;

struct stack_tree *stack_tree_new(void);
void stack_tree_free(struct stack_tree *tree);

typedef struct stack_tree StackTree;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StackTree, stack_tree_free)

uint32_t stack_tree_child(struct stack_tree *tree, uint32_t parent, uint32_t frame); /* adds it if it is new */
uint32_t stack_tree_size(const struct stack_tree *tree);
struct stack_node stack_tree_node(const struct stack_tree *tree, uint32_t node);
