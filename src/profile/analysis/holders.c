#include "profile/analysis/holders.h"

#include "profile/labels.h"

#include <string.h>

enum {
    HEAVY_PART = 3, /* a path is followed while it has one in this many of its root's bytes */
    MANY = 8,       /* objects; also how many each of a holder's own objects may hold in turn */
    MAX_STEPS = 64,
};

struct share {
    uint32_t key; /* a string's number */
    int64_t bytes;
    int64_t objects;
    GArray *samples;
};

struct ranking {
    const struct profile *profile;
    int objects;
    int bytes;
};

bool profile_has_holders(const struct profile *profile)
{
    return profile_find_type(profile, TYPE_HEAP_OBJECTS) >= 0 && profile_find_type(profile, TYPE_HEAP_BYTES) >= 0;
}

static void clear_share(gpointer share)
{
    g_array_unref(((struct share *)share)->samples);
}

static gint by_bytes(gconstpointer first, gconstpointer second)
{
    const struct share *a = first, *b = second;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

/* Groups samples by their frame at that depth from the root, or else those that end just before it by their class. */
static GArray *shares_of(const struct ranking *ranking, const GArray *samples, size_t depth, bool by_class)
{
    const struct profile *profile = ranking->profile;
    g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
    GArray *shares = g_array_new(FALSE, FALSE, sizeof(struct share));
    g_array_set_clear_func(shares, clear_share);
    for (uint32_t index = 0; index < (samples ? samples->len : profile_sample_count(profile)); index++) {
        uint32_t number = samples ? g_array_index(samples, uint32_t, index) : index;
        struct sample sample = profile_sample(profile, number);
        if (by_class ? sample.location_count != depth : sample.location_count <= depth)
            continue;
        const struct label *class = by_class ? profile_find_label(profile, &sample, LABEL_CLASS) : NULL;
        uint32_t key = by_class
                           ? (class ? class->text : 0)
                           : profile_function_at(profile, sample.locations[sample.location_count - 1 - depth])->name;
        guint place = GPOINTER_TO_UINT(g_hash_table_lookup(places, GUINT_TO_POINTER(key)));
        if (!place) {
            g_array_append_vals(shares, &(struct share){key, 0, 0, g_array_new(FALSE, FALSE, sizeof(uint32_t))}, 1);
            place = shares->len;
            g_hash_table_insert(places, GUINT_TO_POINTER(key), GUINT_TO_POINTER(place));
        }
        struct share *share = &g_array_index(shares, struct share, place - 1);
        share->bytes += sample.values[ranking->bytes];
        share->objects += sample.values[ranking->objects];
        g_array_append_val(share->samples, number);
    }
    g_array_sort(shares, by_bytes);
    return shares;
}

/* A step of the heaviest path, and the heaviest class among the objects that it leads to directly. */
struct level {
    uint32_t step;
    uint32_t class;
    int64_t objects;
    int64_t bytes;
};

/* A program's own classes come before the buffers and caches behind them, whose names are in brackets. */
static struct level level_of(const struct ranking *ranking, const struct share *step, size_t depth)
{
    g_autoptr(GArray) classes = shares_of(ranking, step->samples, depth + 1, true);
    struct level level = {.step = step->key};
    bool named = false;
    for (guint index = 0; index < classes->len; index++) {
        const struct share *class = &g_array_index(classes, struct share, index);
        bool has_name = profile_string(ranking->profile, class->key)[0] != '(';
        if (index == 0 || (has_name && !named && class->objects * MANY >= level.objects)) {
            level.class = class->key;
            level.objects = class->objects;
            named = has_name;
        }
        level.bytes += class->bytes;
    }
    return level;
}

static size_t heaviest_path(const struct ranking *ranking, const struct share *root, struct level *levels)
{
    g_autoptr(GArray) steps = NULL;
    size_t count = 0;
    for (const struct share *step = root; count < MAX_STEPS && step->bytes >= root->bytes / HEAVY_PART;) {
        levels[count] = level_of(ranking, step, count);
        GArray *next = shares_of(ranking, step->samples, ++count, false);
        g_clear_pointer(&steps, g_array_unref);
        steps = next;
        if (steps->len == 0)
            break;
        step = &g_array_index(steps, struct share, 0);
    }
    return count;
}

/* The first level with about as many objects as any, or if all have few, the largest. */
static size_t telling_level(const struct level *levels, size_t count)
{
    size_t most = 0, largest = 0;
    for (size_t index = 1; index < count; index++) {
        most = levels[index].objects > levels[most].objects ? index : most;
        largest = levels[index].bytes > levels[largest].bytes ? index : largest;
    }
    size_t first = 0;
    while (first < most && (levels[first].objects < MANY || levels[first].objects < levels[most].objects / MANY))
        first++;
    return levels[most].objects < MANY ? largest : first;
}

static struct holder holder_of(const struct ranking *ranking, const struct share *root)
{
    const struct profile *profile = ranking->profile;
    struct level levels[MAX_STEPS] = {{0}};
    size_t chosen = telling_level(levels, heaviest_path(ranking, root, levels));
    GString *steps = g_string_new(NULL);
    for (size_t index = 1; index <= chosen; index++)
        g_string_append_printf(steps, "%s%s", index > 1 ? " " : "", profile_string(profile, levels[index].step));
    return (struct holder){
        .root = profile_string(profile, root->key),
        .bytes = root->bytes,
        .objects = root->objects,
        .class = profile_string(profile, levels[chosen].class),
        .count = levels[chosen].objects,
        .steps = g_string_free(steps, steps->len == 0 || strcmp(steps->str, FRAME_ELEMENT) == 0),
    };
}

static void clear_holder(gpointer holder)
{
    g_free(((struct holder *)holder)->steps);
}

GArray *holders_rank(const struct profile *profile, const GArray *samples, guint most)
{
    struct ranking ranking = {profile, profile_find_type(profile, TYPE_HEAP_OBJECTS),
                              profile_find_type(profile, TYPE_HEAP_BYTES)};
    g_autoptr(GArray) roots = shares_of(&ranking, samples, 0, false);
    GArray *holders = g_array_new(FALSE, FALSE, sizeof(struct holder));
    g_array_set_clear_func(holders, clear_holder);
    for (guint index = 0; index < MIN(roots->len, most) && g_array_index(roots, struct share, index).bytes > 0;
         index++) {
        struct holder holder = holder_of(&ranking, &g_array_index(roots, struct share, index));
        g_array_append_val(holders, holder);
    }
    return holders;
}
