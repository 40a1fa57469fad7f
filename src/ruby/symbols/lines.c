/* shared/lines.h explains the table. */
#include "ruby/symbols/lines.h"

#include "shared/layout.h"

#include <glib.h>
#include <string.h>

enum {
    WORD = 8
};

struct copy {
    const uint8_t *bytes;
    uint64_t length;
    uint64_t origin; /* where it begins in what it is a copy of */
};

/* What was not copied reads as 0. */
static uint64_t number_at(const struct copy *copy, uint64_t offset, size_t size)
{
    uint64_t number = 0;
    if (offset >= copy->origin && offset - copy->origin + size <= copy->length)
        memcpy(&number, copy->bytes + (offset - copy->origin), size);
    return number;
}

static uint32_t field_of(const struct line_table *table, const struct copy *entries, uint64_t rank, uint32_t field)
{
    return rank ? (uint32_t)number_at(entries, (rank - 1) * table->entry_size + field, sizeof(uint32_t)) : 0;
}

/* These two are given the rank of the position before. */
static uint64_t rank_in_index(const struct line_table *table, const struct copy *index, uint64_t position,
                              uint64_t rank_before)
{
    uint64_t direct = direct_positions(table->index_blocks);
    if (position < direct)
        return direct_rank(number_at(index, position / DIRECT_RANKS_A_WORD * WORD, WORD), position);
    position -= direct;
    uint64_t bits = table->index_blocks + position / BLOCK_POSITIONS * table->block_size + table->block_bits;
    return rank_before + (number_at(index, bits + position % BLOCK_POSITIONS / 8, 1) >> position % 8 & 1);
}

static uint64_t rank_by_search(const struct line_table *table, const struct copy *entries, uint64_t position,
                               uint64_t rank)
{
    while (table->entry_size && (rank + 1) * table->entry_size <= entries->origin + entries->length &&
           field_of(table, entries, rank + 1, table->entry_position) <= position)
        rank++;
    return rank;
}

size_t line_runs_of(const struct description *description, struct line_run runs[MAX_LINE_RUNS])
{
    const struct line_table *table = &description->lines;
    if ((uint64_t)table->start + table->index_bytes + table->entry_bytes > description->byte_count ||
        table->first_word + table->words > CODE_CHUNK_WORDS || !table->words || !table->first_rank)
        return 0;
    const struct copy index = {description->bytes + table->start, table->index_bytes, table->index_start};
    const struct copy entries = {index.bytes + index.length, table->entry_bytes,
                                 (uint64_t)(table->first_rank - 1) * table->entry_size};

    size_t count = 0;
    uint64_t rank = table->first_rank, reached = position_of_pc(table->first_pc);
    for (uint32_t word = 0; word < table->words; word++) {
        uint64_t position = position_of_pc((uint64_t)table->first_pc + word);
        if (position > reached && index.length)
            rank = rank_in_index(table, &index, position, rank);
        else if (layout_has(table->entry_position))
            rank = rank_by_search(table, &entries, position, rank);
        reached = position;
        int32_t line = (int32_t)field_of(table, &entries, rank, table->entry_line);
        if (count == 0 || line != runs[count - 1].line)
            runs[count++] = (struct line_run){table->first_word + word, line};
    }
    runs[count] = (struct line_run){(uint32_t)table->first_word + table->words, 0};
    return count + 1;
}

int32_t line_of_word(const struct line_run *runs, size_t count, uint32_t word)
{
    while (count > 0 && runs[count - 1].first_word > word)
        count--;
    return count > 0 ? runs[count - 1].line : 0;
}
