/* Stacks share their roots, so they go to the page as a tree, in which a node is a frame under its caller's node.
 * A row gives the values of the samples that end at one node and have the same labels. */
#include "format/page.h"
#include "profile/labels.h"
#include "profile/provenance.h"
#include "util/interner.h"

#include <string.h>

static const char *const KINDS[] = {
    [PROVENANCE_APP] = "app", [PROVENANCE_GEM] = "gem",    [PROVENANCE_CORE] = "core",
    [PROVENANCE_GC] = "gc",   [PROVENANCE_NONE] = "other",
};

struct builder {
    uint32_t type_count;
    bool comparing;
    struct interner *frame_keys;
    struct interner *file_keys;
    struct interner *group_keys;
    struct interner *nodes; /* of a parent and a frame */
    struct interner *rows;  /* of a node and a group */
    GArray *values;         /* of uint64_t, `type_count` for each row */
    json_t *frames;
    json_t *files;
    json_t *groups;
};

static uint32_t file_number(struct builder *builder, const char *path)
{
    uint32_t number = interner_add(builder->file_keys, path, strlen(path));
    if (number == json_array_size(builder->files))
        json_array_append_new(builder->files, page_text(path));
    return number;
}

/* The file's own name tells one `<top (required)>` from another, and still lets two releases' folders merge. */
static uint32_t frame_number(struct builder *builder, const struct profile *profile, const struct function *function)
{
    const char *name = profile_string(profile, function->name);
    enum provenance kind = provenance_of(profile, function, NULL);
    const char *path = provenance_own_file(profile, function);
    const char *slash = strrchr(path, '/');

    g_autoptr(GString) key = g_string_new(name);
    if (!builder->comparing)
        g_string_append(g_string_append_c(key, '\0'), slash ? slash + 1 : path);
    uint32_t number = interner_add(builder->frame_keys, key->str, key->len);
    if (number == json_array_size(builder->frames))
        json_array_append_new(builder->frames,
                              json_pack("[o I i s]", page_text(name[0] ? name : "(unnamed)"),
                                        (json_int_t)file_number(builder, path), function->first_line, KINDS[kind]));
    return number;
}

static uint32_t group_number(struct builder *builder, const struct page_source *source, const struct sample *sample,
                             GString *key)
{
    char digits[4][LABEL_DIGITS];
    const struct profile *profile = source->profile;
    const char *pid = builder->comparing ? "" : profile_find_text(profile, sample, LABEL_PID, digits[0]);
    const char *title = profile_find_text(profile, sample, LABEL_PROCESS_NAME, digits[1]);
    const char *thread = profile_find_text(profile, sample, LABEL_THREAD_NAME, digits[2]);
    const char *state = profile_find_text(profile, sample, LABEL_STATE, digits[3]);
    if (!thread[0])
        thread = profile_find_text(profile, sample, LABEL_THREAD_ID, digits[2]);

    g_string_printf(key, "%p%c%s%c%s%c%s%c%s", (const void *)source, 0, pid, 0, title, 0, thread, 0, state);
    uint32_t number = interner_add(builder->group_keys, key->str, key->len);
    if (number == json_array_size(builder->groups)) {
        g_autofree char *process = g_strconcat(pid, pid[0] && title[0] ? " " : "", title, NULL);
        json_array_append_new(builder->groups,
                              json_pack("{so so so sf sb}", "process", page_text(process), "thread", page_text(thread),
                                        "state", page_text(state), "scale", source->scale, "base", source->base));
    }
    return number;
}

static uint32_t pair_number(struct interner *pairs, uint32_t first, uint32_t second)
{
    return interner_add(pairs, (const uint32_t[]){first, second}, 2 * sizeof(uint32_t));
}

/* A stack's new nodes are numbered in a row, so the next one is most often the child, and is cheaper than a search. */
static uint32_t child_number(struct interner *nodes, uint32_t parent, uint32_t frame)
{
    const uint32_t *next = parent + 1 < interner_count(nodes) ? interner_get(nodes, parent + 1, NULL) : NULL;
    return next && next[0] == parent && next[1] == frame ? parent + 1 : pair_number(nodes, parent, frame);
}

static bool has_value(const int64_t *values, uint32_t count)
{
    for (uint32_t type = 0; type < count; type++)
        if (values[type] > 0)
            return true;
    return false;
}

static void add_source(struct builder *builder, const struct page_source *source)
{
    const struct profile *profile = source->profile;
    g_autofree uint32_t *frames = g_new0(uint32_t, profile_function_count(profile)); /* 0, the root's, until known */
    g_autoptr(GString) key = g_string_new(NULL);
    for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        const int64_t *values = sample.values + source->first_type;
        if (!has_value(values, builder->type_count))
            continue;
        uint32_t node = 0;
        for (size_t depth = sample.location_count; depth-- > 0;) {
            uint32_t function = profile_location(profile, sample.locations[depth])->function;
            if (!frames[function])
                frames[function] = frame_number(builder, profile, profile_function(profile, function));
            node = child_number(builder->nodes, node, frames[function]);
        }
        size_t row = pair_number(builder->rows, node, group_number(builder, source, &sample, key));
        g_array_set_size(builder->values, interner_count(builder->rows) * builder->type_count);
        for (uint32_t type = 0; type < builder->type_count; type++)
            g_array_index(builder->values, uint64_t, row * builder->type_count + type) +=
                (uint64_t)MAX(values[type], 0);
    }
}

/* Five bits to a character, lowest first. The upper half of the digits says that more follow. */
static void add_number(GString *text, uint64_t number)
{
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    for (; number >= 32; number /= 32)
        g_string_append_c(text, DIGITS[32 + number % 32]);
    g_string_append_c(text, DIGITS[number]);
}

/* For each, how far back its parent is, and its frame. */
static json_t *pack_nodes(const struct builder *builder)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (uint32_t node = 0; node < interner_count(builder->nodes); node++) {
        const uint32_t *pair = interner_get(builder->nodes, node, NULL);
        add_number(text, node - pair[0]);
        add_number(text, pair[1]);
    }
    return json_stringn_nocheck(text->str, text->len);
}

/* For each, its node, its group and its values. */
static json_t *pack_rows(const struct builder *builder)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (uint32_t row = 0; row < interner_count(builder->rows); row++) {
        const uint32_t *pair = interner_get(builder->rows, row, NULL);
        add_number(text, pair[0]);
        add_number(text, pair[1]);
        for (size_t type = 0; type < builder->type_count; type++)
            add_number(text, g_array_index(builder->values, uint64_t, (size_t)row * builder->type_count + type));
    }
    return json_stringn_nocheck(text->str, text->len);
}

/* The root is node 0 and frame 0. No other frame's key is two NULs. */
static void add_root(struct builder *builder)
{
    interner_add(builder->frame_keys, "\0", 2);
    json_array_append_new(builder->frames, json_pack("[s I i s]", "all", (json_int_t)file_number(builder, ""), 0,
                                                     KINDS[PROVENANCE_NONE]));
    pair_number(builder->nodes, 0, 0);
}

json_t *page_stacks(const struct page_source *sources, size_t source_count, uint32_t type_count, bool comparing)
{
    struct builder builder = {
        .type_count = type_count,
        .comparing = comparing,
        .frame_keys = interner_new(),
        .file_keys = interner_new(),
        .group_keys = interner_new(),
        .nodes = interner_new(),
        .rows = interner_new(),
        .values = g_array_new(FALSE, TRUE, sizeof(uint64_t)),
        .frames = json_array(),
        .files = json_array(),
        .groups = json_array(),
    };
    add_root(&builder);
    for (size_t index = 0; index < source_count; index++)
        add_source(&builder, &sources[index]);
    json_t *stacks =
        json_pack("{so so so sI so sI so}", "frames", builder.frames, "files", builder.files, "groups", builder.groups,
                  "nodeCount", (json_int_t)interner_count(builder.nodes), "nodes", pack_nodes(&builder), "rowCount",
                  (json_int_t)interner_count(builder.rows), "rows", pack_rows(&builder));
    interner_free(builder.frame_keys);
    interner_free(builder.file_keys);
    interner_free(builder.group_keys);
    interner_free(builder.nodes);
    interner_free(builder.rows);
    g_array_unref(builder.values);
    return stacks;
}
