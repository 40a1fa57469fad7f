/* Finding the VM's variables: by their symbols, or in a stripped binary by what they point to or by the code that
 * reads them. */
#pragma once

#include "ruby/vm/binary.h"
#include "ruby/vm/walker.h"

enum {
    MAX_MEMBER_OFFSET = 64 * 1024 /* in any of the VM's structs */
};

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

/* code_trace.c: follows the few instructions of that function, which is exported from every Ruby. Fails with
 * ERROR_NOT_READY if there is no VM yet, and with another code if they cannot be followed. */
bool vm_globals_trace_collector(const struct ruby_image *image, struct collector_path *path, GError **error);

/* Both call `accept` with variables until it returns true, and give that one's address in the file, or 0. The first
 * tries each word that could be a pointer, starting with those at `named`, a symbol's address or 0. The second, in
 * code_trace.c, tries those that a function loads as it starts. */
typedef bool (*variable_test)(void *context, uint64_t address, uint64_t value);
uint64_t vm_globals_search_variables(const struct ruby_image *image, uint64_t named, variable_test accept,
                                     void *context);
uint64_t vm_globals_search_loads(const struct ruby_image *image, const char *function, variable_test accept,
                                 void *context);

/* By symbol or by search, with the walk's layout. 0 if there is no VM. */
uint64_t vm_globals_find_vm_pointer(const struct ruby_image *image, struct walk *walk);

/* Fills in the other globals of the walk's build. */
bool vm_globals_complete(const struct ruby_image *image, struct walk *walk, GError **error);
