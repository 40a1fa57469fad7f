/* A small Ruby VM, laid out by a layout's offsets in memory of its own. An object is named by its address. */
#pragma once

#include "ruby/layout/layout.h"
#include "ruby/vm/walker.h"

enum {
    VM_BIAS = 0x10000000,  /* where its memory starts, with its binary */
    VM_CONSTANTS_END = 64, /* in the binary, as the next five are */
    VM_SHAPE_TREE = 80,
    VM_POINTER = 96,
    VM_SYMBOL_TABLE = 104,
    VM_SPARE_VARIABLE = 112,
    VM_VARIABLES_END = 128,
    VM_CODE_WORDS = 8, /* of an iseq, which has two words a line */
    VM_UTF8 = 1,
};

struct vm_thread {
    uint64_t address;
    uint64_t pthread;
    uint64_t ec;
    uint64_t frame; /* the top one */
    uint64_t ep;    /* its environment */
};

struct vm {
    struct memory memory; /* first, so that a pointer to it is one to the VM */
    struct ruby_build build;
    GByteArray *bytes;
    GArray *written;     /* the address of each word that was given a value */
    uint64_t hole_start; /* what lies between these cannot be read */
    uint64_t hole_end;
    uint64_t reads;

    uint64_t address;
    uint64_t objspace;
    uint64_t ractor;
    uint64_t thread_list;
    uint64_t symbols[2]; /* the entries of each chunk */
    uint64_t shapes;
    uint32_t next_serial;
    uint32_t next_shape;
    uint32_t next_tid;
    uint32_t next_definition;
    struct vm_thread main;
};

/* One of each way in which Ruby has kept lines, strings, threads and the names of classes. */
extern const char *const VM_RELEASES[];
enum {
    VM_RELEASE_COUNT = 7
};

struct layout vm_layout(const char *release); /* the nearest built-in one */

/* Booted, with a main thread that runs nothing yet and has room for `frames`. */
struct vm *vm_new(const char *release, uint32_t frames);
void vm_free(struct vm *vm);

typedef struct vm Vm;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Vm, vm_free)

uint64_t vm_allocate(struct vm *vm, size_t size);
void vm_write(struct vm *vm, uint64_t address, const void *bytes, size_t size);
void vm_put(struct vm *vm, uint64_t address, uint64_t value);
void vm_put_bits(struct vm *vm, uint64_t base, uint64_t bit, uint32_t width, uint64_t value);
uint64_t vm_get(const struct vm *vm, uint64_t address);
void vm_hide(struct vm *vm, uint64_t address, size_t size);

uint64_t vm_string(struct vm *vm, const char *text);
uint64_t vm_array(struct vm *vm, const uint64_t *entries, size_t count);

/* `name` is NULL for an anonymous class. It comes after `ivars` other instance variables, where it is one. */
uint64_t vm_class(struct vm *vm, const char *name, uint32_t ivars);
void vm_name_class(struct vm *vm, uint64_t class, const char *name, uint32_t ivars);
uint64_t vm_singleton_class(struct vm *vm, uint64_t object);
uint64_t vm_method_entry(struct vm *vm, uint64_t owner, const char *name, uint64_t c_function);
void vm_redefine(struct vm *vm, uint64_t method_entry); /* it becomes another method, at the same addresses */
uint64_t vm_imemo(struct vm *vm, uint32_t kind);

uint64_t vm_iseq(struct vm *vm, uint32_t type, const char *label, const char *path, uint32_t first_line,
                 uint64_t parent);
uint64_t vm_body(const struct vm *vm, uint64_t iseq);
/* Run N starts at the word starts[N], and is on the line first_line + N. */
void vm_set_lines(struct vm *vm, uint64_t iseq, const uint32_t *starts, uint32_t count, uint32_t first_line,
                  uint32_t code_words);
uint64_t vm_pc_after(const struct vm *vm, uint64_t iseq, uint32_t word);

struct vm_thread vm_thread(struct vm *vm, const char *name, uint64_t block, uint32_t frames);

/* Pushes a frame that stands on its iseq's second line, and gives its ep. Without an iseq it is a C method's, and
 * with an `outer` environment a block's. */
uint64_t vm_push(struct vm *vm, struct vm_thread *thread, uint64_t iseq, uint64_t method_entry, uint64_t outer);

/* Pushes a new method in app.rb, at line 10, and gives its iseq. */
uint64_t vm_call(struct vm *vm, uint64_t owner, const char *name);

void vm_collect(struct vm *vm, bool major);

/* Gives the main thread a frame of every kind, and starts two more threads. */
void vm_run_example(struct vm *vm);
