/* The live check: before a layout is trusted, it must explain a running VM. Each failure is ERROR_MISMATCH, or
 * ERROR_NOT_READY where the VM is still booting. */
#pragma once

#include "ruby/vm/walker.h"

/* The VM's first member is the object that wraps it, which is made just before the first Ruby code runs. */
bool check_vm_has_booted(struct walk *walk, uint64_t vm);

/* The part that needs no global but the VM pointer: the main thread, the list of threads and the collector. */
bool check_vm(struct walk *walk, GError **error);

/* The rest: classes, symbols and the main thread's frames. */
bool check_names(struct walk *walk, GError **error);
