/* Chooses the command. docs/architecture.md follows `record` down from here. */
#include "cli/commands.h"
#include "sandbox/sandbox.h"
#include "util/os/terminal.h"
#include "util/version.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static const struct {
    const char *name;
    bool (*run)(struct invocation *invocation, GError **error);
    const char *summary;
} COMMANDS[] = {
    {"record", record_main, "profile a command, some processes or the whole host"},
    {"top", top_main, "show the hottest methods or processes, live"},
    {"report", report_main, "merge, filter, print or convert profiles"},
    {"diff", diff_main, "compare two profiles, or two folders of them"},
    {"compare", compare_main, "run a command in two folders and compare them; the gate for CI"},
    {"agent", agent_main, "profile the host continuously, and ship each period"},
    {"ps", ps_main, "list Ruby processes"},
    {"snapshot", snapshot_main, "print every Ruby thread's state and stack"},
    {"heap", heap_main, "say who holds a running process's memory"},
    {"doctor", doctor_main, "say what this kernel and this Ruby support"},
    {"layout", layout_main, "print a Ruby binary's VM layout from its DWARF"},
};

static void print_usage(FILE *stream)
{
    fprintf(stream, "Usage: rbprof-bpf COMMAND [OPTIONS]\n\n"
                    "Profiles unmodified Ruby processes from the kernel.\n\nCommands:\n");
    for (size_t index = 0; index < G_N_ELEMENTS(COMMANDS); index++)
        fprintf(stream, "  %-10s%s\n", COMMANDS[index].name, COMMANDS[index].summary);
    fprintf(stream, "\nExamples:\n"
                    "  sudo rbprof-bpf record -- ruby app.rb\n"
                    "  sudo rbprof-bpf record -p 1234 -d 30s -o app.pb.gz\n"
                    "  rbprof-bpf report app.pb.gz -o flame.html\n"
                    "  sudo rbprof-bpf snapshot --match puma\n\n"
                    "`rbprof-bpf COMMAND --help` lists a command's options, and --version prints the version.\n");
}

/* With a standard stream closed, the next file opened would take its number, and get what is printed. */
static void fill_closed_streams(void)
{
    int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO)
        fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        close(fd);
}

static bool is_one_of(const char *word, const char *first, const char *second)
{
    return strcmp(word, first) == 0 || strcmp(word, second) == 0;
}

/* Gives `status`, unless what went to stdout could not be written. */
static int finish_stdout(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    print_line(stderr, "rbprof-bpf: cannot write standard output: %s", g_strerror(errno));
    return STATUS_TROUBLE;
}

/* `argv` starts with the command's name. */
static int run_command(int argc, char **argv)
{
    for (size_t index = 0; index < G_N_ELEMENTS(COMMANDS); index++) {
        if (strcmp(argv[0], COMMANDS[index].name) == 0) {
            g_autoptr(GError) error = NULL;
            struct invocation invocation = {argc, argv, .failure_status = STATUS_TROUBLE};
            COMMANDS[index].run(&invocation, &error);
            return error ? print_failure(error, invocation.failure_status) : finish_stdout(invocation.status);
        }
    }
    print_line(stderr, "rbprof-bpf: there is no command \"%s\"; see `rbprof-bpf --help`", argv[0]);
    return STATUS_TROUBLE;
}

int main(int argc, char **argv)
{
    sandbox_serve_if_started_to();
    fill_closed_streams();
    if (argc < 2) {
        print_usage(stderr);
        return STATUS_TROUBLE;
    }
    if (is_one_of(argv[1], "--version", "-V")) {
        puts("rbprof-bpf " RBPROF_VERSION);
        return finish_stdout(0);
    }
    if (!is_one_of(argv[1], "--help", "-h") && strcmp(argv[1], "help") != 0)
        return run_command(argc - 1, argv + 1);
    if (argc > 2 && argv[2][0] != '-')
        return run_command(2, (char *[]){argv[2], (char[]){"--help"}, NULL});
    print_usage(stdout);
    return finish_stdout(0);
}
