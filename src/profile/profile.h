/* The one in-memory profile. Strings, functions, locations, stacks and sets of labels are each kept once and known
 * by a number, counted from 0. Samples with the same stack and labels are added up. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct profile;

/* What is read from files keeps the values of a type within this in all, so that no sum of them overflows. */
#define PROFILE_MAX_TOTAL (UINT64_C(1) << 62)
#define PROFILE_MAX_TYPES 64
#define PROFILE_SAMPLE_BATCH 32
#define LABEL_DIGITS 24

/* All three hold numbers of strings where they hold text. */
struct value_type {
    uint32_t name;
    uint32_t unit;
};

struct function {
    uint32_t name;
    uint32_t file;
    int32_t first_line;
};

struct label {
    uint32_t key;
    uint32_t text; /* 0, the empty string, for a numeric label */
    int64_t number;
};

/* A segment of a file of machine code, by which pprof can name or disassemble an address later. */
struct segment {
    uint32_t file; /* these two are numbers of strings */
    uint32_t build_id;
    uint64_t start;
    uint64_t limit;
    uint64_t offset;
    uint64_t named; /* 1 if its locations have their real names; this wide to leave no padding */
};

struct location {
    uint32_t function;
    int32_t line;
    uint32_t segment; /* its number plus 1, for machine code that keeps its address; else 0 */
    uint32_t zero;    /* in place of padding, since it is interned by its bytes */
    uint64_t address; /* in that segment */
};

struct sample {
    const uint32_t *locations; /* leaf first */
    size_t location_count;
    const struct label *labels;
    size_t label_count;
    const int64_t *values; /* one for each value type; to be added, NULL stands for zeros */
};

struct profile_header {
    struct value_type period_type;
    int64_t period;
    int64_t start_ns; /* since the epoch */
    int64_t duration_ns;
    uint32_t default_type; /* its number */
    uint64_t file_bytes;   /* of the files that it was read from, as stored; 0 for a recording */
};

struct profile *profile_new(void);
void profile_free(struct profile *profile);

typedef struct profile Profile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Profile, profile_free)

/* Building. A value type that is added late is 0 in the samples before it. */
struct profile_header *profile_header(struct profile *profile);
uint32_t profile_add_type(struct profile *profile, const char *name, const char *unit);
void profile_add_comment(struct profile *profile, const char *format, ...) G_GNUC_PRINTF(2, 3);
void profile_add_numbered_comment(struct profile *profile, uint32_t string);
uint32_t profile_add_string(struct profile *profile, const char *text);
uint32_t profile_add_sized_string(struct profile *profile, const char *text, size_t length); /* with no NUL in it */
uint32_t profile_add_location(struct profile *profile, const char *name, const char *file, int32_t first_line,
                              int32_t line);
uint32_t profile_add_function(struct profile *profile, const struct function *function);
uint32_t profile_add_line(struct profile *profile, uint32_t function, int32_t line); /* gives a location */
uint32_t profile_add_numbered_location(struct profile *profile, const struct function *function, int32_t line);
uint32_t profile_add_code_location(struct profile *profile, const struct function *function,
                                   const struct segment *segment, uint64_t address);
struct label profile_text_label(struct profile *profile, const char *key, const char *text);
struct label profile_number_label(struct profile *profile, const char *key, int64_t number);
uint32_t profile_add_sample(struct profile *profile, const struct sample *sample);
/* A sample with the stack of another, and with zeros if it is new. */
uint32_t profile_add_relabelled(struct profile *profile, uint32_t sample, const struct label *labels,
                                size_t label_count);
/* As profile_add_sample for at most PROFILE_SAMPLE_BATCH, which is faster in a large profile. */
void profile_add_samples(struct profile *profile, const struct sample *samples, size_t count, uint32_t *numbers);
void profile_add_value(struct profile *profile, uint32_t sample, uint32_t type, int64_t value);
bool profile_label_all(struct profile *profile, struct label label); /* false, and no change, if a sample has its key */

/* Reading. What these give is borrowed until the profile next changes. */
const struct profile_header *profile_get_header(const struct profile *profile);
const GArray *profile_types(const struct profile *profile);    /* of struct value_type */
const GArray *profile_comments(const struct profile *profile); /* of numbers of strings */
uint32_t profile_comment_count(const struct profile *profile);
uint32_t profile_string_count(const struct profile *profile);
uint32_t profile_function_count(const struct profile *profile);
uint32_t profile_location_count(const struct profile *profile);
uint32_t profile_segment_count(const struct profile *profile);
uint32_t profile_sample_count(const struct profile *profile);
const char *profile_comment(const struct profile *profile, uint32_t number);
const char *comment_of(const struct profile *profile, const char *key); /* the first one's value, or NULL */
const char *profile_string(const struct profile *profile, uint32_t number);
size_t profile_string_length(const struct profile *profile, uint32_t number);
const struct function *profile_function(const struct profile *profile, uint32_t number);
const struct location *profile_location(const struct profile *profile, uint32_t number);
const struct segment *profile_segment(const struct profile *profile, uint32_t number);
const struct function *profile_function_at(const struct profile *profile, uint32_t location);
const char *profile_type_name(const struct profile *profile, uint32_t type);
const char *profile_type_unit(const struct profile *profile, uint32_t type);
int64_t profile_total(const struct profile *profile, uint32_t type);
double profile_magnitude(const struct profile *profile, uint32_t type); /* the sum of its values without their signs */
struct sample profile_sample(const struct profile *profile, uint32_t number);
int profile_find_type(const struct profile *profile, const char *name); /* -1 if it has none */
const struct label *profile_find_label(const struct profile *profile, const struct sample *sample, const char *key);
const char *profile_label_text(const struct profile *profile, const struct label *label, char digits[LABEL_DIGITS]);
const char *profile_find_text(const struct profile *profile, const struct sample *sample, const char *key,
                              char digits[LABEL_DIGITS]); /* of that label; "" if it has none */
bool profile_sample_is_empty(const struct profile *profile, const struct sample *sample); /* all its values are 0 */
