#include "binary/code/insn_scan.h"

enum {
    NEAR_BYTES = 128
};

GArray *insn_scan_guesses_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(uint64_t));
}

void insn_scan_guess(const struct code_block *code, size_t position, GArray *guesses)
{
    uint64_t address = code->address + position;
    g_array_append_val(guesses, address);
}

bool insn_scan_is_among(const GArray *addresses, uint64_t address)
{
    for (guint index = 0; index < addresses->len; index++)
        if (g_array_index(addresses, uint64_t, index) == address)
            return true;
    return false;
}

void insn_scan_keep_near(const struct code_block *code, enum access access, uint32_t offset, GArray *guesses)
{
    g_autoptr(GArray) found = insn_scan_guesses_new();
    guint kept = 0;
    for (guint index = 0; index < guesses->len; index++) {
        uint64_t guess = g_array_index(guesses, uint64_t, index);
        size_t at = guess - code->address;
        size_t start = at - MIN(at, NEAR_BYTES);
        struct code_block near = {code->bytes + start, MIN(at + NEAR_BYTES, code->size) - start, code->address + start};
        insn_scan_fields(&near, access, offset, g_array_set_size(found, 0));
        if (found->len > 0)
            g_array_index(guesses, uint64_t, kept++) = guess;
    }
    g_array_set_size(guesses, kept);
}
