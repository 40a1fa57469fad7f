/* The kernel's types that the programs use, as a BTF file for their CO-RE relocations. libbpf goes through the whole
 * file for each struct, which takes 25 ms with the kernel's 150,000 types. */
#pragma once

#include <bpf/btf.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

/* The kernel's types that have the name of one of the programs', with all that they hold by value. Their pointers
 * are to void. NULL if one cannot be copied. */
struct btf *kernel_types_used(const struct btf *kernel, const struct btf *programs);

/* Writes those of the running kernel. Under a limit on the size of files, `file` becomes the whole BTF instead. */
void kernel_types_write(int file, const struct btf *programs);
