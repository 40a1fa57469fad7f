/* See jit.h. */
#include "walk/jit/arm64.h"
#include "walk/jit/x86.h"

enum {
    LONGEST_READ = 32, /* bytes that the decoding of one instruction looks at */
    MAX_PLAIN_INSTRUCTIONS = 96,
    SMALLEST_PAGE = 4096,
};

/* Code that has not been written yet is not mapped, so the copy may have to end with the page. */
WALK_INLINE bool copy_code(struct walk *walk, struct jit_cursor *cursor)
{
    uint64_t start = cursor->copy_start = cursor->address;
    if (read_into(walk, start, cursor->copy, WALK_JIT_CODE_BYTES))
        return true;
    return read_at_most(walk, start, cursor->copy, SMALLEST_PAGE - start % SMALLEST_PAGE, WALK_JIT_CODE_BYTES);
}

/* From Ruby 4.1, ZJIT stores the address of a zjit_jit_frame where it stored a pc: see walk/frames/zjit.h. */
WALK_INLINE bool stores_zjit_frame(struct walk *walk, struct jit_cursor *cursor)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t frame = cursor->constant;
    if (!walk->build.globals.zjit_entry || !is_pointer(frame) ||
        peek(walk, frame + layout->jit_frame_iseq) != walk->stack.top.iseq)
        return false;
    cursor->constant = 0;
    cursor->operand = peek(walk, frame + layout->jit_frame_pc);
    return true;
}

WALK_LOCAL_STEP int walk_jit_decode(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    struct jit_cursor *cursor = &walk->jit.cursor;
    if (cursor->address >= cursor->limit)
        return JIT_END;
    if (cursor->address - cursor->copy_start > WALK_JIT_CODE_BYTES - LONGEST_READ && !copy_code(walk, cursor))
        return JIT_END;
    cursor->start = cursor->address;
    uint32_t kind = WALK_ON_ARM64 ? arm64_decode(cursor, &walk->build.layout) : x86_decode(cursor, &walk->build.layout);
    cursor->in_zjit_frame = kind == JIT_STACK_STORE;
    if (kind == JIT_STACK_STORE)
        return stores_zjit_frame(walk, cursor) ? JIT_PC_STORE : JIT_PLAIN;
    return (int)kind;
}

WALK_STEP int walk_jit_advance(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    struct jit_cursor *cursor = &walk->jit.cursor;

    for (uint32_t step = 0; step < MAX_PLAIN_INSTRUCTIONS; step++) {
        uint32_t previous = cursor->kind;
        cursor->kind = (uint32_t)walk_jit_decode(ref);
        if (cursor->kind == JIT_FIRST_ARGUMENT)
            cursor->argument = cursor->constant;
        else if (cursor->kind == JIT_END || cursor->kind >= JIT_CALL)
            return (int)(cursor->kind == JIT_BRANCH && previous == JIT_TRUTH_TEST ? JIT_CONDITION : cursor->kind);
    }
    return JIT_END;
}
