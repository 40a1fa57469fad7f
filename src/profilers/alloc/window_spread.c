#include "profilers/alloc/window_spread.h"

#include <math.h>

#define CHANCE_DEVIATIONS 2 /* by which a frame's changes must exceed chance, since a stack has many frames */
#define MARGIN 2            /* for a variance that rests on a few changes */

struct weight_sum {
    double weight;
    double squares;
};

/* A location, with all that it calls. */
struct frame {
    struct weight_sum in_window;
    struct weight_sum in_last_window;
    double weight;
    double excess; /* of the squared changes between windows, over what chance explains */
    double noise;  /* the variance that chance gives to that excess */
    uint64_t visit;
};

struct window {
    double weight;
    double unseen; /* 1 - duty */
};

struct window_spread {
    GHashTable *rows;   /* of the present window: row → struct weight_sum */
    GHashTable *frames; /* location → struct frame */
    GPtrArray *recent;  /* the frames that are in the present window or the last */
    uint32_t number;
    struct window window;
    struct window last_window;
    uint32_t windows;
    double weight;
    double unseen_squares; /* the sum of weight² × unseen over the windows */
    uint64_t visits;       /* to stacks, so that a frame that recurs in one counts once */
};

struct window_spread *window_spread_new(void)
{
    struct window_spread *self = g_new0(struct window_spread, 1);
    self->rows = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    self->frames = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    self->recent = g_ptr_array_new();
    return self;
}

void window_spread_free(struct window_spread *self)
{
    if (!self)
        return;
    g_ptr_array_unref(self->recent);
    g_hash_table_unref(self->frames);
    g_hash_table_unref(self->rows);
    g_free(self);
}

static void *entry_for(GHashTable *table, uint32_t key, size_t size)
{
    void *entry = g_hash_table_lookup(table, GUINT_TO_POINTER(key));
    if (!entry) {
        entry = g_malloc0(size);
        g_hash_table_insert(table, GUINT_TO_POINTER(key), entry);
    }
    return entry;
}

void window_spread_add(struct window_spread *self, uint32_t row, uint32_t weight)
{
    struct weight_sum *sum = entry_for(self->rows, row, sizeof(*sum));
    sum->weight += weight;
    sum->squares += (double)weight * weight;
    self->window.weight += weight;
}

static void add_to_frames(struct window_spread *self, struct sample stack, const struct weight_sum *sum)
{
    self->visits++;
    for (size_t depth = 0; depth < stack.location_count; depth++) {
        struct frame *frame = entry_for(self->frames, stack.locations[depth], sizeof(*frame));
        if (frame->visit == self->visits)
            continue;
        if (frame->in_window.weight == 0 && frame->in_last_window.weight == 0)
            g_ptr_array_add(self->recent, frame);
        frame->visit = self->visits;
        frame->weight += sum->weight;
        frame->in_window.weight += sum->weight;
        frame->in_window.squares += sum->squares;
    }
}

/* The estimator of successive differences: half the squared change of the share, for the part that was unseen. */
static void compare_windows(struct frame *frame, struct window last, struct window present)
{
    double scale = last.weight * present.weight * (last.unseen + present.unseen) / 4;
    if (scale == 0)
        return;
    double change = frame->in_window.weight / present.weight - frame->in_last_window.weight / last.weight;
    double chance = scale * (frame->in_window.squares / (present.weight * present.weight) +
                             frame->in_last_window.squares / (last.weight * last.weight));
    frame->excess += scale * change * change - chance;
    frame->noise += 2 * chance * chance;
}

static void end_window(struct window_spread *self, const struct profile *profile)
{
    if (self->window.weight == 0)
        return;
    GHashTableIter cursor;
    gpointer row;
    gpointer sum;
    for (g_hash_table_iter_init(&cursor, self->rows); g_hash_table_iter_next(&cursor, &row, &sum);)
        add_to_frames(self, profile_sample(profile, GPOINTER_TO_UINT(row)), sum);
    g_hash_table_remove_all(self->rows);
    for (guint index = self->recent->len; index-- > 0;) {
        struct frame *frame = self->recent->pdata[index];
        compare_windows(frame, self->last_window, self->window);
        frame->in_last_window = frame->in_window;
        frame->in_window = (struct weight_sum){0};
        if (frame->in_last_window.weight == 0)
            g_ptr_array_remove_index_fast(self->recent, index);
    }
    self->windows++;
    self->weight += self->window.weight;
    self->unseen_squares += self->window.weight * self->window.weight * self->window.unseen;
    self->last_window = self->window;
    self->window.weight = 0;
}

void window_spread_set_window(struct window_spread *self, const struct profile *profile, uint32_t window, double duty)
{
    if (window != self->number)
        end_window(self, profile);
    self->number = window;
    self->window.unseen = 1 - duty;
}

double window_spread_dispersion(struct window_spread *self, const struct profile *profile, uint32_t row)
{
    if (self->unseen_squares == 0 && self->window.unseen == 0)
        return 0;
    end_window(self, profile);
    double largest = 0;
    struct sample stack = profile_sample(profile, row);
    for (size_t depth = 0; depth < stack.location_count; depth++) {
        const struct frame *frame = g_hash_table_lookup(self->frames, GUINT_TO_POINTER(stack.locations[depth]));
        if (frame)
            largest = MAX(largest, (frame->excess - CHANCE_DEVIATIONS * sqrt(frame->noise)) / frame->weight);
    }
    /* Few windows may all have missed a change. A lone one counts as a single sample, and n of them as n³. */
    double windows = MAX(self->windows, 1);
    return MARGIN * largest * windows / MAX(windows - 1, 1) +
           self->unseen_squares / MAX(self->weight, 1) / (windows * windows);
}
