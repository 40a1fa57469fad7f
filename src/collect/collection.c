#include "collect/collection.h"

#include "ruby/half_push.h"

static struct ledger_entry entry_for(const struct collection *collection, const struct tracked *process)
{
    return (struct ledger_entry){
        .pid = process ? process->image.pid : 0,
        .title = process ? tracked_name(process) : NULL,
        .container_id = process ? process->container_id : NULL,
        .backtrace = &collection->backtrace,
        .state = STATE_HAD_CPU,
    };
}

static void add_native_frames(struct collection *collection, const struct tracked *process,
                              const struct observation *observation)
{
    struct native_sample sample = {
        .process = process ? process->ruby : NULL,
        .capture = observation->capture,
        .time_ns = observation->captured_ns,
        .kernel_stack = observation->kernel_stack,
        .has_ruby = observation->key_count > 0,
        .waiting = observation->wait != NULL,
    };
    collection->stats.counts.native_stacks++;
    collection->stats.counts.losses[LOSS_NATIVE_FRAMES] +=
        !native_extend(collection->native, &collection->backtrace, &sample);
}

/* Gives the endpoint as far as it is known. */
static const char *note_request(struct collection *collection, uint32_t pid, const struct request *request)
{
    return request->root_span_id ? endpoints_note(ledger_endpoints(collection->ledger), pid, request->root_span_id,
                                                  names_endpoint(collection->names, request->endpoint_key))
                                 : NULL;
}

struct observed collection_observe(struct collection *collection, struct tracked *process,
                                   const struct observation *observation)
{
    struct ledger_entry entry = entry_for(collection, process);
    struct backtrace_options frames = collection->options.frames;
    struct gc_labels gc;
    if (observation->gc && process && process->ruby) {
        gc = gc_labels_of(&ruby_process_binary(process->ruby)->build.layout, *observation->gc);
        entry.gc = &gc;
        frames.max_frames--;
    }
    backtrace_build(&collection->backtrace, collection->names, observation->keys, observation->key_count, &frames);
    if (observation->wait)
        entry.state = thread_state_of(observation->wait, &collection->backtrace);

    const struct ruby_thread *thread = names_thread(collection->names, observation->thread_key);
    g_autofree char *thread_id = backtrace_thread_id(thread, observation->tid);
    struct observed observed = {
        .state = entry.state,
        .thread = thread ? thread->address : 0,
        .shared = thread && thread->shared,
        .thread_name = backtrace_thread_name(&collection->backtrace, thread),
    };
    if (observation->wants_native)
        add_native_frames(collection, process, observation);
    if (entry.gc)
        backtrace_add_leaf(&collection->backtrace, collection->names, PLACEHOLDER_GC);
    note_request(collection, observation->pid, &observation->trace->ended);
    entry.endpoint = note_request(collection, observation->pid, &observation->trace->request);
    entry.trace = observation->trace->request.root_span_id ? observation->trace : NULL;
    entry.pid = observation->pid;
    entry.thread_id = thread_id;
    entry.thread_name = observed.thread_name;
    observed.row = ledger_row(collection->ledger, &entry);
    return observed;
}

struct observed collection_observe_sample(struct collection *collection, struct tracked *process,
                                          const struct sample_record *sample)
{
    static const uint64_t UNREADABLE[] = {KEY_UNKNOWN};
    if (process)
        naming_retitle(&process->naming, names_title(collection->names, sample->title_key));

    const struct ruby_process *ruby = process ? process->ruby : NULL;
    bool collecting = sample->gc.phase != GC_IDLE || sample->header.kind == RECORD_GC;
    uint32_t skipped =
        ruby && (sample->header.kind == RECORD_CPU || sample->header.kind == RECORD_LAST) &&
        (sample->flags & SAMPLE_TOP_IS_VISIBLE) &&
        top_frame_is_half_pushed(ruby_process_binary(ruby), ruby_process_bias(ruby), &sample->interruption);
    bool unreadable = sample->flags & SAMPLE_UNREADABLE;
    collection->stats.counts.half_pushed += skipped;
    return collection_observe(collection, process,
                              &(struct observation){
                                  .pid = sample->header.image.pid,
                                  .tid = sample->header.tid,
                                  .thread_key = sample->thread_key,
                                  .keys = unreadable ? UNREADABLE : sample->keys + skipped,
                                  .key_count = unreadable ? 1 : sample->key_count - skipped,
                                  .wait = sample->header.kind == RECORD_WAIT ? &sample->wait : NULL,
                                  .gc = collecting ? &sample->gc : NULL,
                                  .wants_native = sample->flags & SAMPLE_WANTS_NATIVE,
                                  .capture = native_capture_of(sample),
                                  .captured_ns = sample->time_ns,
                                  .trace = &sample->trace,
                              });
}

void observed_clear(struct observed *observed)
{
    g_clear_pointer(&observed->thread_name, g_free);
}

row_id collection_placeholder(struct collection *collection, const struct tracked *process, uint32_t tid,
                              enum placeholder which)
{
    struct ledger_entry entry = entry_for(collection, process);
    g_autofree char *thread_id = tid ? backtrace_thread_id(NULL, tid) : NULL;
    backtrace_of_placeholder(&collection->backtrace, collection->names, which);
    entry.thread_id = thread_id;
    entry.thread_name = tid && tid == entry.pid ? "main" : NULL;
    return ledger_row(collection->ledger, &entry);
}

row_id collection_credit_cpu(struct collection *collection, row_id row, uint64_t ticks, uint64_t end_ns)
{
    row = ledger_at(collection->ledger, row, end_ns);
    ledger_credit(collection->ledger, row, VALUE_CPU_TIME, ticks * collection->tick_ns);
    ledger_credit(collection->ledger, row, VALUE_CPU_SAMPLES, ticks);
    collection->stats.counts.ticks += ticks;
    return row;
}
