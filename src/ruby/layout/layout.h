/* A VM layout with the release that it belongs to, and the three ways to get one: from DWARF, from a file that
 * `rbprof-bpf layout` wrote, and from the tables built in, which are such files. */
#pragma once

#include "binary/elf_file.h"
#include "sandbox/root.h"
#include "shared/layout.h"

struct ruby_version {
    uint32_t major;
    uint32_t minor;
    uint32_t patch;
};

struct layout {
    struct ruby_version version;
    char architecture[16];
    struct ruby_layout fields;
};

enum field_kind {
    FIELD_OFFSET,
    FIELD_SIZE,
    FIELD_BIT,
    FIELD_VALUE,
    FIELD_SERIES,
};

enum field_need {
    FIELD_REQUIRED,
    FIELD_OPTIONAL,
    FIELD_ADDED,
};

/* One row of RUBY_LAYOUT_FIELDS. */
struct layout_field {
    const char *name;
    const char *source;
    size_t position; /* in struct ruby_layout */
    enum field_kind kind;
    enum field_need need;
};

enum {
    LAYOUT_FIELD_COUNT = sizeof(struct ruby_layout) / sizeof(uint32_t),
    MAX_LAYOUT_FILE_BYTES = 256 * 1024, /* a real one is under 16 KiB */
};

extern const struct layout_field LAYOUT_FIELDS[LAYOUT_FIELD_COUNT];

uint32_t layout_get(const struct ruby_layout *fields, const struct layout_field *field);
void layout_set(struct ruby_layout *fields, const struct layout_field *field, uint32_t value);

void layout_set_series_fields(struct ruby_layout *fields, struct ruby_version version);

/* Whether it has all that a stack needs, and is within the limits that the walker is built for. */
bool layout_validate(const struct ruby_layout *fields, GError **error);

/* Reads "3.4.8", with anything after it. */
bool ruby_version_parse(const char *text, struct ruby_version *version);
char *ruby_version_text(struct ruby_version version);
bool ruby_version_same_series(struct ruby_version a, struct ruby_version b);

struct dwarf_source {
    const struct elf_file *file;
    const char *path;
    const struct target_root *root; /* for the files that it names */
    uint64_t max_bytes;             /* of DWARF, once inflated */
};

#define UPGRADE_REMEDY "this Ruby needs a newer rbprof-bpf"

/* layout_dwarf.c. Fails with ERROR_MISMATCH if the DWARF is whole, but of a VM that cannot be walked.
 * If the layout's version is not set, it is taken from the DWARF too. */
bool layout_from_dwarf(const struct dwarf_source *source, struct layout *layout, GError **error);

/* layout_json.c */
char *layout_to_json(const struct layout *layout);
bool layout_from_json(const char *text, size_t length, struct layout *layout, GError **error);
bool layout_from_file(const char *path, struct layout *layout, GError **error);

/* layout_builtin.c: this architecture's tables for a release's series, as struct layout, the nearest first. */
GArray *layout_builtins_for(struct ruby_version version);
bool layout_series_is_built_in(struct ruby_version version);

/* Gives a stored layout the ADDED fields that it predates, from the table of its series that is most like it.
 * `absent` names those that its Ruby is known to lack, and ends with NULL. A member of a structure that the layout
 * shows to differ from the table's stays absent too. */
void layout_upgrade(struct layout *layout, const char *const *absent);
