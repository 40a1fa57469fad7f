/* The whole terminal, through ncurses. */
#pragma once

#include "util/errors.h"

struct screen;

enum {
    SCREEN_NO_KEY = -1,
    SCREEN_RESIZED = 0x10000, /* beyond the characters */
    SCREEN_UP,
    SCREEN_DOWN,
    SCREEN_PAGE_UP,
    SCREEN_PAGE_DOWN,
};

struct screen *screen_open(GError **error);
void screen_close(struct screen *screen); /* gives the terminal back as it was */

uint32_t screen_lines(const struct screen *screen);
int screen_key(struct screen *screen); /* does not wait */

/* Lines of text, of which the one at `marked` stands out, and a last line. `repaint` mends what others have written. */
void screen_draw(struct screen *screen, const char *text, uint32_t marked, const char *footer, bool repaint);
