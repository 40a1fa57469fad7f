#include "sample/stack_table.h"

enum {
    ROOM_TO_GROW = 16 * 1024 /* keys in a generation */
};

struct origin {
    row_id row;
    bool used;
};

struct stack_table {
    GHashTable *table; /* key → struct origin */
    guint survivors;
};

struct stack_table *stack_table_new(void)
{
    struct stack_table *stacks = g_new0(struct stack_table, 1);
    stacks->table = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return stacks;
}

void stack_table_free(struct stack_table *stacks)
{
    if (!stacks)
        return;
    g_hash_table_unref(stacks->table);
    g_free(stacks);
}

void stack_table_add(struct stack_table *stacks, uint64_t key, row_id row)
{
    g_hash_table_insert(stacks->table, GSIZE_TO_POINTER(key),
                        g_memdup2(&(struct origin){row, true}, sizeof(struct origin)));
}

row_id stack_table_use(struct stack_table *stacks, uint64_t key)
{
    struct origin *origin = g_hash_table_lookup(stacks->table, GSIZE_TO_POINTER(key));
    if (!origin)
        return ROW_NONE;
    origin->used = true;
    return origin->row;
}

bool stack_table_is_crowded(const struct stack_table *stacks)
{
    return g_hash_table_size(stacks->table) > stacks->survivors + ROOM_TO_GROW;
}

static gboolean is_stale(gpointer key, gpointer value, gpointer context)
{
    (void)key;
    (void)context;
    struct origin *origin = value;
    bool used = origin->used;
    origin->used = false;
    return !used;
}

void stack_table_age(struct stack_table *stacks)
{
    g_hash_table_foreach_remove(stacks->table, is_stale, NULL);
    stacks->survivors = g_hash_table_size(stacks->table);
}

void stack_table_carry(struct stack_table *stacks, struct profile_builder *builder, const struct profile *earlier)
{
    g_autoptr(GHashTable) carried = g_hash_table_new(NULL, NULL);
    GHashTableIter cursor;
    gpointer value;
    for (g_hash_table_iter_init(&cursor, stacks->table); g_hash_table_iter_next(&cursor, NULL, &value);) {
        struct origin *origin = value;
        gpointer row;
        if (!g_hash_table_lookup_extended(carried, GUINT_TO_POINTER(origin->row), NULL, &row)) {
            row = GUINT_TO_POINTER(builder_copy_untraced_row(builder, earlier, origin->row));
            g_hash_table_insert(carried, GUINT_TO_POINTER(origin->row), row);
        }
        origin->row = GPOINTER_TO_UINT(row);
    }
}
