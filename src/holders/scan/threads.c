/* Threads and fibers: their locals, and the variables of their frames. */
#include "holders/scan/scanner.h"
#include "walk/frames/environment.h"
#include "walk/frames/zjit.h"

enum {
    MAX_STACK_WORDS = 1 << 26,
    FRAME_WORK_BYTES = 256,
};

/* Copies of a VM stack, whose values grow up from `start`, and whose control frames grow down from `end`. The frames
 * are read before the values and again after them, and only those that stayed are used. */
struct stack {
    uint64_t start;
    uint64_t end;
    uint64_t frame_bytes;
    uint64_t value_bytes;
    const uint8_t *frames;
    const uint8_t *frames_after;
    const uint8_t *values;
    uint64_t lowest_after; /* the address of the top frame, afterwards */
};

static uint64_t frame_word(const struct stack *stack, const uint8_t *frames, uint64_t frame, uint32_t offset)
{
    return copied_at(frames, stack->frame_bytes, frame - (stack->end - stack->frame_bytes) + offset);
}

static uint64_t stack_value(const struct stack *stack, uint64_t address)
{
    return address >= stack->start && address < stack->end
               ? copied_at(stack->values, stack->value_bytes, address - stack->start)
               : 0;
}

static bool copy_stack(struct scanner *scanner, uint64_t ec, struct stack *stack)
{
    const struct ruby_layout *layout = scanner->layout;
    struct blocks *blocks = scanner->blocks;
    uint64_t words = member_at(scanner, ec, layout->ec_stack_size);
    uint64_t top = 0, sp = 0;
    stack->start = member_at(scanner, ec, layout->ec_stack);
    stack->end = stack->start + words * WORD;
    if (!stack->start || words > MAX_STACK_WORDS || !blocks_read_now(blocks, ec + layout->ec_frame, &top, WORD) ||
        top < stack->start || top >= stack->end || !blocks_read_now(blocks, top + layout->frame_sp, &sp, WORD) ||
        sp < stack->start || sp > top)
        return false;
    stack->frame_bytes = stack->end - top;
    stack->value_bytes = MIN(sp + BLOCK_BYTES, top) - stack->start; /* it may grow meanwhile */
    uint64_t bytes = 2 * stack->frame_bytes + stack->value_bytes;
    if (!read_budget_spend(scanner->graph->budget, bytes) || !read_budget_allows(scanner->graph->budget, bytes))
        return false;
    vector_reserve(&scanner->stack_copy, bytes);
    uint8_t *frames = scanner->stack_copy.items, *after = frames + stack->frame_bytes;
    struct memory_span spans[] = {
        {top, frames, stack->frame_bytes, false},
        {stack->start, after + stack->frame_bytes, stack->value_bytes, false},
        {top, after, stack->frame_bytes, false},
        {ec + layout->ec_frame, &stack->lowest_after, WORD, false},
    };
    bulk_memory_read(blocks->bulk, spans, G_N_ELEMENTS(spans));
    resolve_zjit_frames(scanner->walk, frames, 2 * stack->frame_bytes);
    stack->frames = frames;
    stack->frames_after = after;
    stack->values = spans[1].buffer;
    return spans[0].read && spans[1].read && spans[2].read && spans[3].read;
}

/* Its number in the graph's frames plus 1, or 0 if it has no name. */
static uint32_t frame_number(struct scanner *scanner, uint64_t iseq, struct environment environment)
{
    struct walk *walk = scanner->walk;
    walk->frame = (struct frame_identity){.iseq = iseq};
    walk->environment = environment;
    for (uint32_t step = 0; step < WALK_MAX_NESTING && walk_search_environment(walk) == KEY_NONE; step++)
        read_budget_spend(scanner->graph->budget, FRAME_WORK_BYTES);
    struct frame_code code = {iseq, walk->frame.method_entry};
    return code.iseq || code.method_entry ? interner_add(scanner->graph->frames, &code, sizeof(code)) + 1 : 0;
}

/* Gives where its values end. */
static uint64_t scan_frame(struct scanner *scanner, const struct stack *stack, uint64_t frame, uint64_t first_value)
{
    const struct ruby_layout *layout = scanner->layout;
    struct walk *walk = scanner->walk;
    uint64_t ep = frame_word(stack, stack->frames, frame, layout->frame_ep);
    uint64_t code = frame_word(stack, stack->frames, frame, layout->frame_iseq);
    bool on_stack = ep >= stack->start && ep < stack->end;
    struct environment environment = {stack_value(stack, environment_start(ep)), stack_value(stack, ep - WORD),
                                      stack_value(stack, ep)};
    if (!on_stack)
        read_into(walk, environment_start(ep), &environment, sizeof(environment));
    if (!(environment.flags & FIXNUM_FLAG))
        return first_value;

    uint64_t iseq = environment.flags & layout->env_c_frame ? 0 : code;
    scanner->frame = frame_number(scanner, iseq, environment);
    struct run names = local_names(scanner, on_stack ? iseq : 0);
    for (uint64_t value = environment_start(ep) - names.left * WORD; run_next(scanner, &names);)
        for (size_t index = 0; index < names.count; index++, value += WORD)
            take_by_id(scanner, VIA_LOCAL, run_word(&names, index, 0), stack_value(stack, value));
    if (!on_stack)
        refer_as(scanner, VIA_ENVIRONMENT, environment_object(scanner, ep));
    uint64_t outer = outer_ep(&environment);
    if (!(environment.flags & layout->env_local) && (outer < stack->start || outer >= stack->end))
        refer_as(scanner, VIA_PART, environment_object(scanner, outer));
    refer_as(scanner, VIA_SELF, frame_word(stack, stack->frames, frame, layout->frame_self));
    refer_as(scanner, VIA_CODE, code);

    uint64_t end = MIN(frame_word(stack, stack->frames, frame, layout->frame_sp),
                       frame_word(stack, stack->frames_after, frame, layout->frame_sp));
    end = MIN(end, stack->start + stack->value_bytes);
    for (uint64_t value = first_value; value < end; value += WORD)
        refer_as(scanner, VIA_TEMPORARY, stack_value(stack, value));
    return MAX(end, first_value);
}

static bool frame_stayed(const struct ruby_layout *layout, const struct stack *stack, uint64_t frame)
{
    const uint32_t offsets[] = {layout->frame_iseq, layout->frame_ep, layout->frame_self};
    bool same = frame >= stack->lowest_after;
    for (size_t index = 0; index < G_N_ELEMENTS(offsets); index++)
        same &= frame_word(stack, stack->frames, frame, offsets[index]) ==
                frame_word(stack, stack->frames_after, frame, offsets[index]);
    return same;
}

/* From the root, so that a caller's variable comes before the argument that it passes. */
static void scan_stack(struct scanner *scanner, uint64_t ec)
{
    const struct ruby_layout *layout = scanner->layout;
    struct stack stack;
    if (layout->frame_size == 0 || !copy_stack(scanner, ec, &stack))
        return;
    uint64_t first_value = stack.start;
    for (uint64_t bytes = layout->frame_size; bytes <= stack.frame_bytes; bytes += layout->frame_size) {
        if (!frame_stayed(layout, &stack, stack.end - bytes) || !read_budget_holds(scanner->graph->budget))
            break;
        first_value = scan_frame(scanner, &stack, stack.end - bytes, first_value);
    }
    scanner->frame = 0;
}

/* What follows ec_machine_stack in the struct is for native.c, which comes last. */
void scan_fiber(struct scanner *scanner, uint64_t fiber)
{
    const struct ruby_layout *layout = scanner->layout;
    uint64_t ec = fiber + layout->fiber_ec;
    uint64_t locals = member_at(scanner, ec, layout->ec_locals);
    if (layout->locals_in_id_table)
        each_in_id_table(scanner, locals, VIA_FIBER_LOCAL, take_by_serial);
    else
        each_in_table(scanner, locals, VIA_FIBER_LOCAL, take_by_id);
    each_in_hash(scanner, member_at(scanner, ec, layout->ec_storage), VIA_FIBER_STORAGE, take_by_symbol);
    scan_stack(scanner, ec);
    *(uint64_t *)vector_add(&scanner->fibers, 1) = fiber;
    refer_to_struct(scanner, VIA_INTERNAL, fiber, layout->fiber_ec + layout->ec_machine_stack);
    refer_as(scanner, VIA_INTERNAL, member_at(scanner, fiber, layout->fiber_proc));
}

/* Thread variables are a hash in the hidden ivar `locals`, and the thread's ivars have just been read. */
static uint64_t thread_variables(struct scanner *scanner)
{
    const struct vector *edges = &scanner->graph->edges;
    for (size_t index = scanner->first_edge; index + 1 < edges->length; index++) {
        uint32_t *words = &VECTOR_AT(*edges, uint32_t, index);
        uint32_t label = words[0] & ~EDGE_IS_LABEL;
        if (words[0] != label && label_step(label) == VIA_IVAR && words[1] >= FIRST_SLOT_NODE && words[1] < MAX_NODES &&
            walker_string_is(scanner->walk, walk_symbol_name(scanner->walk, label_number(label)), "locals")) {
            words[0] = label_of(VIA_INTERNAL, 0) | EDGE_IS_LABEL;
            scanner->written_label = 0;
            return graph_address_of(scanner->graph, words[1]);
        }
    }
    return 0;
}

/* A thread's first fiber has no object until a program asks for it. */
static void take_fiber(struct scanner *scanner, uint64_t fiber)
{
    uint64_t object = member_at(scanner, fiber, scanner->layout->fiber_self);
    if (is_pointer(object))
        refer_as(scanner, VIA_PART, object);
    else if (fiber)
        scan_fiber(scanner, fiber);
}

void scan_thread(struct scanner *scanner, uint64_t thread)
{
    const struct ruby_layout *layout = scanner->layout;
    each_in_hash(scanner, thread_variables(scanner), VIA_THREAD_VARIABLE, take_by_symbol);
    uint64_t root = member_at(scanner, thread, layout->thread_root_fiber);
    uint64_t fiber = member_at(scanner, member_at(scanner, thread, layout->thread_ec), layout->ec_fiber);
    take_fiber(scanner, root);
    for (uint32_t count = 0; fiber && fiber != root && count < WALK_MAX_THREADS &&
                             read_budget_spend(scanner->graph->budget, FRAME_WORK_BYTES);
         count++) {
        take_fiber(scanner, fiber);
        fiber = member_at(scanner, fiber, layout->fiber_resumer);
    }
    refer_to_struct(scanner, VIA_INTERNAL, thread, layout->thread_size);
}
