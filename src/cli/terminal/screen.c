#include "cli/terminal/screen.h"

#include <curses.h>
#include <locale.h>

struct screen {
    SCREEN *terminal;
    WINDOW *window;
};

struct screen *screen_open(GError **error)
{
    setlocale(LC_CTYPE, "");
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    /* A terminal that terminfo has not heard of is nearly always a kind of this one. */
    terminal = terminal ? terminal : newterm("xterm", stdout, stdin);
    if (!terminal) {
        fail(error, "cannot drive this terminal; set TERM, or pipe the output for plain tables");
        return NULL;
    }
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    set_escdelay(0);
    return g_memdup2(&(struct screen){terminal, stdscr}, sizeof(struct screen));
}

void screen_close(struct screen *screen)
{
    if (!screen)
        return;
    endwin();
    delscreen(screen->terminal);
    g_free(screen);
}

uint32_t screen_lines(const struct screen *screen)
{
    return (uint32_t)MAX(getmaxy(screen->window), 0);
}

int screen_key(struct screen *screen)
{
    int key = wgetch(screen->window);
    switch (key) {
    case ERR:
        return SCREEN_NO_KEY;
    case KEY_RESIZE:
        return SCREEN_RESIZED;
    case KEY_UP:
        return SCREEN_UP;
    case KEY_DOWN:
        return SCREEN_DOWN;
    case KEY_PPAGE:
        return SCREEN_PAGE_UP;
    case KEY_NPAGE:
        return SCREEN_PAGE_DOWN;
    default:
        return key;
    }
}

/* Inserting cuts a line at the edge, where adding would wrap it. */
static void draw_line(WINDOW *window, int line, const char *text, bool marked)
{
    mvwinsstr(window, line, 0, text);
    if (marked)
        mvwchgat(window, line, 0, -1, A_REVERSE, 0, NULL);
}

void screen_draw(struct screen *screen, const char *text, uint32_t marked, const char *footer, bool repaint)
{
    WINDOW *window = screen->window;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    werase(window);
    for (int line = 0; lines[line] && line < getmaxy(window) - 1; line++)
        draw_line(window, line, lines[line], line == (int)marked);
    draw_line(window, getmaxy(window) - 1, footer, true);
    clearok(window, repaint);
    wrefresh(window);
}
