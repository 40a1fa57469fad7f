/* The files whose code a process had mapped at one moment. Counted references, since a forked child shares them. */
#pragma once

#include "util/errors.h"

#include <stdint.h>
#include <sys/types.h>

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t device;
    uint64_t inode;
    char *path; /* as the kernel gives it, less any " (deleted)" */
};

struct address_range {
    uint64_t start;
    uint64_t end;
};

struct maps {
    GArray *mappings;  /* of struct mapping, ascending */
    GArray *generated; /* of struct address_range: code that is in no file, with the room reserved for it to grow */
    struct address_range vdso;
};

struct maps *maps_read(pid_t pid, GError **error);
struct maps *maps_parse(const char *text);
struct maps *maps_ref(struct maps *maps);
void maps_unref(struct maps *maps);

typedef struct maps Maps;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Maps, maps_unref)

const struct mapping *maps_find(const struct maps *maps, uint64_t address);

/* Reads one line of such a list, but for the path. Gives the rest of the line, from its name on. */
const char *mapping_parse(const char *line, struct mapping *mapping);
