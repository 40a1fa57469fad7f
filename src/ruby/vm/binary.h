/* A file that holds the Ruby VM, whatever it is called: libruby, a static ruby, or a program that embeds one.
 *
 * A parser has one of these with the file's symbols, and the profiler one without: see binary_parser.h. */
#pragma once

#include "binary/code/code.h"
#include "ruby/layout/features.h"

/* What the file says of itself, whoever runs it. */
struct ruby_identity {
    char release[32]; /* empty if it is not CRuby */
    struct elf_outline outline;
    uint64_t environ_variable; /* libc's `environ` itself, or where its address is */
    uint64_t environ_slot;
    uint64_t malloc_slot;    /* where the address of malloc is; 0 if the file has its own */
    uint64_t encoding_table; /* 0 if it has no symbol */
    uint64_t mjit_flag;      /* mjit_call_p; 0 if it has no MJIT */
};

struct ruby_binary {
    struct elf_file *file;
    struct parser *parser; /* NULL within one */
    struct code *code;
    char *path;    /* as its first process knew it */
    char *release; /* "3.4.8" */
    struct ruby_version version;
    struct ruby_identity identity;

    uint32_t processes; /* kept by process.c */
    uint64_t used_ns;   /* when it last had one */

    /* Kept by calibrate.c. */
    GArray *candidates;
    GArray *whole_layouts; /* their fields, before any feature was switched off */
    bool lacks_table;      /* of its very release, or from the user */
    bool has_candidates;   /* all that there will be */
    struct parser *dwarf_parser;
    char *dwarf_problem;
    bool dwarf_is_foreign; /* it was read whole, and shows a VM that cannot be walked */
    uint64_t dwarf_asked_ns;
    uint64_t dwarf_retry_ns;
    const char *source; /* where `build` came from, in words; NULL until a live process has confirmed it */
    struct ruby_build build;
    char *losses[FEATURE_COUNT]; /* for each feature that `build` lacks, the cause and the remedy; else NULL */

    /* Kept by binary_parser.c, and NULL unless they are wanted. */
    GArray *gc_sites;
    GArray *heap_sites;
    struct ruby_layout heap_sites_layout; /* that they were found with */

    uint64_t description; /* kept by jit.c: the address of RUBY_DESCRIPTION's buffer, or 0 */

    /* Kept by encodings.c. */
    GPtrArray *encodings;
    uint64_t encodings_read_ns;
};

struct ruby_identity ruby_identity_of(struct elf_file *file);

/* The address of a symbol that Ruby has renamed, or 0. */
uint64_t ruby_symbol_of_either(struct elf_file *file, const char *name, const char *older_name);

/* Takes the file and the parser. NULL if it is not CRuby. */
struct ruby_binary *ruby_binary_new(const struct ruby_identity *identity, struct elf_file *file, struct parser *parser,
                                    const char *path);
void ruby_binary_free(struct ruby_binary *binary);
typedef struct ruby_binary RubyBinary;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RubyBinary, ruby_binary_free)
