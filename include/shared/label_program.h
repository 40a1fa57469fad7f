/* Label rules as the walker runs them: for each method that a rule names, a short list of steps that lead from a frame
 * of that method to a text. src/sample/rules/rules.c makes them from YAML, and bpf/walk/labels/ runs them.
 *
 * A name in a step is a word: see bpf/walk/objects/known_names.h. */
#pragma once

#include "shared/records.h"

enum {
    LABEL_MAX_METHODS = 128, /* the first is not used: 0 stands for a method with no rule */
    LABEL_MAX_STEPS = 2048,
    LABEL_MAX_RUN = 96,    /* steps for one method's endpoint, or for its other labels */
    LABEL_MAX_PIECES = 16, /* of one value: what its paths lead to, and its fixed text in pieces of 8 bytes */
    LABEL_MAX_NAME_BYTES = 256,
};

enum label_operation {
    STEP_END,
    /* Each of these begins a group of steps. If any step of it fails, the run goes on at its `next`. */
    STEP_START,    /* the path that follows leads to the object that tells this request from the next */
    STEP_VALUE,    /* the pieces that follow make a value for label number `operand` */
    STEP_ON_WAITS, /* likewise, but not for a running thread */
    /* These end one. */
    STEP_ENTER, /* `operand` is an enum work_kind */
    STEP_EMIT,  /* `operand` is the most bytes that the value may have */
    /* These add a piece. */
    STEP_TEXT, /* `word` holds `operand` bytes */
    STEP_PIECE,
    /* These begin a path. `operand` is 1 if it is the start's own. */
    STEP_SELF,
    STEP_LOCAL,
    /* These go on with it. */
    STEP_IVAR,
    STEP_KEY,   /* a String's word, or the complement of a Symbol's */
    STEP_INDEX, /* `word` is the index */
    STEP_CLASS,
    STEP_LITERAL,
    STEP_SOURCE_FILE,
};

/* What a frame starts. */
enum work_kind {
    WORK_NONE,
    WORK_TASK,
    WORK_REQUEST,
    WORK_JOB,
};

struct label_step {
    uint64_t word;
    uint16_t operation;
    uint16_t operand;
    uint16_t next;
};

struct ruled_method {
    uint64_t hash; /* of its owner, its name and whether it is a singleton method */
    /* The first of its steps for each, or 0 for none. */
    uint16_t endpoint_steps;
    uint16_t label_steps;
};

struct label_program {
    uint64_t seed;         /* of the hashes of names. It is secret, so that no client can make up a key that matches. */
    uint64_t name_lengths; /* a bit for the length of each method's name, modulo 64 */
    uint64_t has_label_steps; /* some method has */
    struct ruled_method methods[LABEL_MAX_METHODS];
    struct label_step steps[LABEL_MAX_STEPS];
};

enum {
    UNNAMED_SLOTS = 16,
    UNNAMED_TABLES = 256,
};

/* A process's sampled requests that have no name yet: see bpf/walk/labels/late_names.c. */
struct unnamed_requests {
    uint64_t used; /* a bit for each slot */
    struct unnamed_request {
        uint64_t frame;
        uint64_t object;
        uint64_t sweeps; /* how many had begun when the object was last seen on a stack */
        uint64_t check;  /* of all the rest, and of the process */
        uint32_t method;
        uint32_t tries;
    } slots[UNNAMED_SLOTS];
};
