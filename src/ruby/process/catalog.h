/* The files that processes have mapped, each examined once. It owns the Ruby binaries among them, one for each
 * file and owner, and the sandbox that parses them. */
#pragma once

#include "proc/mapped_file.h"
#include "ruby/process/calibrate.h"

struct ruby_catalog;

/* `layout_files` are the user's, and may be NULL. Fails if one cannot be used. */
struct ruby_catalog *ruby_catalog_new(char *const *layout_files, GError **error);
void ruby_catalog_free(struct ruby_catalog *catalog);

typedef struct ruby_catalog RubyCatalog;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RubyCatalog, ruby_catalog_free)

struct sandbox *ruby_catalog_sandbox(const struct ruby_catalog *catalog);
struct calibration ruby_catalog_calibration(const struct ruby_catalog *catalog, struct target_root root);

/* The enum ruby_sites that a binary must have before its processes pass their check. */
void ruby_catalog_want_sites(struct ruby_catalog *catalog, unsigned int sites);
unsigned int ruby_catalog_wanted_sites(const struct ruby_catalog *catalog);

/* Fails if a program that is about to be run is a Ruby, or links one, for which there is no layout. With
 * `allocations` it finds that Ruby's heap sites now, since the search can take longer than Ruby takes to boot. */
bool ruby_catalog_vet_program(struct ruby_catalog *catalog, const char *program, bool allocations, GError **error);

struct ruby_mapping {
    struct ruby_binary *binary;
    uint64_t bias;
    uid_t user;
};

/* The Ruby among a process's mappings. Fails with ERROR_NOT_RUBY if there is none, and may with ERROR_PENDING. */
bool ruby_catalog_find(struct ruby_catalog *catalog, pid_t pid, const struct maps *maps, struct ruby_mapping *found,
                       GError **error);

/* Lets go of the Rubies that have had no process for a while, or were deleted, and of their files. `forget` is told of
 * each first. */
void ruby_catalog_prune(struct ruby_catalog *catalog, uint64_t now_ns,
                        void (*forget)(void *context, const struct ruby_build *build), void *context);
