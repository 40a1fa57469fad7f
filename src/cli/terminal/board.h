/* What `top` shows: the last few seconds of profiles, as lines of text, in the way that the keys have asked for. */
#pragma once

#include "profile/stacks/hiding.h"
#include "sample/stats.h"

#define BOARD_KEYS "q quit  t type  s sort  v view  i idle  a app  h hide  c callers  p pause  r reset  arrows scroll"

enum {
    BOARD_HEADING_LINES = 3, /* of which the last names the columns */
    BOARD_PROFILES = 10,
};

struct board {
    GQueue recent;         /* of struct profile, oldest first */
    struct profile *shown; /* those, merged, as they were at a pause; NULL until the first */
    uint32_t type;
    bool by_process;
    bool by_total; /* sorts methods by total instead of self, and processes by pid instead of total */
    bool hide_idle;
    struct hiding hiding;
    char *callers; /* the method whose callers are shown, or NULL */
    bool paused;
    uint32_t first_row;
    int asking;      /* the key whose text is being typed, or 0 */
    GString *typed;  /* meanwhile */
    GError *refusal; /* of the last text, until the next key */
};

void board_clear(struct board *board);

void board_add(struct board *board, struct profile *profile); /* takes it */

/* Acts on one of the letters in BOARD_KEYS, but for `q`. After `h` or `c` it takes bytes of text, up to a newline or
 * an escape; '\b' takes one character back. */
void board_press(struct board *board, int key);
void board_scroll(struct board *board, int rows);

/* The keys, or the text that is being typed. */
char *board_footer(const struct board *board);

/* The heading and at most `rows` rows, each ending in a newline, with nothing that could act on a terminal. */
GString *board_text(struct board *board, const struct stats *stats, uint32_t rows);
