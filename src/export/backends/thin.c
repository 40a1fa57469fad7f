/* Every node of the call tree and every label is ranked by the share of the profile that it carries, and only those of
 * the first ranks are kept. A stack ends before its first node that is not, so the callers of what is dropped keep
 * their cumulative values, and samples that have become alike add up. Timestamps go before anything else does. */
#include "export/backends/thin.h"

#include "format/pprof/compression.h"
#include "format/pprof/pprof.h"
#include "profile/copy.h"
#include "profile/labels.h"
#include "util/interner.h"

#include <math.h>

#define NO_PARENT UINT32_MAX
#define LABEL_PARENT (UINT32_MAX - 1)
#define FIRST_MARGIN 0.95
#define FULL_ENOUGH 0.75
#define MOST_REFINEMENTS 5

/* A node of the call tree, or a label. */
struct item {
    uint32_t parent;
    uint32_t name; /* a location, or a label's key */
    int64_t value; /* a label's number, or its text */
};

struct thinner {
    const struct profile *profile;
    const struct fitting *fitting;
    uint32_t placeholder;
    uint32_t timestamp_key;
    uint32_t fixed_key;
    struct interner *items; /* these three are made only if items must go */
    uint32_t *ranks;
    uint32_t *leaves; /* each sample's node, or NO_PARENT */
    GArray *stack;
    GArray *labels;
};

struct weighed {
    double weight;
    uint32_t item;
};

static uint32_t item_of(struct thinner *thinner, uint32_t parent, uint32_t name, int64_t value)
{
    return interner_add(thinner->items, &(struct item){parent, name, value}, sizeof(struct item));
}

static uint32_t item_of_label(struct thinner *thinner, const struct label *label)
{
    return item_of(thinner, LABEL_PARENT, label->key, label->text ? label->text : label->number);
}

static uint32_t parent_of(const struct thinner *thinner, uint32_t item)
{
    return ((const struct item *)interner_get(thinner->items, item, NULL))->parent;
}

/* Samples in a row mostly share the root's end of their stacks. `path` has the nodes of the last one, from its root. */
static uint32_t leaf_of(struct thinner *thinner, const struct sample *sample, const struct sample *last, GArray *path)
{
    size_t count = sample->location_count, shared = 0;
    while (shared < MIN(count, last->location_count) &&
           sample->locations[count - 1 - shared] == last->locations[last->location_count - 1 - shared])
        shared++;
    uint32_t *nodes = (uint32_t *)(void *)g_array_set_size(path, (guint)count)->data;
    uint32_t node = shared ? nodes[shared - 1] : NO_PARENT;
    for (; shared < count; shared++)
        node = nodes[shared] = item_of(thinner, node, sample->locations[count - 1 - shared], 0);
    return node;
}

static void add_weight(const struct thinner *thinner, GArray *weights, uint32_t item, double weight)
{
    while (weights->len < interner_count(thinner->items))
        g_array_append_val(weights, ((struct weighed){0, weights->len}));
    g_array_index(weights, struct weighed, item).weight += weight;
}

/* A caller is numbered before what it calls, so it never ranks after it. */
static int heaviest_first(const void *one, const void *other)
{
    const struct weighed *left = one;
    const struct weighed *right = other;
    if (left->weight != right->weight)
        return left->weight > right->weight ? -1 : 1;
    return left->item < right->item ? -1 : left->item > right->item;
}

/* A sample's weight is the sum over the types of |value| / that type's total, so that units do not matter. */
static void rank_items(struct thinner *thinner)
{
    const struct profile *profile = thinner->profile;
    guint types = profile_types(profile)->len;
    g_autofree double *magnitudes = g_new(double, types);
    for (guint type = 0; type < types; type++)
        magnitudes[type] = MAX(profile_magnitude(profile, type), 1);

    thinner->items = interner_new();
    g_autoptr(GArray) weights = g_array_new(FALSE, FALSE, sizeof(struct weighed));
    g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    thinner->leaves = g_new0(uint32_t, profile_sample_count(profile));
    struct sample last = {0};
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        double weight = 0;
        for (guint type = 0; type < types; type++)
            weight += fabs((double)sample.values[type]) / magnitudes[type];
        thinner->leaves[number] = leaf_of(thinner, &sample, &last, path);
        if (thinner->leaves[number] != NO_PARENT)
            add_weight(thinner, weights, thinner->leaves[number], weight);
        for (size_t index = 0; index < sample.label_count; index++)
            if (sample.labels[index].key != thinner->timestamp_key)
                add_weight(thinner, weights, item_of_label(thinner, &sample.labels[index]), weight);
        last = sample;
    }
    for (uint32_t item = weights->len; item-- > 0;)
        if (parent_of(thinner, item) < LABEL_PARENT)
            add_weight(thinner, weights, parent_of(thinner, item), g_array_index(weights, struct weighed, item).weight);
    g_array_sort(weights, heaviest_first);
    thinner->ranks = g_new(uint32_t, weights->len);
    for (uint32_t rank = 0; rank < weights->len; rank++)
        thinner->ranks[g_array_index(weights, struct weighed, rank).item] = rank;
}

/* How much is kept: all, then all but the timestamps, then that many items. */
#define KEEP_ALL UINT32_MAX
#define KEEP_UNTIMED (UINT32_MAX - 1)

static size_t frames_kept(const struct thinner *thinner, uint32_t number, size_t frames, uint32_t keep)
{
    if (keep >= KEEP_UNTIMED)
        return frames;
    for (uint32_t node = thinner->leaves[number]; frames > 0 && thinner->ranks[node] >= keep; frames--)
        node = parent_of(thinner, node);
    return frames;
}

/* Both give whether they took anything away. */
static bool cut_stack(struct thinner *thinner, uint32_t number, struct sample *sample, uint32_t keep)
{
    size_t max_depth = thinner->fitting->max_depth;
    size_t at_root = frames_kept(thinner, number, sample->location_count, keep);
    size_t at_leaf = 0;
    if (at_root == sample->location_count) {
        if (!max_depth || at_root <= max_depth)
            return false;
        at_root = max_depth / 4;
        at_leaf = max_depth - at_root - 1;
    } else if (max_depth) {
        at_root = MIN(at_root, max_depth - 1);
    }
    const uint32_t *root = sample->locations + sample->location_count - at_root;
    g_array_set_size(thinner->stack, 0);
    g_array_append_vals(thinner->stack, sample->locations, (guint)at_leaf);
    if (at_root == 0 || root[0] != thinner->placeholder)
        g_array_append_val(thinner->stack, thinner->placeholder);
    g_array_append_vals(thinner->stack, root, (guint)at_root);
    sample->locations = &g_array_index(thinner->stack, uint32_t, 0);
    sample->location_count = thinner->stack->len;
    return true;
}

static bool cut_labels(struct thinner *thinner, struct sample *sample, uint32_t keep)
{
    g_array_set_size(thinner->labels, 0);
    for (size_t index = 0; index < sample->label_count; index++) {
        const struct label *label = &sample->labels[index];
        bool kept = label->key == thinner->timestamp_key ? keep == KEEP_ALL
                                                         : keep >= KEEP_UNTIMED || label->key == thinner->fixed_key ||
                                                               thinner->ranks[item_of_label(thinner, label)] < keep;
        if (kept)
            g_array_append_vals(thinner->labels, label, 1);
    }
    bool cut = thinner->labels->len < sample->label_count;
    sample->labels = (const struct label *)(void *)thinner->labels->data;
    sample->label_count = thinner->labels->len;
    return cut;
}

static struct profile *thinned(struct thinner *thinner, uint32_t keep)
{
    struct profile *result = profile_new();
    g_autoptr(Copier) copier = copier_new(result, thinner->profile);
    copier_take_header(copier);
    copier_take_comments(copier);
    uint32_t changed = 0;
    for (uint32_t number = 0; number < profile_sample_count(thinner->profile); number++) {
        struct sample sample = profile_sample(thinner->profile, number);
        bool shorter = cut_stack(thinner, number, &sample, keep);
        changed += cut_labels(thinner, &sample, keep) || shorter;
        copier_add(copier, &sample, NO_ROOT);
    }
    if (changed > 0)
        profile_add_comment(result, COMMENT_THINNED "=%u", changed);
    return result;
}

static double fullness(size_t size, size_t limit)
{
    return limit ? (double)size / (double)limit : 0;
}

/* `excess` is the largest size / limit. NULL if that is over 1, unless this is the `last` attempt. */
static GBytes *attempt(const struct profile *profile, const struct fitting *fitting, bool last, double *excess)
{
    *excess = fullness(profile_sample_count(profile), fitting->max_samples);
    if (*excess > 1 && !last)
        return NULL;
    g_autoptr(GBytes) encoded =
        fitting->encode ? fitting->encode(profile, fitting->context) : pprof_encode_plain(profile);
    *excess = fmax(*excess, fullness(g_bytes_get_size(encoded), fitting->max_encoded_bytes));
    if (*excess > 1 && !last)
        return NULL;
    g_autoptr(GBytes) packed = fitting->pack ? fitting->pack(encoded, fitting->context) : compress_gzip(encoded);
    *excess = fmax(*excess, fullness(g_bytes_get_size(packed), fitting->max_packed_bytes));
    return *excess > 1 && !last ? NULL : g_steal_pointer(&packed);
}

static GBytes *attempt_keeping(struct thinner *thinner, uint32_t keep, double *excess)
{
    g_autoptr(Profile) profile = thinned(thinner, keep);
    return attempt(profile, thinner->fitting, keep == 0, excess);
}

/* Size goes roughly by the items kept, so the first guesses are in proportion, with a margin that is squared at each
 * miss: about ten passes at most. Where a few items make most of the size, the first fit may be far too thin, and is
 * then improved by bisection. */
static GBytes *drop_items(struct thinner *thinner, double excess)
{
    rank_items(thinner);
    GBytes *packed = NULL;
    uint32_t fits = interner_count(thinner->items);
    uint32_t misses = fits;
    double margin = FIRST_MARGIN;
    while (!packed) {
        misses = fits;
        fits = (uint32_t)(fits * margin / excess);
        margin *= margin;
        packed = attempt_keeping(thinner, fits, &excess);
    }
    for (int round = 0; round < MOST_REFINEMENTS && excess < FULL_ENOUGH && misses - fits > 1; round++) {
        uint32_t keep = fits + (misses - fits) / 2;
        double tried;
        GBytes *fuller = attempt_keeping(thinner, keep, &tried);
        if (!fuller) {
            misses = keep;
            continue;
        }
        g_bytes_unref(packed);
        packed = fuller;
        excess = tried;
        fits = keep;
    }
    interner_free(thinner->items);
    g_free(thinner->ranks);
    g_free(thinner->leaves);
    return packed;
}

static bool is_too_deep(const struct profile *profile, size_t max_depth)
{
    for (uint32_t number = 0; max_depth && number < profile_sample_count(profile); number++)
        if (profile_sample(profile, number).location_count > max_depth)
            return true;
    return false;
}

GBytes *thin_to_fit(struct profile *profile, const struct fitting *fitting)
{
    double excess = 0;
    bool too_deep = is_too_deep(profile, fitting->max_depth);
    GBytes *packed = too_deep ? NULL : attempt(profile, fitting, false, &excess);
    if (packed)
        return packed;

    g_autoptr(GArray) stack = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GArray) labels = g_array_new(FALSE, FALSE, sizeof(struct label));
    struct thinner thinner = {.profile = profile, .fitting = fitting, .stack = stack, .labels = labels};
    thinner.placeholder = profile_add_location(profile, FRAME_TRUNCATED, "", 0, 0);
    thinner.fixed_key = fitting->fixed_label ? profile_add_string(profile, fitting->fixed_label) : UINT32_MAX;
    uint32_t strings = profile_string_count(profile);
    thinner.timestamp_key = profile_add_string(profile, LABEL_END_TIMESTAMP);

    if (too_deep)
        packed = attempt_keeping(&thinner, KEEP_ALL, &excess);
    if (!packed && thinner.timestamp_key < strings)
        packed = attempt_keeping(&thinner, KEEP_UNTIMED, &excess);
    return packed ? packed : drop_items(&thinner, excess);
}
