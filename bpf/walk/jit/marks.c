/* From an address in a JIT's code to a pc.
 *
 * YJIT and ZJIT keep no table for this, but their code names a pc in three places, which are called marks here:
 *
 *   - before a call that can raise or allocate, it stores the pc;
 *   - a guard branches to a side exit, which stores the pc and returns to the interpreter;
 *   - one of YJIT's guards may branch to a stub instead, whose record has the position at which to compile on.
 *
 * An address lies between two marks. If the bytecode between those has a line of its own, the address may be on any of
 * three and gets none. Otherwise a call belongs to the guards before it, and other code to the nearer mark. */
#include "walk/frame_cache.h"
#include "walk/frames/zjit.h"
#include "walk/jit/jit.h"

enum {
    MAX_EVENTS = 16, /* branches, calls and jumps that are followed in each direction */
    MAX_LOOP_EVENTS = 48,
    MAX_TURN = 6,        /* the guards of a loop's condition, and its own branch */
    BYTES_BEHIND = 320,  /* the push of a frame takes up to 250 */
    NEAR_BYTES = 128,    /* how far a mark holds if there is none on the other side */
    OPERATION_WORDS = 2, /* of bytecode, in a call or an assignment */
    RESTARTS = 3,        /* on x86-64, decoding from an arbitrary byte finds the instructions' boundaries, as a rule */
    RESTART_BYTES = 100, /* a multiple of arm64's instructions */
    BRANCH_WORDS = 7,    /* of YJIT's record of a branch */
    STUB_WORDS = 4,      /* among which a record has its iseq */
    POSITION_PLACES = 8, /* 16-bit numbers after that, among which it has its position */
    FIRST_POSITION = 2,  /* 0 and 1 are also tags and padding */
};

WALK_INLINE struct jit_mark *mark_at(struct walk *walk, uint64_t side)
{
    OPAQUE(side);
    return &walk->jit.marks[side % JIT_SIDES];
}

WALK_INLINE void seek(struct walk *walk, uint64_t address, uint64_t limit)
{
    struct jit_cursor *cursor = &walk->jit.cursor;
    cursor->address = address;
    cursor->limit = limit;
    cursor->constant = cursor->argument = cursor->kind = 0;
}

/* Gives whether the search on this side is over. A pc stands after the instruction that is running. */
WALK_INLINE bool set_mark(struct walk *walk, struct jit_mark *mark, uint64_t pc)
{
    const struct ruby_layout *layout = &walk->build.layout;
    bool inside = (pc - body_word(walk, layout->body_code)) / WORD - 1 < body_int(walk, layout->body_code_size);
    mark->pc = inside ? pc : 0;
    mark->foreign = !inside;
    return true;
}

/* A stub passes its record to the compiler. */
WALK_INLINE bool is_stub(const struct walk *walk, int last_kind)
{
    return (last_kind == JIT_JUMP || last_kind == JIT_CALL) && is_pointer(walk->jit.cursor.argument);
}

/* Gives whether the target is a side exit. */
WALK_INLINE bool follow_guard(walk_ref ref, struct walk *walk, struct jit_mark *mark, uint64_t target)
{
    seek(walk, target, UINT64_MAX);
    int kind = walk_jit_advance(ref);
    uint64_t pc = walk->jit.cursor.operand;
    /* From Ruby 4.1, ZJIT's exits end in a shared routine, and nothing else stores into the control frame's pc. */
    if (kind == JIT_PC_STORE)
        return ((!walk->jit.cursor.in_zjit_frame && has_zjit_frames(walk)) || walk_jit_advance(ref) == JIT_RETURN) &&
               set_mark(walk, mark, pc + WORD);
    if (is_stub(walk, kind) && !mark->stub) {
        mark->stub = walk->jit.cursor.argument;
        mark->stub_distance = mark->distance;
        mark->stub_cuts = mark->cuts;
        mark->stub_calls = mark->calls;
    }
    return false;
}

/* Takes in the next event away from the address, whose operand is the cursor's. Gives whether to stop. */
WALK_LOCAL_STEP int walk_jit_note(walk_ref ref, uint32_t side, uint32_t kind, uint64_t distance)
{
    struct walk *walk = step_walk(ref);
    struct jit_mark *mark = mark_at(walk, side);
    uint64_t operand = walk->jit.cursor.operand;

    mark->distance = distance;
    mark->calls += kind == JIT_CALL;
    /* From the store to its call, all is one operation. */
    if (kind == JIT_PC_STORE && side == JIT_BEHIND && !mark->calls && !mark->stub && !mark->cuts)
        mark->distance = 0;
    mark->is_store = kind == JIT_PC_STORE;
    if (mark->is_store)
        return set_mark(walk, mark, operand);
    if (kind == JIT_CONDITION || kind == JIT_OVERFLOW)
        mark->cuts |= kind == JIT_CONDITION ? CUT_BY_CONDITION : CUT_BY_ARITHMETIC;
    if (kind == JIT_BRANCH || kind == JIT_OVERFLOW)
        return follow_guard(ref, walk, mark, operand);
    return kind != JIT_CALL && kind != JIT_CONDITION;
}

/* Keeps the last events before `end`, and gives whether an instruction ends there. */
WALK_LOCAL_STEP int walk_jit_list_events(walk_ref ref, uint64_t start, uint64_t end)
{
    struct walk *walk = step_walk(ref);
    struct jit_search *jit = &walk->jit;

    seek(walk, start, end);
    jit->event_count = 0;
    for (uint32_t step = 0; step < BYTES_BEHIND / WORD; step++) {
        int kind = walk_jit_advance(ref);
        if (jit->cursor.kind == JIT_END)
            break;
        uint64_t index = jit->event_count++;
        OPAQUE(index);
        jit->events[index % WALK_JIT_EVENTS] =
            (struct jit_event){jit->cursor.operand, (uint32_t)kind, (uint32_t)(end - jit->cursor.address)};
    }
    return jit->cursor.address == end;
}

/* Gives whether the address directly follows a call. */
WALK_LOCAL_STEP int walk_jit_look_behind(walk_ref ref, uint64_t address)
{
    struct walk *walk = step_walk(ref);
    struct jit_search *jit = &walk->jit;

    int listed = 0;
    for (uint64_t restart = 0; restart < RESTARTS && !listed; restart++)
        listed = walk_jit_list_events(ref, address - BYTES_BEHIND + restart * RESTART_BYTES, address);

    jit->follows_call = 0;
    for (uint32_t step = 0; listed && step < WALK_JIT_EVENTS && jit->event_count > 0; step++) {
        uint64_t index = --jit->event_count;
        OPAQUE(index);
        const struct jit_event *event = &jit->events[index % WALK_JIT_EVENTS];
        if (event->kind == JIT_CALL && event->distance == 0)
            jit->follows_call = 1;
        jit->cursor.operand = event->operand;
        if (walk_jit_note(ref, JIT_BEHIND, event->kind, event->distance))
            break;
    }
    return (int)jit->follows_call;
}

/* Takes in the next event ahead, and gives whether to stop. At the end of a loop it goes round again. */
WALK_LOCAL_STEP int walk_jit_step_ahead(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    struct jit_search *jit = &walk->jit;

    seek(walk, jit->ahead, UINT64_MAX);
    int kind = walk_jit_advance(ref);
    jit->marks[JIT_AHEAD].distance += jit->cursor.address - jit->ahead;
    jit->may_be_unfinished |= is_stub(walk, kind);
    bool loops = kind == JIT_CONDITION && jit->cursor.operand < jit->cursor.address;
    jit->ahead = kind == JIT_JUMP || loops ? jit->cursor.operand : jit->cursor.address;
    return kind != JIT_JUMP && walk_jit_note(ref, JIT_AHEAD, (uint32_t)kind, jit->marks[JIT_AHEAD].distance);
}

/* Rust chooses the layout of YJIT's records anew in each build, so they are read by their content: the word that is
 * the iseq, and after it a number that is a position between the two marks. Gives 0 unless all such are on one line. */
WALK_LOCAL_STEP uint64_t walk_jit_stub_pc(walk_ref ref, uint64_t record)
{
    struct walk *walk = step_walk(ref);
    if (!is_pointer(record))
        return 0;
    struct jit_search *jit = &walk->jit;
    const struct ruby_layout *layout = &walk->build.layout;

    if (!read_into(walk, record, jit->record, STUB_WORDS * WORD + POSITION_PLACES * 2))
        return 0;
    uint64_t word = 0;
    while (word < STUB_WORDS && word_in(jit->record, word * WORD, WALK_JIT_RECORD_BYTES) != walk->stack.top.iseq)
        word++;
    if (word == STUB_WORDS)
        return 0;

    uint64_t code = body_word(walk, layout->body_code);
    uint64_t first = jit->marks[JIT_BEHIND].pc, last = jit->marks[JIT_AHEAD].pc;
    if (first > last) /* the code goes back to the start of a loop, or ends */
        last = 0;
    if (first < code + (uint64_t)(FIRST_POSITION + 1) * WORD)
        first = code + (uint64_t)(FIRST_POSITION + 1) * WORD;
    if (!last)
        last = code + (uint64_t)body_int(walk, layout->body_code_size) * WORD;

    volatile uint64_t *found = &jit->stub_pc; /* in the map, where the verifier does not follow its values */
    *found = 0;
    for (uint32_t place = 0; place < POSITION_PLACES; place++) {
        uint16_t position =
            (uint16_t)bits_in(jit->record, (word + 1) * 64 + (uint64_t)place * 16, WALK_JIT_RECORD_BYTES);
        uint64_t pc = code + ((uint64_t)position + 1) * WORD;
        if (pc < first || pc > last)
            continue;
        if (*found && walk_line(ref, *found) != walk_line(ref, pc))
            return 0;
        *found = pc;
    }
    return *found;
}

/* Moves a mark in to the nearest stub. Ruby 3.1 has the position in the branch's record. Since 3.2 that points to a
 * target, which is a tag and a pointer to the record of the stub. */
WALK_LOCAL_STEP int walk_jit_use_stub(walk_ref ref, uint32_t side)
{
    struct walk *walk = step_walk(ref);
    struct jit_mark *mark = mark_at(walk, side);
    if (!mark->stub)
        return 0;

    uint64_t pc = walk_jit_stub_pc(ref, mark->stub);
    for (uint64_t word = 0; word < BRANCH_WORDS && !pc; word++)
        pc = walk_jit_stub_pc(ref, flags_of(walk, flags_of(walk, mark->stub + word * WORD) + WORD));
    mark->cuts = pc ? mark->stub_cuts : mark->cuts | CUT_BY_GUARD;
    if (pc) {
        mark->pc = pc;
        mark->distance = mark->stub_distance;
        mark->calls = mark->stub_calls;
        mark->is_store = 0;
    }
    return 1;
}

/* In a loop, code is also reached from after it. Follows the code from `address` to a branch that leads to at most
 * `reach` bytes before that, and gives where that branch starts, or 0. On the way it takes only the branch whose
 * number, from 1, is `turn`. */
WALK_LOCAL_STEP uint64_t walk_jit_find_way_back(walk_ref ref, uint64_t address, uint64_t reach, uint32_t turn)
{
    struct walk *walk = step_walk(ref);
    struct jit_cursor *cursor = &walk->jit.cursor;

    volatile uint64_t *until_turn = &walk->jit.until_turn; /* in the map, where the verifier does not follow it */
    *until_turn = turn;
    seek(walk, address, UINT64_MAX);
    for (uint32_t step = 0; step < MAX_LOOP_EVENTS; step++) {
        int kind = walk_jit_advance(ref);
        if (kind == JIT_END || kind == JIT_RETURN)
            break;
        if (kind >= JIT_CONDITION && address - cursor->operand <= reach)
            return cursor->start;
        if (kind == JIT_JUMP || (kind >= JIT_CONDITION && --*until_turn == 0))
            cursor->address = cursor->operand;
    }
    return 0;
}

/* Whether the call at the address is part of the operation at the mark behind. An operation whose types are known has
 * no guard, so the mark may be an earlier one's: one that has had its call, or an assignment that ends its line. */
WALK_INLINE bool is_call_of(walk_ref ref, const struct jit_mark *behind, const struct jit_mark *ahead)
{
    if (behind->cuts || behind->calls > 1)
        return false;
    if (behind->is_store)
        return true;
    uint64_t next = behind->pc + (uint64_t)OPERATION_WORDS * WORD;
    return ahead->pc == next || walk_line(ref, behind->pc) == walk_line(ref, next);
}

WALK_LOCAL_STEP uint64_t walk_jit_choose(walk_ref ref, uint32_t is_call)
{
    struct walk *walk = step_walk(ref);
    const struct jit_mark *behind = &walk->jit.marks[JIT_BEHIND], *ahead = &walk->jit.marks[JIT_AHEAD];

    if (behind->pc && (behind->distance == 0 || (is_call && is_call_of(ref, behind, ahead))))
        return behind->pc;
    if (!behind->pc || !ahead->pc) {
        const struct jit_mark *only = behind->pc ? behind : ahead;
        bool near = only->distance <= NEAR_BYTES && !(only->cuts & ~(uint32_t)CUT_BY_ARITHMETIC);
        return near && !is_call ? only->pc : JIT_NO_LINE;
    }

    int lines = walk_count_lines(ref, behind->pc, ahead->pc);
    if (lines == 1)
        return behind->pc;
    if (lines > 2 || is_call)
        return JIT_NO_LINE;
    if ((behind->cuts ^ ahead->cuts) & CUT_BY_CONDITION)
        return behind->cuts & CUT_BY_CONDITION ? ahead->pc : behind->pc;
    return behind->distance < ahead->distance ? behind->pc : ahead->pc;
}

WALK_INLINE uint64_t resolve(walk_ref ref, struct walk *walk, uint64_t address)
{
    struct jit_mark *behind = &walk->jit.marks[JIT_BEHIND], *ahead = &walk->jit.marks[JIT_AHEAD];

    __builtin_memset(walk->jit.marks, 0, sizeof(walk->jit.marks));
    walk->jit.cursor.copy_start = 0;
    bool is_call = walk_jit_look_behind(ref, address);
    walk->jit.ahead = address;
    walk->jit.may_be_unfinished = 0;
    for (uint32_t step = 0; step < MAX_EVENTS; step++)
        if (walk_jit_step_ahead(ref))
            break;
    if (behind->pc && ahead->pc && walk_count_lines(ref, behind->pc, ahead->pc) == 1)
        return behind->pc;

    walk_jit_use_stub(ref, JIT_BEHIND);
    walk_jit_use_stub(ref, JIT_AHEAD);
    if (!behind->pc && !ahead->pc)
        return behind->foreign || ahead->foreign ? JIT_ELSEWHERE : JIT_NO_MARKS;
    uint64_t pc = walk_jit_choose(ref, is_call);
    if (pc != JIT_NO_LINE || !ahead->pc)
        return pc;
    /* From Ruby 4.1, ZJIT may put a loop's body after the code that follows the loop. */
    uint32_t turns = has_zjit_frames(walk) ? MAX_TURN : 0;
    uint64_t branch = 0;
    for (uint32_t turn = 0; turn <= MAX_TURN && turn <= turns && !branch; turn++)
        branch = walk_jit_find_way_back(ref, address, behind->distance, turn);
    if (!branch)
        return pc;

    *behind = (struct jit_mark){.cuts = CUT_BY_CONDITION};
    walk_jit_look_behind(ref, branch);
    behind->distance += BYTES_BEHIND; /* it is not the nearer */
    return behind->pc ? walk_jit_choose(ref, is_call) : JIT_NO_LINE;
}

/* A JIT frees code and reuses its memory, so the key covers the code too. */
WALK_STEP uint64_t walk_jit_pc(walk_ref ref, uint64_t address)
{
    struct walk *walk = step_walk(ref);
    uint64_t code[2];
    if (!read_into(walk, address - WORD, code, sizeof(code)))
        return JIT_NO_MARKS;

    uint64_t key = mix(mix(frame_key(walk, walk->stack.top.iseq, address, walk->vm.old_epoch), code[0]), code[1]);
    uint64_t pc = walk_recall(ref, key);
    if (pc)
        return pc;
    if (!walk_load_body(ref, walk->stack.top.iseq))
        return JIT_NO_MARKS;
    pc = resolve(ref, walk, address);
    /* YJIT compiles a method piece by piece, so a mark may be yet to come. */
    if (walk->jit.marks[JIT_AHEAD].pc || !walk->jit.may_be_unfinished)
        walk_remember(ref, key, pc);
    return pc;
}
