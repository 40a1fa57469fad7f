/* From a program counter to a line. An iseq has one entry for each run of instructions on the same line. Since
 * Ruby 2.6 an index marks where the runs start, and the entry's number is the count of marks up to the position: its
 * rank. Before that the entries held their positions.
 *
 * A frame is described once for each aligned chunk of its code, with the part of that table which covers the chunk.
 * Its key in a sample is that description's, plus the word of its pc within the chunk. */
#pragma once

#include <stdint.h>

enum {
    CODE_CHUNK_WORDS = 256,
    /* The first positions have their ranks written out, nine to a word. */
    DIRECT_RANKS_A_WORD = 9,
    DIRECT_RANK_BITS = 7,
    /* The rest come in blocks, each with a bit for each position. */
    BLOCK_POSITIONS = 512,
};

struct line_table {
    uint16_t first_word; /* these two are the part of the chunk that is in the iseq */
    uint16_t words;
    uint32_t first_pc;    /* the same word, counted from the iseq's start */
    uint32_t first_rank;  /* its entry, which is the first that was copied */
    uint32_t index_start; /* the offset in the index of the part that was copied */
    uint16_t start;       /* in the description's bytes: that part, and then the entries */
    uint16_t index_bytes;
    uint16_t entry_bytes;
    /* From the layout. */
    uint32_t entry_size;
    uint32_t entry_line;
    uint32_t entry_position;
    uint32_t index_blocks;
    uint32_t block_size;
    uint32_t block_bits;
};

/* The pc is already past the instruction that is running. Both are in words from the iseq's start. */
static inline uint64_t position_of_pc(uint64_t pc)
{
    return pc > 0 ? pc - 1 : 0;
}

static inline uint64_t direct_positions(uint32_t index_blocks)
{
    return index_blocks / sizeof(uint64_t) * DIRECT_RANKS_A_WORD;
}

static inline uint64_t direct_rank(uint64_t ranks, uint64_t position)
{
    return ranks >> (position % DIRECT_RANKS_A_WORD * DIRECT_RANK_BITS) & ((1U << DIRECT_RANK_BITS) - 1);
}
