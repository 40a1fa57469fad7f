/* The machine code of a binary's allocator and collector. They are one source file, so it lies around rb_gc_count. */
#pragma once

#include "binary/code/insn_scan.h"
#include "binary/code/listing.h"
#include "ruby/vm/binary.h"

struct gc_code;

struct gc_code *gc_code_new(struct ruby_binary *binary); /* borrows the binary; NULL if the code cannot be read */
void gc_code_free(struct gc_code *code);

typedef struct gc_code GcCode;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GcCode, gc_code_free)

const struct code_block *gc_code_bytes(const struct gc_code *code);

/* The functions that a sieve's guesses lie in, each once, as struct listing. `code` owns those, and none is empty. */
GPtrArray *gc_code_functions(struct gc_code *code, const GArray *guesses);
