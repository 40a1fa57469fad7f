#include "ruby/vm/binary.h"

#include "util/text.h"

#include <string.h>

enum {
    MAX_DESCRIPTION_BYTES = 200,
};

static char *release_by_symbol(struct elf_file *file, uint64_t (*address_of)(struct elf_file *, const char *))
{
    /* A program that merely uses libruby may hold a copy of its variables, but not its functions. */
    if (!address_of(file, "rb_gc_count"))
        return NULL;
    g_autofree char *engine = elf_file_string(file, address_of(file, "ruby_engine"));
    return !engine || strcmp(engine, "ruby") == 0 ? elf_file_string(file, address_of(file, "ruby_version")) : NULL;
}

/* From RUBY_DESCRIPTION: "ruby 3.1.2p20 (2022-04-12 revision 4491bb740a) [x86_64-linux-gnu]". */
static char *release_by_description(const struct elf_file *file)
{
    static const char START[] = "ruby ";
    size_t size;
    const char *bytes = elf_file_section(file, ".rodata", &size);

    for (const char *at = bytes; at && (at = memmem(at, size - (gsize)(at - bytes), START, strlen(START))); at++) {
        g_autofree char *text = g_strndup(at, MIN(MAX_DESCRIPTION_BYTES, size - (gsize)(at - bytes)));
        const char *release = text + strlen(START);
        struct ruby_version version;
        if (ruby_version_parse(release, &version) && strstr(release, "-linux") && g_str_has_suffix(release, "]"))
            return g_strndup(release, strspn(release, "0123456789."));
    }
    return NULL;
}

/* Few programs but Ruby need all of these, so few files are searched beyond their exports. */
static bool imports_what_ruby_does(struct elf_file *file)
{
    return elf_file_imports(file, "lgamma_r") && elf_file_imports(file, "sigaltstack") &&
           elf_file_imports(file, "getpwnam_r");
}

static char *release_of(struct elf_file *file, bool is_static)
{
    char *release = release_by_symbol(file, elf_file_exported);
    if (!release && (is_static || imports_what_ruby_does(file))) {
        release = release_by_symbol(file, elf_file_symbol);
        if (!release)
            release = release_by_description(file);
    }
    return release;
}

uint64_t ruby_symbol_of_either(struct elf_file *file, const char *name, const char *older_name)
{
    uint64_t address = elf_file_symbol(file, name);
    return address ? address : elf_file_symbol(file, older_name);
}

struct ruby_identity ruby_identity_of(struct elf_file *file)
{
    struct ruby_identity identity = {.outline = *elf_file_outline(file)};
    /* A fully static program has no imports to go by. */
    g_autofree char *release =
        release_of(file, !elf_file_has_section(file, ".dynsym") && elf_file_has_section(file, ".tbss"));
    if (!release || !ruby_version_parse(release, &(struct ruby_version){0}) || !elf_file_architecture(file))
        return identity;
    g_strlcpy(identity.release, release, sizeof(identity.release));
    identity.environ_variable = elf_file_symbol(file, "environ");
    identity.environ_slot = elf_file_slot_of(file, "environ");
    identity.malloc_slot = elf_file_slot_of(file, "malloc");
    identity.encoding_table = ruby_symbol_of_either(file, "global_enc_table", "enc_table");
    identity.mjit_flag = elf_file_exported(file, "mjit_call_p");
    return identity;
}

struct ruby_binary *ruby_binary_new(const struct ruby_identity *identity, struct elf_file *file, struct parser *parser,
                                    const char *path)
{
    g_autoptr(RubyBinary) binary = g_new(struct ruby_binary, 1);
    *binary = (struct ruby_binary){
        .file = file,
        .parser = parser,
        .code = code_new(file, parser),
        .path = g_strdup(path),
        .release = text_from_bytes(identity->release, strnlen(identity->release, sizeof(identity->release))),
        .identity = *identity,
    };
    return ruby_version_parse(binary->release, &binary->version) ? g_steal_pointer(&binary) : NULL;
}

void ruby_binary_free(struct ruby_binary *binary)
{
    if (!binary)
        return;
    code_free(binary->code);
    parser_free(binary->parser);
    parser_free(binary->dwarf_parser);
    elf_file_free(binary->file);
    g_free(binary->path);
    g_free(binary->release);
    g_free(binary->dwarf_problem);
    for (size_t feature = 0; feature < FEATURE_COUNT; feature++)
        g_free(binary->losses[feature]);
    g_clear_pointer(&binary->gc_sites, g_array_unref);
    g_clear_pointer(&binary->heap_sites, g_array_unref);
    g_clear_pointer(&binary->candidates, g_array_unref);
    g_clear_pointer(&binary->whole_layouts, g_array_unref);
    g_clear_pointer(&binary->encodings, g_ptr_array_unref);
    g_free(binary);
}
