/* From its lowest address, a slot has a guard page, the machine stack and the VM stack.
 * It does not name its fiber, but the first machine frames hold the address of the fiber or of its execution context.
 * Where they do depends on the compiler, so each word is tried, and one counts if it leads back to this VM stack. */
#include "ruby/threads/fiber_pool.h"

#include "ruby/vm/vm_globals.h"
#include "walk/threads/fibers.h"

enum {
    MAX_SLOTS = 1 << 20, /* each takes two mappings, of which Linux allows 65,530 by default */
    MIN_PAGE_BYTES = 4096,
    SEARCHED_WORDS = 128,
};

struct fiber_pool {
    const struct ruby_process *process;
    struct walk *walk;
    uint64_t address;    /* of shared_fiber_pool, or 0 */
    GArray *vm_stacks;   /* of uint64_t: for each slot, where its VM stack starts */
    uint64_t slot_bytes; /* with the guard page */
    uint32_t likely_word;
    bool sought;
};

struct fiber_pool *fiber_pool_new(const struct ruby_process *process, struct walk *walk)
{
    struct fiber_pool *pool = g_new(struct fiber_pool, 1);
    *pool = (struct fiber_pool){process, walk, .vm_stacks = g_array_new(FALSE, FALSE, sizeof(uint64_t))};
    return pool;
}

void fiber_pool_free(struct fiber_pool *pool)
{
    g_array_unref(pool->vm_stacks);
    g_free(pool);
}

/* The pool points to its newest block of slots, and that points back. Ruby makes the first block as it starts. */
static bool points_to_block(void *context, uint64_t variable, uint64_t block)
{
    struct walk *walk = context;
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t pool = walk->bias + variable - layout->fiber_pool_blocks;
    uint64_t size = peek(walk, pool + layout->fiber_pool_stack_size);
    uint64_t vm_size = peek(walk, pool + layout->fiber_pool_vm_size);
    return size % MIN_PAGE_BYTES == 0 && vm_size > 0 && vm_size < size &&
           peek(walk, block + layout->fiber_block_pool) == pool;
}

static uint64_t find_pool(const struct fiber_pool *pool)
{
    g_autoptr(Memory) source = memory_open(ruby_process_pid(pool->process), NULL);
    if (!source)
        return 0;
    g_autoptr(Memory) memory = memory_cached(source);
    struct ruby_image image = {ruby_process_binary(pool->process), source, pool->walk->bias};
    g_autoptr(Walk) walk = walker_new(&pool->walk->build, image.bias, memory);
    uint64_t variable = vm_globals_search_variables(&image, 0, points_to_block, walk);
    return variable ? image.bias + variable - walk->build.layout.fiber_pool_blocks : 0;
}

/* Blocks are listed from the newest, and slots are numbered from the oldest. */
static void list_slots(struct fiber_pool *pool)
{
    struct walk *walk = pool->walk;
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t vm_size = peek(walk, pool->address + layout->fiber_pool_vm_size);
    g_autoptr(GArray) newest_first = g_array_new(FALSE, FALSE, sizeof(uint64_t));

    for (uint64_t block = peek(walk, pool->address + layout->fiber_pool_blocks); block;
         block = peek(walk, block + layout->fiber_block_next)) {
        uint64_t base = peek(walk, block + layout->fiber_block_base);
        uint64_t count = peek(walk, block + layout->fiber_block_count);
        pool->slot_bytes = peek(walk, block + layout->fiber_block_stride);
        if (count == 0 || count > MAX_SLOTS - newest_first->len)
            return;
        for (; count > 0; count--) {
            uint64_t vm_stack = base + count * pool->slot_bytes - vm_size;
            g_array_append_val(newest_first, vm_stack);
        }
    }
    for (guint slot = pool->vm_stacks->len; slot < newest_first->len; slot++)
        g_array_append_val(pool->vm_stacks, g_array_index(newest_first, uint64_t, newest_first->len - 1 - slot));
}

uint32_t fiber_pool_slots(struct fiber_pool *pool)
{
    const struct ruby_layout *layout = &pool->walk->build.layout;
    if (!pool->sought && layout_has(layout->fiber_block_pool) && layout_has(layout->fiber_suspended))
        pool->address = find_pool(pool);
    pool->sought = true;
    if (pool->address && peek(pool->walk, pool->address + layout->fiber_pool_count) > pool->vm_stacks->len)
        list_slots(pool);
    return pool->vm_stacks->len;
}

uint64_t fiber_pool_stack(const struct fiber_pool *pool, uint32_t slot)
{
    return slot < pool->vm_stacks->len ? g_array_index(pool->vm_stacks, uint64_t, slot) : 0;
}

/* Loads the fiber that `word` leads to, if this VM stack is its own. */
static uint64_t try_word(const struct fiber_pool *pool, uint64_t word, uint64_t vm_stack)
{
    struct walk *walk = pool->walk;
    const struct ruby_layout *layout = &walk->build.layout;
    bool in_slot = vm_stack - word < pool->slot_bytes || word - vm_stack < MIN_PAGE_BYTES;
    if (!is_pointer(word) || in_slot || walk_in_binary(walk, word) || !load_fiber(walk, word))
        return 0;
    uint64_t fiber = word;
    if (body_word(walk, layout->ec_stack) == vm_stack) {
        fiber = word - layout->fiber_ec;
        load_fiber(walk, fiber);
    }
    bool owns = body_word(walk, layout->fiber_ec + layout->ec_stack) == vm_stack &&
                body_word(walk, layout->fiber_ec + layout->ec_fiber) == fiber;
    return owns ? fiber : 0;
}

static uint64_t load_from_slot(struct fiber_pool *pool, uint32_t slot)
{
    uint64_t words[SEARCHED_WORDS];
    uint64_t vm_stack = fiber_pool_stack(pool, slot);
    if (!vm_stack || !read_into(pool->walk, vm_stack - sizeof(words), words, sizeof(words)))
        return 0;
    uint64_t fiber = try_word(pool, words[pool->likely_word], vm_stack);
    for (uint32_t index = SEARCHED_WORDS; !fiber && index-- > 0;) {
        fiber = words[index] == words[pool->likely_word] ? 0 : try_word(pool, words[index], vm_stack);
        pool->likely_word = fiber ? index : pool->likely_word;
    }
    return fiber;
}

struct pooled_fiber fiber_pool_look(struct fiber_pool *pool, uint32_t slot)
{
    uint64_t fiber = load_from_slot(pool, slot);
    struct frame_span span;
    bool has_frames = fiber && span_of_context(pool->walk, pool->walk->build.layout.fiber_ec, &span);
    return (struct pooled_fiber){fiber, has_frames ? span.end_frame - span.top_frame : 0};
}
