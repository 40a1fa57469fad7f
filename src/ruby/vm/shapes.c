/* Finding the shapes of objects, which say how many instance variables an object has room for. */
#include "ruby/vm/vm_globals.h"

enum {
    MAX_EARLY_SHAPES = 32, /* the shapes that Ruby makes before any object */
    MIN_PAGE_BYTES = 4096,
};

#define NO_SHAPE UINT32_MAX

struct tree_search {
    const struct ruby_image *image;
    const struct ruby_layout *layout;
};

/* The list starts with the root, which has no name and no parent. */
static bool is_tree(const struct tree_search *search, uint64_t tree)
{
    const struct memory *memory = search->image->memory;
    const struct ruby_layout *layout = search->layout;
    uint64_t root = memory_word(memory, tree + layout->shape_tree_root);
    return root && root != tree && memory_word(memory, tree + layout->shape_tree_list) == root &&
           (uint32_t)memory_word(memory, root + layout->shape_parent) == NO_SHAPE &&
           memory_word(memory, root + layout->shape_name) == 0;
}

/* The list is mapped by itself, so few variables are worth a read. */
static bool is_list_in_tree(void *context, uint64_t address, uint64_t value)
{
    const struct tree_search *search = context;
    return value % MIN_PAGE_BYTES == 0 &&
           is_tree(search, search->image->bias + address - search->layout->shape_tree_list);
}

static bool points_to_tree(void *context, uint64_t address, uint64_t value)
{
    (void)address;
    return is_tree(context, value);
}

/* Gives the address of the list, or 0. */
static uint64_t find_tree(const struct ruby_image *image, struct ruby_build *build)
{
    struct tree_search search = {image, &build->layout};
    uint64_t list = vm_globals_search_variables(image, is_list_in_tree, &search);
    if (list) {
        build->globals.shape_tree = list - build->layout.shape_tree_list;
        return memory_word(image->memory, image->bias + list);
    }
    uint64_t pointer = vm_globals_search_variables(image, points_to_tree, &search);
    if (!pointer)
        return 0;
    build->globals.shape_tree = pointer;
    build->globals.shape_tree_indirect = true;
    uint64_t tree = memory_word(image->memory, image->bias + pointer);
    return memory_word(image->memory, tree + build->layout.shape_tree_list);
}

/* Knowing its number spares the walker a look at the shape of every object. */
static uint32_t find_complex_shape(const struct memory *memory, const struct ruby_layout *layout, uint64_t list)
{
    for (uint32_t id = 1; id < MAX_EARLY_SHAPES; id++) {
        uint64_t shape = list + (uint64_t)id * layout->shape_size;
        if ((uint8_t)memory_word(memory, shape + layout->shape_type) == layout->shape_type_complex)
            return id;
    }
    return 0;
}

void vm_globals_find_shapes(const struct ruby_image *image, struct ruby_build *build)
{
    const struct ruby_layout *layout = &build->layout;
    uint64_t list = 0;
    if (layout_has(layout->vm_shapes)) {
        uint64_t vm = memory_word(image->memory, image->bias + build->globals.vm_pointer);
        list = memory_word(image->memory, vm + layout->vm_shapes);
    } else if (layout_has(layout->shape_tree_list)) {
        list = find_tree(image, build);
    }
    if (list && layout_has(layout->shape_type_complex))
        build->globals.complex_shape = find_complex_shape(image->memory, layout, list);
}
