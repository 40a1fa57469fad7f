#include "holders/paths/claims.h"

#include "walk/reading.h"

enum {
    MAX_DEPTH = 48,
    MAX_PATHS = 1 << 19, /* beyond these, only roots get paths of their own */
    CHECKED_EVERY = 1 << 16,
};

#define NAMED_STEPS (STEP_BIT(VIA_MEMBER + 1) - STEP_BIT(VIA_CONSTANT))
#define DATA_STEPS \
    (NAMED_STEPS | STEP_BIT(VIA_ELEMENT) | STEP_BIT(VIA_KEY) | STEP_BIT(VIA_DEFAULT) | STEP_BIT(VIA_PART) | \
     STEP_BIT(VIA_SELF) | STEP_BIT(VIA_CLOSURE))
#define VARIABLE_STEPS (STEP_BIT(VIA_LOCAL) | STEP_BIT(VIA_ENVIRONMENT) | STEP_BIT(VIA_PART))
#define VALUE_STEPS (VARIABLE_STEPS | STEP_BIT(VIA_SELF) | STEP_BIT(VIA_TEMPORARY))
#define CODE_STEPS (DATA_STEPS | STEP_BIT(VIA_INTERNAL) | STEP_BIT(VIA_CLASS) | STEP_BIT(VIA_CODE))

static const struct stage {
    uint32_t steps;
    uint32_t frame_steps;
} STAGES[] = {
    {DATA_STEPS, 0},
    {DATA_STEPS, VARIABLE_STEPS},
    {DATA_STEPS | STEP_BIT(VIA_INTERNAL), VALUE_STEPS},
    {CODE_STEPS, VALUE_STEPS},
    {CODE_STEPS | STEP_BIT(VIA_VM), UINT32_MAX},
    {UINT32_MAX, UINT32_MAX},
};

struct search {
    struct graph *graph;
    const struct ruby_layout *layout;
    struct claims claims;
    struct number_map children;
    struct number_map tally_numbers;
    struct vector level; /* nodes, whose edges are being followed */
    struct vector next_level;
    struct vector deferred; /* nodes with edges for a later stage */
};

static struct path *path_at(const struct search *search, uint32_t path)
{
    return &VECTOR_AT(search->claims.paths, struct path, path);
}

static uint32_t add_path(struct search *search, uint32_t parent, uint32_t label, uint32_t source)
{
    uint32_t depth = path_at(search, parent)->depth + 1;
    *(struct path *)vector_add(&search->claims.paths, 1) = (struct path){parent, label, source, depth, 0};
    return (uint32_t)search->claims.paths.length - 1;
}

static uint64_t child_key(uint32_t parent, uint32_t label, uint32_t source)
{
    return mix(mix(0, (uint64_t)parent << 32 | label), source);
}

/* The path that stands for all that is below `parent` in some way. */
static uint32_t summary_path(struct search *search, uint32_t parent, enum step step)
{
    uint64_t key = child_key(parent, label_of(step, 0), 0);
    uint32_t path = number_map_get(&search->children, key);
    if (!path) {
        path = add_path(search, parent, label_of(step, 0), 0);
        number_map_set(&search->children, key, path);
    }
    return path;
}

/* In a list or a tree, one variable of one class comes up again and again. */
static uint32_t new_child(struct search *search, uint32_t parent, uint32_t label, uint32_t source)
{
    const struct path *above = path_at(search, parent);
    enum step step = label_step(label), last = label_step(above->label);
    bool is_vague = step == VIA_CLASS || step == VIA_CODE || step == VIA_INTERNAL;
    if (last == VIA_DEEPER || (is_vague && (last == VIA_CODE || last == step)) || (step == VIA_NATIVE && last == step))
        return parent;
    for (uint32_t path = parent; path && (STEP_BIT(step) & NAMED_STEPS); path = path_at(search, path)->parent)
        if (path_at(search, path)->label == label && path_at(search, path)->source == source)
            return summary_path(search, path, VIA_REPEAT);
    if (above->depth >= MAX_DEPTH || (above->depth > 2 && search->claims.paths.length >= MAX_PATHS))
        return summary_path(search, parent, VIA_DEEPER);
    return add_path(search, parent, label, source);
}

G_ALWAYS_INLINE static inline uint32_t child_path(struct search *search, uint32_t parent, uint32_t label, uint32_t kind)
{
    enum step step = label_step(label);
    if (step == VIA_PART || step == VIA_ENVIRONMENT)
        return parent;
    uint32_t source = STEP_BIT(step) & NAMED_STEPS ? kind : 0;
    uint64_t key = child_key(parent, label, source);
    uint32_t path = number_map_get(&search->children, key);
    if (!path) {
        path = new_child(search, parent, label, source);
        number_map_set(&search->children, key, path);
    }
    return path;
}

static inline struct tally *tally_for(struct search *search, uint32_t path, uint32_t kind)
{
    struct vector *tallies = &search->claims.tallies;
    uint32_t *number = &path_at(search, path)->last_tally;
    if (!*number || VECTOR_AT(*tallies, struct tally, *number - 1).kind != kind) {
        uint64_t key = (uint64_t)path << 32 | kind;
        *number = number_map_get(&search->tally_numbers, key);
        if (!*number) {
            *(struct tally *)vector_add(tallies, 1) = (struct tally){path, kind, 0, 0};
            *number = (uint32_t)tallies->length;
            number_map_set(&search->tally_numbers, key, *number);
        }
    }
    return &VECTOR_AT(*tallies, struct tally, *number - 1);
}

static bool is_unclaimed(const struct graph *graph, uint32_t number)
{
    const struct node *node = graph_node(graph, number);
    return (node->state & (NODE_CLAIMED | NODE_REACHED)) == NODE_REACHED && !node_is_free(node);
}

G_ALWAYS_INLINE static inline void claim(struct search *search, uint32_t number, uint32_t path, struct vector *queue)
{
    struct node *node = graph_node(search->graph, number);
    struct tally *tally = tally_for(search, path, node_kind(search->graph, node));
    node->state = NODE_CLAIMED | path;
    /* The first of its kind on a path speaks for the rest in keeping their class. */
    if (node->edges || tally->objects == 0)
        vector_push(queue, number);
    tally->objects++;
    tally->bytes += node_bytes(search->graph, node);
}

static uint32_t path_of_edge(struct search *search, const struct node *source, const struct edge *edge)
{
    uint32_t path = source->state & ~NODE_CLAIMED;
    if (edge->frame)
        path = child_path(search, path, edge->frame, 0);
    return child_path(search, path, edge->label, node_kind(search->graph, source));
}

static void expand(struct search *search, uint32_t number, struct stage stage)
{
    const struct graph *graph = search->graph;
    const struct node *source = graph_node(graph, number);
    bool defers = false;
    uint32_t label = 0, frame = 0, path = 0;
    for (struct edge edge = graph_edges(graph, number); edge_next(&edge);) {
        if (!is_unclaimed(graph, edge.target))
            continue;
        if (!((edge.frame ? stage.frame_steps : stage.steps) & STEP_BIT(label_step(edge.label)))) {
            defers = true;
            continue;
        }
        if (edge.label != label || edge.frame != frame)
            path = path_of_edge(search, source, &edge);
        label = edge.label;
        frame = edge.frame;
        claim(search, edge.target, path, &search->next_level);
    }
    struct edge class = {.label = label_of(VIA_CLASS, 0), .target = node_class(graph, source)};
    if (is_unclaimed(graph, class.target) && (stage.steps & STEP_BIT(VIA_CLASS)))
        claim(search, class.target, path_of_edge(search, source, &class), &search->next_level);
    if (defers || is_unclaimed(graph, class.target))
        vector_push(&search->deferred, number);
}

static void take_over(struct vector *to, struct vector *from)
{
    struct vector spare = *to;
    *to = *from;
    *from = spare;
    from->length = 0;
}

static void run_stage(struct search *search, struct stage stage)
{
    for (uint64_t count = 1; search->level.length > 0; take_over(&search->level, &search->next_level)) {
        for (size_t index = 0; index < search->level.length; index++, count++) {
            if (count % CHECKED_EVERY == 0 && !read_budget_holds(search->graph->budget))
                return;
            graph_prefetch(search->graph, &VECTOR_AT(search->level, uint32_t, index), search->level.length - index);
            expand(search, VECTOR_AT(search->level, uint32_t, index), stage);
        }
    }
}

static void claim_owner(struct search *search, uint32_t number)
{
    uint32_t type = graph_kind(search->graph, node_kind(search->graph, graph_node(search->graph, number)))->type;
    if (is_unclaimed(search->graph, number) &&
        (type == search->layout->type_class || type == search->layout->type_module))
        claim(search, number, add_path(search, 0, label_of(VIA_OWNER, 0), number), &search->level);
}

/* The classes that constants lead to from Object. One whose constant was removed is an object like any other. */
static void claim_owners(struct search *search)
{
    for (struct edge edge = graph_edges(search->graph, NODE_ROOTS); edge_next(&edge);)
        if (label_step(edge.label) == VIA_OBJECT_CLASS)
            claim_owner(search, edge.target);
    for (size_t index = 0; index < search->level.length; index++) {
        uint32_t owner = VECTOR_AT(search->level, uint32_t, index);
        for (struct edge edge = graph_edges(search->graph, owner); edge_next(&edge);) {
            size_t count = search->claims.paths.length;
            if (label_step(edge.label) == VIA_CONSTANT)
                claim_owner(search, edge.target);
            if (search->claims.paths.length > count) {
                struct path *path = path_at(search, (uint32_t)count);
                path->parent = graph_node(search->graph, owner)->state & ~NODE_CLAIMED;
                path->label = label_of(VIA_OWNER, label_number(edge.label));
            }
        }
    }
}

/* A living thread, its fibers and its frames' variables are their own, whoever else refers to them. */
static void claim_threads(struct search *search)
{
    const struct graph *graph = search->graph;
    size_t first = search->level.length;
    for (struct edge edge = graph_edges(graph, NODE_ROOTS); edge_next(&edge);)
        if ((label_step(edge.label) == VIA_THREAD || label_step(edge.label) == VIA_MAIN) &&
            is_unclaimed(graph, edge.target))
            claim(search, edge.target, child_path(search, 0, edge.label, 0), &search->level);
    for (size_t index = first; index < search->level.length; index++) {
        uint32_t number = VECTOR_AT(search->level, uint32_t, index);
        for (struct edge edge = graph_edges(graph, number); edge_next(&edge);) {
            enum step step = label_step(edge.label);
            if ((edge.frame ? step == VIA_ENVIRONMENT : step == VIA_PART) && is_unclaimed(graph, edge.target))
                claim(search, edge.target, path_of_edge(search, graph_node(graph, number), &edge),
                      edge.frame ? &search->deferred : &search->level);
        }
    }
}

struct claims claims_make(struct graph *graph, const struct ruby_layout *layout)
{
    struct read_budget *budget = graph->budget;
    struct vector nodes = VECTOR_OF(uint32_t, budget);
    struct search search = {graph,
                            layout,
                            {VECTOR_OF(struct path, budget), VECTOR_OF(struct tally, budget)},
                            number_map_new(budget),
                            number_map_new(budget),
                            nodes,
                            nodes,
                            nodes};
    vector_add(&search.claims.paths, 1);
    graph_node(graph, NODE_NONE)->state = 0;
    graph_node(graph, NODE_ROOTS)->state = graph_node(graph, NODE_NATIVE)->state = NODE_CLAIMED;
    claim_owners(&search);
    vector_push(&search.level, NODE_ROOTS);
    claim_threads(&search);
    for (size_t index = 0; index < G_N_ELEMENTS(STAGES) && read_budget_holds(budget); index++) {
        run_stage(&search, STAGES[index]);
        take_over(&search.level, &search.deferred);
    }
    search.level.length = 0;
    vector_push(&search.level, NODE_NATIVE);
    run_stage(&search, (struct stage){~STEP_BIT(VIA_MACHINE_STACK), UINT32_MAX});
    take_over(&search.level, &search.deferred);
    run_stage(&search, STAGES[G_N_ELEMENTS(STAGES) - 1]);

    number_map_clear(&search.children);
    number_map_clear(&search.tally_numbers);
    vector_clear(&search.level);
    vector_clear(&search.next_level);
    vector_clear(&search.deferred);
    return search.claims;
}

void claims_clear(struct claims *claims)
{
    vector_clear(&claims->paths);
    vector_clear(&claims->tallies);
}
