/* Makes a row from a stack and its labels. A profile takes only so many values of each label. */
#include "profile/comments.h"
#include "profile/labels.h"
#include "sample/builder_internal.h"
#include "util/interner.h"
#include "util/text.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_TRACED_ROWS = 150 * 1000,  /* in one profile: some 70 MB */
    MAX_LABELLED_PROCESSES = 4096, /* each takes about 1 KB, and 300 bytes for each further stack */
    MAX_LABELLED_THREADS = 16384,
    MAX_LABELLED_PEERS = 1024,
    MAX_LABELLED_ENDPOINTS = 4096,
    MAX_OWN_VALUES = 1024, /* of each label that a rule adds */
    OWNER_LABELS = 5,
    MOST_OWNERS = 4096,
    MOST_OWNER_BYTES = 512,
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

static void forget_owners(struct profile_builder *builder)
{
    interner_free(builder->owners);
    builder->owners = interner_new_map(sizeof(struct owner));
}

void builder_start_labels(struct profile_builder *builder)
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
        draft_add_number(draft, ROW_PID, entry->pid);
    bool whole = draft_add_within_quota(builder, draft, ROW_PROCESS_NAME, entry->title);
    whole &= draft_add_within_quota(builder, draft, ROW_CONTAINER_ID, entry->container_id);
    whole &= has_process && draft_add_within_quota(builder, draft, ROW_THREAD_ID, entry->thread_id);
    whole &= draft_add_within_quota(builder, draft, ROW_THREAD_NAME, entry->thread_name);
    builder->losses.labels += !whole;
    if (owner && whole) {
        memcpy(owner->labels, draft->labels, sizeof(owner->labels));
        owner->label_count = draft->label_count;
    }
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
    draft_add_text(draft, ROW_TRACE_ID, digits);
    draft_add_number(draft, ROW_SPAN_ID, (int64_t)trace->span_id);
    draft_add_number(draft, ROW_ROOT_SPAN_ID, (int64_t)trace->request.root_span_id);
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
        draft_add_number(draft, ROW_REQUEST_ID, (int64_t)entry->request_id);
    if (entry->trace)
        draft_add_text(draft, ROW_ENDPOINT, entry->endpoint);
    else
        builder->losses.labels += !draft_add_within_quota(builder, draft, ROW_ENDPOINT, entry->endpoint);
}

static void add_own_labels(struct profile_builder *builder, struct draft *draft, const struct row_spec *entry)
{
    const struct own_label *label;
    for (uint32_t index = 0; (label = label_rules_own_label(builder->options.label_rules, index)); index++) {
        const char *text = entry->own_labels[index];
        if (!text || (label->only_waits && entry->state == STATE_HAD_CPU))
            continue;
        if (label_quota_request(builder->own_quotas[index], text))
            draft_add_text(draft, builder->own_keys[index], text);
        else
            builder->losses.labels++;
    }
}

row_id builder_add_row(struct profile_builder *builder, const struct row_spec *entry)
{
    for (uint32_t index = 0; index < entry->backtrace->count; index++)
        builder->locations[index] = location_of(builder, &entry->backtrace->entries[index]);

    struct draft draft = {builder->profile, ROW_NONE, builder->locations, entry->backtrace->count, .label_count = 0};
    add_process_and_thread(builder, &draft, entry);
    draft_add_state(builder, &draft, entry->state);
    builder->losses.labels += !draft_add_within_quota(builder, &draft, ROW_PEER, entry->peer);
    if (entry->trace)
        add_trace(builder, &draft, entry->trace);
    add_request(builder, &draft, entry);
    add_own_labels(builder, &draft, entry);
    if (entry->gc) {
        draft_add_text(&draft, ROW_EVENT, EVENT_GC);
        draft_add_text(&draft, ROW_GC_CAUSE, entry->gc->cause);
        draft_add_text(&draft, ROW_GC_REASON, entry->gc->reason);
        draft_add_text(&draft, ROW_GC_TYPE, entry->gc->type);
    }
    return draft_enter(&draft);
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
