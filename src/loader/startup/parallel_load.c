/* libbpf loads programs in turn, but lets a handler see each as it is about to be loaded. This one hands a copy to a
 * thread, and leaves libbpf a stand-in that does nothing. The real program later takes the stand-in's descriptor. */
#include "loader/startup/parallel_load.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

#define LICENCE "Dual MIT/GPL" /* as in bpf/core/globals.c */

struct job {
    const struct bpf_program *program;
    struct bpf_insn *instructions;
    size_t count;
    struct bpf_prog_load_opts *options;
    void *functions; /* these two are what the options point to */
    void *lines;
    GThread *thread;
    int result; /* a descriptor, or minus errno */
};

static GSList *jobs; /* only the main thread loads programs */

static gpointer load(gpointer data)
{
    struct job *job = data;
    job->result = bpf_prog_load(bpf_program__type(job->program), bpf_program__name(job->program), LICENCE,
                                job->instructions, job->count, job->options);
    return NULL;
}

static void free_job(struct job *job)
{
    g_free(job->instructions);
    g_free(job->options);
    g_free(job->functions);
    g_free(job->lines);
    g_free(job);
}

/* Without a thread, libbpf loads the real program itself. */
static int hand_off(struct bpf_program *program, struct bpf_prog_load_opts *options, long cookie)
{
    (void)cookie;
    size_t count = bpf_program__insn_cnt(program);
    struct job *job = g_new(struct job, 1);
    *job = (struct job){program, g_memdup2(bpf_program__insns(program), count * sizeof(struct bpf_insn)), count,
                        .options = g_memdup2(options, options->sz)};
    job->options->func_info = job->functions =
        g_memdup2(options->func_info, (size_t)options->func_info_cnt * options->func_info_rec_size);
    job->options->line_info = job->lines =
        g_memdup2(options->line_info, (size_t)options->line_info_cnt * options->line_info_rec_size);
    job->thread = g_thread_try_new("verify", load, job, NULL);
    if (!job->thread) {
        free_job(job);
        return 0;
    }
    jobs = g_slist_prepend(jobs, job);

    struct bpf_insn stand_in[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
    options->func_info = options->line_info = NULL;
    options->func_info_cnt = options->line_info_cnt = 0;
    return bpf_program__set_insns(program, stand_in, G_N_ELEMENTS(stand_in));
}

/* The programs on BTF tracepoints need libbpf's own handler. The main thread verifies them meanwhile. */
void parallel_load_set_up(void)
{
    static bool done;
    if (done)
        return;
    done = true;
    struct libbpf_prog_handler_opts handler = {.sz = sizeof(handler), .prog_prepare_load_fn = hand_off};
    libbpf_register_prog_handler("perf_event", BPF_PROG_TYPE_PERF_EVENT, 0, &handler);
    libbpf_register_prog_handler("uprobe", BPF_PROG_TYPE_KPROBE, 0, &handler);
    libbpf_register_prog_handler("raw_tp", BPF_PROG_TYPE_RAW_TRACEPOINT, 0, &handler);
}

bool parallel_load_finish(void)
{
    int failure = 0;
    for (; jobs; jobs = g_slist_delete_link(jobs, jobs)) {
        struct job *job = jobs->data;
        g_thread_join(job->thread);
        if (job->result < 0)
            failure = -job->result;
        else if (dup3(job->result, bpf_program__fd(job->program), O_CLOEXEC) < 0)
            failure = errno;
        if (job->result >= 0)
            close(job->result);
        free_job(job);
    }
    if (failure)
        errno = failure;
    return failure == 0;
}
