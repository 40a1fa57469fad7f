#include "binary/functions.h"

#include <elf.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_FUNCTIONS = 4 * 1024 * 1024
};

/* .eh_frame_hdr as every linker writes it: version 1, then the encodings of the three fields that follow. */
struct index_header {
    uint8_t form[4];
    int32_t frames;
    uint32_t count;
};

static const uint8_t USUAL_FORM[4] = {1, 0x1b, 0x03, 0x3b};

/* Both are relative to the header. */
struct index_entry {
    int32_t function;
    int32_t description;
};

/* The start of a frame description, with the usual four-byte addresses. */
struct frame_description {
    uint32_t length;
    uint32_t common;
    int32_t function; /* relative to this field */
    uint32_t size;
};

struct functions {
    const struct elf_file *file;
    uint64_t index; /* the header's address */
    struct index_entry *entries;
    uint32_t count;
};

static uint64_t index_address(const struct elf_file *file)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    int fd = elf_file_descriptor(file);
    if (pread(fd, &header, sizeof(header), 0) != sizeof(header) || header.e_phoff > INT32_MAX)
        return 0;
    for (size_t number = 0; number < header.e_phnum; number++)
        if (pread(fd, &segment, sizeof(segment), (off_t)(header.e_phoff + number * sizeof(segment))) ==
                sizeof(segment) &&
            segment.p_type == PT_GNU_EH_FRAME)
            return segment.p_vaddr;
    return 0;
}

struct functions *functions_new(const struct elf_file *file)
{
    struct functions *functions = g_new0(struct functions, 1);
    functions->file = file;
    functions->index = index_address(file);
    struct index_header header;
    if (!functions->index || !elf_file_read(file, functions->index, &header, sizeof(header)) ||
        memcmp(header.form, USUAL_FORM, sizeof(USUAL_FORM)) != 0 || header.count > MAX_FUNCTIONS)
        return functions;

    functions->entries = g_new(struct index_entry, header.count);
    if (elf_file_read(file, functions->index + sizeof(header), functions->entries,
                      header.count * sizeof(struct index_entry)))
        functions->count = header.count;
    return functions;
}

void functions_free(struct functions *functions)
{
    if (!functions)
        return;
    g_free(functions->entries);
    g_free(functions);
}

static uint64_t start_of(const struct functions *functions, uint32_t number)
{
    return functions->index + (uint64_t)(int64_t)functions->entries[number].function;
}

bool functions_find(const struct functions *functions, uint64_t address, struct function_range *function)
{
    uint32_t low = 0;
    for (uint32_t high = functions->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (start_of(functions, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return false;

    uint64_t start = start_of(functions, low - 1);
    uint64_t at = functions->index + (uint64_t)(int64_t)functions->entries[low - 1].description;
    struct frame_description description;
    if (!elf_file_read(functions->file, at, &description, sizeof(description)) ||
        at + offsetof(struct frame_description, function) + (uint64_t)(int64_t)description.function != start)
        return false;
    *function = (struct function_range){start, description.size};
    return address - start < description.size;
}

bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
    const GArray *segments = elf_file_segments(file);
    for (guint index = 0; index < segments->len; index++) {
        const struct elf_segment *segment = &g_array_index(segments, struct elf_segment, index);
        if (segment->executable && address >= segment->address && address - segment->address < segment->file_size) {
            *offset = segment->offset + (address - segment->address);
            return true;
        }
    }
    return false;
}
