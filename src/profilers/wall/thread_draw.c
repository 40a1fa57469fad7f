#include "profilers/wall/thread_draw.h"

#include "util/clock.h"

#include <glib.h>

/* Between the phases of successive threads. It spreads any run of them evenly, so few are read at the same poll. */
#define GOLDEN_RATIO 0.6180339887498949

enum {
    AGE_CLASSES = 3,
    LEVELLING_PASSES = 4,
};

static const uint64_t AGE_LIMITS_NS[AGE_CLASSES] = {250 * MILLISECOND_NS, 2 * SECOND_NS, NEVER_NS};

struct draw_group {
    uint64_t key; /* kind * AGE_CLASSES + age class */
    uint32_t size;
};

struct thread_draw {
    GHashTable *groups; /* a set */
    double next_phase;
    double group_reads; /* in this poll, of each group that is not read whole */
    uint64_t now_ns;
};

struct thread_draw *thread_draw_new(double first_phase)
{
    struct thread_draw *draw = g_new0(struct thread_draw, 1);
    draw->groups = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    draw->next_phase = first_phase;
    return draw;
}

void thread_draw_free(struct thread_draw *draw)
{
    g_hash_table_unref(draw->groups);
    g_free(draw);
}

static void join(struct thread_draw *draw, struct draw_entry *entry, uint64_t key)
{
    entry->group = g_hash_table_lookup(draw->groups, &key);
    if (!entry->group) {
        entry->group = g_memdup2(&(struct draw_group){.key = key}, sizeof(struct draw_group));
        g_hash_table_add(draw->groups, entry->group);
    }
    entry->group->size++;
}

/* Gives whether it passed 1. */
static bool advance(double *phase, double step)
{
    bool passes = *phase + step >= 1;
    *phase += step - passes;
    return passes;
}

void thread_draw_add(struct thread_draw *draw, struct draw_entry *entry, uint64_t kind, uint64_t born_ns)
{
    *entry = (struct draw_entry){.born_ns = born_ns, .phase = draw->next_phase};
    advance(&draw->next_phase, GOLDEN_RATIO);
    join(draw, entry, (uint64_t)(uint32_t)(kind ^ kind >> 32) * AGE_CLASSES + (born_ns ? 0 : AGE_CLASSES - 1));
}

void thread_draw_remove(struct thread_draw *draw, struct draw_entry *entry)
{
    if (entry->group && --entry->group->size == 0)
        g_hash_table_remove(draw->groups, entry->group);
    entry->group = NULL;
}

/* Each pass gives the larger groups what the small ones cannot use. */
void thread_draw_begin(struct thread_draw *draw, uint32_t reads, uint64_t now_ns)
{
    draw->now_ns = now_ns;
    draw->group_reads = 0;
    for (int pass = 0; pass < LEVELLING_PASSES; pass++) {
        double left = reads;
        uint32_t larger = 0;
        GHashTableIter cursor;
        gpointer group;
        for (g_hash_table_iter_init(&cursor, draw->groups); g_hash_table_iter_next(&cursor, &group, NULL);) {
            uint32_t size = ((const struct draw_group *)group)->size;
            larger += size > draw->group_reads;
            left -= size > draw->group_reads ? 0 : size;
        }
        if (larger > 0)
            draw->group_reads = left / larger;
    }
}

bool thread_draw_take(struct thread_draw *draw, struct draw_entry *entry)
{
    if (!entry->group)
        return false;
    entry->chance = MIN(draw->group_reads / entry->group->size, 1);
    uint64_t key = entry->group->key;
    if (draw->now_ns - entry->born_ns > AGE_LIMITS_NS[key % AGE_CLASSES]) {
        thread_draw_remove(draw, entry);
        join(draw, entry, key + 1);
    }
    return advance(&entry->phase, entry->chance);
}
