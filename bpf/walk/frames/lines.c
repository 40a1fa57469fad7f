/* Reads an iseq's table of lines: see shared/lines.h. */
#include "walk/frame_cache.h"

enum {
    /* A block has its starting rank and, relative to that, those of its later words. */
    WORD_RANK_BITS = 9,
    MOST_INDEX_BYTES = 256, /* of one chunk, which touches at most two blocks */
    MOST_ENTRY_BYTES = TEXT_MAX_BYTES - MOST_INDEX_BYTES,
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
    uint64_t direct = direct_positions(layout->line_index_blocks);
    if (position < direct)
        return direct_rank(peek(walk, index + position / DIRECT_RANKS_A_WORD * WORD), position);

    position -= direct;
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

    uint64_t words = (pc - body_word(walk, layout->body_code)) / WORD;
    if (words > body_int(walk, layout->body_code_size))
        return 0;

    uint64_t position = position_of_pc(words);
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

/* The offset in the index of the word or the block that holds a position, or of the one after it. */
WALK_INLINE uint64_t index_offset(const struct ruby_layout *layout, uint64_t position, uint32_t after)
{
    uint64_t direct = direct_positions(layout->line_index_blocks);
    return position < direct
               ? (position / DIRECT_RANKS_A_WORD + after) * WORD
               : layout->line_index_blocks + ((position - direct) / BLOCK_POSITIONS + after) * layout->line_block_size;
}

/* To the description. Gives how many it has added. */
WALK_INLINE uint16_t append_bytes(struct walk *walk, uint64_t address, uint64_t length, uint32_t most)
{
    uint64_t start = walk->description.byte_count;
    OPAQUE(start);
    if (start > (uint64_t)TEXT_SLOTS * TEXT_MAX_BYTES)
        return 0;
    read_at_most(walk, address, walk->description.bytes + start, length, most);
    uint16_t added = (uint16_t)(length < most ? length : most);
    walk->description.byte_count += added;
    return added;
}

WALK_STEP int walk_describe_lines(walk_ref ref)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    struct line_table *table = &walk->description.lines;
    uint64_t code = body_word(walk, layout->body_code);
    uint64_t code_end = code + (uint64_t)body_int(walk, layout->body_code_size) * WORD;
    uint64_t chunk = chunk_of(walk->frame.pc), chunk_end = chunk + (uint64_t)(CODE_CHUNK_WORDS - 1) * WORD;
    uint64_t first = chunk > code ? chunk : code, last = chunk_end < code_end ? chunk_end : code_end;
    if (first > last || chunk % WORD)
        return 0;
    table->first_word = (uint16_t)word_in_chunk(first);
    table->first_pc = (uint32_t)((first - code) / WORD);
    table->words = (uint16_t)((last - first) / WORD + 1);

    uint64_t count = body_int(walk, layout->body_line_count);
    table->first_rank = first == code ? 1 : (uint32_t)walk_line_rank(ref, first);
    uint64_t last_rank = last == code_end ? count : walk_line_rank(ref, last);
    if (!table->first_rank || last_rank < table->first_rank)
        return 0;

    table->start = (uint16_t)walk->description.byte_count;
    if (layout_has(layout->body_line_index) && last_rank > table->first_rank) {
        table->index_start = (uint32_t)index_offset(layout, position_of_pc(table->first_pc), 0);
        uint64_t end = index_offset(layout, position_of_pc((uint64_t)table->first_pc + table->words - 1), 1);
        table->index_bytes = append_bytes(walk, body_word(walk, layout->body_line_index) + table->index_start,
                                          end - table->index_start, MOST_INDEX_BYTES);
    }
    uint64_t skipped = table->first_rank - 1;
    table->entry_bytes = append_bytes(walk, body_word(walk, layout->body_lines) + skipped * layout->line_size,
                                      (last_rank - skipped) * layout->line_size, MOST_ENTRY_BYTES);
    table->entry_size = layout->line_size;
    table->entry_line = layout->line_number;
    table->entry_position = layout->line_position;
    table->index_blocks = layout->line_index_blocks;
    table->block_size = layout->line_block_size;
    table->block_bits = layout->line_block_bits;
    return 1;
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
