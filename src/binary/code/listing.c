#include "binary/code/listing.h"

#include <stdlib.h>

enum {
    USUAL_INSTRUCTION_BYTES = 4,
    MAX_PROBE_MOVE = 64, /* these two are in lines */
    MAX_SINCE_SOURCE = 32,
};

static int compare_address(const void *address, const void *line)
{
    uint64_t sought = *(const uint64_t *)address;
    uint64_t found = ((const struct line *)line)->address;
    return (sought > found) - (sought < found);
}

static void link_lines(struct listing *listing)
{
    for (uint32_t index = 0; index < listing->count; index++) {
        const struct instruction *instruction = &listing->lines[index].instruction;
        if ((instruction->effect != EFFECT_JUMP && instruction->effect != EFFECT_BRANCH) ||
            instruction->base != REGISTER_BIAS || instruction->indirect)
            continue;
        uint64_t address = (uint64_t)instruction->offset;
        struct line *target = bsearch(&address, listing->lines, listing->count, sizeof(*target), compare_address);
        if (target) {
            target->joined = true;
            listing->lines[index].target = (uint32_t)(target - listing->lines);
        }
    }
}

struct listing *listing_new(struct code *code, const uint8_t *bytes, size_t size, uint64_t address)
{
    GArray *lines = g_array_sized_new(FALSE, FALSE, sizeof(struct line), (guint)(size / USUAL_INSTRUCTION_BYTES));
    for (size_t done = 0; done < size;) {
        struct line line = {.address = address + done, .target = NO_LINE};
        if (!code_decode_bytes(code, bytes + done, size - done, line.address, &line.instruction))
            break;
        g_array_append_val(lines, line);
        done += line.instruction.length;
    }
    struct listing *listing = g_new(struct listing, 1);
    listing->count = lines->len;
    listing->lines = (struct line *)g_array_free(lines, FALSE);
    link_lines(listing);
    return listing;
}

void listing_free(struct listing *listing)
{
    if (!listing)
        return;
    g_free(listing->lines);
    g_free(listing);
}

bool listing_runs_on(const struct listing *listing, uint32_t line)
{
    return listing->lines[line].instruction.effect <= EFFECT_CALL && line + 1 < listing->count &&
           !listing->lines[line + 1].joined;
}

const struct instruction *listing_source_of(const struct listing *listing, uint32_t line, uint8_t number)
{
    uint32_t mask = register_mask(number);
    for (uint32_t earlier = line; mask && earlier-- > 0 && line - earlier <= MAX_SINCE_SOURCE;) {
        const struct instruction *instruction = &listing->lines[earlier].instruction;
        if ((instruction->clobbers & mask) || !(instruction_carries(instruction, mask) & mask))
            return instruction;
    }
    return NULL;
}

bool listing_stores_zero(const struct listing *listing, uint32_t line, uint32_t offset)
{
    uint8_t value = instruction_word_at(&listing->lines[line].instruction, offset);
    const struct instruction *source = listing_source_of(listing, line, value);
    return value == REGISTER_ZERO || (source && source->effect == EFFECT_ADDRESS && source->base == REGISTER_ZERO);
}

uint64_t listing_probe_after(const struct listing *listing, uint32_t line, bool past_calls)
{
    uint64_t address = 0;
    for (uint32_t end = MIN(line + MAX_PROBE_MOVE, listing->count); ++line < end;) {
        const struct instruction *instruction = &listing->lines[line].instruction;
        if (instruction->probing != PROBING_REFUSED)
            address = listing->lines[line].address;
        if (instruction->probing == PROBING_EMULATES || (instruction->effect == EFFECT_CALL && !past_calls) ||
            !listing_runs_on(listing, line))
            break;
    }
    return address;
}
