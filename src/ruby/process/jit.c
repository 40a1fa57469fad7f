/* Which JIT is on, with no need of a symbol table.
 *
 * From 3.3, version.c builds RUBY_DESCRIPTION in a static buffer, and builds it again when a JIT is enabled. Before
 * that a JIT is chosen at boot. MJIT exports a flag, and YJIT's variables point into the code that it has generated,
 * which tells that code from libffi's or another runtime's. */
#include "ruby/process/process.h"

#include "proc/procfs.h"
#include "profile/comments.h"

#include <string.h>

enum {
    DESCRIPTION_BYTES = 160,
    MAX_VARIABLE_BYTES = 16 * 1024 * 1024, /* Ruby's variables take under 1 MiB */
};

static const char *const MARKS[] = {" +YJIT", " +ZJIT", " +RJIT"};

struct search {
    const char *start;       /* of the description */
    const GArray *generated; /* of struct address_range */
    uint64_t description;    /* its address in the file */
    bool points_into_generated;
};

static bool is_generated(const GArray *generated, uint64_t address)
{
    for (guint index = 0; index < generated->len; index++) {
        const struct address_range *range = &g_array_index(generated, struct address_range, index);
        if (address >= range->start && address < range->end)
            return true;
    }
    return false;
}

static bool search_variables(const struct ruby_process *process, const struct memory *memory, struct search *search)
{
    const struct elf_outline *outline = &ruby_process_binary(process)->identity.outline;
    uint64_t searched = 0;
    for (guint index = 0; index < outline->segment_count; index++) {
        const struct elf_segment *segment = &outline->segments[index];
        uint64_t start = segment->address - segment->address % sizeof(uint64_t);
        if (!segment->writable)
            continue;
        if (segment->size > MAX_VARIABLE_BYTES - searched)
            return false;
        searched += segment->size;
        g_autofree uint64_t *words = g_malloc(segment->size);
        if (!memory_read(memory, ruby_process_bias(process) + start, words, segment->size))
            return false;
        const char *text = memmem(words, segment->size, search->start, strlen(search->start));
        if (text)
            search->description = start + (uint64_t)(text - (const char *)words);
        for (size_t word = 0; word < segment->size / sizeof(*words); word++)
            search->points_into_generated |= is_generated(search->generated, words[word]);
    }
    return true;
}

static const char *jit_in_description(const struct memory *memory, uint64_t address, const char *start)
{
    char text[DESCRIPTION_BYTES];
    if (!memory_string(memory, address, text, sizeof(text)) || !g_str_has_prefix(text, start))
        return NULL;
    for (size_t index = 0; index < G_N_ELEMENTS(MARKS); index++)
        if (strstr(text, MARKS[index]))
            return MARKS[index] + strlen(" +");
    return JIT_NONE;
}

static bool has_read_its_options(const struct ruby_process *process)
{
    g_autofree char *title = procfs_title(ruby_process_pid(process));
    return title && ruby_stage_of(process, title) == RUBY_IN_PROGRAM;
}

struct jit_reading jit_read(const struct ruby_process *process)
{
    struct ruby_binary *binary = ruby_process_binary(process);
    uint64_t bias = ruby_process_bias(process);
    g_autoptr(Memory) memory = memory_open(ruby_process_pid(process), NULL);
    if (!memory || (!binary->description && !has_read_its_options(process)))
        return (struct jit_reading){0};

    g_autofree char *start = g_strconcat("ruby ", binary->release, NULL);
    if (!binary->description) {
        g_autoptr(Maps) maps = maps_read(ruby_process_pid(process), NULL);
        struct search search = {start, .generated = maps ? maps->generated : NULL};
        uint8_t mjit = 0;
        if (!maps || !search_variables(process, memory, &search) ||
            (binary->identity.mjit_flag && !memory_read(memory, bias + binary->identity.mjit_flag, &mjit, 1)))
            return (struct jit_reading){.is_final = true};
        if (!search.description)
            return (struct jit_reading){mjit ? "MJIT" : search.points_into_generated ? "YJIT" : JIT_NONE, true};
        binary->description = search.description;
    }
    const char *name = jit_in_description(memory, bias + binary->description, start);
    return (struct jit_reading){name, name && strcmp(name, JIT_NONE) != 0};
}
