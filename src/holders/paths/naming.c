#include "holders/paths/naming.h"

#include "profile/labels.h"
#include "ruby/symbols/names.h"
#include "ruby/symbols/object_labels.h"

enum {
    MAX_FRAMES = 64,
    MAX_SUPERCLASSES = 64,
    DESCRIPTION_KEY = 1 << 16, /* above the placeholders' */
};

#define UNKNOWN_NAME "?"
#define FRAME_INTERNAL "(internal)"

/* A path's stack is its frame on top of another path's. */
struct named_path {
    uint32_t below; /* a path */
    uint32_t location;
    uint32_t root; /* a location plus 1, which comes between the two; or 0 */
};

struct namer {
    const struct claims *claims;
    struct scanner *scanner;
    struct ruby_process *process;
    struct profile *profile;
    struct names *names;
    GHashTable *symbols; /* texts by serial number */
    char **owners;       /* by path */
    struct named_path *paths;
    struct label (*kind_labels)[2];
};

static const char *const PLAIN_STEPS[STEP_COUNT] = {
    [VIA_ELEMENT] = FRAME_ELEMENT, [VIA_KEY] = "(key)",
    [VIA_DEFAULT] = "(default)",   [VIA_CLASS] = "(class)",
    [VIA_SELF] = "self",           [VIA_CLOSURE] = "(closure)",
    [VIA_CODE] = "(code)",         [VIA_TEMPORARY] = "(temporary)",
    [VIA_MAIN] = "main",           [VIA_NATIVE] = "(native data)",
    [VIA_REPEAT] = "(repeated)",   [VIA_THREAD] = "Thread.current",
    [VIA_DEEPER] = "(deeper)",
};

static const char *const VM_ROOTS[VM_ROOT_COUNT] = {
    [VM_ROOT_OTHER] = "(Ruby VM)",   [VM_ROOT_SYMBOLS] = "(symbol table)", [VM_ROOT_FINALIZERS] = "(finalizers)",
    [VM_ROOT_AT_EXIT] = "(at_exit)", [VM_ROOT_INBOX] = "(Ractor inbox)",
};

static const struct path *path_at(const struct namer *namer, uint32_t path)
{
    return &VECTOR_AT(namer->claims->paths, struct path, path);
}

static void learn(struct namer *namer)
{
    struct description *description = &namer->scanner->walk->description;
    description->key = DESCRIPTION_KEY;
    names_learn(namer->names, namer->process, description, sizeof(*description));
}

/* NULL if it is no string. */
static char *text_of(struct namer *namer, uint64_t string)
{
    struct walk *walk = namer->scanner->walk;
    walk_begin_description(walk, RECORD_CLASS);
    if (!walk_copy_string(walk, string, TEXT_NAME))
        return NULL;
    learn(namer);
    return g_strdup(names_text(namer->names, DESCRIPTION_KEY, RECORD_CLASS));
}

/* NULL for a name that Ruby keeps to itself. */
static const char *symbol_text(struct namer *namer, uint64_t serial)
{
    gpointer text = NULL;
    if (serial && !g_hash_table_lookup_extended(namer->symbols, GSIZE_TO_POINTER(serial), NULL, &text)) {
        text = text_of(namer, walk_symbol_name(namer->scanner->walk, serial));
        g_hash_table_insert(namer->symbols, GSIZE_TO_POINTER(serial), text);
    }
    return text;
}

static const char *name_in(struct namer *namer, uint32_t label)
{
    const char *text = symbol_text(namer, label_number(label));
    return text ? text : UNKNOWN_NAME;
}

static char *class_name(struct namer *namer, uint64_t class)
{
    namer->scanner->walk->faults = 0;
    return text_of(namer, walk_class_path(namer->scanner->walk, class));
}

static uint64_t real_superclass(struct namer *namer, uint64_t class)
{
    return walk_real_class(namer->scanner->walk, superclass_of(namer->scanner->walk, class));
}

/* A class without a name goes by the nearest superclass that has one. */
static char *kind_name(struct namer *namer, const struct kind *kind)
{
    uint64_t class = kind->class;
    for (uint32_t step = 0; class && step < MAX_SUPERCLASSES; step++, class = real_superclass(namer, class)) {
        g_autofree char *name = class_name(namer, class);
        if (name)
            return step == 0 ? g_steal_pointer(&name) : g_strdup_printf("(anonymous %s)", name);
    }
    g_autofree char *builtin = object_builtin_class(namer->scanner->layout, kind->type, kind->imemo);
    return builtin[0] == '(' ? g_steal_pointer(&builtin) : g_strdup_printf("(internal %s)", builtin);
}

/* A struct's class or a superclass has them in the hidden ivar __members__. */
static const char *member_name(struct namer *namer, uint32_t label)
{
    const struct graph *graph = namer->scanner->graph;
    struct walk *walk = namer->scanner->walk;
    uint64_t class = graph_kind(graph, label_number(label) >> MEMBER_INDEX_BITS)->class;
    for (uint32_t step = 0; class && step < MAX_SUPERCLASSES; step++, class = real_superclass(namer, class)) {
        for (struct edge edge = graph_edges(graph, graph_node_at(graph, class)); edge_next(&edge);) {
            if (label_step(edge.label) != VIA_IVAR || !edge.target ||
                strcmp(name_in(namer, edge.label), "__members__") != 0)
                continue;
            uint64_t index = label_number(label) & ((1U << MEMBER_INDEX_BITS) - 1);
            return symbol_text(
                namer, serial_of_any_symbol(walk, walk_array_entry(walk, graph_address_of(graph, edge.target), index)));
        }
    }
    return NULL;
}

/* An owner's path has the constant that led to it, and the owner of that. It is named before the paths below it. */
static char *constant_name(struct namer *namer, uint32_t owner, uint32_t label)
{
    bool in_object = path_at(namer, owner)->parent == 0;
    return g_strconcat(in_object ? "" : namer->owners[owner], in_object ? "" : "::", name_in(namer, label), NULL);
}

static char *owner_name(struct namer *namer, const struct path *path)
{
    char *name = class_name(namer, graph_address_of(namer->scanner->graph, path->source));
    if (name || path->parent == 0)
        return name ? name : g_strdup("Object");
    g_autofree char *whole = constant_name(namer, path->parent, path->label);
    return g_utf8_substring(whole, 0, MIN(g_utf8_strlen(whole, -1), TEXT_MAX_BYTES));
}

/* The step by itself. */
static char *step_text(struct namer *namer, uint32_t label)
{
    enum step step = label_step(label);
    const char *name;
    switch (step) {
    case VIA_CONSTANT:
        return g_strconcat("::", name_in(namer, label), NULL);
    case VIA_IVAR:
    case VIA_GLOBAL:
    case VIA_LOCAL:
        name = symbol_text(namer, label_number(label));
        return g_strdup(!name || (step == VIA_IVAR && g_str_has_prefix(name, "__")) ? FRAME_INTERNAL : name);
    case VIA_FIBER_LOCAL:
        return g_strdup_printf("[:%s]", name_in(namer, label));
    case VIA_THREAD_VARIABLE:
        return g_strdup_printf(".thread_variable_get(:%s)", name_in(namer, label));
    case VIA_FIBER_STORAGE:
        return g_strdup_printf("Fiber[:%s]", name_in(namer, label));
    case VIA_RACTOR_LOCAL:
        return g_strdup_printf("Ractor.current[:%s]", name_in(namer, label));
    case VIA_MEMBER:
        name = member_name(namer, label);
        return name ? g_strconcat(".", name, NULL) : g_strdup(PLAIN_STEPS[VIA_ELEMENT]);
    case VIA_VM:
        return g_strdup(VM_ROOTS[label_number(label)]);
    default:
        return g_strdup(PLAIN_STEPS[step] ? PLAIN_STEPS[step] : FRAME_INTERNAL);
    }
}

/* The root that a variable of a class, a thread or `main` makes with its owner, or NULL. */
static char *root_text(struct namer *namer, const struct path *path, const char *text)
{
    enum step step = label_step(path->label), above = label_step(path_at(namer, path->parent)->label);
    if (above != VIA_OWNER && above != VIA_THREAD && above != VIA_MAIN)
        return NULL;
    const char *owner = above == VIA_OWNER ? namer->owners[path->parent] : PLAIN_STEPS[above];
    if (step == VIA_CONSTANT && above == VIA_OWNER)
        return constant_name(namer, path->parent, path->label);
    if (step == VIA_IVAR && text[0] == '@')
        return g_strconcat(owner, ".", text, NULL);
    if (step == VIA_FIBER_LOCAL || step == VIA_THREAD_VARIABLE)
        return g_strconcat(owner, text, NULL);
    return step == VIA_FIBER_STORAGE ? g_strdup(text) : NULL;
}

static uint32_t location_of(struct namer *namer, const char *text)
{
    return profile_add_location(namer->profile, text, "", 0, 0);
}

static uint32_t method_location(struct namer *namer, uint32_t label)
{
    struct walk *walk = namer->scanner->walk;
    size_t length;
    const struct frame_code *code = interner_get(namer->scanner->graph->frames, label_number(label) - 1, &length);
    walk->frame = (struct frame_identity){code->iseq, code->iseq ? PC_UNKNOWN : 0, code->method_entry};
    if ((code->method_entry && !walk_load_method(walk, code->method_entry)) || !walk_describe_frame(walk))
        return location_of(namer, FRAME_UNKNOWN);
    learn(namer);
    const struct ruby_frame *frame = names_frame(namer->names, DESCRIPTION_KEY);
    return profile_add_location(namer->profile, frame->name, frame->file, frame->first_line, frame->first_line);
}

static struct named_path name_path(struct namer *namer, uint32_t number)
{
    const struct path *path = path_at(namer, number);
    enum step step = label_step(path->label);
    if (step == VIA_OWNER) {
        namer->owners[number] = owner_name(namer, path);
        return (struct named_path){.location = location_of(namer, namer->owners[number])};
    }
    if (step == VIA_FRAME)
        return (struct named_path){label_step(path_at(namer, path->parent)->label) == VIA_THREAD ? 0 : path->parent,
                                   method_location(namer, path->label), 0};
    if (step == VIA_MACHINE_STACK)
        return (struct named_path){0, location_of(namer, "(C stack)"), location_of(namer, FRAME_NATIVE_HOLDER) + 1};
    if (step == VIA_NATIVE && path->parent == 0) {
        uint32_t root = location_of(namer, FRAME_NATIVE_HOLDER);
        if (label_number(path->label) == 0)
            return (struct named_path){.location = root};
        g_autofree char *wrapper = kind_name(namer, graph_kind(namer->scanner->graph, label_number(path->label)));
        return (struct named_path){0, location_of(namer, wrapper), root + 1};
    }
    g_autofree char *text = step_text(namer, path->label);
    g_autofree char *root = root_text(namer, path, text);
    return (struct named_path){root ? 0 : path->parent, location_of(namer, root ? root : text), 0};
}

static void add_tally(struct namer *namer, const struct tally *tally, struct label *labels, size_t shared_count)
{
    struct label *own = namer->kind_labels[tally->kind];
    if (!own[0].key) {
        const struct kind *kind = graph_kind(namer->scanner->graph, tally->kind);
        g_autofree char *name = kind_name(namer, kind);
        own[0] = profile_text_label(namer->profile, LABEL_CLASS, name);
        own[1] =
            profile_text_label(namer->profile, LABEL_VM_TYPE, object_type_name(namer->scanner->layout, kind->type));
    }
    memcpy(labels + shared_count, own, sizeof(*namer->kind_labels));
    uint32_t locations[MAX_FRAMES];
    size_t count = 0;
    for (uint32_t path = tally->path; path && count + 1 < MAX_FRAMES; path = namer->paths[path].below) {
        locations[count++] = namer->paths[path].location;
        if (namer->paths[path].root)
            locations[count++] = namer->paths[path].root - 1;
    }
    int64_t values[] = {(int64_t)tally->objects, (int64_t)MIN(tally->bytes, UINT64_C(1) << 44)};
    profile_add_sample(namer->profile, &(struct sample){locations, count, labels, shared_count + 2, values});
}

static bool may_go_on(struct scanner *scanner)
{
    if (scanner->blocks->count > MAX_BLOCKS * 3 / 4)
        blocks_forget(scanner->blocks);
    return read_budget_holds(scanner->graph->budget);
}

void naming_add_samples(const struct claims *claims, struct scanner *scanner, struct ruby_process *process,
                        const struct label *shared, size_t shared_count, struct profile *profile)
{
    size_t path_count = claims->paths.length;
    g_autoptr(Names) names = names_new();
    g_autoptr(GHashTable) symbols = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GPtrArray) owners = g_ptr_array_new_with_free_func(g_free);
    g_autofree struct named_path *paths = g_new0(struct named_path, path_count);
    g_autofree void *kind_labels = g_new0(struct label, 2 * scanner->graph->kinds.length);
    g_ptr_array_set_size(owners, (gint)path_count);
    struct namer namer = {claims, scanner,    process, profile, names, symbols, (char **)owners->pdata,
                          paths,  kind_labels};
    blocks_forget(scanner->blocks);
    for (uint32_t number = 1; number < path_count && may_go_on(scanner); number++)
        paths[number] = name_path(&namer, number);

    struct label labels[MAX_SHARED_LABELS + 2];
    for (size_t index = 0; index < shared_count; index++)
        labels[index] = shared[index];
    for (size_t index = 0; index < claims->tallies.length && may_go_on(scanner); index++)
        add_tally(&namer, &VECTOR_AT(claims->tallies, struct tally, index), labels, shared_count);
}
