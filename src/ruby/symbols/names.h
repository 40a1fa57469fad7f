/* The symbolizer: turns the walker's descriptions into names, and keeps them by key.
 *
 * A later description of a key replaces the earlier one. Keys that are described alike, as those of forked workers are,
 * share one frame. The table is bounded by generations, and what a lookup gives is borrowed until names_turn_over. */
#pragma once

#include "ruby/process/process.h"

enum frame_kind {
    FRAME_KIND_RUBY,
    FRAME_KIND_HANDLER,   /* a rescue or ensure clause */
    FRAME_KIND_CORE,      /* a C method that is part of Ruby itself */
    FRAME_KIND_BUILTIN,   /* a method of Ruby's own, written in Ruby, that this Ruby shows as one in C */
    FRAME_KIND_EXTENSION, /* any other C method */
    FRAME_KIND_PLACEHOLDER,
    FRAME_KIND_NATIVE, /* a function of machine code, with --native */
};

/* Where machine code lies in its file, and the segment that holds it. */
struct code_address {
    uint64_t address;
    uint64_t start;
    uint64_t limit;
    uint64_t offset;
    const char *build_id;
    bool named;
};

/* Free for whoever enters frames into a profile. It starts as zeros. */
struct frame_numbers {
    uint32_t profile; /* that the others hold in */
    uint32_t name;
    uint32_t file;
    uint32_t function; /* these two are plus 1, or 0 */
    uint64_t location;
};

struct ruby_frame {
    struct frame_numbers numbers;
    char *name;
    char *file;
    int32_t line;
    int32_t first_line;
    enum frame_kind kind;
    uint32_t zero;                   /* in place of padding, since it is interned by its bytes */
    uint64_t function;               /* a C method's, in its process; else 0 */
    const struct code_address *code; /* for a native frame that keeps its address; else NULL */
};

struct ruby_thread {
    char *name;  /* Thread#name, or NULL */
    char *block; /* "file:line", or NULL */
    bool main;
    bool shared; /* M:N */
    bool unread; /* its name and block could not be read yet */
    uint64_t address;
};

enum placeholder {
    PLACEHOLDER_UNKNOWN,
    PLACEHOLDER_TRUNCATED,
    PLACEHOLDER_NATIVE,
    PLACEHOLDER_LOST,
    PLACEHOLDER_GC,
    PLACEHOLDER_SKIPPED,
    PLACEHOLDER_STARTING, /* the interpreter's start-up, before its stacks could be read */
    PLACEHOLDER_STACKLESS_PAGES,
    PLACEHOLDER_COUNT
};

struct names;

struct names *names_new(void);
void names_free(struct names *names);

typedef struct names Names;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Names, names_free)

/* Takes the value of a label, by its number, and gives what is to be kept of it, or NULL. */
typedef char *(*label_filter)(const void *context, uint32_t label, char *text);
void names_set_label_filter(struct names *names, label_filter filter, const void *context);

/* Of `description`, `size` bytes may be read. `process` may be NULL, and then fewer frames can be named. */
void names_learn(struct names *names, struct ruby_process *process, const struct description *description, size_t size);

struct ruby_frame *names_frame(struct names *names, uint64_t key); /* a placeholder if it is not known */
/* As names_frame for each, with their misses of the CPU's cache overlapping. */
void names_frames(struct names *names, const uint64_t *keys, uint32_t count, struct ruby_frame **frames);
struct ruby_frame *names_placeholder(struct names *names, enum placeholder which);
const struct ruby_thread *names_thread(const struct names *names, uint64_t key); /* NULL if it is not known */

/* Of a RECORD_CLASS, a RECORD_ENDPOINT, a RECORD_LABEL or a RECORD_TITLE; NULL if it is not known. */
const char *names_text(const struct names *names, uint64_t key, enum record_kind kind);

void names_end_process(struct names *names, uint32_t pid); /* its keys are stale from now on */

/* When the table is full or mostly stale, forgets the older generation and returns true. The caller must then have the
 * walker make new keys; samples already on their way still find theirs, in the generation that has just become the
 * older. */
bool names_turn_over(struct names *names);

/* At the end of each period of an endless recording: has the table count as full at twice what a period needs, so that
 * the keys of processes that have ended do not pile up. */
void names_fit_to_period(struct names *names);
