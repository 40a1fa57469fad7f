/* `top`: a recording that is cut at every refresh, and shown instead of written. */
#include "cli/analysis/selection.h"
#include "cli/commands.h"
#include "cli/session/session.h"
#include "cli/terminal/board.h"
#include "cli/terminal/summary.h"
#include "loader/features.h"
#include "util/os/terminal.h"

#include <curses.h>
#include <locale.h>
#include <unistd.h>

enum {
    PLAIN_ROWS = 20,
    DELETE = 0x7f,
};

static const struct command_syntax SYNTAX = {
    .usage = "[OPTIONS] [TARGET | -- COMMAND…]",
    .description =
        "Shows the hottest methods or processes of the last ten refreshes, live. With no target it shows every\n"
        "Ruby on the host. When the output is no terminal, it prints a table at each refresh.\n\n"
        "Keys: " BOARD_KEYS,
    .examples = "  sudo rbprof-bpf top\n"
                "  sudo rbprof-bpf top --match '^puma' --by process\n"
                "  sudo rbprof-bpf top -p 1234 --collect all --type heap-live-size\n",
    .groups = OPTIONS_PID | OPTIONS_TARGETS | OPTIONS_SAMPLING | OPTIONS_FRAMES | OPTIONS_LAYOUT,
    .takes_command = true,
    .takes_operands = true,
};

struct top {
    struct options options;
    uint64_t interval_ns;
    const char *first_type; /* NULL for the default */
    struct board board;
    struct session session;
    SCREEN *screen; /* NULL for plain tables */
};

static bool open_screen(struct top *top, GError **error)
{
    setlocale(LC_CTYPE, "");
    top->screen = newterm(NULL, stdout, stdin);
    /* A terminal that terminfo does not know nearly always emulates xterm. */
    if (!top->screen && !(top->screen = newterm("xterm", stdout, stdin)))
        return fail(error, "cannot drive this terminal; set TERM, or pipe the output for plain tables");
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    set_escdelay(0);
    return true;
}

static bool begin(struct top *top, GError **error)
{
    struct session *session = &top->session;
    session->invoker = credentials_behind_sudo();
    if (!features_check_basics(error) || !session_prepare(session, false, error) ||
        !session_start(session, NULL, error))
        return false;
    g_autoptr(Profile) types = recorder_cut(session->recorder);
    return parse_sample_type(top->first_type, types, &top->board.type, error) &&
           (!session->command || command_start(session->command, error)) &&
           (!is_interactive(stdout) || open_screen(top, error));
}

/* Between the heading and the line of keys. */
static int rows_on_screen(void)
{
    return MAX(LINES - BOARD_HEADING_LINES - 1, 1);
}

/* Inserting cuts a line at the edge, where adding would wrap it. */
static void draw_line(int line, const char *text, bool reversed)
{
    mvinsstr(line, 0, text);
    if (reversed)
        mvchgat(line, 0, -1, A_REVERSE, 0, NULL);
}

/* False if the output has gone. */
static bool show(struct top *top)
{
    uint32_t rows = top->screen ? (uint32_t)rows_on_screen() : PLAIN_ROWS;
    g_autoptr(GString) text = board_text(&top->board, recorder_stats(top->session.recorder), rows);
    if (!top->screen)
        return printf("%s\n", text->str) >= 0 && fflush(stdout) == 0;
    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);
    erase();
    for (int line = 0; lines[line] && line < LINES - 1; line++)
        draw_line(line, lines[line], line == BOARD_HEADING_LINES - 1);
    g_autofree char *footer = board_footer(&top->board);
    draw_line(LINES - 1, footer, true);
    clearok(stdscr, top->session.command != NULL); /* repaints over what the command has written */
    refresh();
    return true;
}

/* False to quit. */
static bool take_keys(struct top *top)
{
    for (int key; top->screen && isatty(STDIN_FILENO) && (key = getch()) != ERR; show(top)) {
        if ((key == 'q' || key == 'Q') && !top->board.asking)
            return false;
        if (key == KEY_UP || key == KEY_DOWN)
            board_scroll(&top->board, key == KEY_UP ? -1 : 1);
        else if (key == KEY_PPAGE || key == KEY_NPAGE)
            board_scroll(&top->board, key == KEY_PPAGE ? -rows_on_screen() : rows_on_screen());
        else if (key == KEY_BACKSPACE || key == erasechar() || key == DELETE)
            board_press(&top->board, '\b');
        else if (key != KEY_RESIZE)
            board_press(&top->board, key == KEY_ENTER ? '\n' : key);
    }
    return true;
}

static void show_until_done(struct top *top)
{
    const struct session *session = &top->session;
    uint64_t end_ns = session_end_ns(session);
    uint64_t cut_ns = session_next_cut_ns(session, top->interval_ns);
    const int inputs[] = {recorder_descriptor(session->recorder),
                          top->screen && isatty(STDIN_FILENO) ? STDIN_FILENO : -1};
    bool going = !top->screen || show(top);
    while (going && monotonic_ns() < end_ns) {
        if (monotonic_ns() >= cut_ns) {
            board_add(&top->board, recorder_cut(session->recorder));
            cut_ns = session_next_cut_ns(session, top->interval_ns);
            going = show(top);
        }
        /* A cgroup or a pattern may get new members, so only named processes can end. */
        bool may_end =
            scope_kind(session->scope) == SCOPE_PIDS && (!session->command || command_has_ended(session->command));
        uint64_t next_ns = recorder_step(session->recorder);
        going = going && !(may_end && recorder_targets_ended(session->recorder)) &&
                signals_wait(session->signals, inputs, G_N_ELEMENTS(inputs), MIN(next_ns, MIN(cut_ns, end_ns))) ==
                    STOP_NONE &&
                take_keys(top);
    }
}

/* The last table stays on the terminal. */
static void conclude(struct top *top)
{
    const struct session *session = &top->session;
    if (top->screen) {
        endwin();
        g_clear_pointer(&top->screen, delscreen);
    }
    board_add(&top->board, recorder_finish(session->recorder));
    top->board.first_row = 0;
    show(top);
    summary_warn_of_refusals(recorder_stats(session->recorder), 0);
    summary_print_warnings(recorder_stats(session->recorder));
    if (session->command && !command_has_ended(session->command))
        print_warning("the command is still running, as process %d", command_pid(session->command));
}

bool top_main(struct invocation *invocation, GError **error)
{
    struct top top = {.interval_ns = SECOND_NS, .session.options = &top.options};
    const struct flag table[] = {
        {"interval", "TIME", "between refreshes (1s)", .period_ns = &top.interval_ns},
        {"by", "WHAT", "method or process (method)", .is_second = &top.board.by_process,
         .choices = {"method", "process"}},
        {"sort", "COLUMN", "self or total (self)", .is_second = &top.board.by_total, .choices = {"self", "total"}},
        {"type", "TYPE", "the sample type to begin with (the first collected)", .text = &top.first_type},
    };
    g_autoptr(GArray) flags = flags_new(table, G_N_ELEMENTS(table));
    add_hiding_flags(&top.board.hiding, flags);
    bool begun =
        options_parse(&top.options, &SYNTAX, flags, invocation->argc, invocation->argv, error) && begin(&top, error);
    if (begun) {
        show_until_done(&top);
        conclude(&top);
    }
    board_clear(&top.board);
    session_clear(&top.session);
    options_clear(&top.options);
    return begun;
}
