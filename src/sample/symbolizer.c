#include "sample/symbolizer.h"

#include "native/sleeper.h"
#include "proc/sockets.h"
#include "ruby/symbols/half_push.h"
#include "sample/labels/requests.h"
#include "sample/rules/label_texts.h"

#include <string.h>

/* A thread's stack at one moment, from the kernel or from a snapshot. */
struct raw_stack {
    uint32_t pid;
    uint32_t tid;
    uint64_t thread_key;
    const uint64_t *keys;
    uint32_t key_count;
    const struct wait_facts *wait;  /* NULL if it is running */
    const struct socket_peer *peer; /* in a wait on a socket */
    const struct gc_facts *gc;      /* NULL unless it is collecting */
    uint64_t scheduler_caller;      /* KEY_NONE unless it is a parked fiber's */
    const struct trace_facts *trace;
    uint64_t time_ns;
    bool half_pushed;
};

struct symbolizer {
    struct profile_builder *builder;
    struct stats *stats;
    struct backtrace_options frames;
    struct names *names;
    struct native *native; /* NULL without --native */
    struct requests *requests;
    struct backtrace backtrace;
};

struct symbolizer *symbolizer_new(struct profile_builder *builder, struct stats *stats, struct names *names,
                                  const struct backtrace_options *frames, struct sandbox *sandbox)
{
    struct symbolizer *symbolizer = g_new0(struct symbolizer, 1);
    symbolizer->builder = builder;
    symbolizer->stats = stats;
    symbolizer->frames = *frames;
    symbolizer->names = names;
    symbolizer->requests = requests_new(builder_endpoints(builder), builder_request_times(builder));
    symbolizer->native = sandbox ? native_new(sandbox) : NULL;
    stats->kernel_names_hidden = sandbox && native_lacks_kernel_names(symbolizer->native);
    return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    native_free(symbolizer->native);
    requests_free(symbolizer->requests);
    g_free(symbolizer);
}

void symbolizer_add_process(struct symbolizer *symbolizer, const struct tracked_process *process)
{
    if (symbolizer->native)
        native_begin_process(symbolizer->native, process->image.pid, process->forked ? process->parent.pid : 0);
}

void symbolizer_remove_process(struct symbolizer *symbolizer, const struct tracked_process *process)
{
    names_end_process(symbolizer->names, process->image.pid);
    if (symbolizer->native)
        native_end_process(symbolizer->native, process->image.pid);
}

static struct row_spec entry_for(const struct symbolizer *symbolizer, const struct tracked_process *process)
{
    return (struct row_spec){
        .pid = process ? process->image.pid : 0,
        .title = process ? process_label_of(process) : NULL,
        .container_id = process ? process->container_id : NULL,
        .backtrace = &symbolizer->backtrace,
        .state = STATE_HAD_CPU,
    };
}

/* Gives the endpoint as far as it is known. */
static const char *note_request(struct symbolizer *symbolizer, uint32_t pid, const struct request *request)
{
    return request->root_span_id ? endpoints_note(builder_endpoints(symbolizer->builder), pid, request->root_span_id,
                                                  names_text(symbolizer->names, request->endpoint_key, RECORD_ENDPOINT))
                                 : NULL;
}

static void add_frame_labels(struct symbolizer *symbolizer, const struct tracked_process *process,
                             const struct raw_stack *raw, struct row_spec *entry)
{
    const struct frame_labels *found = &raw->trace->frames;
    if (found->late.id)
        requests_name(symbolizer->requests, raw->pid, &found->late,
                      names_text(symbolizer->names, found->late.endpoint_key, RECORD_LABEL));
    struct label_texts texts =
        label_texts_of(found, symbolizer->names, process ? process->ruby : NULL, raw->half_pushed);
    if (!found->request.id)
        entry->request_id = requests_note(symbolizer->requests,
                                          &(struct request_sighting){raw->pid, raw->time_ns, &raw->trace->traced,
                                                                     .root_span_id = raw->trace->request.root_span_id});
    else if (texts.request)
        entry->request_id = requests_note(
            symbolizer->requests, &(struct request_sighting){raw->pid, raw->time_ns, texts.request, texts.endpoint,
                                                             .named_by_start = found->named_by_start});
    entry->endpoint = texts.endpoint;
    memcpy(entry->own_labels, texts.own, sizeof(texts.own));
}

/* `native` is NULL unless native frames are wanted. */
static struct symbolized symbolize_stack(struct symbolizer *symbolizer, struct tracked_process *process,
                                         const struct raw_stack *raw, struct native_sample *native)
{
    struct row_spec entry = entry_for(symbolizer, process);
    struct backtrace_options frames = symbolizer->frames;
    struct gc_labels gc;
    if (raw->gc && process && process->ruby) {
        gc = gc_labels_of(&ruby_process_binary(process->ruby)->build.layout, *raw->gc);
        entry.gc = &gc;
        frames.max_frames--;
    }
    backtrace_build(&symbolizer->backtrace, symbolizer->names, raw->keys, raw->key_count, &frames);
    bool parked = raw->scheduler_caller != KEY_NONE;
    if (raw->wait && parked)
        entry.state = fiber_state_of(names_frame(symbolizer->names, raw->scheduler_caller), raw->wait->descriptor_mode);
    else if (raw->wait)
        entry.state = thread_state_of(raw->wait, &symbolizer->backtrace);
    g_autofree char *peer = raw->wait && entry.state == STATE_NETWORK ? socket_peer_text(raw->peer) : NULL;
    entry.peer = peer;

    const struct ruby_thread *thread = names_thread(symbolizer->names, raw->thread_key);
    g_autofree char *thread_id = parked ? backtrace_fibers_id(thread, raw->tid) : backtrace_thread_id(thread, raw->tid);
    struct symbolized stack = {
        .state = entry.state,
        .thread = thread ? thread->address : 0,
        .shared = thread && thread->shared,
        .thread_name = backtrace_thread_name(&symbolizer->backtrace, thread),
        .backtrace = &symbolizer->backtrace,
    };
    if (native) {
        native->has_ruby = raw->key_count > 0;
        native->waiting = raw->wait != NULL;
        symbolizer->stats->counts.native_stacks++;
        symbolizer->stats->counts.losses[LOSS_NATIVE_FRAMES] +=
            !native_extend(symbolizer->native, &symbolizer->backtrace, native);
    }
    if (entry.gc)
        backtrace_add_leaf(&symbolizer->backtrace, symbolizer->names, PLACEHOLDER_GC);
    add_frame_labels(symbolizer, process, raw, &entry);
    note_request(symbolizer, raw->pid, &raw->trace->ended);
    const char *traced = note_request(symbolizer, raw->pid, &raw->trace->request);
    entry.endpoint = traced ? traced : entry.endpoint;
    entry.trace = raw->trace->request.root_span_id ? raw->trace : NULL;
    entry.pid = raw->pid;
    entry.thread_id = thread_id;
    entry.thread_name = stack.thread_name;
    stack.request = entry.request_id;
    stack.row = builder_add_row(symbolizer->builder, &entry);
    return stack;
}

struct symbolized symbolize_sample(struct symbolizer *symbolizer, struct tracked_process *process,
                                   const struct sample_record *sample)
{
    static const uint64_t UNREADABLE[] = {KEY_UNKNOWN};
    if (process)
        naming_retitle(&process->naming, names_text(symbolizer->names, sample->title_key, RECORD_TITLE));

    const struct ruby_process *ruby = process ? process->ruby : NULL;
    bool collecting = sample->gc.phase != GC_IDLE || sample->header.kind == RECORD_GC;
    uint32_t skipped =
        ruby &&
        (sample->header.kind == RECORD_CPU || sample->header.kind == RECORD_LAST ||
         sample->header.kind == RECORD_FAULT) &&
        (sample->flags & SAMPLE_TOP_IS_VISIBLE) &&
        top_frame_is_half_pushed(ruby_process_binary(ruby), ruby_process_bias(ruby), &sample->interruption);
    bool unreadable = sample->flags & SAMPLE_UNREADABLE;
    symbolizer->stats->counts.half_pushed += skipped;
    struct raw_stack raw = {
        .pid = sample->header.image.pid,
        .tid = sample->header.tid,
        .thread_key = sample->thread_key,
        .keys = unreadable ? UNREADABLE : sample->keys + skipped,
        .key_count = unreadable ? 1 : sample->key_count - skipped,
        .wait = sample->header.kind == RECORD_WAIT ? &sample->wait : NULL,
        .peer = &sample->peer,
        .gc = collecting ? &sample->gc : NULL,
        .trace = &sample->trace,
        .time_ns = sample->time_ns,
        .half_pushed = skipped,
    };
    struct native_sample native = {.process = ruby, .capture = native_capture_of(sample), .time_ns = sample->time_ns};
    return symbolize_stack(symbolizer, process, &raw, sample->flags & SAMPLE_WANTS_NATIVE ? &native : NULL);
}

struct symbolized symbolize_snapshot(struct symbolizer *symbolizer, struct tracked_process *process,
                                     const struct thread_snapshot *snapshot)
{
    pid_t pid = (pid_t)process->image.pid;
    bool native = symbolizer->native && snapshot->tid && !snapshot->running && snapshot->scheduler_caller == KEY_NONE;
    g_autofree char *kernel_stack = native ? sleeper_kernel_stack(pid, snapshot->tid) : NULL;
    g_autofree struct native_capture *capture = native ? sleeper_capture(pid, snapshot) : NULL;
    struct raw_stack raw = {
        .pid = process->image.pid,
        .tid = (uint32_t)snapshot->tid,
        .thread_key = snapshot->thread_key,
        .keys = snapshot->keys,
        .key_count = snapshot->key_count,
        .wait = snapshot->running ? NULL : &snapshot->wait,
        .peer = &snapshot->peer,
        .scheduler_caller = snapshot->scheduler_caller,
        .trace = &snapshot->trace,
        .time_ns = snapshot->time_ns,
    };
    struct native_sample sample = {
        .process = process->ruby, .capture = capture, .time_ns = raw.time_ns, .kernel_stack = kernel_stack};
    return symbolize_stack(symbolizer, process, &raw, native ? &sample : NULL);
}

row_id symbolize_start_delay(struct symbolizer *symbolizer, struct tracked_process *process,
                             const struct sample_record *sample)
{
    struct raw_stack frameless = {
        .pid = sample->header.image.pid,
        .tid = sample->header.tid,
        .thread_key = sample->thread_key,
        .wait = &(struct wait_facts){.flags = WAIT_PREEMPTED},
        .trace = &(struct trace_facts){.span_id = 0},
    };
    g_auto(Symbolized) stack = symbolize_stack(symbolizer, process, &frameless, NULL);
    return stack.row;
}

struct requests *symbolizer_requests(struct symbolizer *symbolizer)
{
    return symbolizer->requests;
}

void symbolized_clear(struct symbolized *stack)
{
    g_clear_pointer(&stack->thread_name, g_free);
}

row_id symbolize_placeholder(struct symbolizer *symbolizer, const struct tracked_process *process, uint32_t tid,
                             enum placeholder which)
{
    struct row_spec entry = entry_for(symbolizer, process);
    g_autofree char *thread_id = tid ? backtrace_thread_id(NULL, tid) : NULL;
    backtrace_of_placeholder(&symbolizer->backtrace, symbolizer->names, which);
    entry.thread_id = thread_id;
    entry.thread_name = tid && tid == entry.pid ? "main" : NULL;
    return builder_add_row(symbolizer->builder, &entry);
}
