/* The line of a literal that is being allocated.
 *
 * From 2.6 to 3.2 the interpreter moves the pc past an instruction that calls no method only once that has run. While
 * it allocates, the pc still ends the instruction before, which may be on an earlier line. No layout names the
 * instructions, but those that make a literal are known by their operand: the object to copy, or a length of 0. */
#include "walk/reading.h"

/* After an instruction without operands comes the address of another's code, which may look like any flags. */
WALK_INLINE bool is_literal(struct walk *walk, uint64_t operand)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t flags = walk_in_binary(walk, operand) ? 0 : flags_of(walk, operand);
    return operand == 0 || has_type(layout, flags, layout->type_string) ||
           has_type(layout, flags, layout->type_array) || has_type(layout, flags, layout->type_hash);
}

WALK_STEP int walk_enter_literal(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    if (!walk->build.layout.pc_lags)
        return 0;
    const struct ruby_layout *layout = &walk->build.layout;

    uint64_t pc = word_in(walk->stack.frames, layout->frame_pc, WALK_MAX_FRAME_SIZE);
    if (!pc || !is_literal(walk, peek(walk, pc + WORD)))
        return 0;
    uint64_t body =
        peek(walk, word_in(walk->stack.frames, layout->frame_iseq, WALK_MAX_FRAME_SIZE) + layout->iseq_body);
    uint64_t position = (pc - peek(walk, body + layout->body_code)) / WORD;
    if (position + 1 >= peek32(walk, body + layout->body_code_size))
        return 0;

    set_word_in(walk->stack.frames, layout->frame_pc, WALK_MAX_FRAME_SIZE, pc + WORD);
    return 1;
}
