/* Files of machine code, each opened once for all the processes of one owner, and what has been learnt of their
 * addresses. Addresses are the file's own. A file's tables are read when a sample first lands in it. */
#pragma once

#include "native/modules/cfi.h"
#include "proc/mapped_file.h"
#include "ruby/symbols/names.h"

/* What a function is to the VM. It counts only in the Ruby binary. */
enum vm_role {
    ROLE_OTHER,
    ROLE_DISPATCH, /* it is on the way from one method or block to the next */
    ROLE_RUNNER,   /* it enters the loop or a JIT's code */
    ROLE_LOOP,     /* the interpreter's */
};

struct native_function {
    uint64_t start;
    uint32_t size; /* 0 if it is not known */
    enum vm_role role;
    bool named;
    bool compiled_ruby; /* MJIT made it */
    struct ruby_frame frame;
};

/* An address at which a frame has been seen: for a caller, the last byte of its call. */
struct code_site {
    const struct cfi_rule *rule; /* may be NULL */
    struct native_function *function;
    bool starts_program; /* in an old C library this code has no rule, which would say that it has no caller */
    bool calls_indirectly;
    bool calls_methods;      /* the VM calls the functions of C methods from here */
    struct ruby_frame frame; /* the function's, with this address */
    struct code_address code;
};

struct module;
struct modules;

struct modules *modules_new(struct sandbox *sandbox); /* borrows it */
void modules_free(struct modules *modules);           /* after every module has been released */

/* These give a reference. NULL if the file cannot be had. */
struct module *modules_open(struct modules *modules, const struct mapping *mapping, pid_t pid,
                            const struct process_owner *owner);
struct module *modules_vdso(struct modules *modules);
struct module *module_acquire(struct module *module);
void module_release(struct module *module);

/* Keeps memory and descriptors bounded. Sites and functions are borrowed until the next call. */
void modules_trim(struct modules *modules);

/* In these, `pid` is a process that maps it, under whose root its debug file is sought. They give nothing while its
 * parser has not answered, and for a file that it cannot read. `is_call` is false for an interrupted instruction. */
const struct elf_file *module_file(struct module *module, pid_t pid);
struct code_site *module_site(struct module *module, uint64_t address, bool is_call, pid_t pid);

/* Whether one of its functions has ROLE_LOOP. In a stripped Ruby that is the one that holds `handler`, the address of
 * some bytecode instruction's code. */
bool module_find_loop(struct module *module, uint64_t handler, pid_t pid);
