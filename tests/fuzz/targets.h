/* Each is libFuzzer's entry point in one program, and aborts where the product breaks a promise. */
#pragma once

#include "../unit/support/observer.h"

#include <string.h>

int fuzz_walker(const uint8_t *data, size_t size);
int fuzz_symbolizer(const uint8_t *data, size_t size);
int fuzz_layout(const uint8_t *data, size_t size);
int fuzz_elf(const uint8_t *data, size_t size);
int fuzz_pprof(const uint8_t *data, size_t size);
int fuzz_holders(const uint8_t *data, size_t size);
int fuzz_sql(const uint8_t *data, size_t size);

/* Does to a VM all that the profiler does. */
void exercise_vm(const struct vm *vm, uint32_t max_frames);

void require_sound_backtrace(const struct backtrace *backtrace, uint32_t max_frames);

struct input {
    const uint8_t *data;
    size_t size;
};

void change_vm(struct vm *vm, struct input *input); /* one word of it, or a hole */

/* Up to 8 bytes as a number; zeros past the end. */
static inline uint64_t take(struct input *input, size_t size)
{
    uint64_t value = 0;
    size = MIN(size, input->size);
    if (size > 0) {
        memcpy(&value, input->data, size);
        input->data += size;
        input->size -= size;
    }
    return value;
}

static inline uint32_t take_max_frames(struct input *input)
{
    return FEWEST_FRAMES + (uint32_t)take(input, 1);
}
