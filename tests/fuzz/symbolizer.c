/* Hostile descriptions and keys. The input is a list of descriptions and samples, whose keys are one byte each. */
#include "targets.h"

#include "../unit/support/fixtures.h"
#include "ruby/symbols/half_push.h"

static const char *const ENCODINGS[] = {
    "ASCII-8BIT", "UTF-8",     "US-ASCII", "UTF-16BE",    "UTF-16LE", "UTF-32BE", "UTF-32LE",        "UTF-16",
    "UTF-32",     "Shift_JIS", "EUC-JP",   "ISO-2022-JP", "UTF-7",    "GB18030",  "UTF-8//TRANSLIT", "",
};

static struct ruby_process *process_with_encodings(void)
{
    struct ruby_binary *binary = ruby_process_binary(own_process());
    if (!binary->encodings) {
        binary->encodings = g_ptr_array_new();
        for (size_t index = 0; index <= UINT8_MAX; index++)
            g_ptr_array_add(binary->encodings, (char *)ENCODINGS[index % G_N_ELEMENTS(ENCODINGS)]);
    }
    return own_process();
}

static void take_text(struct text *text, struct input *input)
{
    uint64_t form = take(input, 1);
    size_t width = form & 1 ? 2 : 1;
    text->present = !(form & 2);
    text->cut = (form & 4) != 0;
    text->address = form & 8 ? take(input, form & 16 ? 8 : 2) : 0;
    text->encoding = form & 32 ? (uint8_t)take(input, 1) : 0;
    text->start = (uint16_t)take(input, width);
    text->length = (uint16_t)take(input, width);
}

/* One of 64 chunks, at one of its first four words. */
static uint64_t take_key(struct input *input)
{
    uint64_t number = take(input, 1);
    return number / 4 * CODE_CHUNK_WORDS + number % 4;
}

static void learn(struct names *names, struct ruby_process *process, struct input *input)
{
    static struct description whole;
    size_t fixed = offsetof(struct description, bytes);
    memset(&whole, 0, fixed);
    uint64_t form = take(input, 1);
    whole.header.kind = RECORD_FRAME + (uint32_t)(form & 3);
    whole.key = take_key(input);
    if (form & 64)
        for (size_t at = 0; at < sizeof(whole.lines); at += 2)
            ((uint8_t *)&whole.lines)[at] = (uint8_t)take(input, 1);
    whole.flags = (uint32_t)take(input, 1);
    whole.address = form & 4 ? take(input, 8) : 0;
    whole.block_depth = (uint32_t)take(input, form & 8 ? 4 : 1);
    for (size_t slot = 0; slot < TEXT_SLOTS; slot++)
        take_text(&whole.texts[slot], input);
    size_t count = take(input, 1);
    whole.byte_count = form & 16 ? (uint32_t)take(input, 4) : (uint32_t)count;
    for (size_t at = 0; at < count; at++)
        whole.bytes[at] = (uint8_t)take(input, 1);

    /* Of just its size, so that the sanitizer sees a read past the end. */
    size_t size = form & 32 ? count + 1 : fixed + count;
    g_autofree struct description *sent = g_memdup2(&whole, size);
    names_learn(names, process, sent, size);
}

static void sample(struct names *names, struct input *input)
{
    static uint64_t keys[SAMPLE_MAX_KEYS];
    static struct backtrace backtrace;
    uint64_t form = take(input, 1);
    struct backtrace_options options = {.max_frames = take_max_frames(input), .native_filenames = form & 1};
    uint32_t count = (uint32_t)take(input, form & 2 ? 2 : 1);
    uint32_t period = (uint32_t)(form >> 2) + 1;
    for (uint32_t index = 0; index < MIN(count, SAMPLE_MAX_KEYS); index++)
        keys[index] = index < period ? take_key(input) : keys[index - period];
    backtrace_build(&backtrace, names, keys, count, &options);
    require_sound_backtrace(&backtrace, options.max_frames);

    uint64_t key = take_key(input);
    const char *title = names_text(names, key, RECORD_TITLE);
    g_autofree char *name = backtrace_thread_name(&backtrace, names_thread(names, key));
    g_assert(g_utf8_validate(name, -1, NULL) && (!title || g_utf8_validate(title, -1, NULL)));
    g_free(backtrace_thread_id(names_thread(names, key), count));
}

/* A sample in a JIT's code carries some of it. */
static void interrupt(struct ruby_process *process, struct input *input)
{
    struct interruption at = {.ip = take(input, 1), .top_frame = take(input, 1), .outside_binary = 1};
    for (size_t index = 0, count = take(input, 1) % (sizeof(at.code) + 1); index < count; index++)
        at.code[index] = (uint8_t)take(input, 1);
    top_frame_is_half_pushed(ruby_process_binary(process), ruby_process_bias(process), &at);
}

int fuzz_symbolizer(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    struct ruby_process *process = process_with_encodings();
    struct ruby_version *version = &ruby_process_binary(process)->version;
    version->major = take(&input, 1) & 1 ? 4 : 3;

    g_autoptr(Names) names = names_new();
    while (input.size > 0) {
        uint64_t step = take(&input, 1) % 5;
        if (step == 0)
            sample(names, &input);
        else if (step == 4)
            interrupt(process, &input);
        else
            learn(names, step == 1 ? NULL : process, &input);
    }
    return 0;
}
