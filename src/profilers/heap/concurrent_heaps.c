#include "profilers/heap/concurrent_heaps.h"

#include "util/clock.h"

#include <math.h>

#define RELATIVE_SHARE 0.5 /* these two are in the header's rules 2 and 3 */
#define NEWCOMERS_SHARE 0.1

enum {
    SAMPLES_A_MEMBER = 16 /* a member's own memory, counted in samples */
};

struct member {
    struct process_heap heap;
    char *title;
    double size; /* in bytes, or without sizes in objects */
    double inherited_size;
    bool keeps_inherited;
    bool left_out;
};

struct concurrent_heaps {
    GHashTable *members; /* its image → struct member */
    GQueue ended;        /* of those, in the order in which they were added */
    size_t ended_samples;
    double largest_ended;
};

static guint hash_image(gconstpointer key)
{
    const struct image_id *image = key;
    return image->pid ^ (guint)image->born_ns;
}

static gboolean is_same_image(gconstpointer left, gconstpointer right)
{
    return same_image(left, right);
}

static void free_member(gpointer member)
{
    g_array_unref(((struct member *)member)->heap.samples);
    g_free(((struct member *)member)->title);
    g_free(member);
}

struct concurrent_heaps *concurrent_heaps_new(void)
{
    struct concurrent_heaps *heaps = g_new0(struct concurrent_heaps, 1);
    heaps->members = g_hash_table_new_full(hash_image, is_same_image, NULL, free_member);
    return heaps;
}

void concurrent_heaps_free(struct concurrent_heaps *heaps)
{
    if (!heaps)
        return;
    g_queue_clear(&heaps->ended);
    g_hash_table_unref(heaps->members);
    g_free(heaps);
}

static double variance_of_bytes(const struct live_sample *sample)
{
    return sample->variance * sample->bytes * sample->bytes;
}

/* A sign of -1 undoes an earlier credit. */
static void credit(struct profile_builder *builder, const struct member *member, const struct live_sample *sample,
                   int64_t sign)
{
    row_id row = builder_live_row(builder, sample->origin, member->heap.growth.image.pid, member->title, sample->age);
    builder_add_value(builder, row, VALUE_LIVE_OBJECTS, (uint64_t)sign * sample->weight);
    builder_add_value(builder, row, VALUE_LIVE_BYTES, (uint64_t)sign * sample->weight * sample->bytes);
    builder_add_variance(builder, row, VALUE_LIVE_OBJECTS, VARIANCE_OWN, (double)sign * sample->variance);
    builder_add_variance(builder, row, VALUE_LIVE_BYTES, VARIANCE_OWN, (double)sign * variance_of_bytes(sample));
}

static bool runs(const struct member *member)
{
    return member->heap.ended_ns == NEVER_NS;
}

static double counted_size(const struct member *member)
{
    return member->size - (member->keeps_inherited ? 0 : member->inherited_size);
}

static void drop_inherited(struct process_heap *heap)
{
    g_autoptr(GArray) all = heap->samples;
    heap->samples = g_array_new(FALSE, FALSE, sizeof(struct live_sample));
    for (guint index = 0; index < all->len; index++)
        if (!g_array_index(all, struct live_sample, index).inherited)
            g_array_append_vals(heap->samples, &g_array_index(all, struct live_sample, index), 1);
}

static void queue_ended(struct concurrent_heaps *heaps, struct member *member, size_t room)
{
    g_queue_push_tail(&heaps->ended, member);
    heaps->ended_samples += member->heap.samples->len + SAMPLES_A_MEMBER;
    heaps->largest_ended = MAX(heaps->largest_ended, member->size);
    bool spared = false;
    while (heaps->ended_samples > room && heaps->ended.length > 1) {
        struct member *first = g_queue_pop_head(&heaps->ended);
        if (!spared && first->size == heaps->largest_ended) {
            g_queue_push_tail(&heaps->ended, first);
            spared = true;
            continue;
        }
        heaps->ended_samples -= first->heap.samples->len + SAMPLES_A_MEMBER;
        g_hash_table_remove(heaps->members, &first->heap.growth.image);
    }
}

void concurrent_heaps_add(struct concurrent_heaps *heaps, struct profile_builder *builder,
                          const struct process_heap *heap, size_t room)
{
    struct member *member = g_new(struct member, 1);
    *member = (struct member){.heap = *heap, .title = g_strdup(heap->title), .keeps_inherited = true};
    /* Rule 1 is applied at once where it can be, to save memory: most of a child's objects are inherited. */
    bool outlived = !runs(member) && heap->parent_runs && !heap->oom_victim;
    if (outlived)
        drop_inherited(&member->heap);
    const GArray *samples = member->heap.samples;
    if ((outlived && samples->len == 0) || g_hash_table_contains(heaps->members, &heap->growth.image)) {
        free_member(member);
        return;
    }
    for (guint index = 0; index < samples->len; index++) {
        const struct live_sample *sample = &g_array_index(samples, struct live_sample, index);
        double size = (double)sample->weight * MAX(sample->bytes, 1);
        member->size += size;
        member->inherited_size += sample->inherited ? size : 0;
        if (heap->oom_victim)
            credit(builder, member, sample, 1);
    }
    g_hash_table_insert(heaps->members, &member->heap.growth.image, member);
    if (!runs(member) && !heap->oom_victim)
        queue_ended(heaps, member, room);
}

static void compare_with_ancestors(const struct concurrent_heaps *heaps, struct member *member)
{
    struct member *ancestor = member;
    while ((ancestor = g_hash_table_lookup(heaps->members, &ancestor->heap.parent))) {
        if (ancestor->heap.ended_ns < member->heap.ended_ns) {
            ancestor->left_out |= member->size > 0 && member->size >= RELATIVE_SHARE * ancestor->size;
        } else if (!runs(member)) {
            member->keeps_inherited = false;
            bool went_on = runs(ancestor) || ancestor->heap.collected_ns > member->heap.ended_ns;
            member->left_out |=
                counted_size(member) == 0 || (went_on && ancestor->size >= RELATIVE_SHARE * counted_size(member));
        }
    }
}

struct change {
    uint64_t time_ns;
    double size;
};

static gint by_time(gconstpointer left, gconstpointer right)
{
    const struct change *one = left;
    const struct change *other = right;
    return (one->time_ns > other->time_ns) - (one->time_ns < other->time_ns);
}

/* The moment at which the ended processes held the most, or NEVER_NS if running ones have taken their place. */
static uint64_t fullest_moment(const GList *members)
{
    g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(struct change));
    for (const GList *link = members; link; link = link->next) {
        const struct member *member = link->data;
        const struct change life[] = {{member->heap.growth.image.born_ns, counted_size(member)},
                                      {member->heap.ended_ns, -counted_size(member)}};
        if (!runs(member) && !member->left_out)
            g_array_append_vals(changes, life, G_N_ELEMENTS(life));
    }
    g_array_sort(changes, by_time);
    struct change fullest = {NEVER_NS, 0};
    double held = 0;
    for (guint index = 0; index < changes->len; index++) {
        const struct change *change = &g_array_index(changes, struct change, index);
        if (change->size < 0 && held >= fullest.size)
            fullest = (struct change){change->time_ns, held};
        held += change->size;
    }
    double newcomers = 0;
    for (const GList *link = members; link; link = link->next) {
        const struct member *member = link->data;
        newcomers += runs(member) && member->heap.growth.image.born_ns > fullest.time_ns ? member->size : 0;
    }
    return newcomers > NEWCOMERS_SHARE * fullest.size ? NEVER_NS : fullest.time_ns;
}

static void credit_member(struct member *member, struct profile_builder *builder, struct stats *stats)
{
    struct growth *growth = &member->heap.growth;
    for (guint index = 0; index < member->heap.samples->len; index++) {
        const struct live_sample *sample = &g_array_index(member->heap.samples, struct live_sample, index);
        bool counts = !member->left_out && (member->keeps_inherited || !sample->inherited);
        if (counts != member->heap.oom_victim)
            credit(builder, member, sample, counts ? 1 : -1);
        if (!counts)
            continue;
        growth->tracked_objects += sample->weight;
        growth->tracked_bytes += sample->weight * sample->bytes;
        growth->objects_variance += sample->variance;
        growth->bytes_variance += variance_of_bytes(sample);
        stats->counts.live_samples++;
        stats->counts.live_objects += sample->weight;
    }
    if (!member->left_out)
        stats_note_growth(stats, growth);
}

void concurrent_heaps_close(struct concurrent_heaps *heaps, struct profile_builder *builder, struct stats *stats)
{
    g_autoptr(GList) members = g_hash_table_get_values(heaps->members);
    double size = 0;
    for (GList *link = members; link; link = link->next) {
        compare_with_ancestors(heaps, link->data);
        size += ((const struct member *)link->data)->size;
    }
    uint64_t time_ns = fullest_moment(members);
    if (size > 0)
        g_array_set_size(stats->growths, 0);
    for (GList *link = members; link; link = link->next) {
        struct member *member = link->data;
        bool absent = member->heap.ended_ns < time_ns || member->heap.growth.image.born_ns > time_ns;
        /* An empty heap adds nothing to any total, and its growth in RSS is still worth a row. */
        member->left_out |= !runs(member) && absent && member->size > 0;
        credit_member(member, builder, stats);
    }
    g_queue_clear(&heaps->ended);
    g_hash_table_remove_all(heaps->members);
    *heaps = (struct concurrent_heaps){.members = heaps->members};
}
