#include "ruby/symbols/backtrace.h"

#include "profile/labels.h"
#include "util/text.h"

#include <string.h>

#define LOGGING_WRAPPER "logging/diagnostic_context.rb"
#define UNKNOWN_THREAD_NAME "(Unknown thread)"

static bool is_in_c(const struct ruby_frame *frame)
{
    return frame->kind == FRAME_KIND_CORE || frame->kind == FRAME_KIND_BUILTIN || frame->kind == FRAME_KIND_EXTENSION;
}

static void collect_frames(struct backtrace *backtrace, struct names *names, const uint64_t *keys, uint32_t key_count)
{
    struct ruby_frame *frames[SAMPLE_MAX_KEYS];
    names_frames(names, keys, key_count, frames);
    bool stood_in_for = false;
    uint32_t count = 0;
    for (uint32_t index = 0; index < key_count; index++) {
        struct ruby_frame *frame = frames[index];
        /* A built-in method hides the C and built-in methods that it is made of. */
        while (frame->kind == FRAME_KIND_BUILTIN && count > 0 && is_in_c(backtrace->entries[count - 1].frame))
            count--;
        /* A rescue or ensure clause runs in a frame of its own, which is shown in place of its method's. */
        if (!stood_in_for || keys[index] == KEY_GAP)
            backtrace->entries[count++].frame = frame;
        stood_in_for = frame->kind == FRAME_KIND_HANDLER;
    }
    backtrace->count = count;
}

/* Gives whether any is a placeholder. */
static bool place_frames(struct backtrace *backtrace, bool native_filenames)
{
    struct ruby_frame *caller = NULL;
    bool has_placeholder = false;
    for (uint32_t index = backtrace->count; index-- > 0;) {
        struct backtrace_entry *entry = &backtrace->entries[index];
        struct ruby_frame *frame = entry->place = entry->frame;
        has_placeholder |= frame->kind == FRAME_KIND_PLACEHOLDER;
        if (!is_in_c(frame))
            caller = frame->kind == FRAME_KIND_PLACEHOLDER ? NULL : frame;
        else if (!native_filenames ||
                 (caller && (!frame->file[0] || (index == 0 && frame->kind != FRAME_KIND_EXTENSION))))
            entry->place = caller;
    }
    return has_placeholder;
}

/* Keeps the two ends, around the gap that the walker left if there is one. */
static void cut(struct backtrace *backtrace, struct ruby_frame *marker, uint32_t max_frames)
{
    uint32_t gap = 0;
    while (gap < backtrace->count && backtrace->entries[gap].frame != marker)
        gap++;
    bool has_gap = gap < backtrace->count;
    backtrace->truncated = has_gap || backtrace->count > max_frames;
    if (backtrace->count <= max_frames)
        return;

    uint32_t root = MIN(walk_root_frames(max_frames), has_gap ? backtrace->count - gap - 1 : UINT32_MAX);
    uint32_t leaf = MIN(max_frames - 1 - root, gap);
    root = max_frames - 1 - leaf;
    memmove(&backtrace->entries[leaf + 1], &backtrace->entries[backtrace->count - root],
            root * sizeof(*backtrace->entries));
    backtrace->entries[leaf] = (struct backtrace_entry){marker, marker};
    backtrace->count = max_frames;
}

void backtrace_build(struct backtrace *backtrace, struct names *names, const uint64_t *keys, uint32_t key_count,
                     const struct backtrace_options *options)
{
    if (key_count == 0) {
        backtrace_of_placeholder(backtrace, names, PLACEHOLDER_NATIVE);
        return;
    }
    collect_frames(backtrace, names, keys, MIN(key_count, SAMPLE_MAX_KEYS));
    backtrace->has_unknown = backtrace->truncated = false;
    if (!place_frames(backtrace, options->native_filenames) && backtrace->count <= options->max_frames)
        return;
    cut(backtrace, names_placeholder(names, PLACEHOLDER_TRUNCATED), options->max_frames);

    const struct ruby_frame *unknown = names_placeholder(names, PLACEHOLDER_UNKNOWN);
    for (uint32_t index = 0; index < backtrace->count; index++)
        backtrace->has_unknown |= backtrace->entries[index].frame == unknown;
}

void backtrace_of_placeholder(struct backtrace *backtrace, struct names *names, enum placeholder which)
{
    backtrace->count = 0;
    backtrace_add_leaf(backtrace, names, which);
    backtrace->has_unknown = which == PLACEHOLDER_UNKNOWN;
    backtrace->truncated = false;
}

void backtrace_add_leaf(struct backtrace *backtrace, struct names *names, enum placeholder which)
{
    struct ruby_frame *frame = names_placeholder(names, which);
    memmove(backtrace->entries + 1, backtrace->entries, backtrace->count++ * sizeof(*backtrace->entries));
    backtrace->entries[0] = (struct backtrace_entry){frame, frame};
}

/* The logging gem starts every thread with a block of its own, which then calls the user's. */
static char *block_behind_wrapper(const struct backtrace *backtrace)
{
    for (uint32_t index = backtrace->count; index-- > 0;) {
        const struct ruby_frame *frame = backtrace->entries[index].frame;
        if (frame->kind == FRAME_KIND_PLACEHOLDER)
            break;
        if (!is_in_c(frame) && !g_str_has_suffix(frame->file, LOGGING_WRAPPER))
            return g_strdup_printf("%s:%d", frame->file, frame->first_line);
    }
    return g_strdup(NATIVE_THREAD_NAME);
}

char *backtrace_thread_name(const struct backtrace *backtrace, const struct ruby_thread *thread)
{
    if (thread && thread->name && thread->name[0])
        return g_strdup(thread->name);
    if (thread && thread->unread)
        return g_strdup(UNKNOWN_THREAD_NAME);
    if (thread && thread->main)
        return g_strdup("main");
    if (!thread || !thread->block)
        return g_strdup(NATIVE_THREAD_NAME);
    return strstr(thread->block, LOGGING_WRAPPER ":") ? block_behind_wrapper(backtrace) : g_strdup(thread->block);
}

char *backtrace_thread_id(const struct ruby_thread *thread, uint32_t tid)
{
    char digits[DECIMAL_BYTES];
    if (tid && !(thread && thread->shared))
        return g_strdup(text_decimal(tid, digits));
    /* Made from its address, which is stable for its life; the upper half would give away the process's layout. */
    return g_strdup_printf("%s-%08x", thread && thread->shared ? "mn" : "rb", thread ? (uint32_t)thread->address : 0);
}

char *backtrace_fibers_id(const struct ruby_thread *thread, uint32_t tid)
{
    g_autofree char *id = backtrace_thread_id(thread, tid);
    return g_strconcat(FIBERS_ID_PREFIX, id, NULL);
}
