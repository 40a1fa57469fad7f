/* The machine code of a binary's allocator and collector. They are one source file, so it lies around rb_gc_count. */
#pragma once

#include "binary/code/insn_scan.h"
#include "binary/code/listing.h"
#include "ruby/vm/binary.h"

struct gc_code {
    struct ruby_binary *binary;
    struct code_block block; /* empty if the code cannot be read */
    GHashTable *listings;    /* by the function's address */
    size_t decoded_bytes;
};

struct gc_code gc_code_read(struct ruby_binary *binary); /* borrows the binary */
void gc_code_clear(struct gc_code *code);

/* The functions that insn_scan's guesses lie in, each once, as struct listing. `code` owns those, and none is empty. */
GPtrArray *gc_code_functions(struct gc_code *code, const GArray *guesses);
