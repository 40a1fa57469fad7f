#include "binary/elf_file.h"

#include "util/os/files.h"
#include "util/text.h"

#include <gelf.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_SECTIONS = 4096,
    MAX_SEGMENTS = 256,
    MAX_DYNAMIC_ENTRIES = 1024,
    MAX_SECTION_BYTES = 64 * 1024 * 1024, /* Ruby's largest symbol table is under 4 MiB */
    MAX_NOTE_BYTES = 1024 * 1024,
    MAX_STRING_BYTES = 256,
};

struct elf_file {
    int fd;
    Elf *elf;
    uint32_t machine;
    size_t section_names;
    GArray *segments;
};

/* Checked before libelf sees the file, since it allocates for as many sections as the header claims. */
static bool header_is_plausible(int fd, Elf64_Ehdr *header)
{
    return pread(fd, header, sizeof(*header), 0) == sizeof(*header) && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB &&
           header->e_shnum <= MAX_SECTIONS && (header->e_shnum > 0 || header->e_shoff == 0) &&
           header->e_phnum <= MAX_SEGMENTS;
}

static void load_segments(struct elf_file *file, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        GElf_Phdr header;
        if (!gelf_getphdr(file->elf, (int)index, &header) || header.p_type != PT_LOAD)
            continue;
        struct elf_segment segment = {
            .address = header.p_vaddr,
            .size = header.p_memsz,
            .offset = header.p_offset,
            .file_size = header.p_filesz,
            .writable = (header.p_flags & PF_W) != 0,
            .executable = (header.p_flags & PF_X) != 0,
        };
        g_array_append_val(file->segments, segment);
    }
}

static bool is_small(const struct elf_file *file, size_t index, uint64_t limit)
{
    GElf_Shdr header;
    return gelf_getshdr(elf_getscn(file->elf, index), &header) && header.sh_size <= limit &&
           !(header.sh_flags & SHF_COMPRESSED);
}

struct elf_file *elf_file_new(int fd, GError **error)
{
    g_autoptr(ElfFile) file = g_new0(struct elf_file, 1);
    file->fd = fd;
    file->segments = g_array_new(FALSE, FALSE, sizeof(struct elf_segment));

    Elf64_Ehdr header;
    elf_version(EV_CURRENT);
    if (!header_is_plausible(fd, &header) || !(file->elf = elf_begin(fd, ELF_C_READ, NULL))) {
        fail(error, "not a 64-bit ELF program or library");
        return NULL;
    }
    file->machine = header.e_machine;
    if (elf_getshdrstrndx(file->elf, &file->section_names) != 0 || !is_small(file, file->section_names, MAX_NOTE_BYTES))
        file->section_names = 0;
    load_segments(file, header.e_phnum);
    return g_steal_pointer(&file);
}

struct elf_file *elf_file_open(const char *path, GError **error)
{
    int fd = file_open_regular(path);
    if (fd < 0) {
        fail_errno(error, "cannot read %s", path);
        return NULL;
    }
    struct elf_file *file = elf_file_new(fd, error);
    if (!file)
        g_prefix_error(error, "%s is ", path);
    return file;
}

struct elf_file *elf_file_from_outline(int fd, const struct elf_outline *outline)
{
    struct elf_file *file = g_new(struct elf_file, 1);
    *file = (struct elf_file){.fd = fd, .machine = outline->machine};
    file->segments = g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(struct elf_segment)), outline->segments,
                                         MIN(outline->segment_count, G_N_ELEMENTS(outline->segments)));
    return file;
}

struct elf_outline elf_file_outline(const struct elf_file *file)
{
    struct elf_outline outline = {.machine = file->machine};
    outline.segment_count = MIN(file->segments->len, G_N_ELEMENTS(outline.segments));
    for (uint32_t index = 0; index < outline.segment_count; index++)
        outline.segments[index] = g_array_index(file->segments, struct elf_segment, index);
    return outline;
}

void elf_file_free(struct elf_file *file)
{
    if (!file)
        return;
    elf_end(file->elf);
    close(file->fd);
    g_array_unref(file->segments);
    g_free(file);
}

int elf_file_descriptor(const struct elf_file *file)
{
    return file->fd;
}

const char *elf_file_architecture(const struct elf_file *file)
{
    return file->machine == EM_X86_64 ? "x86_64" : file->machine == EM_AARCH64 ? "aarch64" : NULL;
}

const GArray *elf_file_segments(const struct elf_file *file)
{
    return file->segments;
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

static Elf_Data *small_data(const struct elf_file *file, size_t index)
{
    Elf_Data *data = is_small(file, index, MAX_SECTION_BYTES) ? elf_getdata(elf_getscn(file->elf, index), NULL) : NULL;
    return data && data->d_buf ? data : NULL;
}

/* The first section of a type, and the strings that it refers to. */
static const Elf_Data *find_table(struct elf_file *file, uint32_t type, const Elf_Data **names)
{
    GElf_Shdr header;
    Elf_Scn *section = next_section(file, NULL, &header);
    while (section && header.sh_type != type)
        section = next_section(file, section, &header);
    *names = section ? small_data(file, header.sh_link) : NULL;
    return *names ? small_data(file, elf_ndxscn(section)) : NULL;
}

static const Elf64_Sym *find_symbol(struct elf_file *file, uint32_t table_type, const char *name, bool defined)
{
    const Elf_Data *names;
    const Elf_Data *table = find_table(file, table_type, &names);
    if (!table)
        return NULL;

    size_t size = strlen(name) + 1;
    const Elf64_Sym *symbols = table->d_buf;
    for (size_t index = 0; index < table->d_size / sizeof(*symbols); index++) {
        const Elf64_Sym *symbol = &symbols[index];
        if ((symbol->st_shndx != SHN_UNDEF) == defined && symbol->st_name + size <= names->d_size &&
            memcmp((const char *)names->d_buf + symbol->st_name, name, size) == 0)
            return symbol;
    }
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

bool elf_file_imports(struct elf_file *file, const char *name)
{
    return find_symbol(file, SHT_DYNSYM, name, false) != NULL;
}

uint64_t elf_file_slot_of(struct elf_file *file, const char *name)
{
    const Elf_Data *names;
    const Elf_Data *symbols = find_table(file, SHT_DYNSYM, &names);
    const Elf64_Sym *symbol = find_symbol(file, SHT_DYNSYM, name, false);
    uint32_t type = file->machine == EM_AARCH64 ? R_AARCH64_GLOB_DAT : R_X86_64_GLOB_DAT;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; symbol && (section = next_section(file, section, &header));) {
        uint64_t wanted = ELF64_R_INFO(symbol - (const Elf64_Sym *)symbols->d_buf, type);
        const Elf_Data *data = header.sh_type == SHT_RELA ? small_data(file, elf_ndxscn(section)) : NULL;
        for (size_t index = 0; data && index < data->d_size / sizeof(Elf64_Rela); index++)
            if (((const Elf64_Rela *)data->d_buf)[index].r_info == wanted)
                return ((const Elf64_Rela *)data->d_buf)[index].r_offset;
    }
    return 0;
}

GPtrArray *elf_file_dynamic_strings(struct elf_file *file, int64_t tag)
{
    GPtrArray *strings = g_ptr_array_new_with_free_func(g_free);
    const Elf_Data *names;
    const Elf_Data *table = find_table(file, SHT_DYNAMIC, &names);
    for (size_t index = 0; table && index < MIN(table->d_size / sizeof(Elf64_Dyn), MAX_DYNAMIC_ENTRIES); index++) {
        const Elf64_Dyn *entry = (const Elf64_Dyn *)table->d_buf + index;
        uint64_t start = entry->d_un.d_val;
        if (entry->d_tag == tag && start < names->d_size)
            g_ptr_array_add(strings,
                            g_strndup((const char *)names->d_buf + start, MIN(names->d_size - start, PATH_MAX)));
    }
    return strings;
}

size_t elf_file_read_some(const struct elf_file *file, uint64_t address, void *buffer, size_t size)
{
    for (guint index = 0; index < file->segments->len; index++) {
        const struct elf_segment *segment = &g_array_index(file->segments, struct elf_segment, index);
        uint64_t within = address - segment->address;
        if (address < segment->address || within >= segment->file_size || segment->offset + within > INT64_MAX)
            continue;
        ssize_t count =
            pread(file->fd, buffer, MIN(size, segment->file_size - within), (off_t)(segment->offset + within));
        return count > 0 ? (size_t)count : 0;
    }
    return 0;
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

bool elf_file_bias(const struct elf_file *file, const struct mapping *mapping, uint64_t *bias)
{
    for (guint index = 0; index < file->segments->len; index++) {
        const struct elf_segment *segment = &g_array_index(file->segments, struct elf_segment, index);
        bool overlaps = mapping->offset < segment->offset + segment->file_size &&
                        segment->offset < mapping->offset + (mapping->end - mapping->start);
        if (segment->executable && overlaps) {
            *bias = (mapping->start - mapping->offset) - (segment->address - segment->offset);
            return true;
        }
    }
    return false;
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

uint64_t elf_file_section_bytes(const struct elf_file *file, const char *name)
{
    uint64_t bytes = 0;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = next_section(file, section, &header));)
        if (strcmp(name_of(file, &header), name) == 0)
            bytes = MAX(bytes, header.sh_size);
    return bytes;
}

GBytes *elf_file_section(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    struct stat status;
    if (!gelf_getshdr(find_section(file, name), &header) || fstat(file->fd, &status) != 0 ||
        header.sh_size > (uint64_t)MIN(status.st_size, MAX_SECTION_BYTES) || header.sh_offset > INT64_MAX)
        return NULL;
    g_autofree void *bytes = g_malloc(header.sh_size);
    if (pread(file->fd, bytes, header.sh_size, (off_t)header.sh_offset) != (ssize_t)header.sh_size)
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&bytes), header.sh_size);
}

/* Both forms of compression state the inflated size in their first bytes. */
static uint64_t inflated_size(const struct elf_file *file, const GElf_Shdr *header, bool gnu_style)
{
    uint8_t start[sizeof(Elf64_Chdr)];
    if (!gnu_style && !(header->sh_flags & SHF_COMPRESSED))
        return header->sh_size;
    if (header->sh_offset > INT64_MAX ||
        pread(file->fd, start, sizeof(start), (off_t)header->sh_offset) != sizeof(start))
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
    g_autoptr(GBytes) note = elf_file_section(file, ".note.gnu.build-id");
    gsize size = 0;
    const uint8_t *bytes = note ? g_bytes_get_data(note, &size) : NULL;
    return size > start ? hex_of_build_id(bytes + start, size - start) : NULL;
}
