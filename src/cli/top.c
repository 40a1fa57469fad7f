/* `top`: a recording that is cut at every refresh, and shown instead of written. */
#include "cli/commands.h"
#include "cli/common/selection.h"
#include "cli/terminal/board.h"
#include "cli/terminal/screen.h"
#include "cli/terminal/summary.h"
#include "loader/features.h"
#include "proc/launch/command.h"
#include "record/command_options.h"
#include "util/os/signals.h"
#include "util/os/terminal.h"

#include <sys/epoll.h>
#include <unistd.h>

enum {
    PLAIN_ROWS = 20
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
    struct credentials *invoker;
    struct ruby_catalog *catalog;
    struct command *command;
    struct scope *scope;
    struct recorder *recorder;
    struct screen *screen; /* NULL for plain tables */
    int signals;
    int events; /* the ring's, and the keys */
};

static void top_clear(struct top *top)
{
    screen_close(top->screen);
    board_clear(&top->board);
    recorder_free(top->recorder);
    scope_free(top->scope);
    command_free(top->command);
    ruby_catalog_free(top->catalog);
    credentials_free(top->invoker);
    options_clear(&top->options);
    if (top->signals >= 0)
        close(top->signals);
    if (top->events >= 0)
        close(top->events);
}

static bool choose_targets(struct top *top, GError **error)
{
    const struct options *options = &top->options;
    if (!options->operands[0]) {
        top->scope = options_vetted_scope(options, top->catalog, error);
        return top->scope != NULL;
    }
    top->invoker = credentials_behind_sudo();
    if (ruby_catalog_vet_program(top->catalog, options->operands[0], options->recorder.allocations, error))
        top->command = command_prepare(options->operands, top->invoker, false, error);
    top->scope = top->command ? scope_of_pid(command_pid(top->command)) : NULL;
    return top->scope != NULL;
}

static bool watch(int events, int descriptor, GError **error)
{
    return epoll_ctl(events, EPOLL_CTL_ADD, descriptor, &(struct epoll_event){.events = EPOLLIN}) == 0 ||
           fail_errno(error, "cannot wait for samples and keys");
}

static bool begin(struct top *top, GError **error)
{
    if (!features_check_basics(error) || !(top->catalog = options_catalog(&top->options, error)) ||
        !choose_targets(top, error) || (top->signals = signals_open(error)) < 0 ||
        !(top->recorder = recorder_new(&top->options.recorder, top->catalog, top->scope, NULL, error)))
        return false;
    g_autoptr(Profile) types = recorder_cut(top->recorder);
    top->events = epoll_create1(EPOLL_CLOEXEC);
    if (!parse_sample_type(top->first_type, types, &top->board.type, error) ||
        !watch(top->events, recorder_descriptor(top->recorder), error) ||
        (top->command && !command_start(top->command, error)))
        return false;
    if (!is_interactive(stdout))
        return true;
    top->screen = screen_open(error);
    return top->screen && (!isatty(STDIN_FILENO) || watch(top->events, STDIN_FILENO, error));
}

static uint32_t rows_on(const struct screen *screen)
{
    return MAX(screen_lines(screen), BOARD_HEADING_LINES + 2) - BOARD_HEADING_LINES - 1;
}

/* False if the output has gone. */
static bool show(struct top *top)
{
    g_autoptr(GString) text =
        board_text(&top->board, recorder_stats(top->recorder), top->screen ? rows_on(top->screen) : PLAIN_ROWS);
    if (!top->screen)
        return printf("%s\n", text->str) >= 0 && fflush(stdout) == 0;
    screen_draw(top->screen, text->str, BOARD_HEADING_LINES - 1, BOARD_KEYS, top->command != NULL);
    return true;
}

/* False to quit. */
static bool take_keys(struct top *top)
{
    for (int key; top->screen && isatty(STDIN_FILENO) && (key = screen_key(top->screen)) != SCREEN_NO_KEY; show(top)) {
        int page = (int)rows_on(top->screen);
        if (key == 'q' || key == 'Q')
            return false;
        if (key >= SCREEN_RESIZED)
            board_scroll(&top->board, (key == SCREEN_DOWN) - (key == SCREEN_UP) +
                                          page * ((key == SCREEN_PAGE_DOWN) - (key == SCREEN_PAGE_UP)));
        else
            board_press(&top->board, key);
    }
    return true;
}

/* A cgroup or a pattern may get new members, so only named processes can end. */
static bool targets_ended(const struct top *top)
{
    return scope_kind(top->scope) == SCOPE_PIDS && recorder_targets_ended(top->recorder);
}

static void show_until_done(struct top *top)
{
    uint64_t start_ns = recorder_start_ns(top->recorder);
    uint64_t end_ns = top->options.duration_ns ? start_ns + top->options.duration_ns : NEVER_NS;
    uint64_t refresh_ns = start_ns + top->interval_ns;
    bool going = !top->screen || show(top);
    while (going && monotonic_ns() < end_ns) {
        if (monotonic_ns() >= refresh_ns) {
            board_add(&top->board, recorder_cut(top->recorder));
            refresh_ns = MAX(refresh_ns + top->interval_ns, monotonic_ns());
            going = show(top);
        }
        bool command_ended = !top->command || command_has_ended(top->command);
        uint64_t next_ns = recorder_step(top->recorder);
        going = going && !(command_ended && targets_ended(top)) &&
                signals_wait(top->signals, top->events, MIN(next_ns, MIN(refresh_ns, end_ns))) == STOP_NONE &&
                take_keys(top);
    }
}

/* The last table stays on the terminal. */
static void conclude(struct top *top)
{
    g_clear_pointer(&top->screen, screen_close);
    board_add(&top->board, recorder_finish(top->recorder));
    top->board.first_row = 0;
    show(top);
    summary_warn_of_refusals(recorder_stats(top->recorder), 0);
    summary_print_warnings(recorder_stats(top->recorder));
    if (top->command && !command_has_ended(top->command))
        print_warning("the command is still running, as process %d", command_pid(top->command));
}

int top_main(int argc, char **argv, GError **error)
{
    struct top top = {.interval_ns = SECOND_NS, .signals = -1, .events = -1};
    const struct flag table[] = {
        {"interval", "TIME", "between refreshes (1s)", .period_ns = &top.interval_ns},
        {"by", "WHAT", "method or process (method)", .is_second = &top.board.by_process,
         .choices = {"method", "process"}},
        {"sort", "COLUMN", "self or total (self)", .is_second = &top.board.by_total, .choices = {"self", "total"}},
        {"type", "TYPE", "the sample type to begin with (the first collected)", .text = &top.first_type},
    };
    g_autoptr(GArray) flags = flags_new(table, G_N_ELEMENTS(table));
    if (options_parse(&top.options, &SYNTAX, flags, argc, argv, error) && begin(&top, error)) {
        show_until_done(&top);
        conclude(&top);
    }
    top_clear(&top);
    return 0;
}
