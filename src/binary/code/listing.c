#include "binary/code/listing.h"

#include <stdlib.h>

enum {
    USUAL_INSTRUCTION_BYTES = 4,
    MAX_PROBE_MOVE = 64, /* these two are in instructions */
    MAX_SINCE_SOURCE = 32,
};

static int compare_address(const void *address, const void *entry)
{
    uint64_t sought = *(const uint64_t *)address;
    uint64_t found = ((const struct listing_entry *)entry)->address;
    return (sought > found) - (sought < found);
}

static void link_jumps(struct listing *listing)
{
    for (uint32_t index = 0; index < listing->count; index++) {
        const struct instruction *instruction = &listing->entries[index].instruction;
        if ((instruction->effect != EFFECT_JUMP && instruction->effect != EFFECT_BRANCH) ||
            instruction->base != REGISTER_BIAS || instruction->indirect)
            continue;
        uint64_t address = (uint64_t)instruction->offset;
        struct listing_entry *target =
            bsearch(&address, listing->entries, listing->count, sizeof(*target), compare_address);
        if (target) {
            target->joined = true;
            listing->entries[index].target = (uint32_t)(target - listing->entries);
        }
    }
}

struct listing *listing_new(struct code *code, const uint8_t *bytes, size_t size, uint64_t address)
{
    GArray *entries =
        g_array_sized_new(FALSE, FALSE, sizeof(struct listing_entry), (guint)(size / USUAL_INSTRUCTION_BYTES));
    for (size_t done = 0; done < size;) {
        struct listing_entry entry = {.address = address + done, .target = NO_TARGET};
        if (!code_decode_bytes(code, bytes + done, size - done, entry.address, &entry.instruction))
            break;
        g_array_append_val(entries, entry);
        done += entry.instruction.length;
    }
    struct listing *listing = g_new(struct listing, 1);
    listing->count = entries->len;
    listing->entries = (struct listing_entry *)g_array_free(entries, FALSE);
    link_jumps(listing);
    return listing;
}

void listing_free(struct listing *listing)
{
    if (!listing)
        return;
    g_free(listing->entries);
    g_free(listing);
}

bool listing_runs_on(const struct listing *listing, uint32_t position)
{
    return listing->entries[position].instruction.effect <= EFFECT_CALL && position + 1 < listing->count &&
           !listing->entries[position + 1].joined;
}

const struct instruction *listing_source_of(const struct listing *listing, uint32_t position, uint8_t number)
{
    uint32_t mask = register_mask(number);
    for (uint32_t earlier = position; mask && earlier-- > 0 && position - earlier <= MAX_SINCE_SOURCE;) {
        const struct instruction *instruction = &listing->entries[earlier].instruction;
        if ((instruction->clobbers & mask) || !(instruction_carries(instruction, mask) & mask))
            return instruction;
    }
    return NULL;
}

bool listing_stores_zero(const struct listing *listing, uint32_t position, uint32_t offset)
{
    uint8_t value = instruction_word_at(&listing->entries[position].instruction, offset);
    const struct instruction *source = listing_source_of(listing, position, value);
    return value == REGISTER_ZERO || (source && source->effect == EFFECT_ADDRESS && source->base == REGISTER_ZERO);
}

const struct listing_entry *listing_probe_after(const struct listing *listing, uint32_t position, bool past_calls)
{
    const struct listing_entry *place = NULL;
    for (uint32_t end = MIN(position + MAX_PROBE_MOVE, listing->count); ++position < end;) {
        const struct instruction *instruction = &listing->entries[position].instruction;
        if (instruction->probing != PROBING_REFUSED)
            place = &listing->entries[position];
        if (instruction->probing == PROBING_EMULATES || (instruction->effect == EFFECT_CALL && !past_calls) ||
            !listing_runs_on(listing, position))
            break;
    }
    return place;
}
