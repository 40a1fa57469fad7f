#include "ruby/layout/features.h"

#include "shared/walk.h"

#include <string.h>

#define OBJSPACES "vm_objspace|page_objspace+gc_global+vm_zombies+vm_zombie_count+zombie_size+zombie_objspace "

/* Needs are names of fields, separated by spaces. "a+b|c" is one need, which a and b together meet, or else c. */
static const struct {
    const char *name;
    const char *subject;
    unsigned int builds_on; /* a bit for each feature that it needs, directly or not */
    const char *needs;
    const char *needs_if_unknown;
} FEATURES[FEATURE_COUNT] = {
    [FEATURE_GC] = {"GC time", "the collector", 0,
                    "vm_objspace|ractor_objspace+vm_main_ractor gc_mode gc_running gc_incremental gc_mode_marking "
                    "gc_mode_sweeping "
                    "gc_immediate_sweep gc_major_mask gc_latest_info gc_minor_count gc_major_count gc_count",
                    ""},
    [FEATURE_FIBERS] = {"fibers", "fibers", 0, "",
                        "thread_root_fiber ec_fiber frame_self fiber_ec fiber_proc fiber_resumer fiber_running "
                        "fiber_self fiber_status "
                        "fiber_suspended"},
    [FEATURE_LABELS] =
        {"endpoints and labels", "objects", 0, "",
         "frame_self body_local_table body_local_count ec_locals object_class object_embedded "
         "object_ivars|object_fields+shape_id_extended type_object type_hash type_symbol type_bignum symbol_tag "
         "symbol_id_shift symbol_text hash_size hash_is_large hash_small_pairs hash_small_bound_mask "
         "hash_small_bound_shift id_table_size id_table_capacity id_table_count id_table_items id_table_item_size "
         "id_table_item_value bignum_embedded bignum_length bignum_pointer "
         "class_ivar_indexes|shape_size+shape_name+shape_parent+shape_next_index "
         "class_ivar_indexes|vm_shapes|shape_tree_list class_ivar_indexes|shape_type_complex|shape_id_complex"},
    [FEATURE_ALLOCATIONS] =
        {"allocations and the live heap", "the heap", 1U << FEATURE_GC,
         OBJSPACES
         "object_class flag_frozen class_super|class_ext_super page_alignment page_total_slots page_start "
         "page_mark_bits page_old_bits page_free_slots page_freelist+free_next|page_free_region+region_end "
         "gc_pooled_slots gc_allocated+gc_freed|gc_pools+gc_pools_size+pool_size+pool_allocated+pool_freed+page_pool "
         "page_freelist|gc_pages+darray_length+darray_header_size",
         "table_size table_entry_power table_bin_power table_bin_width_power string_capacity array_capacity "
         "flag_shared "
         "hash_size object_ivars|object_fields"},
    [FEATURE_HOLDERS] =
        {"the `heap` command", "the heap", 1U << FEATURE_GC | 1U << FEATURE_FIBERS | 1U << FEATURE_LABELS,
         OBJSPACES "gc_pages page_before_sweep page_alignment page_start page_total_slots page_mark_bits page_old_bits",
         "gc_finalizers vm_size vm_kept_objects|ractor_kept_objects|ractor_marks+ractor_mark_count "
         "registered_variable|vm_registered_count "
         "global_id global_value global_variable thread_self thread_top_self frame_sp ec_machine_stack class_constants "
         "class_ext_size class_origin class_methods|class_ext_methods class_fields|class_ivar_table|class_ivar_values "
         "constant_value body_size body_caches body_calls body_catch_table env_ep env_escaped env_iseq env_size "
         "proc_ep "
         "proc_self data_type data_type_name data_type_mark queue_items|queue_buffer+queue_capacity+queue_first+"
         "queue_length struct_embedded struct_length struct_length_mask struct_pointer hash_default string_capacity "
         "array_capacity flag_shared table_size table_entry_power table_bin_power table_bin_width_power"},
};

const char *feature_name(enum ruby_feature feature)
{
    return FEATURES[feature].name;
}

static const struct layout_field *field_named(const char *name)
{
    for (const struct layout_field *field = LAYOUT_FIELDS; field < LAYOUT_FIELDS + LAYOUT_FIELD_COUNT; field++)
        if (strcmp(field->name, name) == 0)
            return field;
    g_assert_not_reached();
}

static const struct layout_field *first_missing(const struct ruby_layout *fields, const char *together)
{
    g_auto(GStrv) names = g_strsplit(together, "+", -1);
    for (char **name = names; *name; name++)
        if (!layout_has(layout_get(fields, field_named(*name))))
            return field_named(*name);
    return NULL;
}

/* Of alternatives, the last and newest is the one that is named. */
static char *unmet_need(const struct ruby_layout *fields, const char *needs)
{
    g_auto(GStrv) each = g_strsplit(needs, " ", -1);
    for (char **need = each; *need; need++) {
        g_auto(GStrv) alternatives = g_strsplit(*need, "|", -1);
        const struct layout_field *missing = NULL;
        for (char **alternative = alternatives; *alternative && (missing = first_missing(fields, *alternative));)
            alternative++;
        if (missing)
            return g_strdup_printf("it lacks %s (%s)", missing->name, missing->source);
    }
    return NULL;
}

/* The walker takes the counters in one read, and the flags in another. */
static bool counters_stand_together(const struct ruby_layout *fields)
{
    bool compactions_apart =
        layout_has(fields->gc_compact_count) &&
        (fields->gc_compact_count < fields->gc_major_count || fields->gc_compact_count > fields->gc_count);
    return fields->gc_count >= fields->gc_major_count &&
           fields->gc_count - fields->gc_major_count < WALK_GC_COUNTER_BYTES && !compactions_apart &&
           fields->gc_mode / 64 == fields->gc_incremental / 64;
}

static bool pools_fit(const struct ruby_layout *fields)
{
    return !layout_has(fields->gc_pools) || (fields->pool_size != 0 && fields->gc_pools_size >= fields->pool_size &&
                                             fields->gc_pools_size / fields->pool_size <= MAX_POOLS);
}

static const char *misfit(const struct ruby_layout *fields, enum ruby_feature feature)
{
    if (feature == FEATURE_GC && !counters_stand_together(fields))
        return "its counters or flags do not stand together";
    if (feature == FEATURE_ALLOCATIONS && (__builtin_popcount(fields->page_alignment) != 1 || !pools_fit(fields)))
        return "its pages or sizes of slot are out of range";
    return NULL;
}

static char *own_problem(const struct ruby_layout *fields, bool is_known, enum ruby_feature feature)
{
    g_autofree char *cause = unmet_need(fields, FEATURES[feature].needs);
    if (!cause && !is_known)
        cause = unmet_need(fields, FEATURES[feature].needs_if_unknown);
    if (!cause)
        cause = g_strdup(misfit(fields, feature));
    return cause ? g_strdup_printf("its layout does not describe %s: %s", FEATURES[feature].subject, cause) : NULL;
}

char *feature_problem(const struct ruby_layout *fields, bool is_known, enum ruby_feature feature)
{
    for (enum ruby_feature base = 0; base < feature; base++) {
        char *problem = FEATURES[feature].builds_on >> base & 1 ? own_problem(fields, is_known, base) : NULL;
        if (problem)
            return problem;
    }
    return own_problem(fields, is_known, feature);
}

static bool is_lost(const struct ruby_layout *fields, bool is_known, enum ruby_feature feature)
{
    g_autofree char *problem = feature_problem(fields, is_known, feature);
    return problem != NULL;
}

void features_switch_off(struct ruby_layout *fields, bool is_known)
{
    if (is_lost(fields, is_known, FEATURE_GC))
        fields->gc_count = fields->ractor_objspace = fields->gc_mode_marking = fields->page_before_sweep =
            LAYOUT_ABSENT;
    if (is_lost(fields, is_known, FEATURE_FIBERS))
        fields->thread_root_fiber = fields->thread_scheduler = fields->fiber_status = LAYOUT_ABSENT;
    if (is_lost(fields, is_known, FEATURE_LABELS))
        fields->hash_small_pairs = fields->id_table_size = LAYOUT_ABSENT;
}
