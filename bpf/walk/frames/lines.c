/* From a program counter to a line. An iseq has one entry for each run of instructions on the same line. Since
 * Ruby 2.6 a bit vector marks where the runs start, and the entry's number is the count of set bits up to the
 * position: its rank. Before that the entries held their positions. */
#include "walk/reading.h"

enum {
    /* The first positions have their ranks written out, nine to a word. */
    DIRECT_RANKS_A_WORD = 9,
    DIRECT_RANK_BITS = 7,
    /* The rest come in blocks, each with its starting rank and, relative to that, those of its later words. */
    BLOCK_POSITIONS = 512,
    WORD_RANK_BITS = 9,
    SEARCH_STEPS = 32,
    MAX_RANKS_BETWEEN = 24,
    MANY_LINES = 3,
};

WALK_INLINE uint64_t low_bits(uint64_t value, uint32_t count)
{
    return value & ((1ULL << count) - 1);
}

WALK_INLINE uint64_t rank_in_index(struct walk *walk, uint64_t position)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t index = body_word(walk, layout->body_line_index);
    uint64_t direct_positions = (uint64_t)(layout->line_index_blocks / WORD) * DIRECT_RANKS_A_WORD;

    if (position < direct_positions) {
        uint64_t ranks = peek(walk, index + position / DIRECT_RANKS_A_WORD * WORD);
        return low_bits(ranks >> (position % DIRECT_RANKS_A_WORD * DIRECT_RANK_BITS), DIRECT_RANK_BITS);
    }

    position -= direct_positions;
    uint64_t block = index + layout->line_index_blocks + position / BLOCK_POSITIONS * layout->line_block_size;
    uint64_t word = position % BLOCK_POSITIONS / 64;
    uint64_t rank = peek32(walk, block + layout->line_block_rank);
    if (word > 0)
        rank += low_bits(peek(walk, block + layout->line_block_ranks) >> ((word - 1) * WORD_RANK_BITS), WORD_RANK_BITS);
    uint64_t bits = peek(walk, block + layout->line_block_bits + word * WORD);
    return rank + (uint64_t)__builtin_popcountll(bits << (63 - position % 64));
}

WALK_INLINE uint64_t rank_by_search(struct walk *walk, uint64_t position, uint64_t count)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t positions = body_word(walk, layout->body_lines) + layout->line_position;

    /* The bounds live in the map, where the verifier does not follow their values through every outcome. */
    volatile uint64_t *rank = &walk->cursor;
    *rank = 0;
    for (uint32_t bit = SEARCH_STEPS; bit-- > 0;) {
        uint64_t candidate = *rank | 1ULL << bit;
        if (candidate <= count && peek32(walk, positions + (candidate - 1) * layout->line_size) <= position)
            *rank = candidate;
    }
    return *rank ? *rank : 1;
}

/* Gives 0 for a pc that is not in the iseq. JIT code leaves a frame's pc as some earlier frame had it. */
WALK_LOCAL_STEP uint64_t walk_line_rank(walk_ref ref, uint64_t pc)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;

    uint64_t position = (pc - body_word(walk, layout->body_code)) / WORD;
    if (position > body_int(walk, layout->body_code_size))
        return 0;

    /* The pc is already past the instruction that is running. */
    if (position > 0)
        position--;

    uint64_t count = body_int(walk, layout->body_line_count);
    uint64_t rank = count;
    if (count > 1)
        rank =
            layout_has(layout->body_line_index) ? rank_in_index(walk, position) : rank_by_search(walk, position, count);
    return rank > count ? 0 : rank;
}

WALK_INLINE int line_of_rank(struct walk *walk, uint64_t rank)
{
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t entry = body_word(walk, layout->body_lines) + (rank - 1) * layout->line_size;
    return rank ? (int)peek32(walk, entry + layout->line_number) : 0;
}

WALK_STEP int walk_line(walk_ref ref, uint64_t pc)
{
    return line_of_rank(step_walk(ref), walk_line_rank(ref, pc));
}

/* Going backward is the jump from a loop's condition to its body, which comes after code on the condition's line. */
WALK_STEP int walk_count_lines(walk_ref ref, uint64_t first_pc, uint64_t last_pc)
{
    struct walk *walk = step_walk(ref);
    uint64_t rank = walk_line_rank(ref, first_pc), last_rank = walk_line_rank(ref, last_pc);
    int first = line_of_rank(walk, rank), last = line_of_rank(walk, last_rank);

    bool backward = rank > last_rank;
    for (uint32_t step = 0; step < MAX_RANKS_BETWEEN; step++) {
        int line = last_rank == rank ? first : line_of_rank(walk, last_rank);
        if (last_rank-- == rank || (backward && line == first))
            return first == last ? 1 : 2;
        if (line != first && line != last)
            break;
    }
    return MANY_LINES;
}
