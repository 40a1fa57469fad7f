#include "ruby/vm/walker.h"

#include "walk/reading.h"

#include <string.h>

enum {
    CACHED_BUCKETS = 1024
};

struct caches {
    struct hot_table hot;
    struct cache_bucket frames[CACHED_BUCKETS];
};

struct walker {
    struct walk walk;
    const struct memory *memory;
    struct memory *opened; /* the same if it is ours, else NULL */
    description_handler handler;
    void *context;
    const struct label_program *label_program;
    struct unnamed_requests unnamed;
    struct caches *caches; /* NULL until they are needed: many walkers only read the VM's counters */
};

static struct walker *walker_of(struct walk *walk)
{
    return (struct walker *)walk;
}

static struct caches *caches_of(struct walk *walk)
{
    struct walker *walker = walker_of(walk);
    if (!walker->caches)
        walker->caches = g_new0(struct caches, 1);
    return walker->caches;
}

uint32_t platform_read(struct walk *walk, uint64_t address, void *buffer, uint32_t size)
{
    if (memory_read(walker_of(walk)->memory, address, buffer, size))
        return 0;
    memset(buffer, 0, size);
    return 1;
}

uint64_t platform_time_ns(void)
{
    return (uint64_t)g_get_monotonic_time() * 1000;
}

struct cache_bucket *platform_bucket(struct walk *walk, uint64_t key)
{
    return &caches_of(walk)->frames[(key >> 32) % CACHED_BUCKETS];
}

struct hot_table *platform_hot_table(struct walk *walk)
{
    return &caches_of(walk)->hot;
}

const struct label_program *platform_label_program(struct walk *walk)
{
    return walker_of(walk)->label_program;
}

struct unnamed_requests *platform_unnamed_requests(struct walk *walk)
{
    return &walker_of(walk)->unnamed;
}

int platform_emit(walk_ref ref, G_GNUC_UNUSED uint64_t size, G_GNUC_UNUSED uint32_t urgent)
{
    const struct walker *walker = walker_of(ref);
    if (walker->handler)
        walker->handler(walker->context, &ref->description);
    return 1;
}

struct walk *walker_new(const struct ruby_build *build, uint64_t bias, const struct memory *memory)
{
    struct walker *walker = g_new0(struct walker, 1);
    walker->memory = memory;
    walker->walk.build = *build;
    walker->walk.bias = bias;
    walker->walk.salt = (uint64_t)g_random_int() << 32 | g_random_int();
    walker->walk.max_frames = MOST_FRAMES;
    return &walker->walk;
}

struct walk *walker_open(const struct ruby_build *build, uint64_t bias, pid_t pid, GError **error)
{
    struct memory *memory = memory_open(pid, error);
    if (!memory)
        return NULL;
    struct walk *walk = walker_new(build, bias, memory);
    walker_of(walk)->opened = memory;
    return walk;
}

void walker_free(struct walk *walk)
{
    if (!walk)
        return;
    memory_close(walker_of(walk)->opened);
    g_free(walker_of(walk)->caches);
    g_free(walk);
}

void walker_set_handler(struct walk *walk, description_handler handler, void *context)
{
    walker_of(walk)->handler = handler;
    walker_of(walk)->context = context;
}

void walker_set_label_program(struct walk *walk, const struct label_program *program)
{
    walker_of(walk)->label_program = program;
}

GArray *walker_threads(struct walk *walk)
{
    GArray *threads = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    walk_list_threads(walk, false, 2 * WALK_MAX_THREADS);
    for (int item; threads->len < WALK_MAX_THREADS && (item = walk_next_thread(walk, false)) != LIST_END;)
        if (item == LIST_THREAD)
            g_array_append_val(threads, walk->thread.address);
    return threads;
}

GArray *walker_objspaces(struct walk *walk)
{
    GArray *objspaces = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    if (!layout_has(walk->build.layout.ractor_objspace))
        return g_array_append_val(objspaces, walk->vm.objspace);
    walk_list_objspaces(walk);
    for (uint64_t objspace; objspaces->len < WALK_MAX_OBJSPACES && (objspace = walk_next_objspace(walk));)
        g_array_append_val(objspaces, objspace);
    return objspaces;
}

bool walker_string_is(struct walk *walk, uint64_t value, const char *text)
{
    walk_begin_description(walk, RECORD_FRAME);
    return walk_copy_string(walk, value, TEXT_NAME) && walk->description.byte_count == strlen(text) &&
           memcmp(walk->description.bytes, text, walk->description.byte_count) == 0;
}

bool walker_select_first_frame(struct walk *walk)
{
    walk->frame = (struct frame_identity){.iseq = peek(walk, walk->stack.end_frame + walk->build.layout.frame_iseq)};
    return walk->frame.iseq != 0;
}
