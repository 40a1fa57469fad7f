/* Finding the VM's variables in a binary that may name none of them. */
#pragma once

#include "ruby/vm/binary.h"
#include "ruby/vm/reader.h"

/* A binary as one live process has it loaded. */
struct ruby_image {
    struct ruby_binary *binary;
    const struct memory *memory;
    uint64_t bias;
};

/* What rb_gc_count reads on its way to the count. */
struct collector_path {
    uint64_t vm_pointer;
    uint32_t vm_objspace;
    uint32_t gc_count;
};

/* Follows the few instructions of that function, which is exported from every Ruby. Fails with ERROR_NOT_READY if
 * there is no VM yet, and with another code if they cannot be followed. */
bool vm_globals_trace_collector(const struct ruby_image *image, struct collector_path *path, GError **error);

/* Calls `accept` with each word of the binary's variables that could be a pointer, until it returns true. Gives that
 * word's address in the file, or 0. */
typedef bool (*variable_test)(void *context, uint64_t address, uint64_t value);
uint64_t vm_globals_search_variables(const struct ruby_image *image, variable_test accept, void *context);

/* By symbol or by search, for when the trace fails. 0 if there is no VM. */
uint64_t vm_globals_find_vm_pointer(const struct ruby_image *image, const struct ruby_layout *layout);

/* shapes.c: fills in the anchors of shapes that it finds, given the VM's. */
void vm_globals_find_shapes(const struct ruby_image *image, struct ruby_build *build);

/* generic_ivars.c: the variable that points to that table, or 0. */
uint64_t vm_globals_find_generic_ivars(const struct ruby_image *image, const struct ruby_layout *layout);

/* Fills in the other anchors of the reader's build. */
bool vm_globals_complete(const struct ruby_image *image, struct ruby_reader *reader, GError **error);
