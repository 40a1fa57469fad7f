#include "ruby/symbols/gc_labels.h"

#include <glib.h>

struct meaning {
    uint32_t bit;
    const char *text;
};

/* Several bits may be set. The order is the one in which GC.latest_gc_info tries them. */
static const char *first_set(uint32_t reasons, const struct meaning *meanings, size_t count)
{
    for (size_t index = 0; index < count; index++)
        if (layout_has(meanings[index].bit) && (reasons & meanings[index].bit))
            return meanings[index].text;
    return "unknown";
}

struct gc_labels gc_labels_of(const struct ruby_layout *layout, struct gc_facts facts)
{
    const struct meaning causes[] = {
        /* Ruby sets this only along with the bit for malloc, so in its own order it would never show. */
        {layout->gc_by_stress, "stress"},   {layout->gc_by_allocation, "object allocation"},
        {layout->gc_by_malloc, "malloc()"}, {layout->gc_by_method, "GC.start()"},
        {layout->gc_by_c_api, "rb_gc()"},
    };
    const struct meaning reasons[] = {
        {layout->gc_for_no_free, "not enough free slots (NOFREE)"},
        {layout->gc_for_old_generation, "old generation full (OLDGEN)"},
        {layout->gc_for_shady, "too many objects without write barriers (SHADY)"},
        {layout->gc_for_force, "requested (FORCE)"},
        {layout->gc_for_old_malloc, "heap bytes allocated threshold (OLDMALLOC)"},
    };

    struct gc_labels labels = {.cause = first_set(facts.reasons, causes, G_N_ELEMENTS(causes)), .type = "minor"};
    if (facts.reasons & layout->gc_major_mask) {
        labels.reason = first_set(facts.reasons, reasons, G_N_ELEMENTS(reasons));
        labels.type = facts.phase == GC_MARKING_IN_STEPS    ? "major (ongoing, marking)"
                      : facts.phase == GC_SWEEPING_IN_STEPS ? "major (ongoing, sweeping)"
                                                            : "major";
    }
    return labels;
}
