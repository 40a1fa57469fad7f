#include "ruby/vm/reader.h"

#include "proc/maps.h"
#include "util/clock.h"

#include <string.h>

#define JIT_RECHECK_NS (2 * SECOND_NS) /* a large process's mappings take a millisecond to read */

enum {
    CACHED_BUCKETS = 1024
};

struct ruby_reader {
    struct walk walk;
    struct walk_host host;
    const struct memory *memory;
    description_handler handler;
    void *context;
    bool has_jit;
    uint64_t jit_recheck_ns;
    struct hot_table hot;
    struct cache_bucket frame_cache[CACHED_BUCKETS];
};

static bool read_for_walker(void *context, uint64_t address, void *buffer, uint32_t size)
{
    const struct ruby_reader *reader = context;
    return memory_read(reader->memory, address, buffer, size);
}

static void emit_for_walker(void *context, const struct description *description)
{
    const struct ruby_reader *reader = context;
    if (reader->handler)
        reader->handler(reader->context, description);
}

struct ruby_reader *ruby_reader_new(const struct ruby_build *build, uint64_t bias, const struct memory *memory,
                                    description_handler handler, void *context)
{
    struct ruby_reader *reader = g_new0(struct ruby_reader, 1);
    reader->memory = memory;
    reader->handler = handler;
    reader->context = context;
    reader->host = (struct walk_host){
        .context = reader,
        .read = read_for_walker,
        .emit = emit_for_walker,
        .frame_cache = reader->frame_cache,
        .hot = &reader->hot,
        .cache_buckets = CACHED_BUCKETS,
    };
    reader->walk.host = &reader->host;
    reader->walk.build = *build;
    reader->walk.bias = bias;
    reader->walk.salt = (uint64_t)g_random_int() << 32 | g_random_int();
    reader->walk.max_frames = MOST_FRAMES;
    return reader;
}

void ruby_reader_free(struct ruby_reader *reader)
{
    g_free(reader);
}

struct walk *ruby_reader_walk(struct ruby_reader *reader)
{
    return &reader->walk;
}

/* Adds the structs on a circular list, whose nodes stand at `node_offset` in them. */
static void add_members(const struct memory *memory, uint64_t head, uint32_t node_offset, guint limit, GArray *members)
{
    for (uint64_t node = memory_word(memory, head); node && node != head && members->len < limit;
         node = memory_word(memory, node)) {
        uint64_t member = node - node_offset;
        g_array_append_val(members, member);
    }
}

GArray *ruby_reader_threads(struct ruby_reader *reader)
{
    const struct ruby_layout *layout = &reader->walk.build.layout;
    GArray *threads = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    if (!layout_has(layout->vm_ractors)) {
        add_members(reader->memory, reader->walk.vm + layout->vm_threads, layout->thread_node, WALK_MAX_THREADS,
                    threads);
        return threads;
    }

    g_autoptr(GArray) ractors = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    add_members(reader->memory, reader->walk.vm + layout->vm_ractors, layout->ractor_node, WALK_MAX_THREADS, ractors);
    for (guint index = 0; index < ractors->len; index++)
        add_members(reader->memory, g_array_index(ractors, uint64_t, index) + layout->ractor_threads,
                    layout->thread_node, WALK_MAX_THREADS, threads);
    return threads;
}

bool ruby_reader_string_is(struct ruby_reader *reader, uint64_t value, const char *text)
{
    const struct description *description = &reader->walk.description;
    walk_begin_description(&reader->walk, RECORD_FRAME);
    return walk_copy_string(&reader->walk, value, TEXT_NAME) && description->byte_count == strlen(text) &&
           memcmp(description->bytes, text, description->byte_count) == 0;
}

/* The struct that holds the loaded thread's native ids, or 0. */
static uint64_t native_part(const struct ruby_reader *reader)
{
    uint32_t offset = reader->walk.build.layout.thread_native;
    return layout_has(offset) ? memory_word(reader->memory, reader->walk.thread + offset) : reader->walk.thread;
}

uint64_t ruby_reader_pthread(const struct ruby_reader *reader)
{
    return memory_word(reader->memory, native_part(reader) + reader->walk.build.layout.thread_pthread);
}

pid_t ruby_reader_tid(const struct ruby_reader *reader)
{
    uint32_t offset = reader->walk.build.layout.thread_tid;
    pid_t tid;
    return layout_has(offset) && memory_read(reader->memory, native_part(reader) + offset, &tid, sizeof(tid)) ? tid : 0;
}

bool ruby_reader_is_shared(const struct ruby_reader *reader)
{
    uint32_t bit = reader->walk.build.layout.thread_dedicated;
    return layout_has(bit) && !(reader->walk.thread_copy[bit / 8] >> (bit % 8) & 1);
}

void ruby_reader_drop_jit_line(struct ruby_reader *reader, pid_t pid)
{
    if (!reader->walk.top.iseq || !walk_holds_gvl(&reader->walk))
        return;
    if (!reader->has_jit && monotonic_ns() >= reader->jit_recheck_ns) {
        g_autoptr(Maps) maps = maps_read(pid, NULL);
        reader->has_jit = maps && maps->generated->len > 0;
        reader->jit_recheck_ns = monotonic_ns() + JIT_RECHECK_NS;
    }
    if (reader->has_jit)
        walk_move_top_frame(&reader->walk, PC_UNKNOWN);
}
