/* Opening the file behind a mapping, and the keys by which what is learnt of it is cached. */
#pragma once

#include "proc/maps.h"
#include "sandbox/root.h"

/* An inode alone may be reused, or written over. */
struct file_identity {
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    uint64_t modified_ns;
};

/* What is learnt from a process's memory, or from files under its root, serves only those with the same owner. */
struct process_owner {
    uint64_t user;
    uint64_t root_device;
    uint64_t root_inode;
};

struct owned_file {
    struct file_identity file;
    struct process_owner owner;
};

bool file_identity_of(int fd, struct file_identity *identity); /* false unless it is a regular file */
bool process_owner_of(pid_t pid, struct process_owner *owner); /* false, with errno, if it has ended */

/* An O_PATH descriptor for the very file that is mapped, though it be deleted, replaced or in another mount namespace.
 * -1 if it cannot be had. */
int mapping_open(const struct mapping *mapping, pid_t pid, struct file_identity *identity);
