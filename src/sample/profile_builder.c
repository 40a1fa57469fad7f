#include "sample/profile_builder.h"

#include "profile/analysis/sampling_error.h"
#include "profile/comments.h"
#include "profile/copy.h"
#include "profile/labels.h"
#include "sample/labels/label_quota.h"
#include "util/interner.h"
#include "util/text.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_LABELS = 24 + MAX_OWN_LABELS,
    MAX_TIMED_ROWS = 250 * 1000,   /* in one profile: some 70 MB */
    MAX_TRACED_ROWS = 150 * 1000,  /* likewise */
    MAX_LABELLED_PROCESSES = 4096, /* each takes about 1 KB, and 300 bytes for each further stack */
    MAX_LABELLED_THREADS = 16384,
    MAX_LABELLED_PEERS = 1024,
    MAX_LABELLED_ENDPOINTS = 4096,
    MAX_OWN_VALUES = 1024, /* of each label that a rule adds */
    NO_COLUMN = -1,
    OWNER_LABELS = 5,
    MOST_OWNERS = 4096,
    MOST_OWNER_BYTES = 512,
};

/* Each is the number of its string in every profile. Those with a quota come first. */
enum label_key {
    ROW_PID = 1,
    ROW_PROCESS_NAME,
    ROW_CONTAINER_ID,
    ROW_THREAD_ID,
    ROW_THREAD_NAME,
    ROW_GVL_HOLDER,
    ROW_PEER,
    ROW_ENDPOINT,
    ROW_STATE,
    ROW_TRACE_ID,
    ROW_SPAN_ID,
    ROW_ROOT_SPAN_ID,
    ROW_REQUEST_ID,
    ROW_REQUEST_MS,
    ROW_EVENT,
    ROW_GC_CAUSE,
    ROW_GC_REASON,
    ROW_GC_TYPE,
    ROW_POLLED,
    ROW_CLASS,
    ROW_VM_TYPE,
    ROW_AGE,
    ROW_PAGE,
    ROW_END_TIMESTAMP,
    BUILT_IN_KEYS,
    QUOTAS = ROW_ENDPOINT + 1,
};

static const char *const KEY_NAMES[BUILT_IN_KEYS] = {
    [ROW_PID] = LABEL_PID,
    [ROW_PROCESS_NAME] = LABEL_PROCESS_NAME,
    [ROW_CONTAINER_ID] = LABEL_CONTAINER_ID,
    [ROW_THREAD_ID] = LABEL_THREAD_ID,
    [ROW_THREAD_NAME] = LABEL_THREAD_NAME,
    [ROW_GVL_HOLDER] = LABEL_GVL_HOLDER,
    [ROW_PEER] = LABEL_PEER,
    [ROW_ENDPOINT] = LABEL_ENDPOINT,
    [ROW_STATE] = LABEL_STATE,
    [ROW_TRACE_ID] = LABEL_TRACE_ID,
    [ROW_SPAN_ID] = LABEL_SPAN_ID,
    [ROW_ROOT_SPAN_ID] = LABEL_ROOT_SPAN_ID,
    [ROW_REQUEST_ID] = LABEL_REQUEST_ID,
    [ROW_REQUEST_MS] = LABEL_REQUEST_MS,
    [ROW_EVENT] = LABEL_EVENT,
    [ROW_GC_CAUSE] = LABEL_GC_CAUSE,
    [ROW_GC_REASON] = LABEL_GC_REASON,
    [ROW_GC_TYPE] = LABEL_GC_TYPE,
    [ROW_POLLED] = LABEL_POLLED,
    [ROW_CLASS] = LABEL_CLASS,
    [ROW_VM_TYPE] = LABEL_VM_TYPE,
    [ROW_AGE] = LABEL_AGE,
    [ROW_PAGE] = LABEL_PAGE,
    [ROW_END_TIMESTAMP] = LABEL_END_TIMESTAMP,
};

static const uint32_t FREE_PLACES[QUOTAS] = {
    [ROW_PID] = MAX_LABELLED_PROCESSES,
    [ROW_PROCESS_NAME] = MAX_LABELLED_PROCESSES,
    [ROW_CONTAINER_ID] = MAX_LABELLED_PROCESSES,
    [ROW_THREAD_ID] = MAX_LABELLED_THREADS,
    [ROW_THREAD_NAME] = MAX_LABELLED_THREADS,
    [ROW_GVL_HOLDER] = MAX_LABELLED_THREADS,
    [ROW_PEER] = MAX_LABELLED_PEERS,
    [ROW_ENDPOINT] = MAX_LABELLED_ENDPOINTS, /* of those that rules give */
};

/* The labels of a row's process and thread. */
struct owner {
    size_t label_count; /* 0 until all have been granted */
    struct label labels[OWNER_LABELS];
};

struct profile_builder {
    struct recording_options options;
    struct profile *profile;
    uint32_t serial; /* of the profile, from 1 */
    int columns[VALUE_KINDS];
    int64_t epoch_offset_ns;
    uint32_t timed_rows;
    struct endpoints *endpoints;
    struct request_times *request_times;
    struct label_quota *quotas[QUOTAS];
    struct label_quota *own_quotas[MAX_OWN_LABELS];
    uint32_t own_keys[MAX_OWN_LABELS]; /* these two are numbers of strings */
    uint32_t states[STATE_COUNT];
    struct interner *owners; /* a pid and four texts → struct owner; a cache */
    struct builder_losses losses;
    uint32_t locations[SAMPLE_MAX_KEYS];
};

static void forget_owners(struct profile_builder *builder)
{
    interner_free(builder->owners);
    builder->owners = interner_new_map(sizeof(struct owner));
}

static void start_labels(struct profile_builder *builder)
{
    for (size_t key = ROW_PID; key < BUILT_IN_KEYS; key++)
        profile_add_string(builder->profile, KEY_NAMES[key]);
    for (size_t key = ROW_PID; key < QUOTAS; key++) {
        bool unlimited = builder->options.endless && key < ROW_THREAD_ID;
        label_quota_free(builder->quotas[key]);
        builder->quotas[key] = label_quota_new(unlimited ? UINT32_MAX : FREE_PLACES[key]);
    }
    for (uint32_t index = 0; index < MAX_OWN_LABELS; index++) {
        const struct own_label *own = label_rules_own_label(builder->options.label_rules, index);
        builder->own_keys[index] = own ? profile_add_string(builder->profile, own->name) : 0;
        label_quota_free(builder->own_quotas[index]);
        builder->own_quotas[index] = label_quota_new(MAX_OWN_VALUES);
    }
    memset(builder->states, 0, sizeof(builder->states));
    forget_owners(builder);
}

static void start_profile(struct profile_builder *builder)
{
    const struct recording_options *options = &builder->options;
    const struct {
        const char *name;
        const char *unit;
        bool wanted;
    } types[VALUE_KINDS] = {
        [VALUE_CPU_TIME] = {TYPE_CPU_TIME, "nanoseconds", options->cpu},
        [VALUE_CPU_SAMPLES] = {TYPE_CPU_SAMPLES, "count", options->cpu},
        [VALUE_WALL_TIME] = {TYPE_WALL_TIME, "nanoseconds", options->wall},
        [VALUE_WAIT_COUNT] = {TYPE_WAIT_COUNT, "count", options->wall},
        [VALUE_ALLOCATIONS] = {TYPE_ALLOCATIONS, "count", options->allocations},
        [VALUE_ALLOCATION_SAMPLES] = {TYPE_ALLOCATION_SAMPLES, "count", options->allocations},
        [VALUE_ALLOCATED_BYTES] = {TYPE_ALLOCATED_BYTES, "bytes", options->allocations},
        [VALUE_LIVE_OBJECTS] = {TYPE_LIVE_OBJECTS, "count", options->heap_every > 0},
        [VALUE_LIVE_BYTES] = {TYPE_LIVE_BYTES, "bytes", options->heap_every > 0 && options->heap_sizes},
        [VALUE_RSS_GROWTH] = {TYPE_RSS_GROWTH, "bytes", options->rss},
        [VALUE_TIMELINE] = {TYPE_TIMELINE, "nanoseconds", options->timeline},
        [VALUE_ALLOCATION_VARIANCE] = {TYPE_ALLOCATION_VARIANCE, "count_squared", options->allocations},
        [VALUE_ALLOCATION_STEP_VARIANCE] = {TYPE_ALLOCATION_STEP_VARIANCE, "kilocount_squared", options->allocations},
        [VALUE_ALLOCATED_BYTES_VARIANCE] = {TYPE_ALLOCATED_BYTES_VARIANCE, "kilobytes_squared", options->allocations},
        [VALUE_ALLOCATED_BYTES_STEP_VARIANCE] = {TYPE_ALLOCATED_BYTES_STEP_VARIANCE, "kilobytes_squared",
                                                 options->allocations},
        [VALUE_LIVE_OBJECTS_VARIANCE] = {TYPE_LIVE_OBJECTS_VARIANCE, "count_squared", options->heap_every > 0},
        [VALUE_LIVE_BYTES_VARIANCE] = {TYPE_LIVE_BYTES_VARIANCE, "kilobytes_squared",
                                       options->heap_every > 0 && options->heap_sizes},
        [VALUE_RSS_GROWTH_VARIANCE] = {TYPE_RSS_GROWTH_VARIANCE, "kilobytes_squared", options->rss},
    };
    builder->profile = profile_new();
    builder->serial++;
    builder->timed_rows = 0;
    start_labels(builder);
    for (size_t kind = 0; kind < VALUE_KINDS; kind++)
        builder->columns[kind] = types[kind].wanted
                                     ? (int)profile_add_type(builder->profile, types[kind].name, types[kind].unit)
                                     : NO_COLUMN;
    if (options->rss && !options->cpu && !options->wall)
        profile_header(builder->profile)->default_type = (uint32_t)builder->columns[VALUE_RSS_GROWTH];
    if (options->heap_every > 0 && !options->cpu && !options->wall)
        profile_header(builder->profile)->default_type =
            (uint32_t)builder->columns[options->heap_sizes ? VALUE_LIVE_BYTES : VALUE_LIVE_OBJECTS];
    profile_header(builder->profile)->period_type =
        g_array_index(profile_types(builder->profile), struct value_type, 0);
    profile_header(builder->profile)->period =
        options->cpu || options->wall ? (int64_t)(SECOND_NS / options->rate_hz) : 1;
}

struct profile_builder *builder_new(const struct recording_options *options)
{
    struct profile_builder *builder = g_new0(struct profile_builder, 1);
    builder->options = *options;
    label_rules_ref(options->label_rules);
    builder->endpoints = endpoints_new();
    builder->request_times = request_times_new();
    start_profile(builder);
    return builder;
}

void builder_free(struct profile_builder *builder)
{
    if (!builder)
        return;
    profile_free(builder->profile);
    endpoints_free(builder->endpoints);
    request_times_free(builder->request_times);
    interner_free(builder->owners);
    for (size_t key = ROW_PID; key < QUOTAS; key++)
        label_quota_free(builder->quotas[key]);
    for (size_t index = 0; index < MAX_OWN_LABELS; index++)
        label_quota_free(builder->own_quotas[index]);
    label_rules_unref(builder->options.label_rules);
    g_free(builder);
}

void builder_set_clock(struct profile_builder *builder, int64_t epoch_offset_ns)
{
    builder->epoch_offset_ns = epoch_offset_ns;
}

static struct frame_numbers *numbers_of(struct profile_builder *builder, struct ruby_frame *frame)
{
    if (frame->numbers.profile != builder->serial) {
        frame->numbers =
            (struct frame_numbers){builder->serial, .name = profile_add_string(builder->profile, frame->name)};
        frame->numbers.file = profile_add_string(builder->profile, frame->file);
    }
    return &frame->numbers;
}

static uint32_t add_location(struct profile *profile, struct ruby_frame *frame)
{
    const struct code_address *code = frame->code;
    struct function function = {
        .name = frame->numbers.name, .file = frame->numbers.file, .first_line = frame->first_line};
    if (!frame->numbers.function)
        frame->numbers.function = profile_add_function(profile, &function) + 1;
    if (!code)
        return profile_add_line(profile, frame->numbers.function - 1, frame->line);
    struct segment segment = {function.file, profile_add_string(profile, code->build_id),
                              code->start,   code->limit,
                              code->offset,  code->named};
    return profile_add_code_location(profile, &function, &segment, code->address);
}

/* Nearly every frame shows its own place, and then its location is looked up only once for each profile. */
static uint32_t location_of(struct profile_builder *builder, const struct backtrace_entry *entry)
{
    struct frame_numbers *numbers = numbers_of(builder, entry->frame);
    struct ruby_frame *place = entry->place;
    if (place != entry->frame) {
        struct function function = {.name = numbers->name, .file = place ? numbers_of(builder, place)->file : 0};
        return profile_add_numbered_location(builder->profile, &function, place ? place->line : 0);
    }
    if (!numbers->location)
        numbers->location = add_location(builder->profile, place) + 1;
    return (uint32_t)numbers->location - 1;
}

/* A row in the making. */
struct draft {
    struct profile *profile;
    row_id model; /* whose stack it has, or ROW_NONE */
    const uint32_t *locations;
    size_t location_count;
    size_t label_count;
    struct label labels[MAX_LABELS];
};

static void add_text(struct draft *draft, uint32_t key, const char *text)
{
    if (text && text[0])
        draft->labels[draft->label_count++] =
            (struct label){.key = key, .text = profile_add_string(draft->profile, text)};
}

static void add_number(struct draft *draft, enum label_key key, int64_t number)
{
    draft->labels[draft->label_count++] = (struct label){.key = key, .number = number};
}

static void add_state(struct profile_builder *builder, struct draft *draft, enum thread_state state)
{
    if (!builder->states[state])
        builder->states[state] = profile_add_string(draft->profile, thread_state_name(state));
    draft->labels[draft->label_count++] = (struct label){.key = ROW_STATE, .text = builder->states[state]};
}

/* False if the label had to be left out. */
static bool add_within_quota(struct profile_builder *builder, struct draft *draft, enum label_key key, const char *text)
{
    if (text && text[0] && !label_quota_request(builder->quotas[key], text))
        return false;
    add_text(draft, key, text);
    return true;
}

/* NULL if its texts are too long to be worth keeping. */
static struct owner *owner_of(struct profile_builder *builder, const struct row_spec *entry)
{
    const char *const texts[] = {entry->title, entry->container_id, entry->thread_id, entry->thread_name};
    char key[MOST_OWNER_BYTES];
    char *end = mempcpy(key, &entry->pid, sizeof(entry->pid));
    for (size_t index = 0; index < G_N_ELEMENTS(texts) && end; index++)
        end = memccpy(end, texts[index] ? texts[index] : "", '\0', (size_t)(key + sizeof(key) - end));
    if (interner_count(builder->owners) >= MOST_OWNERS)
        forget_owners(builder);
    return end ? interner_value_for(builder->owners, key, (size_t)(end - key)) : NULL;
}

/* These are a row's first labels. */
static void add_process_and_thread(struct profile_builder *builder, struct draft *draft, const struct row_spec *entry)
{
    struct owner *owner = owner_of(builder, entry);
    if (owner && owner->label_count) {
        memcpy(draft->labels, owner->labels, sizeof(owner->labels));
        draft->label_count = owner->label_count;
        return;
    }
    char digits[DECIMAL_BYTES];
    bool has_process = !entry->pid || label_quota_request(builder->quotas[ROW_PID], text_decimal(entry->pid, digits));
    if (entry->pid && has_process)
        add_number(draft, ROW_PID, entry->pid);
    bool whole = add_within_quota(builder, draft, ROW_PROCESS_NAME, entry->title);
    whole &= add_within_quota(builder, draft, ROW_CONTAINER_ID, entry->container_id);
    whole &= has_process && add_within_quota(builder, draft, ROW_THREAD_ID, entry->thread_id);
    whole &= add_within_quota(builder, draft, ROW_THREAD_NAME, entry->thread_name);
    builder->losses.labels += !whole;
    if (owner && whole) {
        memcpy(owner->labels, draft->labels, sizeof(owner->labels));
        owner->label_count = draft->label_count;
    }
}

static struct label *find_label(struct draft *draft, uint32_t key)
{
    for (size_t index = 0; index < draft->label_count; index++)
        if (draft->labels[index].key == key)
            return &draft->labels[index];
    return NULL;
}

/* Gives whether it was there. */
static bool remove_label(struct draft *draft, uint32_t key)
{
    struct label *label = find_label(draft, key);
    if (label)
        memmove(label, label + 1, (size_t)(&draft->labels[--draft->label_count] - label) * sizeof(*label));
    return label != NULL;
}

static struct draft draft_from(const struct profile_builder *builder, row_id row)
{
    struct sample sample = profile_sample(builder->profile, row);
    struct draft draft = {builder->profile, row, sample.locations, sample.location_count,
                          .label_count = sample.label_count};
    memcpy(draft.labels, sample.labels, sample.label_count * sizeof(struct label));
    return draft;
}

static row_id enter(const struct draft *draft)
{
    if (draft->model != ROW_NONE)
        return profile_add_relabelled(draft->profile, draft->model, draft->labels, draft->label_count);
    return profile_add_sample(draft->profile, &(struct sample){draft->locations, draft->location_count, draft->labels,
                                                               draft->label_count, NULL});
}

char *trace_id_text(struct wide_id id)
{
    return g_strdup_printf("%016" PRIx64 "%016" PRIx64, id.high, id.low);
}

/* Each request makes rows of its own, so a profile takes only so many. */
static void add_trace(struct profile_builder *builder, struct draft *draft, const struct trace_facts *trace)
{
    if (profile_sample_count(builder->profile) - builder->timed_rows >= MAX_TRACED_ROWS) {
        builder->losses.trace_ids++;
        return;
    }
    g_autofree char *digits = trace_id_text(trace->trace_id);
    add_text(draft, ROW_TRACE_ID, digits);
    add_number(draft, ROW_SPAN_ID, (int64_t)trace->span_id);
    add_number(draft, ROW_ROOT_SPAN_ID, (int64_t)trace->request.root_span_id);
}

/* A row needs its request's number to get a name later, and with wall time for the request's length. */
static void add_request(struct profile_builder *builder, struct draft *draft, const struct row_spec *entry)
{
    uint32_t most_rows = !entry->endpoint ? 2 * MAX_TRACED_ROWS : builder->options.wall ? MAX_TRACED_ROWS : 0;
    if (entry->trace)
        most_rows = builder->options.wall ? MAX_TRACED_ROWS : 0;
    bool has_room = profile_sample_count(builder->profile) - builder->timed_rows < most_rows;
    builder->losses.trace_ids += entry->request_id && !entry->trace && most_rows && !has_room;
    if (entry->request_id && has_room)
        add_number(draft, ROW_REQUEST_ID, (int64_t)entry->request_id);
    if (entry->trace)
        add_text(draft, ROW_ENDPOINT, entry->endpoint);
    else
        builder->losses.labels += !add_within_quota(builder, draft, ROW_ENDPOINT, entry->endpoint);
}

static void add_own_labels(struct profile_builder *builder, struct draft *draft, const struct row_spec *entry)
{
    const struct own_label *label;
    for (uint32_t index = 0; (label = label_rules_own_label(builder->options.label_rules, index)); index++) {
        const char *text = entry->own_labels[index];
        if (!text || (label->only_waits && entry->state == STATE_HAD_CPU))
            continue;
        if (label_quota_request(builder->own_quotas[index], text))
            add_text(draft, builder->own_keys[index], text);
        else
            builder->losses.labels++;
    }
}

static void remove_trace_ids(struct draft *draft)
{
    remove_label(draft, ROW_REQUEST_ID);
    remove_label(draft, ROW_TRACE_ID);
    remove_label(draft, ROW_SPAN_ID);
    remove_label(draft, ROW_ROOT_SPAN_ID);
}

/* Gives a request's row the latest endpoint, and tells whether that changed it. */
static bool update_endpoint(struct profile_builder *builder, struct draft *draft)
{
    const struct label *root = find_label(draft, ROW_ROOT_SPAN_ID);
    const struct label *pid = root ? find_label(draft, ROW_PID) : NULL;
    const char *latest =
        pid ? endpoints_note(builder->endpoints, (uint32_t)pid->number, (uint64_t)root->number, NULL) : NULL;
    const struct label *held = find_label(draft, ROW_ENDPOINT);
    const struct label *request = held || latest ? NULL : find_label(draft, ROW_REQUEST_ID);
    if (request) {
        latest = endpoints_note(builder->endpoints, 0, (uint64_t)request->number, NULL);
        return latest && add_within_quota(builder, draft, ROW_ENDPOINT, latest);
    }
    if (!latest || (held && strcmp(profile_string(draft->profile, held->text), latest) == 0))
        return false;
    remove_label(draft, ROW_ENDPOINT);
    add_text(draft, ROW_ENDPOINT, latest);
    return true;
}

row_id builder_add_row(struct profile_builder *builder, const struct row_spec *entry)
{
    for (uint32_t index = 0; index < entry->backtrace->count; index++)
        builder->locations[index] = location_of(builder, &entry->backtrace->entries[index]);

    struct draft draft = {builder->profile, ROW_NONE, builder->locations, entry->backtrace->count, .label_count = 0};
    add_process_and_thread(builder, &draft, entry);
    add_state(builder, &draft, entry->state);
    builder->losses.labels += !add_within_quota(builder, &draft, ROW_PEER, entry->peer);
    if (entry->trace)
        add_trace(builder, &draft, entry->trace);
    add_request(builder, &draft, entry);
    add_own_labels(builder, &draft, entry);
    if (entry->gc) {
        add_text(&draft, ROW_EVENT, EVENT_GC);
        add_text(&draft, ROW_GC_CAUSE, entry->gc->cause);
        add_text(&draft, ROW_GC_REASON, entry->gc->reason);
        add_text(&draft, ROW_GC_TYPE, entry->gc->type);
    }
    return enter(&draft);
}

struct builder_losses builder_losses(const struct profile_builder *builder)
{
    return builder->losses;
}

bool builder_note_ruby(struct profile_builder *builder, uint32_t pid, const char *release)
{
    char digits[DECIMAL_BYTES];
    if (!label_quota_has_place(builder->quotas[ROW_PID], text_decimal(pid, digits)))
        return false;
    /* Pids are used again, and a text that the profile has already is that of an earlier comment. */
    g_autofree char *comment = g_strdup_printf(COMMENT_RUBY "%" PRIu32 "=%s", pid, release);
    uint32_t known = profile_string_count(builder->profile);
    if (profile_add_string(builder->profile, comment) == known)
        profile_add_numbered_comment(builder->profile, known);
    return true;
}

row_id builder_row_with_state(struct profile_builder *builder, row_id row, enum thread_state state,
                              const char *gvl_holder)
{
    if (row == ROW_NONE)
        return row;
    struct draft draft = draft_from(builder, row);
    if (remove_label(&draft, ROW_EVENT) && draft.location_count > 1) {
        draft.model = ROW_NONE;
        draft.locations++;
        draft.location_count--;
    }
    const enum label_key replaced[] = {ROW_GC_CAUSE, ROW_GC_REASON, ROW_GC_TYPE, ROW_STATE, ROW_GVL_HOLDER, ROW_PEER};
    for (size_t index = 0; index < G_N_ELEMENTS(replaced); index++)
        remove_label(&draft, replaced[index]);
    const struct own_label *own;
    for (uint32_t index = 0; (own = label_rules_own_label(builder->options.label_rules, index)); index++)
        if (own->only_waits)
            remove_label(&draft, builder->own_keys[index]);
    add_state(builder, &draft, state);
    builder->losses.labels += !add_within_quota(builder, &draft, ROW_GVL_HOLDER, gvl_holder);
    return enter(&draft);
}

row_id builder_polled_row(struct profile_builder *builder, row_id row)
{
    if (row == ROW_NONE)
        return row;
    struct draft draft = draft_from(builder, row);
    add_text(&draft, ROW_POLLED, "true");
    return enter(&draft);
}

row_id builder_row_with_gc_type(struct profile_builder *builder, row_id row, const char *type)
{
    if (row == ROW_NONE)
        return row;
    struct draft draft = draft_from(builder, row);
    remove_label(&draft, ROW_GC_TYPE);
    add_text(&draft, ROW_GC_TYPE, type);
    return enter(&draft);
}

row_id builder_row_with_class(struct profile_builder *builder, row_id row, const char *class, const char *type)
{
    if (row == ROW_NONE)
        return row;
    struct draft draft = draft_from(builder, row);
    add_text(&draft, ROW_CLASS, class);
    add_text(&draft, ROW_VM_TYPE, type);
    return enter(&draft);
}

row_id builder_live_row(struct profile_builder *builder, row_id row, uint32_t pid, const char *title, uint32_t age)
{
    if (row == ROW_NONE)
        return row;
    struct draft draft = draft_from(builder, row);
    update_endpoint(builder, &draft);
    remove_trace_ids(&draft);
    remove_label(&draft, ROW_PID);
    remove_label(&draft, ROW_PROCESS_NAME);
    add_number(&draft, ROW_PID, pid);
    add_text(&draft, ROW_PROCESS_NAME, title);
    add_number(&draft, ROW_AGE, age);
    return enter(&draft);
}

row_id builder_page_row(struct profile_builder *builder, row_id row, const char *title, bool copied)
{
    if (row == ROW_NONE)
        return row;
    struct draft draft = draft_from(builder, row);
    update_endpoint(builder, &draft);
    remove_trace_ids(&draft);
    if (remove_label(&draft, ROW_PROCESS_NAME))
        add_within_quota(builder, &draft, ROW_PROCESS_NAME, title);
    add_text(&draft, ROW_PAGE, copied ? PAGE_TEXT_COPIED : PAGE_TEXT_NEW);
    return enter(&draft);
}

row_id builder_timed_row(struct profile_builder *builder, row_id row, uint64_t end_ns)
{
    if (row == ROW_NONE || !builder->options.timeline)
        return row;
    if (builder->timed_rows >= MAX_TIMED_ROWS) {
        builder->losses.timestamps++;
        return row;
    }
    builder->timed_rows++;
    struct draft draft = draft_from(builder, row);
    add_number(&draft, ROW_END_TIMESTAMP, (int64_t)end_ns + builder->epoch_offset_ns);
    return enter(&draft);
}

struct endpoints *builder_endpoints(struct profile_builder *builder)
{
    return builder->endpoints;
}

struct request_times *builder_request_times(struct profile_builder *builder)
{
    return builder->options.wall ? builder->request_times : NULL;
}

void builder_add_value(struct profile_builder *builder, row_id row, enum value_kind kind, uint64_t value)
{
    if (row != ROW_NONE && builder->columns[kind] != NO_COLUMN)
        profile_add_value(builder->profile, row, (uint32_t)builder->columns[kind], (int64_t)value);
}

struct profile *builder_profile(struct profile_builder *builder)
{
    return builder->profile;
}

/* Gives whether that changed it. */
static bool add_duration(struct profile_builder *builder, struct draft *draft)
{
    const struct label *request = find_label(draft, ROW_REQUEST_ID);
    uint64_t ms =
        request && builder->options.wall ? request_times_ms(builder->request_times, (uint64_t)request->number) : 0;
    if (ms)
        add_number(draft, ROW_REQUEST_MS, (int64_t)ms);
    return ms > 0;
}

/* The old rows stay, empty, since their numbers are still in use. */
static void finish_requests(struct profile_builder *builder)
{
    struct profile *profile = builder->profile;
    for (row_id row = 0, count = profile_sample_count(profile); row < count; row++) {
        struct sample sample = profile_sample(profile, row);
        if (profile_sample_is_empty(profile, &sample))
            continue;
        struct draft draft = draft_from(builder, row);
        bool renamed = update_endpoint(builder, &draft);
        if (!add_duration(builder, &draft) && !renamed)
            continue;
        row_id moved = enter(&draft);
        for (uint32_t column = 0; column < profile_types(profile)->len; column++) {
            int64_t value = profile_sample(profile, row).values[column];
            profile_add_value(profile, moved, column, value);
            profile_add_value(profile, row, column, -value);
        }
    }
}

struct profile *builder_take_profile(struct profile_builder *builder)
{
    finish_requests(builder);
    request_times_age(builder->request_times);
    endpoints_age(builder->endpoints);
    struct profile *finished = builder->profile;
    start_profile(builder);
    return finished;
}

static struct draft draft_from_earlier(struct profile_builder *builder, const struct profile *earlier, row_id row)
{
    struct sample sample = profile_sample(earlier, row);
    for (size_t index = 0; index < sample.location_count; index++)
        builder->locations[index] = profile_copy_location(builder->profile, earlier, sample.locations[index]);
    struct draft draft = {builder->profile, ROW_NONE, builder->locations, sample.location_count,
                          .label_count = sample.label_count};
    for (size_t index = 0; index < sample.label_count; index++) {
        const struct label *label = &sample.labels[index];
        draft.labels[index] = profile_text_label(builder->profile, profile_string(earlier, label->key),
                                                 profile_string(earlier, label->text));
        draft.labels[index].number = label->number;
        /* A thread that lives on keeps its place. */
        if (label->key == ROW_THREAD_ID)
            label_quota_has_place(builder->quotas[ROW_THREAD_ID], profile_string(earlier, label->text));
    }
    update_endpoint(builder, &draft);
    return draft;
}

row_id builder_copy_row(struct profile_builder *builder, const struct profile *earlier, row_id row)
{
    if (row == ROW_NONE)
        return row;
    struct draft draft = draft_from_earlier(builder, earlier, row);
    return enter(&draft);
}

row_id builder_copy_untraced_row(struct profile_builder *builder, const struct profile *earlier, row_id row)
{
    if (row == ROW_NONE)
        return row;
    struct draft draft = draft_from_earlier(builder, earlier, row);
    remove_trace_ids(&draft);
    return enter(&draft);
}
