/* Hostile ELF files: as a Ruby binary, as its code, as its DWARF, and as a library to unwind. */
#include "targets.h"

#include "../unit/support/fixtures.h"
#include "binary/debug_file.h"
#include "native/modules/cfi.h"
#include "native/modules/symbols.h"
#include "ruby/sites/sites.h"
#include "ruby/symbols/half_push.h"
#include "ruby/vm/encodings.h"

#include <elf.h>
#include <unistd.h>

static void exercise_file(struct elf_file *file)
{
    uint64_t bias;
    elf_file_bias(file, &(struct mapping){.start = VM_BIAS, .end = VM_BIAS + 4096}, &bias);
    g_strfreev(elf_file_dynamic_strings(file, DT_NEEDED));
    g_free(elf_file_build_id(file));

    struct layout layout = {0};
    g_autoptr(GError) error = NULL;
    g_assert(layout_of_file(file, "/nonexistent", &layout, &error) ? layout_validate(&layout.fields, NULL)
                                                                   : error != NULL);
}

static void exercise_unwinding(struct elf_file *file)
{
    enum {
        CODE_BYTES = 8192,
        STRIDE = 61,
    };
    static const uint8_t BYTES[256];
    struct symbols *symbols = symbols_of_file(file);
    for (uint64_t address = 0; address < CODE_BYTES; address += STRIDE) {
        struct cfi_rule rule;
        if (cfi_rule_at(file, address, &rule, &(struct address_range){0}))
            cfi_step(&rule, &(struct stack_copy){0, sizeof(BYTES), BYTES}, &(struct registers){.known = UINT32_MAX});
        elf_file_function_at(file, address, &(struct function_range){0});
        uint64_t start;
        const char *symbol = symbols_find(symbols, address, &start);
        g_autofree char *name = symbol_to_name(symbol ? symbol : "");
        g_assert(g_utf8_validate(name, -1, NULL));
    }
    symbols_free(symbols);
}

static void exercise_binary(struct ruby_binary *binary)
{
    static struct vm *vm;
    if (!vm)
        vm = vm_new("3.1.2", 1);
    binary->build = vm->build;

    struct ruby_image image = {.binary = binary, .memory = &vm->memory, .bias = VM_BIAS};
    struct collector_path path;
    vm_globals_trace_collector(&image, &path, NULL);
    g_autoptr(Walk) walk = walker_new(&vm->build, VM_BIAS, &vm->memory);
    vm_globals_find_vm_pointer(&image, walk);
    vm_globals_complete(&image, walk, NULL);
    encodings_read(&image);

    struct interruption at = {.ip = VM_BIAS + elf_file_symbol(binary->file, "stores_on_a_branch")};
    top_frame_is_half_pushed(binary, VM_BIAS, &at);
    g_array_unref(gc_sites_find(binary, &vm->build.layout));
    g_array_unref(heap_sites_find(binary, &vm->build.layout));

    struct target_root root = target_root_at("/", geteuid());
    elf_file_free(debug_file_find(binary->file, binary->path, &root, NULL));
}

int fuzz_elf(const uint8_t *data, size_t size)
{
    struct elf_file *file = elf_file_of_bytes(data, size);
    if (!file)
        return 0;
    exercise_file(file);
    exercise_unwinding(file);
    g_autofree char *path = fixture_path("stripped.so");
    g_autoptr(RubyBinary) binary = binary_of_file(file, path);
    if (binary)
        exercise_binary(binary);
    return 0;
}
