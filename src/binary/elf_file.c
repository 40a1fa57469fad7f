#include "binary/elf_file.h"

#include "util/text.h"

#include <elfutils/libdw.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_SECTIONS = 4096,
    MAX_SEGMENTS = 256,
    MAX_DYNAMIC_ENTRIES = 1024,
    MAX_FUNCTIONS = 4 * 1024 * 1024,
    MAX_SECTION_BYTES = 64 * 1024 * 1024, /* Ruby's largest symbol table is under 4 MiB */
    MAX_SECTION_NAMES_BYTES = 1024 * 1024,
    MAX_STRING_BYTES = 256,
};

/* .eh_frame_hdr as every linker writes it: version 1, then the encodings of the three fields that follow. */
struct fde_index {
    uint8_t form[4];
    int32_t frames;
    uint32_t count;
};

static const uint8_t USUAL_FORM[4] = {1, 0x1b, 0x03, 0x3b};

/* These follow it, in the order of their functions. Both fields are relative to the index's address. */
struct fde_entry {
    int32_t function;
    int32_t fde;
};

/* The start of a frame description entry, with the usual four-byte addresses. */
struct fde {
    uint32_t length;
    uint32_t cie;
    int32_t function; /* relative to this field */
    uint32_t size;
};

struct elf_file {
    int fd;
    struct elf_outline outline;
    Elf *elf;
    size_t section_names;
    Dwarf_CFI *cfi;
    uint64_t fde_index; /* its address, or 0; where there is none, that of .eh_frame once it has been indexed */
    struct fde_entry *fde_entries;
    uint32_t fde_count;
};

/* Checked before libelf sees the file, since it allocates for as many sections as the header claims. */
static bool header_is_plausible(int fd, Elf64_Ehdr *header)
{
    return pread(fd, header, sizeof(*header), 0) == sizeof(*header) && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB &&
           header->e_shnum <= MAX_SECTIONS && (header->e_shnum > 0 || header->e_shoff == 0) &&
           header->e_phnum <= MAX_SEGMENTS;
}

static void read_segments(struct elf_file *file, const Elf64_Ehdr *header)
{
    struct elf_outline *outline = &file->outline;
    GElf_Phdr segment;
    for (int index = 0; index < header->e_phnum && gelf_getphdr(file->elf, index, &segment); index++) {
        if (segment.p_type == PT_GNU_EH_FRAME)
            file->fde_index = segment.p_vaddr;
        /* Old linkers give a library an entry too, at the start of its code. */
        if (segment.p_type == PT_INTERP)
            outline->entry = header->e_entry;
        if (segment.p_type == PT_LOAD && outline->segment_count < G_N_ELEMENTS(outline->segments))
            outline->segments[outline->segment_count++] = (struct elf_segment){
                .address = segment.p_vaddr,
                .size = segment.p_memsz,
                .offset = segment.p_offset,
                .file_size = segment.p_filesz,
                .writable = (segment.p_flags & PF_W) != 0,
                .executable = (segment.p_flags & PF_X) != 0,
            };
    }
}

static bool is_small(Elf_Scn *section, uint64_t limit)
{
    GElf_Shdr header;
    return gelf_getshdr(section, &header) && header.sh_size <= limit && !(header.sh_flags & SHF_COMPRESSED);
}

struct elf_file *elf_file_new(int fd, GError **error)
{
    g_autoptr(ElfFile) file = elf_file_from_outline(fd, &(struct elf_outline){.entry = INT64_MAX});
    Elf64_Ehdr header;
    elf_version(EV_CURRENT);
    if (!header_is_plausible(fd, &header) || !(file->elf = elf_begin(fd, ELF_C_READ, NULL))) {
        fail(error, "not a 64-bit ELF program or library");
        return NULL;
    }
    file->outline.machine = header.e_machine;
    if (elf_getshdrstrndx(file->elf, &file->section_names) != 0 ||
        !is_small(elf_getscn(file->elf, file->section_names), MAX_SECTION_NAMES_BYTES))
        file->section_names = 0;
    read_segments(file, &header);
    return g_steal_pointer(&file);
}

struct elf_file *elf_file_from_outline(int fd, const struct elf_outline *outline)
{
    struct elf_file *file = g_new(struct elf_file, 1);
    *file = (struct elf_file){fd, .outline = *outline};
    file->outline.segment_count = MIN(outline->segment_count, G_N_ELEMENTS(outline->segments));
    return file;
}

void elf_file_free(struct elf_file *file)
{
    if (!file)
        return;
    dwarf_cfi_end(file->cfi);
    elf_end(file->elf);
    close(file->fd);
    g_free(file->fde_entries);
    g_free(file);
}

const struct elf_outline *elf_file_outline(const struct elf_file *file)
{
    return &file->outline;
}

int elf_file_descriptor(const struct elf_file *file)
{
    return file->fd;
}

const char *elf_file_architecture(const struct elf_file *file)
{
    return file->outline.machine == EM_X86_64 ? "x86_64" : file->outline.machine == EM_AARCH64 ? "aarch64" : NULL;
}

static const struct elf_segment *segment_at(const struct elf_file *file, uint64_t address)
{
    for (uint32_t index = 0; index < file->outline.segment_count; index++) {
        const struct elf_segment *segment = &file->outline.segments[index];
        if (address >= segment->address && address - segment->address < segment->file_size)
            return segment;
    }
    return NULL;
}

const struct elf_segment *elf_file_code_segment(const struct elf_file *file, uint64_t address)
{
    const struct elf_segment *segment = segment_at(file, address);
    return segment && segment->executable ? segment : NULL;
}

bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
    const struct elf_segment *segment = elf_file_code_segment(file, address);
    *offset = segment ? segment->offset + (address - segment->address) : 0;
    return segment != NULL;
}

bool elf_file_bias(const struct elf_file *file, const struct mapping *mapping, uint64_t *bias)
{
    for (uint32_t index = 0; index < file->outline.segment_count; index++) {
        const struct elf_segment *segment = &file->outline.segments[index];
        bool overlaps = mapping->offset < segment->offset + segment->file_size &&
                        segment->offset < mapping->offset + (mapping->end - mapping->start);
        if (segment->executable && overlaps) {
            *bias = (mapping->start - mapping->offset) - (segment->address - segment->offset);
            return true;
        }
    }
    return false;
}

size_t elf_file_read_some(const struct elf_file *file, uint64_t address, void *buffer, size_t size)
{
    const struct elf_segment *segment = segment_at(file, address);
    if (!segment)
        return 0;
    uint64_t within = address - segment->address;
    ssize_t count = pread(file->fd, buffer, MIN(size, segment->file_size - within), (off_t)(segment->offset + within));
    return count > 0 ? (size_t)count : 0;
}

bool elf_file_read(const struct elf_file *file, uint64_t address, void *buffer, size_t size)
{
    return elf_file_read_some(file, address, buffer, size) == size;
}

char *elf_file_string(const struct elf_file *file, uint64_t address)
{
    char bytes[MAX_STRING_BYTES];
    size_t count = address ? elf_file_read_some(file, address, bytes, sizeof(bytes)) : 0;
    size_t length = strnlen(bytes, count);
    return length < count ? text_from_bytes(bytes, length) : NULL;
}

/* Steps through the sections: start with NULL. */
static Elf_Scn *next_section(const struct elf_file *file, Elf_Scn *section, GElf_Shdr *header)
{
    section = elf_nextscn(file->elf, section);
    return section && gelf_getshdr(section, header) ? section : NULL;
}

static const char *name_of(const struct elf_file *file, const GElf_Shdr *header)
{
    const char *name = file->section_names ? elf_strptr(file->elf, file->section_names, header->sh_name) : NULL;
    return name ? name : "";
}

static Elf_Scn *find_section(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = next_section(file, section, &header));)
        if (header.sh_type != SHT_NOBITS && strcmp(name_of(file, &header), name) == 0)
            return section;
    return NULL;
}

bool elf_file_has_section(const struct elf_file *file, const char *name)
{
    return find_section(file, name) != NULL;
}

static const void *bytes_of(Elf_Scn *section, size_t *size)
{
    const Elf_Data *data = is_small(section, MAX_SECTION_BYTES) ? elf_getdata(section, NULL) : NULL;
    *size = data && data->d_buf ? data->d_size : 0;
    return *size ? data->d_buf : NULL;
}

const void *elf_file_section(const struct elf_file *file, const char *name, size_t *size)
{
    return bytes_of(find_section(file, name), size);
}

struct elf_table elf_file_table(const struct elf_file *file, uint32_t type)
{
    GElf_Shdr header;
    Elf_Scn *section = next_section(file, NULL, &header);
    while (section && header.sh_type != type)
        section = next_section(file, section, &header);
    struct elf_table table = {0};
    table.names = section ? bytes_of(elf_getscn(file->elf, header.sh_link), &table.names_size) : NULL;
    table.entries = table.names ? bytes_of(section, &table.size) : NULL;
    while (table.names_size > 0 && table.names[table.names_size - 1])
        table.names_size--;
    return table;
}

/* Both forms of compression state the inflated size in their first bytes. */
static uint64_t inflated_size(const struct elf_file *file, const GElf_Shdr *header, bool gnu_style)
{
    uint8_t start[sizeof(Elf64_Chdr)];
    if (!gnu_style && !(header->sh_flags & SHF_COMPRESSED))
        return header->sh_size;
    if (pread(file->fd, start, sizeof(start), (off_t)header->sh_offset) != sizeof(start))
        return header->sh_size;
    uint64_t size;
    memcpy(&size, start + (gnu_style ? strlen("ZLIB") : offsetof(Elf64_Chdr, ch_size)), sizeof(size));
    return MAX(header->sh_size, gnu_style ? GUINT64_FROM_BE(size) : size);
}

uint64_t elf_file_debug_bytes(const struct elf_file *file)
{
    uint64_t total = 0;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = next_section(file, section, &header));) {
        const char *name = name_of(file, &header);
        if (strstr(name, "debug") &&
            !g_uint64_checked_add(&total, total, inflated_size(file, &header, g_str_has_prefix(name, ".z"))))
            return UINT64_MAX;
    }
    return total;
}

char *hex_of_build_id(const uint8_t *bytes, size_t size)
{
    if (size < 2 || size > MAX_BUILD_ID_BYTES)
        return NULL;
    GString *hex = g_string_new(NULL);
    for (size_t at = 0; at < size; at++)
        g_string_append_printf(hex, "%02x", bytes[at]);
    return g_string_free(hex, FALSE);
}

char *elf_file_build_id(const struct elf_file *file)
{
    const size_t start = sizeof(Elf64_Nhdr) + sizeof("GNU");
    size_t size;
    const uint8_t *note = elf_file_section(file, ".note.gnu.build-id", &size);
    return size > start ? hex_of_build_id(note + start, size - start) : NULL;
}

static const Elf64_Sym *find_symbol(struct elf_file *file, uint32_t table_type, const char *name, bool defined)
{
    struct elf_table table = elf_file_table(file, table_type);
    const Elf64_Sym *symbols = table.entries;
    for (size_t index = 0; index < table.size / sizeof(*symbols); index++)
        if ((symbols[index].st_shndx != SHN_UNDEF) == defined && symbols[index].st_name < table.names_size &&
            strcmp(table.names + symbols[index].st_name, name) == 0)
            return &symbols[index];
    return NULL;
}

uint64_t elf_file_exported(struct elf_file *file, const char *name)
{
    const Elf64_Sym *symbol = find_symbol(file, SHT_DYNSYM, name, true);
    return symbol ? symbol->st_value : 0;
}

uint64_t elf_file_symbol(struct elf_file *file, const char *name)
{
    const Elf64_Sym *symbol = find_symbol(file, SHT_DYNSYM, name, true);
    if (!symbol)
        symbol = find_symbol(file, SHT_SYMTAB, name, true);
    return symbol ? symbol->st_value : 0;
}

bool elf_file_exports_function_at(struct elf_file *file, uint64_t address, struct function_range *function)
{
    struct elf_table table = elf_file_table(file, SHT_DYNSYM);
    const Elf64_Sym *symbols = table.entries;
    for (size_t index = 0; address && index < table.size / sizeof(*symbols); index++) {
        if (symbols[index].st_value == address && ELF64_ST_TYPE(symbols[index].st_info) == STT_FUNC) {
            *function = (struct function_range){address, (uint32_t)symbols[index].st_size};
            return true;
        }
    }
    return false;
}

bool elf_file_imports(struct elf_file *file, const char *name)
{
    return find_symbol(file, SHT_DYNSYM, name, false) != NULL;
}

uint64_t elf_file_slot_of(struct elf_file *file, const char *name)
{
    const Elf64_Sym *symbols = elf_file_table(file, SHT_DYNSYM).entries;
    const Elf64_Sym *symbol = find_symbol(file, SHT_DYNSYM, name, false);
    uint32_t type = file->outline.machine == EM_AARCH64 ? R_AARCH64_GLOB_DAT : R_X86_64_GLOB_DAT;
    uint32_t call_type = file->outline.machine == EM_AARCH64 ? R_AARCH64_JUMP_SLOT : R_X86_64_JUMP_SLOT;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; symbol && (section = next_section(file, section, &header));) {
        size_t size = 0;
        const Elf64_Rela *relocations = header.sh_type == SHT_RELA ? bytes_of(section, &size) : NULL;
        for (size_t index = 0; index < size / sizeof(*relocations); index++)
            if (relocations[index].r_info == ELF64_R_INFO(symbol - symbols, type) ||
                relocations[index].r_info == ELF64_R_INFO(symbol - symbols, call_type))
                return relocations[index].r_offset;
    }
    return 0;
}

GStrv elf_file_dynamic_strings(struct elf_file *file, int64_t tag)
{
    GPtrArray *strings = g_ptr_array_new();
    struct elf_table table = elf_file_table(file, SHT_DYNAMIC);
    const Elf64_Dyn *entries = table.entries;
    for (size_t index = 0; index < MIN(table.size / sizeof(*entries), MAX_DYNAMIC_ENTRIES); index++)
        if (entries[index].d_tag == tag && entries[index].d_un.d_val < table.names_size)
            g_ptr_array_add(strings, g_strndup(table.names + entries[index].d_un.d_val, PATH_MAX));
    g_ptr_array_add(strings, NULL);
    return (GStrv)g_ptr_array_free(strings, FALSE);
}

/* NULL unless the index has the usual form. */
static struct fde_entry *read_fde_index(const struct elf_file *file, uint32_t *count)
{
    struct fde_index index;
    if (!elf_file_read(file, file->fde_index, &index, sizeof(index)) ||
        memcmp(index.form, USUAL_FORM, sizeof(USUAL_FORM)) != 0 || index.count > MAX_FUNCTIONS)
        return NULL;
    struct fde_entry *entries = g_new0(struct fde_entry, index.count);
    bool whole = elf_file_read(file, file->fde_index + sizeof(index), entries, index.count * sizeof(*entries));
    *count = whole ? index.count : 0;
    return entries;
}

static int by_function(const void *first, const void *second)
{
    int32_t one = ((const struct fde_entry *)first)->function, other = ((const struct fde_entry *)second)->function;
    return (one > other) - (one < other);
}

/* musl-gcc, and GCC for a static program, link without .eh_frame_hdr. A record whose `cie` is 0 is itself a CIE. */
static void make_fde_index(struct elf_file *file)
{
    Elf_Scn *section = find_section(file, ".eh_frame");
    GElf_Shdr header;
    size_t size;
    const uint8_t *frames = bytes_of(section, &size);
    if (!frames || !gelf_getshdr(section, &header))
        return;
    file->fde_index = header.sh_addr;
    file->fde_entries = g_new(struct fde_entry, size / sizeof(struct fde) + 1);
    struct fde fde;
    for (size_t at = 0; at + sizeof(fde) <= size; at += sizeof(fde.length) + fde.length) {
        memcpy(&fde, frames + at, sizeof(fde));
        uint32_t function = (uint32_t)(at + offsetof(struct fde, function)) + (uint32_t)fde.function;
        if (fde.cie && fde.length >= sizeof(fde) - sizeof(fde.length))
            file->fde_entries[file->fde_count++] = (struct fde_entry){(int32_t)function, (int32_t)at};
    }
    qsort(file->fde_entries, file->fde_count, sizeof(*file->fde_entries), by_function);
}

bool elf_file_function_at(struct elf_file *file, uint64_t address, struct function_range *function)
{
    if (!file->fde_index)
        make_fde_index(file);
    else if (!file->fde_entries)
        file->fde_entries = read_fde_index(file, &file->fde_count);
    uint32_t low = 0;
    for (uint32_t high = file->fde_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (file->fde_index + (uint64_t)file->fde_entries[middle].function <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return false;

    uint64_t start = file->fde_index + (uint64_t)file->fde_entries[low - 1].function;
    uint64_t at = file->fde_index + (uint64_t)file->fde_entries[low - 1].fde;
    struct fde fde;
    if (!elf_file_read(file, at, &fde, sizeof(fde)) ||
        at + offsetof(struct fde, function) + (uint64_t)fde.function != start)
        return false;
    *function = (struct function_range){start, fde.size};
    return address - start < fde.size;
}

Dwarf_CFI *elf_file_cfi(struct elf_file *file)
{
    if (file->cfi || !elf_file_has_section(file, ".eh_frame"))
        return file->cfi;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = next_section(file, section, &header));)
        if (g_str_has_prefix(name_of(file, &header), ".eh_frame") && header.sh_size > MAX_SECTION_BYTES)
            return NULL;
    return file->cfi = dwarf_getcfi_elf(file->elf);
}
