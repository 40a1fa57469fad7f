/* The parts of the Firefox Profiler's format. Its tables are objects of columns, with a `length`. */
#pragma once

#include "format/format.h"
#include "profile/analysis/tracks.h"
#include "profile/function_table.h"
#include "util/interner.h"
#include "util/json.h"

/* What the threads of one file share. */
struct firefox_file {
    const struct view *view;
    struct interner *strings;
    int64_t origin_ns;  /* its times are milliseconds from this */
    double interval_ms; /* between CPU samples */
    struct function_table *functions;
    uint32_t *function_strings; /* two for each function, its label and its file; 0, the empty one, until needed */
    size_t bytes;               /* so far */
};

/* The first five are those of enum provenance. */
enum firefox_category {
    CATEGORY_APP,
    CATEGORY_GEM,
    CATEGORY_CORE,
    CATEGORY_GC,
    CATEGORY_OTHER,
    CATEGORY_GVL,
    CATEGORY_RUN_QUEUE,
    CATEGORY_BLOCKED,
    CATEGORY_IO,
    CATEGORY_IDLE,
    CATEGORY_COUNT,
};

enum firefox_category firefox_category_of_state(const char *state); /* CATEGORY_APP unless it is a wait */

/* Its columns are kept as text: as Jansson's values they would take ten times the room. */
struct firefox_table;

struct firefox_table *firefox_table_new(struct firefox_file *file,
                                        const char *columns);     /* their names, with spaces between */
void firefox_table_add(struct firefox_table *table, json_t *row); /* takes an array, with a value for each column */

/* Frees the table, and adds it to an object that already has a member. `members` are further ones of its own, or "". */
void firefox_table_write(struct firefox_table *table, const char *name, const char *members, GString *text);

bool firefox_is_full(const struct firefox_file *file); /* past format_limit */

json_int_t firefox_string(const struct firefox_file *file, const char *text);
double firefox_time(const struct firefox_file *file, int64_t time_ns);
double firefox_milliseconds(const struct firefox_file *file, uint32_t type, int64_t value); /* 0 unless it is time */
const char *firefox_label(const struct firefox_file *file, const struct sample *sample, const char *key); /* or NULL */

/* Gives a thread its samples, and the tables that they refer to. */
void firefox_add_samples(struct firefox_file *file, const struct track *track, GString *thread);

/* A thread's states and pauses for GC, whichever sample type is shown. */
struct firefox_table *firefox_markers(struct firefox_file *file, const struct track *track);
json_t *firefox_marker_schema(void);
